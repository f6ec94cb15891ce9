"""What the pages and the API need from the worker that serves them."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Protocol

from monitor.messages import Alert
from monitor.notifying.links import LinkSettings
from monitor.notifying.silences import Silence
from monitor.reporting.sample_rate import SampleRate
from monitor.reviewing.forgetting import Forgotten, Subject
from monitor.reviewing.service import Reviewing
from monitor.store.selection import Pseudonym


class Actions(Protocol):
    """The actions that go through Kafka."""

    async def accept(self, alert: Alert) -> None:
        """Take the level that raised the alert as the new normal."""

    def is_accepted(self, alert: Alert) -> bool:
        """Say whether someone has accepted the alert."""

    async def silence(self, alert: Alert, duration: timedelta) -> None:
        """Hold back the deliveries of alerts of its app and kind."""

    async def unsilence(self, alert: Alert) -> None:
        """End the silence of its app and kind."""

    def silence_of(self, alert: Alert) -> Silence | None:
        """Return the silence that covers the alert for longest, if one does."""

    async def forget(self, subject: Subject, dry_run: bool) -> Forgotten:
        """Delete what is stored of a user or a session."""


@dataclass(frozen=True)
class Backend:
    reviewing: Reviewing
    actions: Actions
    pseudonym: Pseudonym
    links: LinkSettings
    sample_rate: Callable[[str], SampleRate] | None = None
    """It gives an app's present rate, where a closer look moves that."""
