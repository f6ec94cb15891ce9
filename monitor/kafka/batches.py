"""Unpacks the batches that Kafka compressed, up to a limit, and tells how much memory they hold.

aiokafka unpacks a batch whole, however large it turns out to be, and has no hook before it does.
So two of its classes are replaced, in a way that changes nothing for a consumer that is not ours.
"""

import mmap
import struct
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

import cramjam
from aiokafka import TopicPartition, errors
from aiokafka.consumer import fetcher
from aiokafka.record.default_records import DefaultRecordBatch
from aiokafka.record.memory_records import MemoryRecords

from monitor.errors import RecordError
from monitor.kafka.plain_message import PlainMessage

batch_limit: ContextVar[int | None] = ContextVar("batch_limit", default=None)
"""The most that a batch may unpack to, for the fetch that the current task makes."""

# Places in the header of a batch, in version 2 of Kafka's message format.
_LENGTH_AT = 8
_LENGTH_END = 12
_MAGIC_AT = 16
_CODEC_AT = 22
_COUNT_AT = 57
_HEADER_END = 61
_CODEC_MASK = 7
_INT = struct.Struct(">i")
_XERIAL = b"\x82SNAPPY\0"
_XERIAL_HEADER_END = 16
_OUT_OF_SPACE = ("failed to write whole buffer", "smaller than required")  # In cramjam's words.


@dataclass
class Oversized(PlainMessage):
    """Stands in for a message whose batch unpacks to more than the limit."""

    limit: int = 0

    def error(self) -> RecordError:
        return RecordError(
            "too_large",
            f"Its compressed batch unpacks to more than {self.limit:,} bytes."
            " Lower the producer's batch size, or raise kafka.max_batch_bytes.",
        )


class FetchedBatches:
    """What one fetch brought for one partition. It does the job of aiokafka's MemoryRecords."""

    def __init__(self, data: bytes, limit: int) -> None:
        self._data = memoryview(data)
        self._start = 0
        self._limit = limit
        self._batches = MemoryRecords(data)
        self._current: _CompressedBatch | None = None
        self.has_next, self.size_in_bytes = self._batches.has_next, self._batches.size_in_bytes

    @property
    def unpacked_bytes(self) -> int:
        """The memory that is held by a compressed batch that has been read in part."""
        return self._current.unpacked_bytes if self._current else 0

    def next_batch(self) -> Any:
        batch = self._batches.next_batch()
        start = self._start
        self._start += _LENGTH_END + _INT.unpack_from(self._data, start + _LENGTH_AT)[0]
        raw = self._data[start : self._start]
        is_compressed = raw[_MAGIC_AT] >= 2 and raw[_CODEC_AT] & _CODEC_MASK
        self._current = _CompressedBatch(batch, raw, self._limit) if is_compressed else None
        return self._current or batch


class _CompressedBatch:
    """Unpacks itself when it is first read, and frees that memory with its last record."""

    def __init__(self, batch: Any, raw: memoryview, limit: int) -> None:
        self.unpacked_bytes = 0
        self._batch = batch
        self._raw = raw
        self._limit = limit
        self._left: int = _INT.unpack_from(raw, _COUNT_AT)[0]
        self._records: Iterator[Any] = iter(())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __iter__(self) -> Iterator[Any]:
        if (plain := _unpacked(self._raw, self._limit)) is None:
            batch = self._batch
            limit = self._limit
            offsets = range(batch.base_offset, batch.next_offset)
            return (Oversized("", 0, at, batch.max_timestamp, limit=limit) for at in offsets)
        self.unpacked_bytes = len(plain)
        self._records = iter(DefaultRecordBatch(plain))
        return self

    def __next__(self) -> Any:
        record = next(self._records)
        self._left = self._left - 1
        if not self._left:  # The partition's next turn may be long in coming.
            self.unpacked_bytes = 0
            self._records = iter(())
        return record


def _unpacked(raw: memoryview, limit: int) -> memoryview | None:
    """Return the same batch without compression, or None if that would pass the limit."""
    codec = raw[_CODEC_AT] & _CODEC_MASK
    if (unpack_into := _CODECS.get(codec)) is None:
        raise errors.UnsupportedCodecError(f"Unknown compression codec {codec}")
    # Only the pages that are written to take memory.
    plain = memoryview(mmap.mmap(-1, _HEADER_END + limit, access=mmap.ACCESS_COPY))
    try:
        size = _HEADER_END + unpack_into(raw[_HEADER_END:], plain[_HEADER_END:])
    except (cramjam.DecompressionError, struct.error) as error:
        if any(words in str(error) for words in _OUT_OF_SPACE):
            return None
        raise errors.CorruptRecordException(str(error)) from None
    plain[:_HEADER_END] = raw[:_HEADER_END]
    plain[_CODEC_AT] &= ~_CODEC_MASK
    _INT.pack_into(plain, _LENGTH_AT, size - _LENGTH_END)
    return plain[:size]


def _snappy_into(packed: memoryview, plain: memoryview) -> int:
    """Unpack one raw block, as librdkafka writes it, or the Java client's series of blocks."""
    if packed[: len(_XERIAL)] != _XERIAL:
        return int(cramjam.snappy.decompress_raw_into(packed, plain))
    start = _XERIAL_HEADER_END
    size = 0
    while start < len(packed):
        end = start + _INT.size + max(0, _INT.unpack_from(packed, start)[0])
        size += cramjam.snappy.decompress_raw_into(packed[start + _INT.size : end], plain[size:])
        start = end
    return size


_CODECS: dict[int, Callable[[Any, Any], int]] = {
    1: cramjam.gzip.decompress_into,
    2: _snappy_into,
    3: cramjam.lz4.decompress_into,
    4: cramjam.zstd.decompress_into,
}


class _PartitionRecords(fetcher.PartitionRecords):  # type: ignore[misc]
    def _consumer_record(self, at: TopicPartition, record: Any) -> Any:
        if type(record) is Oversized:
            return replace(record, topic=at.topic, partition=at.partition)
        return super()._consumer_record(at, record)


def _batches_in(data: bytes) -> Any:
    return FetchedBatches(data, limit) if (limit := batch_limit.get()) else MemoryRecords(data)


fetcher.MemoryRecords = _batches_in
fetcher.PartitionRecords = _PartitionRecords
