"""Keeps records apart when their log gives them no real id, or gives them all the same one."""

import re
from dataclasses import dataclass
from typing import Any

from cachetools import LRUCache

from monitor.messages import Record, stable_id

# What programs print for a value that is not there, and the UUID of zeros.
_NOTHING = re.compile(r"(?i)\s*(?:none|null|nil|<nil>|nan|n/a|undefined|[0-]{16,})?\s*")
_REMEMBERED = 5000
_MOST_REPLIES_TO_AN_ID = 5  # The calls of one request may share its id. More make it a constant.


def is_missing(identifier: Any) -> bool:
    if isinstance(identifier, str):
        return bool(_NOTHING.fullmatch(identifier))
    return identifier is None


@dataclass(frozen=True, slots=True)
class _Sighting:
    place: str
    occasion: tuple[object, ...]
    """What the log itself says of when and for whom the reply was made."""


class RepeatedIds:
    """Tells the same reply, made again under the same id, from one log that is delivered twice.

    A Result's id comes from its record's id and texts, so both would otherwise be counted once.
    """

    def __init__(self) -> None:
        self._first_seen: LRUCache[int, _Sighting] = LRUCache(_REMEMBERED)
        self._replies_by_id: LRUCache[int, int] = LRUCache(_REMEMBERED)

    def told_apart(self, record: Record, place: str) -> Record:
        """Return the record, with a suffix on its id if it would pass for an earlier one."""
        if record.id in (place, place.removesuffix(":0")):
            return record
        id_key = hash((record.app, record.id))
        reply_key = hash((id_key, record.input, record.output))
        occasion = (record.timestamp, record.session_id, record.user_id, record.trace_id)
        replies = self._replies_by_id.get(id_key, 0)
        first = self._first_seen.get(reply_key)
        if first is None:
            self._first_seen[reply_key] = _Sighting(place, occasion)
            self._replies_by_id[id_key] = replies + 1
            return record
        if first.place == place:
            return record
        if replies > _MOST_REPLIES_TO_AN_ID:
            return _with_suffix(record, stable_id(place))
        if occasion != first.occasion:
            return _with_suffix(record, stable_id(*occasion))
        return record


def _with_suffix(record: Record, digest: str) -> Record:
    return record.model_copy(update={"id": f"{record.id}:{digest[:12]}"})
