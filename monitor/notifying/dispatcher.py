"""Delivers alerts to one receiver: in order, once each, and for as long as it takes."""

import asyncio
import time
import uuid
from typing import Self

from monitor.common import metrics
from monitor.common.clock import utc_now
from monitor.common.concurrency import cancel
from monitor.common.lease import wait_for_lease
from monitor.common.logging import log
from monitor.common.lru import LruCache
from monitor.common.retry import Backoff, retry
from monitor.messages import Alert
from monitor.notifying.alert_states import AlertStates
from monitor.notifying.links import with_links
from monitor.notifying.pages import OpenPages
from monitor.notifying.post import Post
from monitor.notifying.receivers.base import Receiver
from monitor.notifying.sending import DeliveryFailure, open_session, send

FIRST_WAIT_SECONDS = 1.0
LONGEST_WAIT_SECONDS = 60.0
# A re-send that timed out may still land after the resolution, and would fire the alert again.
REPEAT_RESOLVED_SECONDS = 300.0
REMEMBERED = 10_000


class AlertDispatcher:
    """An async context manager. While open, it re-sends alerts to a receiver that needs that."""

    def __init__(self, receiver: Receiver, *, desk_url: str | None = None) -> None:
        self._receiver = receiver
        self._desk_url = desk_url
        self._delivered = AlertStates(REMEMBERED)
        self._pages = OpenPages()
        self._resolved: LruCache[str, tuple[Alert, float]] = LruCache(REMEMBERED)
        self._in_order = asyncio.Lock()
        self._one_request = asyncio.Lock()
        self._tasks: list[asyncio.Task[None]] = []
        for outcome in ("delivered", "failed", "refused"):
            # Prometheus can't see a counter's first rise unless it saw the zero.
            metrics.alert_deliveries.labels(receiver.name, outcome)

    async def __aenter__(self) -> Self:
        self._session = open_session(self._receiver.timeout_seconds)
        if seconds := self._receiver.repeat_seconds:
            self._tasks.append(asyncio.create_task(self._resend(seconds)))
        return self

    async def __aexit__(self, *_: object) -> None:
        await cancel(*self._tasks)
        await self._session.close()

    def remember(self, alert: Alert) -> None:
        """Note an alert that was delivered before this process took over. Sends nothing."""
        if self._is_due(alert):
            self._note(alert, alone=True)

    def has_heard(self, alert_id: str) -> bool:
        return alert_id in self._delivered.firing

    def would_send(self, alert: Alert) -> bool:
        return self._is_due(alert) and self._message_for(alert) is not None

    def keeps_back(self, alert_id: str) -> bool:
        """Say whether an alert's firing or resolution went unsent, for a related alert's sake."""
        return self._pages.keeps_back(alert_id)

    async def deliver(self, alert: Alert) -> None:
        """Deliver an alert, retrying until it is taken or refused for good, unless filtered out."""
        async with self._in_order:
            if not self._is_due(alert):
                return
            if firing := self._delivered.firing.get(alert.id):
                # Receivers route by severity, and the resolution must go the same way.
                alert = alert.model_copy(update={"severity": firing.severity})
            if not self._receiver.updates:
                alert = alert.model_copy(update={"update": 0})
            if not (message := self._message_for(alert)):
                self._note(alert)
                return
            backoff = Backoff(FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS)
            await retry(
                lambda: self._try(alert, message),
                DeliveryFailure,
                backoff,
                lambda failure, _: failure.retry_after,
            )

    async def send_test(self) -> str | None:
        """Send a test alert once, ignoring the filters. Returns None, or the problem in words."""
        now = utc_now()
        alert = Alert(
            id=uuid.uuid4().hex,
            status="firing",
            kind="low_quality",
            severity="info",
            app="monitor",
            signal="test",
            summary="This is a test alert from `monitor check`. Nothing is wrong.",
            started_at=now,
            at=now,
        )
        failure = await send(self._session, self._build(alert))
        return str(failure) if failure else None

    def _is_due(self, alert: Alert) -> bool:
        if not self._delivered.is_news(alert):
            return False
        if alert.is_update:
            return self._receiver.updates and self.has_heard(alert.id)
        # Whoever heard an alert fire must hear it resolve.
        return self.has_heard(alert.id) or (self._receiver.wants(alert) and not alert.historical)

    def _message_for(self, alert: Alert) -> Alert | None:
        return self._pages.message_for(alert) if self._receiver.joins_related else alert

    def _note(self, alert: Alert, *, alone: bool = False) -> None:
        self._delivered.add(alert)
        if self._receiver.joins_related:
            self._pages.add(alert, alone=alone)

    async def _try(self, alert: Alert, message: Alert) -> None:
        async with self._one_request:
            await wait_for_lease()
            failure = await send(self._session, self._build(message))
            if not failure or failure.final:
                self._note(alert)
                if alert.status == "resolved" and self._tasks:
                    until = time.monotonic() + REPEAT_RESOLVED_SECONDS
                    self._resolved.put(alert.id, (alert, until))
        self._report(alert, failure)
        if failure and not failure.final:
            raise failure

    async def _resend(self, every_seconds: float) -> None:
        while True:
            await asyncio.sleep(every_seconds)
            for alert_id in [*self._delivered.firing, *self._resolved.entries]:
                async with self._one_request:
                    await wait_for_lease()
                    if not (alert := self._standing(alert_id)):
                        continue
                    failure = await send(self._session, self._build(alert))
                if failure:
                    self._report(alert, failure)
                    if not failure.final:
                        break

    def _standing(self, alert_id: str) -> Alert | None:
        if resolved := self._resolved.entries.get(alert_id):
            alert, until = resolved
            if time.monotonic() < until:
                return alert
            del self._resolved.entries[alert_id]
        return self._delivered.latest(alert_id)

    def _report(self, alert: Alert, failure: DeliveryFailure | None) -> None:
        about = log.bind(receiver=self._receiver.name, alert=alert.id, status=alert.status)
        if not failure:
            outcome = "delivered"
            about.info("alert delivered")
        elif failure.final:
            outcome = "refused"
            about.error("the receiver refused an alert", problem=str(failure))
        else:
            outcome = "failed"
            about.warning("alert not delivered yet", problem=str(failure))
        metrics.alert_deliveries.labels(self._receiver.name, outcome).inc()

    def _build(self, alert: Alert) -> Post:
        return self._receiver.build(with_links(alert, self._desk_url), utc_now())
