"""Sends the firing alerts again and again, to a receiver in which they would otherwise lapse."""

import asyncio
from collections.abc import Callable
from functools import partial

from cachetools import TTLCache

from monitor.messages import Alert
from monitor.notifying.alert_states import AlertStates
from monitor.notifying.courier import Courier
from monitor.notifying.stages import Notification

# A re-send that timed out may still land after the resolution, and would fire the alert again.
REPEAT_RESOLVED_SECONDS = 300.0
_MOST_RESOLUTIONS = 10_000


class KeepAlive:
    """As a stage, it notes each resolution, which is then repeated for a while too."""

    def __init__(self, heard: AlertStates) -> None:
        self._heard = heard
        self._resolutions: TTLCache[str, Alert] = TTLCache(
            _MOST_RESOLUTIONS, REPEAT_RESOLVED_SECONDS
        )

    async def run(self, notification: Notification) -> Notification:
        if notification.message and notification.alert.status == "resolved":
            self._resolutions[notification.alert.id] = notification.alert
        return notification

    async def resend(
        self, courier: Courier, every_seconds: float, prepare: Callable[[Alert], Alert]
    ) -> None:
        """Run until cancelled."""

        def standing(alert_id: str) -> Alert | None:
            alert = self._resolutions.get(alert_id) or self._heard.latest(alert_id)
            return alert and prepare(alert)

        while True:
            await asyncio.sleep(every_seconds)
            for alert_id in [*self._heard.firing, *self._resolutions]:
                is_up = await courier.send_again(partial(standing, alert_id))
                if not is_up:
                    break
