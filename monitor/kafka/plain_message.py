"""Messages that we make ourselves, in the shape of one that was read."""

from collections.abc import Sequence
from dataclasses import dataclass

from monitor.errors import RecordError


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


class Undecodable(PlainMessage):
    """Stands in for a message that the Kafka client can't unpack.

    It has the message's bytes if only the name of a header was at fault.
    """

    def error(self) -> RecordError:
        return RecordError(
            "undecodable",
            f"The Kafka client can't unpack {self.topic}:{self.partition}:{self.offset}: its batch"
            " is corrupt, or it has a header whose name is not UTF-8. Fix the producer.",
        )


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
