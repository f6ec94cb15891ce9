"""Opens a string that may be a logger's JSON, or may be what a user typed or a model said.

Nothing tells the two apart, so the string is opened only to give the judge the words in it. It
sets no label and causes no skip, and the whole of a reply is kept for the checks.
"""

from collections.abc import Callable
from typing import Any

from monitor.errors import RecordError
from monitor.intake.formats.parsed import WRONG_SHAPE, Item, PartialRecord

_UNREADABLE = (RecordError, RecursionError, *WRONG_SHAPE)
_WORDS_OF_A_REQUEST = ("input", "messages", "context")
_WORDS_OF_A_REPLY = ("output", "tool_calls", "tool_turns")


def opened_request(logged: str, read: Callable[[str], PartialRecord | None]) -> PartialRecord:
    """Return the words that `read` finds in a string, or else the string as the input."""
    try:
        found = read(logged)
    except _UNREADABLE:
        found = None
    return without_labels(found) if found else {"input": logged}


def opened_replies(logged: str, read: Callable[[str], list[Item] | None]) -> list[Item]:
    """Return the replies that `read` finds in a string, or else the string as the reply."""
    try:
        items = read(logged) or []
    except _UNREADABLE:
        items = []
    replies = [_only(_WORDS_OF_A_REPLY, item) for item in items if isinstance(item, dict)]
    if not replies:
        return [{"output": logged}]
    return [taken_from(logged, replies[0]), *replies[1:]]


def without_labels(request: PartialRecord) -> PartialRecord:
    return _only(_WORDS_OF_A_REQUEST, request)


def taken_from(logged: str, reply: PartialRecord) -> PartialRecord:
    """Keep the text that a reply was taken from, unless the reply is all of it."""
    return reply if reply["output"] == logged else reply | {"logged_output": logged}


def _only(names: tuple[str, ...], partial: PartialRecord) -> dict[str, Any]:
    return {name: partial[name] for name in names if name in partial}
