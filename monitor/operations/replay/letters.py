"""Reads a dead letter as the message, or the run, that it stands for."""

from contextlib import AsyncExitStack
from datetime import datetime

from monitor.errors import RecordError
from monitor.intake.reader import Intake, Reading
from monitor.kafka.bus import Bus
from monitor.kafka.reader import KafkaMessage, TopicReader, open_reader
from monitor.pipeline.dead_letters import original_of, run_of
from monitor.pipeline.inputs import read_message
from monitor.pipeline.stages import Postponed, Reader, ReadMessage, Unreadable


class DeadLetterReader(Reader):
    def __init__(
        self, bus: Bus, intake: Intake, since: datetime | None, resources: AsyncExitStack
    ) -> None:
        """Letters from before `since` are left. Readers of input topics go on `resources`."""
        self._bus = bus
        self._intake = intake
        self._since = since
        self._resources = resources
        self._readers: dict[str, TopicReader] = {}

    async def read(self, message: KafkaMessage) -> ReadMessage:
        if self._since and message.timestamp < self._since.timestamp() * 1000:
            raise Postponed
        run = await run_of(message, self._intake, self._fetch)
        original, wanted = await original_of(message, self._fetch)
        if run:
            return ReadMessage(original, Reading("run", [run], []))
        try:
            reading = await read_message(self._intake, original)
        except RecordError as error:
            raise Unreadable(original, error) from None
        if reading.problems and wanted is None:
            # Its readable records were scored the first time.
            raise Unreadable(original, reading.problems[0])
        reading.problems.clear()  # They have a letter of their own.
        return ReadMessage(original, reading, wanted)

    async def _fetch(self, topic: str, partition: int, offset: int) -> KafkaMessage | None:
        if topic not in self._readers:
            if topic not in await self._bus.topics():
                return None
            opened = open_reader(self._bus, topic)
            self._readers[topic] = await self._resources.enter_async_context(opened)
        return await self._readers[topic].read_one(partition, offset)
