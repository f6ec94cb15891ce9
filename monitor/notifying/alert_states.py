"""Works out which alerts are firing, from their messages in order."""

from monitor.messages import Alert


class AlertStates:
    """A resolution is final: a repeat of the firing message after it changes nothing."""

    def __init__(self, remembered: int) -> None:
        self.firing: dict[str, Alert] = {}
        """The first message of each alert that is firing."""
        self._updates: dict[str, Alert] = {}
        self._remembered = remembered
        self._messages: dict[tuple[str, str], Alert] = {}  # By id and status, oldest first.

    def is_news(self, alert: Alert) -> bool:
        known = self.latest(alert.id)
        if alert.status == "firing" and known:
            return alert.update > known.update
        return not self.is_resolved(alert.id)

    def is_resolved(self, alert_id: str) -> bool:
        return (alert_id, "resolved") in self._messages

    def latest(self, alert_id: str) -> Alert | None:
        """Return the newest message of an alert that is firing."""
        return self._updates.get(alert_id) or self.firing.get(alert_id)

    def add(self, alert: Alert) -> None:
        if not self.is_news(alert):
            return
        self._keep(alert)
        if alert.status == "resolved":
            self.firing.pop(alert.id, None)
            self._updates.pop(alert.id, None)
        elif alert.id in self.firing:
            self._updates[alert.id] = alert
        else:
            self.firing[alert.id] = alert

    def messages(self) -> list[Alert]:
        """Return the latest firing message and the resolution of each alert, oldest first."""
        return list(self._messages.values())

    def _keep(self, alert: Alert) -> None:
        key = (alert.id, alert.status)
        self._messages.pop(key, None)
        self._messages[key] = alert
        if len(self._messages) > self._remembered:
            del self._messages[next(iter(self._messages))]
