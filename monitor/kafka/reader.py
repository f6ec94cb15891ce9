"""Reading a topic with no consumer group: no commits, and nobody else is disturbed."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from typing import Any, Protocol, TypeVar

from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from pydantic import BaseModel, ValidationError

from monitor.common import metrics
from monitor.common.logging import log
from monitor.errors import RecordError
from monitor.kafka.buffers import bounded_fetcher
from monitor.kafka.bus import FAULTS, Bus
from monitor.kafka.plain_message import PlainMessage

Model = TypeVar("Model", bound=BaseModel)
UNDECODABLE = (UnicodeDecodeError, errors.CorruptRecordException, errors.UnsupportedCodecError)


class KafkaMessage(Protocol):
    """What the rest of the program may use of aiokafka's ConsumerRecord."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]]


class Undecodable(PlainMessage):
    """Stands in for a message that the Kafka client can't unpack."""


def undecodable_error(place: str) -> RecordError:
    return RecordError(
        "undecodable",
        f"The Kafka client can't unpack {place}: its batch is corrupt, or has a header whose name"
        " is not UTF-8. Fix the producer.",
    )


def place_of(message: KafkaMessage) -> str:
    return f"{message.topic}:{message.partition}:{message.offset}"


def parse(message: KafkaMessage, model: type[Model]) -> Model | None:
    """Parse a message of one of our own topics. A stray one is logged, counted and skipped."""
    try:
        return model.model_validate_json(message.value or b"")
    except ValidationError as invalid:
        fields = sorted({str(error["loc"][0]) for error in invalid.errors() if error["loc"]})
        log.warning(f"not a {model.__name__}", place=place_of(message), bad_fields=fields)
        metrics.skipped.labels(f"unreadable_{model.__name__.lower()}").inc()
        return None


class TopicReader:
    """Reads one topic, from its beginning unless told otherwise."""

    def __init__(self, bus: Bus, consumer: AIOKafkaConsumer, topic: str) -> None:
        self._bus = bus
        self._consumer = consumer
        self._topic = topic
        self._partitions = sorted(consumer.assignment())
        self._fetch_only(())

    def _fetch_only(self, wanted: Collection[TopicPartition]) -> None:
        """Keep the other partitions from filling the buffers, as nothing would empty them."""
        others = set(self._partitions).difference(wanted)
        self._consumer.pause(*others)
        self._consumer.resume(*wanted)
        bounded_fetcher(self._consumer).drop(others)

    async def _with_retries(self, call: Callable[..., Any], *arguments: object) -> Any:
        return await self._bus.with_retries(f"read {self._topic}", lambda: call(*arguments))

    async def ranges(self) -> dict[int, range]:
        """Return the range of offsets that each partition holds now."""
        starts = await self._with_retries(self._consumer.beginning_offsets, self._partitions)
        ends = await self._with_retries(self._consumer.end_offsets, self._partitions)
        return {each.partition: range(starts[each], ends[each]) for each in self._partitions}

    async def ranges_since(self, since: datetime) -> dict[int, range]:
        """Return the ranges without what was written before `since`, where the broker can tell."""
        ranges = await self.ranges()
        times = dict.fromkeys(self._partitions, max(0, int(since.timestamp() * 1000)))
        for each, found in (
            await self._with_retries(self._consumer.offsets_for_times, times)
        ).items():
            offsets = ranges[each.partition]
            if found:
                ranges[each.partition] = range(found.offset, offsets.stop)
            elif offsets:
                # All of it is older, or this broker keeps no times: its last message tells which.
                last = await self.read_one(each.partition, offsets[-1])
                if last and last.timestamp < times[each]:
                    ranges[each.partition] = offsets[:0]
        return ranges

    async def read(self, ranges: dict[int, range] | None = None) -> AsyncIterator[KafkaMessage]:
        """Yield the messages in `ranges`, which by default are all that are there now."""
        ranges = await self.ranges() if ranges is None else ranges
        left = {each for each in self._partitions if ranges.get(each.partition)}
        for each in left:
            self._consumer.seek(each, ranges[each.partition].start)
        self._fetch_only(left)
        while left:
            for each, messages in (await self._poll(*left)).items():
                for message in messages:
                    if message.offset in ranges[each.partition]:
                        yield message
            for each in list(left):
                if await self._consumer.position(each) >= ranges[each.partition].stop:
                    left.remove(each)
                    self._fetch_only(left)

    async def read_one(self, partition: int, offset: int) -> KafkaMessage | None:
        if offset not in (await self.ranges()).get(partition, ()):
            return None
        found = [message async for message in self.read({partition: range(offset, offset + 1)})]
        return found[0] if found else None

    async def follow(self, take: Callable[[KafkaMessage], None], caught_up: asyncio.Event) -> None:
        """Pass on all that is there, set `caught_up`, and pass on new messages until cancelled."""
        ranges = await self.ranges()
        async for message in self.read(ranges):
            take(message)
        for each in self._partitions:
            self._consumer.seek(each, ranges[each.partition].stop)
        self._fetch_only(self._partitions)
        caught_up.set()
        while True:
            for messages in (await self._poll()).values():
                for message in messages:
                    take(message)

    async def _poll(self, *partitions: TopicPartition) -> dict[TopicPartition, list[KafkaMessage]]:
        async def poll() -> Any:
            try:
                return await self._consumer.getmany(*partitions, timeout_ms=500, max_records=500)
            except UNDECODABLE:
                raise undecodable_error(f"a message in {self._topic}") from None

        batches: dict[TopicPartition, list[KafkaMessage]] = await self._with_retries(poll)
        if partitions and not batches:
            await self.ranges()  # A poll alone never says that the broker has gone.
        return batches


@asynccontextmanager
async def open_reader(bus: Bus, topic: str) -> AsyncIterator[TopicReader]:
    """Open a reader of a topic, which must exist: see `Bus.topics`."""
    partitions = await bus.partitions(topic)
    consumer = await bus.start_consumer(auto_offset_reset="earliest")
    try:
        consumer.assign([TopicPartition(topic, number) for number in partitions])
        yield TopicReader(bus, consumer, topic)
    finally:
        await stop_consumer(consumer)


async def stop_consumer(consumer: AIOKafkaConsumer) -> None:
    # aiokafka cancels its own tasks here, and lets their CancelledError out.
    stopping = asyncio.ensure_future(consumer.stop())
    await asyncio.wait([stopping], timeout=2)
    stopping.cancel()
    with suppress(asyncio.CancelledError, *FAULTS):
        await stopping
