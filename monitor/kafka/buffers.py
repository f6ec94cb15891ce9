"""The bytes that a consumer may hold, over all its partitions together.

aiokafka prefetches a megabyte for each partition, and unpacks by count however large the messages
are. `BoundedFetcher` keeps to these limits instead. One message or batch may pass a limit.
"""

from typing import Any

_MIB = 1 << 20
MOST_FETCHED_BYTES = 24 * _MIB  # As they came from the broker, perhaps compressed.
MOST_UNPACKED_BYTES = 8 * _MIB  # Waiting for a handler, or in the batch that it works on.
MOST_OPEN_BYTES = 16 * _MIB  # Compressed batches that are unpacked, and read only in part.
HUGE_BYTES = 4 * _MIB  # Nothing more is fetched while a message of this size waits.
_LARGEST_SHARE_BYTES = _MIB
_MESSAGE_OVERHEAD = 300


def size_of(message: Any) -> int:
    size = len(message.value or b"") + len(message.key or b"") + _MESSAGE_OVERHEAD
    for _, value in message.headers:
        size += len(value or b"")
    return size


def share_of_each(partitions: int) -> int:
    """Return the bytes that one poll may give a partition.

    Each partition holds two shares: one that is being handled, and one that waits.
    """
    return min(_LARGEST_SHARE_BYTES, MOST_UNPACKED_BYTES // (3 * max(1, partitions)))
