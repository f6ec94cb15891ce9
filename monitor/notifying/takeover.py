"""Picks up a receiver's deliveries where another process left them."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from monitor.messages import Alert
from monitor.notifying.dispatcher import AlertDispatcher
from monitor.notifying.receivers.base import Receiver

# A receiver that is added is told what is firing or has just ended, and not of past incidents.
_STILL_NEWS = timedelta(hours=1)


@dataclass(frozen=True)
class EarlierMessage:
    alert: Alert
    published_at: datetime
    is_passed: bool
    """It won't be read from the topic, because it was read before or has expired."""


async def take_over(
    dispatcher: AlertDispatcher,
    history: Sequence[EarlierMessage],
    open_pages: Container[str],
    added_at: datetime,
) -> None:
    """Tell the dispatcher what its receiver knows, and deliver what that is still owed.

    It is owed the alerts that a silence held back or that were joined to another's page, and the
    resolutions of its open pages. `added_at` is when it was first configured.
    """
    passed = {each.alert.id for each in history if each.is_passed}
    owed = []
    for each in history:
        alert = each.alert
        if alert.status == "firing" and alert.id in open_pages:
            if each.is_passed or not alert.is_update:
                dispatcher.remember(alert)
        elif alert.status == "resolved" and alert.id not in open_pages:
            if alert.id in passed or each.published_at < added_at - _STILL_NEWS:
                dispatcher.remember(alert)  # It is over, so its other messages are no news.
        elif each.is_passed:
            owed.append(each)
    # Resolutions go last, since a page stays open for as long as a related alert fires.
    for each in sorted(owed, key=lambda each: each.alert.status == "resolved"):
        await dispatcher.deliver(each.alert, each.published_at)


def pages_opened_by(delivered: Sequence[Alert], receiver: Receiver) -> set[str]:
    """Work out the open pages of a receiver from all that it was handed, where no log was kept."""
    fired = {
        alert.id
        for alert in delivered
        if alert.status == "firing" and not alert.is_update and receiver.wants(alert)
    }
    return fired - {alert.id for alert in delivered if alert.status == "resolved"}
