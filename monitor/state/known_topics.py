"""Remembers which topics each group has read, since Kafka forgets that when it deletes one."""

from monitor.state.rows import ReadTopic
from monitor.state.table import Table


class StoredKnownTopics:
    """The consumers' `KnownTopics`."""

    def __init__(self, table: Table[ReadTopic]) -> None:
        self._table = table

    def id_of(self, group: str, topic: str) -> str | None:
        row = self._table.get(f"{group}/{topic}")
        return row.topic_id if row else None

    async def remember(self, group: str, topic: str, topic_id: str) -> None:
        await self._table.put(f"{group}/{topic}", ReadTopic(topic_id=topic_id))
