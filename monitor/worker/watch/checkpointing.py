"""Decides when the watchers write their checkpoints, and reads the newest ones back."""

import asyncio

from monitor.state.topic import StateTopic

Newest = dict[tuple[str, str], tuple[int, bytes]]
"""For each key and its app, the results offset that a checkpoint covers, and the checkpoint."""

CHECKPOINT_SECONDS = 10  # The least time between two rounds, alerts apart.
_BYTES_A_SECOND = 500  # What one app's checkpoints may add to the state topic: 43 MB a day.
_LONGEST_GAP_SECONDS = 2000  # The most that rounds at alerts can put off the next.
_QUIET_SECONDS = 5
_ADVANCE_SECONDS = 600


class CheckpointPace:
    """Spaces the rounds by their size. What came since the last one is read again after a crash."""

    def __init__(self, now: float) -> None:
        self._saved_at = self._read_at = self._earned_at = now

    def note_results(self, now: float) -> None:
        self._read_at = now

    def note_saved(self, now: float, largest_bytes: int) -> None:
        gap = max(0, self._earned_at - now) + largest_bytes / _BYTES_A_SECOND
        self._saved_at = now
        self._earned_at = now + min(gap, _LONGEST_GAP_SECONDS)

    def is_due(self, now: float) -> bool:
        """Say whether to write now. The end of a burst is written early, and the next one later."""
        advance = _ADVANCE_SECONDS if now - self._read_at >= _QUIET_SECONDS else 0
        return now - self._saved_at >= CHECKPOINT_SECONDS and now >= self._earned_at - advance


class CheckpointReader:
    """Reads the state topic once for all the partitions that were assigned together."""

    def __init__(self, state: StateTopic) -> None:
        self._state = state
        self._asked: dict[tuple[str, str], Newest] = {}
        self._turn = asyncio.Lock()

    async def newest(self, prefix: str, partition: int) -> Newest:
        """Return the checkpoints of version 1, which stay for a rollback, and of version 2."""
        found: Newest = {}
        self._asked[place := (prefix, str(partition))] = found
        async with self._turn:
            await asyncio.sleep(0)  # The other partitions ask meanwhile.
            if place in self._asked:
                await self._read(asked := dict(self._asked))
                self._asked = {at: it for at, it in self._asked.items() if it is not asked.get(at)}
        return found

    async def _read(self, asked: dict[tuple[str, str], Newest]) -> None:
        prefixes = {prefix for prefix, _ in asked}
        async for key, message in self._state.entries(""):
            for prefix in filter(key.startswith, prefixes):
                number, _, app = key.removeprefix(prefix).removeprefix("v2/").partition("/")
                if (newest := asked.get((prefix, number))) is None:
                    continue
                header = dict(message.headers).get("offset") or b""
                entry = (key, app)
                offset = int(header) if header.isdigit() else -1
                if message.value is None:
                    newest.pop(entry, None)
                elif entry not in newest or offset >= newest[entry][0]:  # Former owners write late.
                    newest[entry] = offset, message.value
