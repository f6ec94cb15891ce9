"""Defines what a format returns for a message, and the errors for one that can't be read."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from monitor.common.text import one_line
from monitor.errors import RecordError
from monitor.intake.calls import Item, Labels, add_labels
from monitor.intake.spans import Span

# Formats assume that a message with their mark has their shape. These show that it has not.
WRONG_SHAPE = (AttributeError, LookupError, TypeError, ValueError, ArithmeticError)


@dataclass
class Traced:
    """Holds the spans that a tracing format found in a message."""

    format: str
    spans: list[Span]
    is_whole: bool = False
    """They are all the spans of their trace, so there is nothing to wait for."""
    others: list[Item] = field(default_factory=list)
    """What the message holds beside its spans."""


@dataclass(frozen=True)
class ParsedLog:
    format: str
    items: list[Item]
    traces: list[Traced] = field(default_factory=list)
    """Under `unit: run`, the spans that are left to be joined."""

    def inside(self, envelope: str, labels: Labels) -> "ParsedLog":
        """Return the log as read from an envelope, with the labels that the envelope knows."""
        items = add_labels(self.items, labels)
        return ParsedLog(f"{self.format} in {envelope}", items, self.traces)


Read = Callable[[Any], ParsedLog | None]
"""Reads a value in any format, for envelopes. None when it is not understood.

Give it JSON that is in a string or in bytes as it is, so that the limits on a message apply.
"""


def fields_of(value: Any) -> str:
    if not isinstance(value, dict):
        return f"It is a {'list' if isinstance(value, list) else 'bare value'} with no fields."
    names = [one_line(name, 40) for name in list(value)[:30]]
    return f"Its fields: {', '.join(names) or 'none'}{', …' if len(value) > 30 else ''}."


def unrecognised(value: Any) -> RecordError:
    return RecordError(
        "unrecognised",
        f"No input and output were found. {fields_of(value)} Name them `input` and `output`,"
        " or say where they are under intake.mapping.",
    )


def ambiguous(what: str, candidates: Iterable[str]) -> RecordError:
    names = " or ".join(one_line(name, 40) for name in list(candidates)[:5])
    return RecordError(
        "ambiguous", f"The {what} could be {names}, which differ. Choose one under intake.mapping."
    )
