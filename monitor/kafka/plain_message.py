"""A message that we make ourselves, in the shape of one that was read."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass
class PlainMessage:
    """A KafkaMessage that did not come from a consumer."""

    topic: str
    partition: int
    offset: int
    timestamp: int = 0
    key: bytes | None = None
    value: bytes | None = None
    headers: Sequence[tuple[str, bytes | None]] = ()
