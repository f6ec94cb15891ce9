"""Remembers what a consumer group's topics already held when it first started.

A critical output pages however late it is judged. The exception is the history that was there
before the monitor was, which would page whoever installs it.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta

from monitor.common.clock import utc_now
from monitor.state.topic import Note, StateTopic

_CLOCKS_DIFFER = timedelta(minutes=5)


async def note_first_start(
    state: StateTopic, group: str, ends: Mapping[tuple[str, int], int]
) -> None:
    for (topic, partition), end in ends.items():
        if end and (key := _key(group, topic, partition)) not in state.notes:
            await state.read_through(await state.write(key, Note(at=utc_now(), offset=end)))


def was_there_at_first_start(
    state: StateTopic, group: str, topic: str, partition: int, offset: int, written: datetime
) -> bool:
    """Check the time that it was `written` too, since a topic made anew uses its offsets again."""
    note = state.notes.get(_key(group, topic, partition))
    return bool(note and offset < note.offset and written <= note.at + _CLOCKS_DIFFER)


def _key(group: str, topic: str, partition: int) -> str:
    return f"first-start/{group}/{topic}/{partition}"
