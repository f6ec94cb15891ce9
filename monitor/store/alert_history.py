"""One alert, put together from its messages. This is what the `incidents` table holds."""

from collections.abc import Callable
from typing import Any

from monitor.explain.summary import sentences
from monitor.messages import Alert, Stored, Time
from monitor.store.facets import in_range
from monitor.watching.conversations import SUMMARY_PREFIX, is_about_conversations


class AlertHistory(Stored):
    alert: Alert
    """Its latest firing message, or its resolution if that is all there is."""
    resolution: Alert | None = None
    fired_at: Time

    @classmethod
    def of(cls, message: Alert) -> "AlertHistory":
        resolution = message if message.status == "resolved" else None
        return cls(alert=message, resolution=resolution, fired_at=message.at)

    @property
    def latest(self) -> Alert:
        return self.resolution or self.alert

    @property
    def merged(self) -> Alert:
        """Its latest message, with the quotes and the link that a resolution may leave out.

        No figure is carried over, since it would then be taken for the resolution's.
        """
        carried = ("keywords", "examples", "url")
        latest = self.latest
        missing = {name: getattr(self.alert, name) for name in carried if not getattr(latest, name)}
        return latest.model_copy(update=missing)

    @property
    def messages(self) -> list[Alert]:
        return [self.alert, self.resolution] if self.resolution else [self.alert]

    @property
    def since(self) -> float:
        return in_range(self.latest.started_at.timestamp())

    @property
    def headline(self) -> str:
        """What it fired for, at `fired_at`. An alert from before it had parts is shown whole."""
        words = self.alert.headline or self.alert.summary
        if is_about_conversations(self.alert):
            return SUMMARY_PREFIX + words.removeprefix(SUMMARY_PREFIX)
        return words

    @property
    def began_as(self) -> str:
        return sentences(self.headline, self.alert.details)

    @property
    def news(self) -> str:
        """What its latest message adds, if that is an update or a resolution."""
        latest = self.latest
        if not (self.resolution or latest.is_update):
            return ""
        return latest.news or ("" if latest.summary == self.began_as else latest.summary)

    def as_json(self) -> dict[str, Any]:
        """Give the latest message as JSON, with the id of its incident and its two times."""
        fields = self.merged.model_dump(mode="json")
        fields |= self.model_dump(mode="json", include={"fired_at"})
        fields["resolved_at"] = fields["at"] if self.resolution else None
        fields["incident_id"] = self.alert.incident_id
        return fields

    def changed_by(self, change: Callable[[Alert], Alert]) -> "AlertHistory":
        """Return the history with the same change made to each of its messages."""
        resolution = change(self.resolution) if self.resolution else None
        return self.model_copy(update={"alert": change(self.alert), "resolution": resolution})

    def after(self, message: Alert) -> "AlertHistory":
        """Take in one more message. A resolution is final, and an older update changes nothing."""
        if message.status == "resolved":
            return self.model_copy(update={"resolution": self.resolution or message})
        is_newer = self.alert.status == "resolved" or message.update > self.alert.update
        alert = message if is_newer else self.alert
        other = self.alert if is_newer else message
        if alert.is_update and not alert.headline:
            alert = alert.model_copy(update={"headline": _first_words(other)})
        return self.model_copy(update={"alert": alert, "fired_at": min(self.fired_at, message.at)})


def _first_words(alert: Alert) -> str:
    """Return what an alert with no parts fired with, which its updates don't hold apart."""
    is_first = alert.status == "firing" and not alert.update
    return alert.summary if is_first else alert.headline
