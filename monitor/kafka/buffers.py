"""Bounds the bytes that a consumer holds, over all its partitions together.

aiokafka prefetches a megabyte for each partition, and unpacks by count however large the messages
are. It has no setting for either, so the fetcher of each of our consumers becomes this subclass.
"""

import asyncio
from collections.abc import Collection
from typing import Any, cast

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.consumer.fetcher import Fetcher, FetchResult

from monitor.kafka.batches import FetchedBatches, batch_limit

_MIB = 1 << 20
_MOST_FETCHED_BYTES = 24 * _MIB  # As they came from the broker, perhaps compressed.
_MOST_UNPACKED_BYTES = 8 * _MIB  # Waiting for a handler, or in the batch that it works on.
_MOST_OPEN_BYTES = 16 * _MIB  # Compressed batches that are unpacked, and read only in part.
_LARGEST_BATCH_BYTES = _MIB
HUGE_BYTES = 4 * _MIB  # Nothing more is fetched while a message of this size waits.
_MESSAGE_OVERHEAD = 300
_LOOK_AGAIN_SECONDS = 0.05


def size_of(message: Any) -> int:
    headers = sum(len(value or b"") for _, value in message.headers) if message.headers else 0
    return len(message.value or b"") + len(message.key or b"") + headers + _MESSAGE_OVERHEAD


class BoundedFetcher(Fetcher):  # type: ignore[misc]
    """Fetches and unpacks only while there is space. One message or batch may pass a limit."""

    max_batch_bytes: int
    _batch_bytes = _LARGEST_BATCH_BYTES
    _held_bytes = 0
    _free_bytes = _MOST_UNPACKED_BYTES

    def note_held(self, held: int, partitions: int) -> bool:
        """Take note of the unpacked bytes that handlers hold, and say whether more fit."""
        self._held_bytes = held
        self._free_bytes = _MOST_UNPACKED_BYTES - held
        # Each partition holds two batches: one being handled, and one that waits.
        self._batch_bytes = min(_LARGEST_BATCH_BYTES, _MOST_UNPACKED_BYTES // (3 * partitions or 1))
        return self._free_bytes > 0

    def drop_if_full(self, partitions: Collection[TopicPartition]) -> None:
        """Make space for the others by dropping what was fetched for these paused partitions."""
        if partitions and (self._is_full() or sum(self._open().values()) >= _MOST_OPEN_BYTES):
            self.drop(partitions)

    def drop(self, partitions: Collection[TopicPartition]) -> None:
        for at in partitions:
            if records := getattr(self._records.pop(at, None), "_partition_records", None):
                records._records_iterator.close()  # Or a cycle keeps its memory for a long time.

    async def fetched_records(
        self, partitions: Any, timeout: float = 0, max_records: int | None = None
    ) -> Any:
        free = self._free_bytes = _MOST_UNPACKED_BYTES - self._held_bytes
        if sum((opened := self._open()).values()) >= _MOST_OPEN_BYTES:
            partitions = [at for at in opened if not partitions or at in partitions]
            if not partitions:
                await asyncio.sleep(min(timeout, _LOOK_AGAIN_SECONDS))
                return {}
        # Asked for one message, aiokafka does the waiting and raises the errors.
        found = await super().fetched_records(partitions, timeout, 1)
        if not found:
            return found
        left = (max_records or _MIB) - 1
        open_bytes = sum(self._open().values())
        for at in dict.fromkeys([*found, *self._records]):
            messages = found.get(at, [])
            size = sum(map(size_of, messages))
            fetched = self._records.get(at)
            if type(fetched) is FetchResult and (not partitions or at in partitions):
                most = min(self._batch_bytes, free)
                batches = _batches_of(fetched)
                open_bytes -= batches.unpacked_bytes
                may_open = open_bytes < _MOST_OPEN_BYTES
                while size < most and left and (may_open or batches.unpacked_bytes):
                    if (message := fetched.getone()) is None:
                        break
                    messages.append(message)
                    size = size + size_of(message)
                    left = left - 1
                open_bytes += batches.unpacked_bytes
                if not fetched.has_more():
                    del self._records[at]
                    self._notify(self._wait_consume_future)
            if messages:
                found[at], free = messages, free - size
        self._free_bytes = free
        return found

    def _get_actions_per_node(self, assignment: Any) -> Any:
        requests, resets, timeout, *rest = super()._get_actions_per_node(assignment)
        if requests and (self._free_bytes <= 0 or self._is_full()):
            requests = []
            timeout = min(timeout, _LOOK_AGAIN_SECONDS)
        return requests, resets, timeout, *rest

    async def _proc_fetch_request(self, *arguments: Any) -> Any:
        batch_limit.set(self.max_batch_bytes)  # Each request has a task of its own.
        return await super()._proc_fetch_request(*arguments)

    def _fetched(self) -> dict[TopicPartition, FetchedBatches]:
        return {
            at: _batches_of(each)
            for at, each in self._records.items()
            if type(each) is FetchResult and each.has_more()
        }

    def _open(self) -> dict[TopicPartition, int]:
        """Return the size of each batch that is unpacked, and read only in part."""
        return {at: size for at, each in self._fetched().items() if (size := each.unpacked_bytes)}

    def _is_full(self) -> bool:
        sizes = [each.size_in_bytes() for each in self._fetched().values()]
        return bool(sizes) and (sum(sizes) >= _MOST_FETCHED_BYTES or max(sizes) > HUGE_BYTES)


def _batches_of(fetched: FetchResult) -> FetchedBatches:
    return cast(FetchedBatches, fetched._partition_records._records)


def bounded_fetcher(consumer: AIOKafkaConsumer) -> BoundedFetcher:
    """Return the fetcher of a consumer that has started, bounded from now on."""
    consumer._fetcher.__class__ = BoundedFetcher
    return cast(BoundedFetcher, consumer._fetcher)
