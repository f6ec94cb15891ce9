"""Picks up a receiver's deliveries where another process left them."""

from collections.abc import Mapping, Sequence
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
    open_pages: Mapping[str, Mapping[str, int]],
    added_at: datetime,
) -> None:
    """Tell the dispatcher what its receiver knows, and deliver what that is still owed.

    It is owed the messages that a silence held back or that were joined to another's page, and the
    resolutions of its open pages. Each of `open_pages` has, for each of its alerts, the number of
    the last update that was sent. `added_at` is when the receiver was first configured.
    """
    dispatcher.note_related(each.alert for each in history)
    page_of = {alert_id: page_id for page_id, told in open_pages.items() for alert_id in told}
    passed = {each.alert.id for each in history if each.is_passed}
    owed = []
    # A page's own alert goes first, so that the page is there for its related alerts to join.
    for each in sorted(history, key=lambda each: each.alert.id not in open_pages):
        alert = each.alert
        page_id = page_of.get(alert.id)
        if alert.status == "firing" and page_id and alert.update <= open_pages[page_id][alert.id]:
            dispatcher.remember(alert, page_id)
        elif alert.status == "resolved" and alert.id not in open_pages:
            if alert.id in passed or each.published_at < added_at - _STILL_NEWS:
                dispatcher.remember(alert)  # It is over, so its other messages are no news.
        elif each.is_passed:
            owed.append(each)
    # Resolutions go last, since a page stays open for as long as a related alert fires.
    for each in sorted(owed, key=lambda each: each.alert.status == "resolved"):
        await dispatcher.deliver(each.alert, each.published_at)


def pages_opened_by(delivered: Sequence[Alert], receiver: Receiver) -> list[Alert]:
    """Work out the open pages of a receiver from all that it was handed, where no log was kept.

    It returns the last message of each.
    """
    fired = {
        alert.id
        for alert in delivered
        if alert.status == "firing" and not alert.is_update and receiver.wants(alert)
    }
    still_open = fired - {alert.id for alert in delivered if alert.status == "resolved"}
    return list({alert.id: alert for alert in delivered if alert.id in still_open}.values())
