"""Notes on the state topic which records of a large message are finished.

Such a message takes long. After a stop, a crash or a failed replay, only its unfinished records
are paid for again.
"""

import asyncio
import zlib
from collections.abc import Awaitable, Callable, Iterator, Sequence

from monitor.kafka.offsets import OffsetTracker
from monitor.kafka.reader import KafkaMessage, place_of
from monitor.messages import stable_id
from monitor.state.topic import Note, StateTopic

_NOTE_SECONDS = 0.5


async def finish_each_once(
    state: StateTopic,
    job: object,
    message: KafkaMessage,
    indexes: Sequence[int],
    finish: Callable[[int], Awaitable[bool]],
    at_once: int,
) -> bool:
    """Call `finish` for each record that is not finished yet, and say whether all now are.

    `job` tells one reason to score the message from another. Only `at_once` are started, since
    each of those holds its prompt.
    """
    if len(indexes) <= 1:
        return not indexes or await finish(indexes[0])
    key = _key(job, message)
    noted = key in state.notes
    offsets = OffsetTracker(state.progress(key))
    saved = offsets.commit()

    async def work_through(left: Iterator[int]) -> None:
        for index in left:
            if await finish(index):
                offsets.finish(index)

    async with asyncio.TaskGroup() as group:
        todo = [index for index in indexes if index >= saved.offset and offsets.begin(index)]
        left = iter(todo)
        running = {group.create_task(work_through(left)) for _ in todo[:at_once]}
        while running:
            _, running = await asyncio.wait(running, timeout=_NOTE_SECONDS)
            if offsets.lag(0) and (now := offsets.commit()) != saved:
                await state.write(key, Note.of(now))
                saved = now
                noted = True
    if noted and not offsets.lag(0):
        await state.write(key, None)
    return not offsets.lag(0)


async def forget_progress(state: StateTopic, job: object, message: KafkaMessage) -> None:
    """Delete the note of a message that is done with, so that reading it again starts afresh."""
    await state.write(_key(job, message), None)


def _key(job: object, message: KafkaMessage) -> str:
    # With the bytes, since a topic that was made anew has other messages in the same places.
    return f"part/{stable_id(job, place_of(message), zlib.crc32(message.value or b''))}"
