"""Names the doubts about a reading, and sums them up for a file or a sample of a topic."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum, auto

from monitor.common.text import counted, one_line

# One user who pastes odd text says nothing about the reading. A fifth of the records does.
_TELLING_SHARE = 0.2


class DoubtKind(StrEnum):
    WRAPPED_OUTPUT = auto()
    WRAPPED_INPUT = auto()
    GARBLED_TEXT = auto()
    EMPTY_OUTPUT = auto()
    UNREAD_REPLY = auto()
    UNREAD_INPUT = auto()
    UNREAD_MODEL = auto()
    EARLIER_REPLIES = auto()
    LIKE_STEPS = auto()
    UNMATCHED_PATH = auto()


_WORDING = {
    DoubtKind.WRAPPED_OUTPUT: "the output looks like a logger's wrapper around the reply."
    " Name the reply's own field under intake.mapping.output.",
    DoubtKind.WRAPPED_INPUT: "the input looks like a logger's wrapper around the user's words."
    " Name their own field under intake.mapping.input.",
    DoubtKind.GARBLED_TEXT: "the text is full of characters that could not be decoded."
    " Save the log as UTF-8.",
    DoubtKind.EMPTY_OUTPUT: "the output is empty, and would be judged as the product's answer."
    " If no answer was due, leave such logs out with intake.mapping.where.",
    DoubtKind.UNREAD_REPLY: "{path} looks like the reply, but it is not what was read as the"
    " output. Name the right field under intake.mapping.output.",
    DoubtKind.UNREAD_INPUT: "there is no input, but {path} looks like one."
    " Name it under intake.mapping.input.",
    DoubtKind.UNREAD_MODEL: "there is no model, but {path} names one."
    " Name it under intake.mapping.model.",
    DoubtKind.EARLIER_REPLIES: "only the last reply of a conversation is read, and the earlier ones"
    " were never logged by themselves. To judge each, name the list of turns under"
    " intake.mapping.records.",
    DoubtKind.LIKE_STEPS: "the field {path} seems to name one step of a request, so these"
    " may be its inner steps. Keep only the answers with intake.mapping.where.",
    DoubtKind.UNMATCHED_PATH: "{path} matched nothing."
    " Correct or remove the path, unless it is for logs of another kind.",
}


@dataclass(frozen=True, slots=True)
class Doubt:
    """A sign that a record is misread. It holds names of fields, and never logged text."""

    kind: DoubtKind
    path: str = ""

    def __str__(self) -> str:
        return _WORDING[self.kind].format(path=one_line(self.path, 160))


def is_telling(doubted: int, records: int) -> bool:
    return doubted >= _TELLING_SHARE * records


def unmatched(paths: Mapping[str, str]) -> list[Doubt]:
    """Make a doubt of each path under `intake.mapping`, by its key, that found nothing."""
    kind = DoubtKind.UNMATCHED_PATH
    return [Doubt(kind, f"intake.mapping.{key} ({path})") for key, path in paths.items()]


class DoubtTally:
    def __init__(self) -> None:
        self._counts: Counter[DoubtKind] = Counter()
        self._first: dict[DoubtKind, Doubt] = {}

    def add(self, doubts: Iterable[Doubt]) -> None:
        for doubt in doubts:
            self._counts[doubt.kind] += 1
            self._first.setdefault(doubt.kind, doubt)

    def telling(self, records: int) -> list[Doubt]:
        """Return one doubt of each kind that is common among that many records."""
        counts = self._counts.items()
        return [self._first[kind] for kind, count in counts if is_telling(count, records)]

    def warnings(self, records: int, unmatched_paths: Mapping[str, str]) -> list[str]:
        total = counted(records, "record")
        common = [
            f"In {min(self._counts[doubt.kind], records):,} of {total}, {doubt}"
            for doubt in self.telling(records)
        ]
        return [*common, *map(str, unmatched(unmatched_paths))]
