"""Takes the alerts topic to one receiver, and holds back what a silence covers.

An alert that the receiver has not been told of keeps its offset unfinished. So whoever takes the
partition over reads it again, and an earlier release, which knows no silences, delivers it.
"""

from collections import defaultdict
from datetime import timedelta

from monitor.common import metrics
from monitor.common.clock import utc_now
from monitor.common.logging import log
from monitor.kafka.bus import Bus
from monitor.kafka.partition import AssignedPartition
from monitor.kafka.reader import KafkaMessage, parse
from monitor.messages import Alert
from monitor.notifying.dispatcher import AlertDispatcher
from monitor.notifying.receivers.base import Receiver
from monitor.operations.alerts import alert_history
from monitor.state.rows import Mark
from monitor.state.tables import State

_STILL_NEWS = timedelta(hours=1)


async def deliver(
    bus: Bus,
    state: State,
    receiver: Receiver,
    desk_url: str | None,
    partition: AssignedPartition,
) -> None:
    """Deliver to one receiver. Each has a consumer group, so its outage delays only itself."""
    finished = partition.offsets.finished_ahead()
    history = [(m, a) for m, a in await alert_history(bus) if m.partition == partition.number]
    added = state.receivers.get(receiver.name)
    if added is None:
        added = Mark(at=utc_now())
        await state.receivers.put(receiver.name, added)
    # A receiver that was added is told what was firing then, not the past year's incidents.
    long_before = (added.at - _STILL_NEWS).timestamp() * 1000
    over = {a.id for m, a in history if a.status == "resolved" and m.timestamp < long_before}
    async with AlertDispatcher(receiver, desk_url=desk_url) as dispatcher:
        for message, alert in history:
            if message.offset < partition.start or any(message.offset in run for run in finished):
                dispatcher.remember(alert)
        del history
        deliveries = _Deliveries(dispatcher, state, partition)
        read_through = partition.start - 1
        held = metrics.alerts_silenced.labels(receiver.name)
        try:
            async for batch in partition.batches():
                for message in batch:
                    if partition.closing:
                        return
                    if (news := parse(message, Alert)) and news.id not in over:
                        await deliveries.take(news, message)
                    partition.offsets.finish(read_through := message.offset)
                if partition.is_read_through(read_through):  # Or its resolution may be next.
                    await deliveries.release_silenced()
                held.set(len(deliveries.silenced))
        finally:
            held.set(0)


class _Deliveries:
    def __init__(
        self, dispatcher: AlertDispatcher, state: State, partition: AssignedPartition
    ) -> None:
        self.silenced: dict[str, list[Alert]] = {}  # By id, the first message held and the last.
        self._dispatcher = dispatcher
        self._state = state
        self._partition = partition
        self._unfinished: defaultdict[str, list[int]] = defaultdict(list)

    async def take(self, alert: Alert, message: KafkaMessage) -> None:
        dispatcher = self._dispatcher
        held = self.silenced.get(alert.id, [])
        if alert.status == "resolved":
            self.silenced.pop(alert.id, None)
            if held and not dispatcher.has_heard(alert.id):
                dispatcher.remember(alert)  # It began and ended within the silence.
            else:
                await dispatcher.deliver(alert)
        elif held:
            held[1:] = [max(held[-1], alert, key=lambda each: each.update)]
        elif dispatcher.would_send(alert) and self._is_silenced(alert, message.timestamp / 1000):
            log.info("an alert is held back by a silence", alert=alert.id)
            self.silenced[alert.id] = [alert]
        else:
            await dispatcher.deliver(alert)
        if not alert.is_update:  # An update is not worth a repeat.
            self._partition.offsets.hold(message.offset)
            self._unfinished[alert.id].append(message.offset)
        self._finish_offsets()

    async def release_silenced(self) -> None:
        for alert_id, held in list(self.silenced.items()):
            if not (self._partition.closing or self._is_silenced(held[0])):
                for alert in held:
                    await self._dispatcher.deliver(alert)
                del self.silenced[alert_id]
                self._finish_offsets()

    def _is_silenced(self, alert: Alert, published: float = 0) -> bool:
        """Say whether a silence covers the alert now, or did when it was published."""
        now = utc_now()
        return any(
            silence.covers(alert, now)
            or (
                silence.covers(alert, silence.at)
                and silence.at.timestamp() <= published < silence.until.timestamp()
            )
            for silence in self._state.silences.values()
        )

    def _finish_offsets(self) -> None:
        for alert_id in list(self._unfinished):
            if alert_id not in self.silenced and not self._dispatcher.keeps_back(alert_id):
                for offset in self._unfinished.pop(alert_id):
                    self._partition.offsets.release(offset)
