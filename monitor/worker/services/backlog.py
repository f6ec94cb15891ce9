"""Tells how far this scorer is behind its input."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from monitor.kafka.partition import AssignedPartition
from monitor.kafka.reader import KafkaMessage


class InputBacklog:
    def __init__(self) -> None:
        self._partitions: dict[tuple[str, int], AssignedPartition] = {}
        self._waits: dict[tuple[str, int], float] = {}

    @contextmanager
    def tracking(self, partition: AssignedPartition) -> Iterator[None]:
        place = (partition.topic, partition.number)
        self._partitions[place] = partition
        try:
            yield
        finally:
            if self._partitions.get(place) is partition:
                del self._partitions[place]

    def owns(self, topic: str, number: int) -> bool:
        return (topic, number) in self._partitions

    def arrived_at(self, message: KafkaMessage) -> float:
        """Return a message's timestamp, moved to when we can tell that it must have come."""
        now = time.time()
        stated = (message.timestamp or 0) / 1000
        if not 0 < stated < now:
            return now
        partition = self._partitions.get((message.topic, message.partition))
        return max(stated, partition.arrivals.not_before(message.offset)) if partition else stated

    def note_taken_up(self, message: KafkaMessage) -> None:
        self._waits[message.topic, message.partition] = time.time() - self.arrived_at(message)

    @property
    def lag(self) -> int:
        return sum(partition.lag for partition in self._partitions.values())

    @property
    def waited_seconds(self) -> float:
        """The longest wait of a message that was taken up last in a partition that is behind."""
        behind = [place for place, partition in self._partitions.items() if partition.lag]
        return max([0.0, *(self._waits.get(place, 0.0) for place in behind)])
