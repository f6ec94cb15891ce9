"""One incident, put together from its alert's messages. It needs no database."""

from collections.abc import Callable, Iterable
from typing import Any

from monitor.messages import Alert, Stored, Time
from monitor.store.facets import in_range


class ReportedIncident(Stored):
    alert: Alert
    """Its latest firing message, or its resolution if that is all there is."""
    resolution: Alert | None = None
    fired_at: Time

    @classmethod
    def of(cls, message: Alert) -> "ReportedIncident":
        resolution = message if message.status == "resolved" else None
        return cls(alert=message, resolution=resolution, fired_at=message.at)

    @property
    def latest(self) -> Alert:
        return self.resolution or self.alert

    @property
    def messages(self) -> list[Alert]:
        return [self.alert, self.resolution] if self.resolution else [self.alert]

    @property
    def summary(self) -> str:
        """Its latest news while it fires, and afterwards what it was about."""
        return self.alert.began_as if self.resolution else self.alert.summary

    @property
    def headline(self) -> str:
        """The gist of `summary`. An alert from before it had parts is shown whole."""
        if self.alert.is_update and not self.resolution:
            return self.alert.news or self.alert.summary
        return self.alert.headline or self.summary

    @property
    def details(self) -> str:
        """The rest of `summary`."""
        if self.alert.is_update and not self.resolution:
            return f"It began as: {self.alert.began_as}" if self.alert.news else ""
        return self.alert.details

    @property
    def since(self) -> float:
        return in_range(self.alert.started_at.timestamp())

    @property
    def until(self) -> float | None:
        return in_range(self.resolution.at.timestamp()) if self.resolution else None

    @property
    def ended(self) -> float | None:
        """When the answers got better, which the watcher knows only later, at `until`."""
        if self.is_about_quality and self.resolution and self.resolution.ended_at:
            return in_range(self.resolution.ended_at.timestamp())
        return self.until

    @property
    def is_about_quality(self) -> bool:
        """Whether the answers changed as a whole, rather than the traffic, judge or budget."""
        return self.alert.kind in ("drift", "low_quality") and not self.is_notice

    @property
    def is_notice(self) -> bool:
        """Whether it only told people something, and ended as it began."""
        return (
            self.alert.severity == "info" and self.until is not None and self.until - self.since < 1
        )

    def overlaps(self, since: float, until: float) -> bool:
        return self.since < until and (self.until is None or self.until >= since)

    def as_alert(self) -> dict[str, Any]:
        """Give the latest message as JSON, with what a resolution leaves out and its two times."""
        fields = self.alert.model_dump(mode="json")
        latest = self.latest.model_dump(mode="json")
        fields |= {name: value for name, value in latest.items() if value not in (None, [])}
        fields |= self.model_dump(mode="json", include={"fired_at"})
        fields["resolved_at"] = latest["at"] if self.resolution else None
        return fields

    def changed_by(self, change: Callable[[Alert], Alert]) -> "ReportedIncident":
        """Return the incident with the same change made to each of its messages."""
        resolution = change(self.resolution) if self.resolution else None
        return self.model_copy(update={"alert": change(self.alert), "resolution": resolution})

    def after(self, message: Alert) -> "ReportedIncident":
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


def incidents_in(messages: Iterable[Alert]) -> list[ReportedIncident]:
    found: dict[str, ReportedIncident] = {}
    for message in messages:
        known = found.get(message.id)
        found[message.id] = known.after(message) if known else ReportedIncident.of(message)
    return list(found.values())
