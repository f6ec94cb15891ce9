"""An app's open incidents, of which there is at most one of each kind."""

from dataclasses import dataclass, field

from monitor.messages import Alert, AlertKind
from monitor.watching.incidents.incident import Incident


@dataclass(slots=True)
class Incidents:
    open: dict[AlertKind, Incident] = field(default_factory=dict)
    settled: dict[AlertKind, float] = field(default_factory=dict)
    """When each kind last fired or resolved. Older results are ignored, or they would repeat it."""
    episodes: dict[AlertKind, int] = field(default_factory=dict)
    """How many alerts of each kind have taken their id from this count, for lack of a result."""

    def firing(self) -> list[Alert]:
        return [incident.alert for incident in self.open.values() if incident.is_firing]

    def begin(self, incident: Incident) -> list[Alert]:
        """Open an incident, and return its first message unless that is held."""
        alert = incident.alert
        self.open[alert.kind] = incident
        self.settled[alert.kind] = alert.at.timestamp()
        return [] if incident.held else [alert]

    def end(self, kind: AlertKind, at: float) -> Incident | None:
        incident = self.open.pop(kind, None)
        if incident:
            self.settled[kind] = at
        return incident

    def next_episode(self, kind: AlertKind) -> int:
        episode = self.episodes.get(kind, 0)
        self.episodes[kind] = episode + 1
        return episode
