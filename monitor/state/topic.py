"""The compacted state topic: what replicas tell each other, and what survives a restart.

| key                         | value                                     |
| heartbeat/SCORER            | a Heartbeat                               |
| checkpoint/v2/PARTITION/APP | the watcher's memory of one app           |
| checkpoint/PARTITION/APP    | the same in version 1, kept for rollbacks |
| checkpoint/conversations/…  | the watcher's memory of conversations     |
| checkpoint/sessions/…       | how far each session has been judged      |
| checkpoint/themes/…         | one app's themes                          |
| checkpoint/looks/v1/APP     | a Look: one app's raised sample rate      |
| accept/ALERT                | a Note: take the new level as normal      |
| silence/SCOPE               | a Silence: deliveries to hold back        |
| first-start/GROUP/TOPIC/N   | a Note: where it ended at the first start |
| forgotten/HASH              | a Note: results whose quotes must go      |
| canaries                    | a Note: when they were last judged        |
| receiver/NAME               | a Note: when it was first configured      |
| replay/JOB/PARTITION        | a Note: how far a replay has come         |
| part/MESSAGE                | a Note: which of its records are done     |
| runs/READER/NUMBER          | a Note: runs that have their Result       |

All go to partition 0, so that every reader sees them in one order.
"""

import asyncio
from collections.abc import AsyncIterator, Callable

from pydantic import BaseModel

from monitor.common.clock import utc_now
from monitor.kafka.bus import Bus
from monitor.kafka.offsets import Commit
from monitor.kafka.reader import KafkaMessage, open_reader, parse
from monitor.messages import Heartbeat, Stored, Time
from monitor.notifying.silences import Silence

_KEPT_DAYS = {
    "heartbeat": 2,
    "part": 30,
    "accept": 30,
    "runs": 30,
    "silence": 60,
    "replay": 365,
    "forgotten": 30,
}


class Note(Stored):
    at: Time
    offset: int = 0
    metadata: str = ""

    @classmethod
    def of(cls, progress: Commit) -> "Note":
        return cls(at=utc_now(), offset=progress.offset, metadata=progress.metadata)


class StateTopic:
    """Follows the topic and holds its small entries. Checkpoints are read when needed."""

    def __init__(self, bus: Bus) -> None:
        self.heartbeats: dict[str, Heartbeat] = {}
        self.notes: dict[str, Note] = {}
        self.silences: dict[str, Silence] = {}
        self.listeners: dict[str, Callable[[str, bytes], None]] = {}
        """By key prefix. Each gets the rest of the key and the value of every write under it."""
        self.caught_up = asyncio.Event()
        self._bus = bus
        self._topic = bus.settings.topic("state")
        self._position = 0
        self._moved = asyncio.Event()

    async def follow(self) -> None:
        async with open_reader(self._bus, self._topic) as reader:
            await reader.follow(self._take, self.caught_up)

    async def write(
        self, key: str, value: BaseModel | bytes | None, headers: dict[str, str] | None = None
    ) -> int:
        """Write an entry, or delete it with None. Returns the offset."""
        data = value.model_dump_json().encode() if isinstance(value, BaseModel) else value
        return await self._bus.send_first_that_fits(
            "state", lambda: [(data, key.encode(), headers)], partition=0
        )

    def progress(self, key: str) -> Commit:
        note = self.notes.get(key)
        return Commit(note.offset, note.metadata) if note else Commit(0)

    async def drop_old(self) -> None:
        entries: dict[str, Heartbeat | Note | Silence]
        entries = {**self.heartbeats, **self.notes, **self.silences}
        for key, entry in entries.items():
            days = _KEPT_DAYS.get(key.partition("/")[0])
            if days and (utc_now() - entry.at).days >= days:
                await self.write(key, None)

    async def catch_up(self) -> None:
        """Wait until all that was written before this call has been read."""
        await self.read_through(await self.write("catch-up", None))

    async def read_through(self, offset: int) -> None:
        while self._position <= offset:
            self._moved.clear()
            await self._moved.wait()

    async def entries(self, prefix: str) -> AsyncIterator[tuple[str, KafkaMessage]]:
        """Yield every write under `prefix` that the topic still holds, with the rest of its key."""
        async with open_reader(self._bus, self._topic) as reader:
            async for message in reader.read():
                if (key := _key_of(message)).startswith(prefix):
                    yield key.removeprefix(prefix), message

    def _take(self, message: KafkaMessage) -> None:
        key = _key_of(message)
        for prefix, listener in self.listeners.items():
            if key.startswith(prefix):
                listener(key.removeprefix(prefix), message.value or b"")
        if message.value is None:
            self.heartbeats.pop(key, None)
            self.notes.pop(key, None)
            self.silences.pop(key, None)
        elif key.startswith("silence/"):
            if silence := parse(message, Silence):
                self.silences[key] = silence
        elif key.startswith("heartbeat/"):
            if heartbeat := parse(message, Heartbeat):
                self.heartbeats[key] = heartbeat
        elif not key.startswith("checkpoint/") and (note := parse(message, Note)):
            self.notes[key] = note
        self._position = message.offset + 1
        self._moved.set()


def _key_of(message: KafkaMessage) -> str:
    return (message.key or b"").decode(errors="replace")
