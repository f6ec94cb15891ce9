"""Has what the readers of gateways' and platforms' logs share."""

from collections.abc import Iterable
from typing import Any

from monitor.intake.calls import Item, Prompt, add_source, calls_among, skip
from monitor.intake.fields import texts
from monitor.intake.logs import flat
from monitor.intake.parsed import ParsedLog, unrecognised
from monitor.intake.skips import SkipReason
from monitor.intake.values import Fields, by_plain_name, unpacked


def logged_call(
    name: str, fields: Fields, asked: Prompt | None, replies: list[Item], /, **details: Any
) -> ParsedLog:
    """Join one logged call's request and replies with its details, named as in a flat log."""
    named = by_plain_name({"input": None, **details})
    found = flat.exchange(named, asked, replies)
    if not found:
        raise unrecognised(fields)
    for call in calls_among(found.items):
        call.origins.clear()  # They would name the details as they were passed, not as logged.
    return ParsedLog(name, add_source(found.items, fields))


def replies_of(response: Any, name: str) -> list[Item]:
    """Read a platform's response like a flat log's field of that name, or raise."""
    if response in (None, {}):
        return skip(SkipReason.NO_OUTPUT)
    items = texts.open_output(response, name)
    if not items:
        raise unrecognised(unpacked(response))
    return items


def merged_parts(parts: Iterable[tuple[Any, Fields]]) -> list[Fields]:
    """Merge the objects that share a key, such as the start and the end of one call."""
    merged: dict[Any, Fields] = {}
    for key, part in parts:
        merged.setdefault(key, {}).update({k: v for k, v in part.items() if v is not None})
    return list(merged.values())
