"""One incident, put together from the messages of its alerts. It needs no database.

The pages, the reports, `alerts show` and the API all take an incident's start, end, suspects,
levels and impact from here, and so from the watcher.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from monitor.messages import Alert
from monitor.model.signals import THUMBS_DOWN
from monitor.store.alert_history import AlertHistory
from monitor.store.facets import in_range


@dataclass(frozen=True)
class ReportedIncident:
    histories: tuple[AlertHistory, ...]
    """One for each of its related alerts, in the order in which they fired."""

    @cached_property
    def lead(self) -> AlertHistory:
        """The alert that gives its account. Only `drift` says what changed, so that is first."""
        return min(self.histories, key=lambda history: history.alert.kind != "drift")

    @cached_property
    def account(self) -> Alert:
        """What the watcher last said of it. The figures are as of its `at`."""
        return self.lead.merged

    @property
    def firing(self) -> list[Alert]:
        return [history.alert for history in self.histories if not history.resolution]

    @property
    def alert(self) -> Alert:
        """The alert to act on, which is one that still fires if there is any."""
        return self.firing[0] if self.firing and self.lead.resolution else self.lead.alert

    @property
    def id(self) -> str:
        return self.histories[0].alert.incident_id

    @property
    def app(self) -> str:
        return self.account.app

    @property
    def since(self) -> float:
        return self.lead.since

    @property
    def ended(self) -> float | None:
        """When the fault itself ended, which the watcher knows only later."""
        resolution = self.lead.resolution
        if not resolution:
            return None
        return max(self.since, in_range((resolution.ended_at or resolution.at).timestamp()))

    @property
    def fired(self) -> float:
        return in_range(self.histories[0].fired_at.timestamp())

    @property
    def reported(self) -> float:
        """When the watcher gave the account."""
        return in_range(self.account.at.timestamp())

    @property
    def until(self) -> float | None:
        """When the last of its alerts resolved."""
        if self.firing:
            return None
        return max(in_range(history.latest.at.timestamp()) for history in self.histories)

    @property
    def is_about_quality(self) -> bool:
        """Whether the answers changed as a whole, rather than the traffic, judge or budget."""
        return self.account.kind in ("drift", "low_quality") and not self.is_notice

    @property
    def is_about_thumbs(self) -> bool:
        """Whether its examples are thumbs, which don't say if their answers were judged."""
        return self.account.signal == THUMBS_DOWN.name

    @property
    def is_notice(self) -> bool:
        """Whether it only told people something, and ended as it began."""
        is_over_at_once = self.until is not None and self.until - self.since < 1
        is_a_pass = self.account.verdict not in (None, "worse")
        return is_a_pass or (self.account.severity == "info" and is_over_at_once)

    def lasted(self, now: float) -> float:
        return max(0, (now if self.ended is None else self.ended) - self.since)

    def overlaps(self, since: float, until: float) -> bool:
        """Say whether it went on in a period. One that still fires has not ended for this."""
        is_over = self.ended is not None and self.ended < since and not self.firing
        return self.since < until and not is_over

    def history_of(self, alert_id: str) -> AlertHistory:
        """Return one of its alerts, or the lead if that one was never stored."""
        return next((each for each in self.histories if each.alert.id == alert_id), self.lead)


def incidents_of(histories: Iterable[AlertHistory]) -> list[ReportedIncident]:
    """Put related alerts together."""
    related: defaultdict[str, list[AlertHistory]] = defaultdict(list)
    for history in sorted(histories, key=_order_of_firing):
        related[history.alert.incident_id].append(history)
    return [ReportedIncident(tuple(each)) for each in related.values()]


def incidents_in(messages: Iterable[Alert]) -> list[ReportedIncident]:
    found: dict[str, AlertHistory] = {}
    for message in messages:
        known = found.get(message.id)
        found[message.id] = known.after(message) if known else AlertHistory.of(message)
    return incidents_of(found.values())


def _order_of_firing(history: AlertHistory) -> tuple[bool, float, str]:
    alert = history.alert
    return alert.related_to is not None, history.fired_at.timestamp(), alert.id
