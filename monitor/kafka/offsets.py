"""Which of a partition's offsets are finished, when they finish out of order.

Kafka commits one offset: the lowest that is unfinished. One slow record would hold it back while
thousands finish, and a crash would pay for them all again. So the finished ones above it travel
in the commit's metadata, as `2:OFFSET:TOPIC_ID:RUNS`. RUNS is base64 of zlib of comma-separated
lengths: so many unfinished, so many finished, and so on. Version 1 was `1:OFFSET:RUNS`.
"""

import base64
import zlib
from collections import Counter, deque
from itertools import accumulate, pairwise
from typing import NamedTuple

METADATA_LIMIT = 4000  # Kafka's offset.metadata.max.bytes is 4,096 unless lowered.


class _Metadata(NamedTuple):
    topic_id: str = ""
    runs: str = ""

    def text(self, offset: int) -> str:
        return f"2:{offset}:{self.topic_id}:{self.runs}"


class Commit(NamedTuple):
    offset: int
    metadata: str = ""

    def signed(self, topic_id: str = "") -> "Commit":
        """Name the topic in the metadata, which also tells our commit from a reset by hand."""
        runs = (_metadata_of(self) or _Metadata()).runs
        return Commit(self.offset, _Metadata(topic_id, runs).text(self.offset))

    @property
    def is_ours(self) -> bool:
        return _metadata_of(self) is not None

    @property
    def topic_id(self) -> str:
        """The id of the topic that the offset is in, or "" if that is not known."""
        return (_metadata_of(self) or _Metadata()).topic_id


class OffsetTracker:
    def __init__(self, commit: Commit) -> None:
        self.next = commit.offset
        self.commit_up_to: int | None = None
        """For a handler that finishes messages long before it has saved what it learnt."""
        self._unfinished: dict[int, None] = {}  # In rising order, as they were read.
        self._holds: Counter[int] = Counter()
        self._only_held: set[int] = set()
        self._finished_ahead = deque(_finished_ranges(commit))

    def begin(self, offset: int) -> bool:
        """Note a message as read. Returns False if an earlier owner finished it."""
        self.advance(offset)
        done = bool(self._finished_ahead) and offset in self._finished_ahead[0]
        if not done:
            self._unfinished[offset] = None
        self.advance(offset + 1)
        return not done

    def finished_ahead(self) -> list[range]:
        """Return the offsets, not yet read here, that an earlier owner finished."""
        return list(self._finished_ahead)

    def advance(self, position: int) -> None:
        """Pass offsets that hold no message: compacted, expired, or a transaction's marker."""
        self.next = max(self.next, position)
        while self._finished_ahead and self._finished_ahead[0].stop <= self.next:
            self._finished_ahead.popleft()

    def finish(self, offset: int) -> None:
        if offset in self._holds:
            self._only_held.add(offset)
        else:
            self._unfinished.pop(offset, None)

    def hold(self, offset: int) -> None:
        """Keep a message unfinished until `release`, as for a run that waits for more spans."""
        self._holds[offset] += 1

    def release(self, offset: int) -> None:
        self._holds[offset] -= 1
        if not self._holds[offset]:
            del self._holds[offset]
            if offset in self._only_held:
                self._only_held.remove(offset)
                self.finish(offset)

    @property
    def lowest_unfinished(self) -> int:
        return next(iter(self._unfinished), self.next)

    def finish_below(self, position: int) -> None:
        self._unfinished = {offset: None for offset in self._unfinished if offset >= position}

    def lag(self, end: int) -> int:
        """Count the messages that wait for us. One that is only held waits for its producer."""
        return len(self._unfinished) - len(self._only_held) + max(0, end - self.next)

    def commit(self, limit: int = METADATA_LIMIT) -> Commit:
        """Return what to store. Past `limit` bytes it forgets some finished offsets."""
        lowest = self.lowest_unfinished
        if self.commit_up_to is not None:
            return Commit(min(lowest, self.commit_up_to))
        runs = self._runs()
        while runs:
            metadata = _Metadata(runs=_packed(runs)).text(lowest)
            if len(metadata) <= limit:
                return Commit(lowest, metadata)
            pairs = len(runs) // 2
            runs = runs[: 2 * (pairs * 3 // 4)]
        return Commit(lowest)

    def _runs(self) -> list[int]:
        """List the lengths of the stretches that are unfinished and finished, in turn."""
        edges = [self.lowest_unfinished]
        for start, stop in pairwise([*self._unfinished, self.next]):
            if stop > start + 1:
                edges += [start + 1, stop]
        for finished in self._finished_ahead:
            edges += [max(finished.start, self.next), finished.stop]
        return [stop - start for start, stop in pairwise(edges)]


def _metadata_of(commit: Commit) -> _Metadata | None:
    """Read the metadata. It is ignored if another program wrote it or the offset was reset."""
    match commit.metadata.split(":"):
        case ["1", offset, runs] if offset == str(commit.offset):
            return _Metadata("", runs)
        case ["2", offset, topic_id, runs] if offset == str(commit.offset):
            return _Metadata(topic_id, runs)
    return None


def _packed(runs: list[int]) -> str:
    return base64.b64encode(zlib.compress(",".join(map(str, runs)).encode())).decode()


def _finished_ranges(commit: Commit) -> list[range]:
    packed = (_metadata_of(commit) or _Metadata()).runs
    try:
        runs = [int(run) for run in zlib.decompress(base64.b64decode(packed)).split(b",")]
    except (ValueError, zlib.error):
        return []
    if min(runs) < 0:
        return []
    edges = list(accumulate(runs, initial=commit.offset))
    return [range(start, stop) for start, stop in zip(edges[1::2], edges[2::2], strict=False)]
