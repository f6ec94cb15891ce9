"""Converts the rows that version 0.1 kept under other keys, or in other shapes."""

import struct
from base64 import b64decode
from collections.abc import Callable
from typing import NamedTuple

from pydantic import BaseModel

from monitor.common.clock import utc_now
from monitor.common.logging import log
from monitor.state.rows import Mark, Progress, RingPage
from monitor.themes.stored import StoredThemes
from monitor.watching.closer_look.look import Look

_SESSIONS_HEADER = struct.Struct(">BQ")  # The version, and the page's serial number.


class Move(NamedTuple):
    table: str
    key: str
    row: BaseModel


def _canaries(_: str, value: bytes) -> Move:
    return Move("schedule", "canaries", Mark.model_validate_json(value))


def _closed_runs(key: str, value: bytes) -> Move:
    old = Progress.model_validate_json(value)
    serial = int(old.at.timestamp() * 1_000_000)  # These pages were ordered by their time.
    page = RingPage(at=old.at, serial=serial, offset=old.offset, entries=b64decode(old.metadata))
    return Move("closed-runs", key, page)


def _judged_sessions(key: str, value: bytes) -> Move:
    _, serial = _SESSIONS_HEADER.unpack_from(value)
    page = RingPage(at=utc_now(), serial=serial, offset=0, entries=value[_SESSIONS_HEADER.size :])
    return Move("judged-sessions", key, page)


def _themes(key: str, value: bytes) -> Move:
    return Move("themes", key, StoredThemes.model_validate_json(value))


def _look(key: str, value: bytes) -> Move:
    return Move("look", key, Look.model_validate_json(value))


def _obsolete(_key: str, _value: bytes) -> None:
    """Drop a row that has no use any more."""


_CONVERTERS: dict[str, Callable[[str, bytes], Move | None]] = {
    "forgotten/": _obsolete,  # These told the watchers to clear checkpoints, which hold no words.
    "canaries": _canaries,
    "runs/": _closed_runs,
    "checkpoint/sessions/v1/": _judged_sessions,
    "checkpoint/themes/v1/": _themes,
    "checkpoint/looks/v1/": _look,
}


class Migration:
    """Collects the newest value of each old key while the topic is read."""

    def __init__(self) -> None:
        self._found: dict[str, bytes] = {}

    def note(self, key: str, value: bytes | None) -> None:
        if value is None:
            self._found.pop(key, None)
        elif key.startswith(tuple(_CONVERTERS)):
            self._found[key] = value

    def moves(self) -> dict[str, Move | None]:
        """Return where each old key's row goes, or None if it is damaged or obsolete."""
        return {key: _convert(key, value) for key, value in self._found.items()}


def _convert(key: str, value: bytes) -> Move | None:
    prefix = next(filter(key.startswith, _CONVERTERS))
    try:
        return _CONVERTERS[prefix](key.removeprefix(prefix), value)
    except (ValueError, struct.error):
        log.warning("a damaged row of the state topic is dropped", family=prefix)
        return None
