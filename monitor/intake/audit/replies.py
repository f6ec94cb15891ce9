"""Tells a log that holds no reply from one whose reply was not understood."""

import sys
from collections.abc import Iterable
from typing import Any

from monitor.common.text import one_line
from monitor.errors import RecordError, Skipped
from monitor.intake.audit.hints import is_prose, names_a_reply
from monitor.intake.audit.leaves import leaves
from monitor.intake.skips import SkipReason
from monitor.intake.spans import Span, SpanKind

NOTHING_FOUND = (SkipReason.NO_OUTPUT, SkipReason.NOT_A_MODEL_CALL, SkipReason.CONTENT_CAPTURE_OFF)
"""The skips that say only that no reply was seen. The others name a cause that the log gave."""
_LONGEST_NAME = 80
_MOST_LEAVES = 50
_NOT_REPLYING = (SpanKind.TOOL, SpanKind.RETRIEVER, SpanKind.CHECK, SpanKind.EMBEDDING)


def reply_like_field(logged: Any) -> str | None:
    """Return the path of some prose whose name says that it is a reply."""
    for leaf in leaves(logged):
        if is_prose(leaf.value) and names_a_reply(".".join(leaf.names)):
            return leaf.path
    return None


def reply_like_attribute(span: Span, kind: SpanKind) -> str | None:
    """Return the name of an attribute, of a span or of its events, that seems to hold a reply."""
    if kind in _NOT_REPLYING:
        return None
    for name, value in span.attributes.items():
        if isinstance(value, str | dict) and names_a_reply(name) and _holds_prose(value):
            return sys.intern(name[:_LONGEST_NAME])
    for event, attributes in span.events:
        for name, value in attributes.items():
            if names_a_reply(f"{event}.{name}") and is_prose(value):
                return sys.intern(name[:_LONGEST_NAME])
    return None


def _holds_prose(value: Any) -> bool:
    return any(is_prose(leaf.value) for leaf in leaves(value, _MOST_LEAVES))


def reply_not_found(path: str | None = None) -> RecordError:
    where = f" in {one_line(path, 80)}" if path else ""
    return RecordError(
        SkipReason.REPLY_NOT_FOUND.value,
        f"There seems to be a reply{where}, but it was not understood. Name its field under"
        " intake.mapping.output. `monitor inspect` and `monitor check` propose a path.",
    )


def skip_or_refusal(skip: Skipped, clues: Iterable[str | None]) -> RecordError:
    """Return a run's skip, or an error if `clues`, one from each span, show a reply in it."""
    clue = min(filter(None, clues), default=None)
    if skip.reason == SkipReason.REPLY_NOT_FOUND or (clue and skip.reason in NOTHING_FOUND):
        return reply_not_found(clue)
    return skip
