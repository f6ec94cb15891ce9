"""Opens a string that may be a logger's JSON, or may be what a user typed or a model said.

Nothing tells the two apart, so the string is opened only to give the judge the words in it. It
sets no label and causes no skip, and the whole of a reply is kept for the checks.
"""

from collections.abc import Callable
from dataclasses import replace

from monitor.errors import RecordError
from monitor.intake.calls import Call, Item, Prompt, calls_among, said
from monitor.intake.parsed import WRONG_SHAPE

_UNREADABLE = (RecordError, RecursionError, *WRONG_SHAPE)


def opened_request(logged: str, read: Callable[[str], Prompt | None]) -> Prompt:
    """Return the words that `read` finds in a string, or else the string as the input."""
    try:
        found = read(logged)
    except _UNREADABLE:
        found = None
    return found.without_labels() if found else Prompt(logged)


def opened_replies(logged: str, read: Callable[[str], list[Item] | None]) -> list[Item]:
    """Return the replies that `read` finds in a string, or else the string as the reply."""
    try:
        items = read(logged) or []
    except _UNREADABLE:
        items = []
    replies = [replace(call.reply, logged_output=None) for call in calls_among(items)]
    if not replies:
        return [said(logged)]
    replies[0] = replies[0].taken_from(logged)
    return [Call(reply) for reply in replies]
