"""Which partition a key goes to."""

from functools import lru_cache

from aiokafka.partitioner import DefaultPartitioner

_LONGEST_REMEMBERED_KEY = 200


def partition_for(key: str, partitions: list[int]) -> int:
    """Return the partition that `Bus.publish` puts a key in."""
    return choose_partition(key.encode(), partitions, partitions)


def choose_partition(key: bytes | None, partitions: list[int], available: list[int]) -> int:
    """Choose as aiokafka does, but remember the answers, since its hash is slow."""
    if key is not None and len(key) <= _LONGEST_REMEMBERED_KEY:
        return _partition_of_key(key, *partitions)
    return int(DefaultPartitioner()(key, partitions, available))


@lru_cache(4096)
def _partition_of_key(key: bytes, *partitions: int) -> int:
    return int(DefaultPartitioner()(key, partitions, partitions))
