"""Knows which alerts make up each incident, since a silence acts on the incident as a whole."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from cachetools import LRUCache

from monitor.messages import Alert, AlertKind

_REMEMBERED = 10_000


@dataclass
class _Members:
    kinds: set[AlertKind] = field(default_factory=set)
    ids: set[str] = field(default_factory=set)
    resolved: set[str] = field(default_factory=set)


class IncidentIndex:
    """Takes messages in any order, and more than once."""

    def __init__(self, messages: Iterable[Alert] = ()) -> None:
        self._incidents: LRUCache[str, _Members] = LRUCache(_REMEMBERED)
        for message in messages:
            self.add(message)

    def add(self, message: Alert) -> None:
        members = self._incidents.setdefault(message.incident_id, _Members())
        members.kinds.add(message.kind)
        members.ids.add(message.id)
        if message.status == "resolved":
            members.resolved.add(message.id)

    def kinds_with(self, alert: Alert) -> set[AlertKind]:
        """Return the kinds of an alert and of its related alerts, even of those that have ended."""
        members = self._incidents.get(alert.incident_id, _Members())
        return members.kinds | {alert.kind}

    def is_over(self, incident_id: str) -> bool:
        """Say whether all its alerts have resolved. One that is not known yet is not over."""
        members = self._incidents.get(incident_id)
        return members is not None and members.ids == members.resolved
