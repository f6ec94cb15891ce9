"""Writes messages through FastStream, and waits until the broker has them."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

from aiokafka import errors
from faststream.kafka import KafkaBroker

from monitor.common import metrics
from monitor.common.concurrency import ByteLimit
from monitor.errors import MonitorError
from monitor.kafka.broker import add_publishers
from monitor.kafka.faults import FAULTS, Outages
from monitor.kafka.settings import KafkaSettings

_SIZE_FAULTS = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)
_TOPIC_GONE = (errors.UnknownTopicOrPartitionError, errors.NotLeaderForPartitionError)
_MESSAGE_OVERHEAD = 512  # Bytes around a message, should it have a batch and a request to itself.
_HEADER_OVERHEAD = 8


class TooLarge(MonitorError):
    """The broker won't take this message, even alone."""


@dataclass(frozen=True, slots=True)
class Outgoing:
    topic: str
    value: bytes | None
    """None, with a key, is a tombstone."""
    key: bytes | None
    headers: Mapping[str, str]
    partition: int | None

    @property
    def size(self) -> int:
        size = len(self.value or b"") + len(self.key or b"") + _MESSAGE_OVERHEAD
        for name, text in self.headers.items():
            size += len(name) + len(text.encode()) + _HEADER_OVERHEAD
        return size


class Writer:
    def __init__(
        self,
        broker: KafkaBroker,
        settings: KafkaSettings,
        outages: Outages,
        create_own_topics: Callable[[], Awaitable[None]],
    ) -> None:
        self._broker = broker
        self._publishers = add_publishers(broker, settings)
        self._outages = outages
        self._create_own_topics = create_own_topics
        self._alone: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        # aiokafka puts all the batches that are ready into one request, however large that gets.
        self._unsent = ByteLimit(settings.request_limit) if settings.request_limit else None

    async def write(self, message: Outgoing) -> int:
        """Return the message's offset once the broker has it. Raises TooLarge."""
        if self._unsent and message.size > self._unsent.most:
            raise TooLarge(
                f"A message for {message.topic} is larger than kafka.max_request_bytes. Raise that"
                " limit if the broker allows it."
            )
        doing = f"write to {message.topic}"
        write_once = partial(self._write_once, message)
        alone = self._alone[message.topic]
        if alone.locked():  # Stay out of the batch of a message that is being tried alone.
            async with alone:
                pass
        try:
            return await self._outages.with_retries(doing, write_once)
        except TooLarge:
            pass
        # The broker refuses a whole batch over one message in it, so each gets a try of its own.
        async with alone:
            await self._flush()
            return await self._outages.with_retries(doing, write_once)

    async def _write_once(self, message: Outgoing) -> int:
        try:
            if self._unsent is None:
                return await self._publish(message)
            async with _holding(self._unsent, message.size):
                return await self._publish(message)
        except _SIZE_FAULTS:
            raise TooLarge(
                f"A message is too large for {message.topic}. Raise the topic's max.message.bytes."
            ) from None
        except FAULTS as error:
            metrics.publish_errors.labels(message.topic).inc()
            if isinstance(error, _TOPIC_GONE) and message.topic in self._publishers:
                await self._create_own_topics()
            raise

    async def _publish(self, message: Outgoing) -> int:
        publisher = self._publishers.get(message.topic)
        # A publisher takes an empty key for none, which would scatter its messages.
        sender = publisher if publisher and message.key != b"" else self._broker
        written = await sender.publish(
            message.value,
            message.topic,
            key=message.key,
            partition=message.partition,
            headers=dict(message.headers),
        )
        return int(written.offset)

    async def _flush(self) -> None:
        """Send what waits for any topic, since all the publishers share one producer."""
        any_publisher = next(iter(self._publishers.values()))
        await any_publisher.flush()


@asynccontextmanager
async def _holding(limit: ByteLimit, size: int) -> AsyncIterator[None]:
    await limit.take(size)
    try:
        yield
    finally:
        limit.give_back(size)
