"""Reads the bytes of a batch, in version 2 of Kafka's message format, where aiokafka can't.

aiokafka unpacks a compressed batch whole, however large it turns out to be. It also gives up on
the rest of a batch at a header whose name is not UTF-8.
"""

import mmap
import struct
from collections.abc import Callable, Iterator
from typing import Any

import cramjam
from aiokafka import TopicPartition, errors

from monitor.kafka.plain_message import PlainMessage, Undecodable

# Places in the header of a batch.
_LENGTH_AT = 8
_LENGTH_END = 12
_MAGIC_AT = 16
_ATTRIBUTES_AT = 22
_FIRST_TIME_AT = 27
_LATEST_TIME_AT = 35
_COUNT_AT = 57
_HEADER_END = 61
# Bits of its attributes.
_CODEC = 0b0111
_TIMED_BY_BROKER = 0b1000

_INT = struct.Struct(">i")
_LONG = struct.Struct(">q")
_XERIAL = b"\x82SNAPPY\0"
_XERIAL_HEADER_END = 16
_OUT_OF_SPACE = ("failed to write whole buffer", "smaller than required")  # In cramjam's words.


def first_batch(data: memoryview) -> memoryview:
    (length,) = _INT.unpack_from(data, _LENGTH_AT)
    return data[: _LENGTH_END + length]


def is_legacy(batch: memoryview) -> bool:
    """Say whether it is in a format from before Kafka 0.11, which this module can't read."""
    return batch[_MAGIC_AT] < 2


def is_compressed(batch: memoryview) -> bool:
    return bool(batch[_ATTRIBUTES_AT] & _CODEC)


def base_offset(batch: memoryview) -> int:
    return int(_LONG.unpack_from(batch)[0])


def message_count(batch: memoryview) -> int:
    return int(_INT.unpack_from(batch, _COUNT_AT)[0])


def unpacked(batch: memoryview, limit: int) -> memoryview | None:
    """Return the same batch without compression, or None if that would pass the limit."""
    codec = batch[_ATTRIBUTES_AT] & _CODEC
    if codec not in _CODECS:
        raise errors.UnsupportedCodecError(f"Unknown compression codec {codec}")
    # Only the pages that are written to take memory.
    plain = memoryview(mmap.mmap(-1, _HEADER_END + limit, access=mmap.ACCESS_COPY))
    try:
        size = _HEADER_END + _CODECS[codec](batch[_HEADER_END:], plain[_HEADER_END:])
    except (cramjam.DecompressionError, struct.error) as error:
        if any(words in str(error) for words in _OUT_OF_SPACE):
            return None
        raise errors.CorruptRecordException(str(error)) from None
    plain[:_HEADER_END] = batch[:_HEADER_END]
    plain[_ATTRIBUTES_AT] &= ~_CODEC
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


def messages_in(plain: memoryview, at: TopicPartition) -> Iterator[PlainMessage]:
    """Read an uncompressed batch slowly, so that a bad header spoils only its own message."""
    rest = _Cursor(plain[_HEADER_END:])
    for _ in range(message_count(plain)):
        yield _read_message(_Cursor(rest.take(rest.number())), plain, at)


def _read_message(fields: "_Cursor", batch: memoryview, at: TopicPartition) -> PlainMessage:
    fields.take(1)  # Its attributes, which Kafka does not use.
    timestamp = _LONG.unpack_from(batch, _FIRST_TIME_AT)[0] + fields.number()
    if batch[_ATTRIBUTES_AT] & _TIMED_BY_BROKER:
        timestamp = _LONG.unpack_from(batch, _LATEST_TIME_AT)[0]
    offset = base_offset(batch) + fields.number()
    key = fields.optional_bytes()
    value = fields.optional_bytes()
    kind = PlainMessage
    headers = []
    for _ in range(fields.number()):
        name = fields.optional_bytes() or b""
        text = name.decode(errors="replace")
        if text.encode() != name:
            kind = Undecodable
        headers.append((text, fields.optional_bytes()))
    return kind(at.topic, at.partition, offset, timestamp, key, value, headers)


class _Cursor:
    def __init__(self, data: memoryview) -> None:
        self._rest = data

    def take(self, size: int) -> memoryview:
        if not 0 <= size <= len(self._rest):
            raise errors.CorruptRecordException("A message runs past the end of its batch")
        taken = self._rest[:size]
        self._rest = self._rest[size:]
        return taken

    def number(self) -> int:
        """Read a zigzag varint, as in Protocol Buffers."""
        zigzag = 0
        for shift in range(0, 70, 7):
            byte = self.take(1)[0]
            zigzag |= (byte & 0x7F) << shift
            if byte < 0x80:
                return (zigzag >> 1) ^ -(zigzag & 1)
        raise errors.CorruptRecordException("A number in a message has no end")

    def optional_bytes(self) -> bytes | None:
        size = self.number()
        return None if size < 0 else bytes(self.take(size))
