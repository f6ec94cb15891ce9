"""Remembers what a consumer group's topics already held when it first started.

A critical output pages however late it is judged. The exception is the history that was there
before the monitor was, which would page whoever installs it.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta

from monitor.common.clock import utc_now
from monitor.state.rows import Position
from monitor.state.tables import State

_CLOCKS_DIFFER = timedelta(minutes=5)


async def note_first_start(state: State, group: str, ends: Mapping[tuple[str, int], int]) -> None:
    for (topic, partition), end in ends.items():
        key = _key(group, topic, partition)
        if end and key not in state.first_starts:
            written = await state.first_starts.put(key, Position(at=utc_now(), offset=end))
            await state.read_through(written)


def was_there_at_first_start(
    state: State, group: str, topic: str, partition: int, offset: int, written: datetime
) -> bool:
    """Check the time that it was `written` too, since a topic made anew uses its offsets again."""
    end = state.first_starts.get(_key(group, topic, partition))
    return bool(end and offset < end.offset and written <= end.at + _CLOCKS_DIFFER)


def _key(group: str, topic: str, partition: int) -> str:
    return f"{group}/{topic}/{partition}"
