"""Joins the related alerts of one incident into one page, which lasts as long as any of them."""

from dataclasses import dataclass

from monitor.messages import Alert


@dataclass
class Page:
    lead: Alert  # The alert that opened it. The receiver knows the page by this one's id.
    firing: set[str]
    resolution: Alert | None = None  # The lead's, kept back until the others have ended.


class OpenPages:
    """Holds one receiver's open pages. Call `message_for`, send that, and then call `add`."""

    def __init__(self) -> None:
        self._by_alert: dict[str, Page] = {}

    def message_for(self, alert: Alert) -> Alert | None:
        """Return what the receiver is to be told of an alert, if anything."""
        if not (page := self._by_alert.get(alert.id)):
            return None if alert.status == "firing" and self._related(alert) else alert
        if alert.status == "resolved":
            return None if page.firing - {alert.id} else page.resolution or alert
        if alert.id == page.lead.id:
            return alert
        # Both alerts see the same change, so the other speaks only once the lead has ended.
        return alert.model_copy(update={"id": page.lead.id}) if page.resolution else None

    def add(self, alert: Alert, *, alone: bool = False) -> None:
        """Take note of a message. With `alone`, an alert has a page of its own, related or not."""
        page = self._by_alert.get(alert.id)
        if alert.status == "firing":
            if not page:
                page = (None if alone else self._related(alert)) or Page(alert, set())
                self._by_alert[alert.id] = page
                page.firing.add(alert.id)
        elif page:
            page.firing.discard(alert.id)
            if alert.id == page.lead.id:
                page.resolution = alert
            else:
                del self._by_alert[alert.id]
            if not page.firing:
                del self._by_alert[page.lead.id]

    def keeps_back(self, alert_id: str) -> bool:
        """Say whether the receiver has not been told that this alert fired, or that it ended."""
        page = self._by_alert.get(alert_id)
        return bool(page and (alert_id != page.lead.id or page.resolution))

    def _related(self, alert: Alert) -> Page | None:
        pages = self._by_alert.values()
        return next((page for page in pages if _incident(page.lead) == _incident(alert)), None)


def _incident(alert: Alert) -> str:
    return alert.related_to or alert.id
