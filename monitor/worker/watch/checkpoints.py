"""Keeps the watchers' checkpoints on the state topic, however large they are.

| key                                        | value                                   |
| watcher/v3/TOPIC/PARTITION/app/APP         | the start of an app's checkpoint        |
| watcher/v3/TOPIC/PARTITION/part/DIGEST/N   | the rest, if it doesn't fit one message |

The later parts are written first, under keys of their own, and the old ones are deleted last. So a
crash at any moment leaves one whole checkpoint. Version 0.1 used keys under `checkpoint/`.
"""

import asyncio
import hashlib
import re
from collections.abc import Iterable
from typing import NamedTuple

from monitor.common.lease import wait_for_lease
from monitor.kafka.reader import KafkaMessage
from monitor.state.topic import StateTopic

PART_BYTES = 500_000  # Kafka refuses a message over 1 MB by default.
_KEY = re.compile(r"watcher/v3/(results|conversations)/(\d+)/(app|part)/(.*)", re.DOTALL)
_OLD_KEY = re.compile(r"checkpoint/(conversations/)?(v2/)?(\d+)/(.*)", re.DOTALL)


class Place(NamedTuple):
    """The partition whose apps a watcher has."""

    topic: str
    """`results` or `conversations`, whatever those topics are named."""
    partition: int


class Saved(NamedTuple):
    offset: int
    """The last result that it covers."""
    data: bytes
    is_old: bool = False
    """It is under a key of version 0.1."""


class Checkpoints:
    """The checkpoints of one partition."""

    def __init__(self, state: StateTopic, place: Place) -> None:
        self._state = state
        self._prefix = f"watcher/v3/{place.topic}/{place.partition}"
        self._parts_of: dict[str, set[str]] = {}  # By app, the keys to delete at its next write.
        # These hold what was read, until it is taken.
        self._newest: dict[str, Saved] = {}
        self._parts: dict[str, bytes] = {}
        self._old: dict[str, tuple[str, Saved]] = {}  # By key, with the app.

    async def write(self, app: str, data: bytes | None, offset: int) -> None:
        """Replace an app's checkpoint, or delete it with None."""
        headers = {"offset": str(offset)}
        keys = []
        if data and len(data) > PART_BYTES:
            starts = range(PART_BYTES, len(data), PART_BYTES)
            headers |= {"digest": hashlib.sha256(data).hexdigest()[:32], "parts": str(len(starts))}
            keys = self._part_keys(headers)
            for key, start in zip(keys, starts, strict=True):
                await self._state.write(key, data[start : start + PART_BYTES])
            await wait_for_lease()  # A new owner may have taken those for leftovers meanwhile.
        await self._state.write(f"{self._prefix}/app/{app}", data and data[:PART_BYTES], headers)
        await self._delete(self._parts_of.pop(app, set()).difference(keys))
        if keys:
            self._parts_of[app] = set(keys)

    def take_saved(self) -> dict[str, Saved]:
        """Hand over each app's newest checkpoint. Of two old versions, it is the one further on."""
        saved: dict[str, Saved] = {}
        for app, old in sorted(self._old.values(), key=lambda each: (each[1].offset, each[1].data)):
            saved[app] = old
        saved |= self._newest
        self._newest = {}
        return saved

    async def delete_leftovers(self) -> None:
        """Delete the old keys, and the parts of a write that a crash cut short."""
        in_use = {key for keys in self._parts_of.values() for key in keys}
        await self._delete([*self._old, *self._parts.keys() - in_use])
        self._old = {}
        self._parts = {}

    def read_app(self, app: str, message: KafkaMessage) -> None:
        if message.value is None:
            self._newest.pop(app, None)
            self._parts_of.pop(app, None)
            return
        headers = _headers_of(message)
        keys = self._part_keys(headers)
        if not all(key in self._parts for key in keys):
            return  # It has been replaced, and its parts are compacted away.
        if keys:
            self._parts_of.setdefault(app, set()).update(keys)
        saved = Saved(_offset_in(headers), message.value + b"".join(self._parts[k] for k in keys))
        # A former owner of the partition may write late.
        if app not in self._newest or saved.offset >= self._newest[app].offset:
            self._newest[app] = saved

    def read_part(self, key: str, message: KafkaMessage) -> None:
        if message.value is not None:
            self._parts[key] = message.value
            return
        self._parts.pop(key, None)
        for keys in self._parts_of.values():
            keys.discard(key)

    def read_old(self, key: str, app: str, message: KafkaMessage) -> None:
        if message.value is None:
            self._old.pop(key, None)
            return
        saved = Saved(_offset_in(_headers_of(message)), message.value, is_old=True)
        _, earlier = self._old.get(key, (app, saved))
        if saved.offset >= earlier.offset:
            self._old[key] = app, saved

    def _part_keys(self, headers: dict[str, str]) -> list[str]:
        count = headers.get("parts", "")
        numbers = range(int(count)) if count.isdecimal() else ()
        return [f"{self._prefix}/part/{headers.get('digest')}/{number}" for number in numbers]

    async def _delete(self, keys: Iterable[str]) -> None:
        await asyncio.gather(*(self._state.write(key, None) for key in keys))


class CheckpointReader:
    """Reads the state topic once for all the partitions that were assigned together."""

    def __init__(self, state: StateTopic) -> None:
        self._state = state
        self._waiting: dict[Place, Checkpoints] = {}
        self._turn = asyncio.Lock()

    async def read(self, place: Place) -> Checkpoints:
        checkpoints = Checkpoints(self._state, place)
        self._waiting[place] = checkpoints
        async with self._turn:
            await asyncio.sleep(0)  # The other partitions ask meanwhile.
            if self._waiting.get(place) is checkpoints:
                await self._read_for(dict(self._waiting))
        return checkpoints

    async def _read_for(self, asked: dict[Place, Checkpoints]) -> None:
        async for key, message in self._state.entries(""):
            _pass_on(key, message, asked)
        # Only now, so that another partition reads for itself if this one is taken away meanwhile.
        for place, checkpoints in asked.items():
            if self._waiting.get(place) is checkpoints:
                del self._waiting[place]


def _pass_on(key: str, message: KafkaMessage, asked: dict[Place, Checkpoints]) -> None:
    if found := _KEY.fullmatch(key):
        topic, partition, kind, name = found.groups()
        checkpoints = asked.get(Place(topic, int(partition)))
        if checkpoints and kind == "app":
            checkpoints.read_app(name, message)
        elif checkpoints:
            checkpoints.read_part(key, message)
    elif found := _OLD_KEY.fullmatch(key):
        of_conversations, _, partition, app = found.groups()
        topic = "conversations" if of_conversations else "results"
        if checkpoints := asked.get(Place(topic, int(partition))):
            checkpoints.read_old(key, app, message)


def _headers_of(message: KafkaMessage) -> dict[str, str]:
    return {name: (value or b"").decode(errors="replace") for name, value in message.headers}


def _offset_in(headers: dict[str, str]) -> int:
    offset = headers.get("offset", "")
    return int(offset) if offset.isdecimal() else -1
