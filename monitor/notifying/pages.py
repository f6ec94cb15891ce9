"""Joins the related alerts of one incident into one page, which lasts as long as any of them."""

from dataclasses import dataclass, field

from monitor.messages import Alert


@dataclass
class Page:
    lead: Alert
    """The alert that opened it. The receiver knows the page by this one's id."""
    firing: set[str] = field(default_factory=set)
    resolution: Alert | None = None
    """The lead's, which is kept back until the others have ended."""


class OpenPages:
    """Holds one receiver's open pages. Call `message_for`, send that, and then call `add`."""

    def __init__(self) -> None:
        self._by_alert: dict[str, Page] = {}

    def message_for(self, alert: Alert) -> Alert | None:
        """Return what the receiver is to be told of an alert, if anything."""
        page = self._by_alert.get(alert.id)
        if page is None:
            joins_a_page = alert.status == "firing" and self._related(alert)
            return None if joins_a_page else alert
        if alert.status == "resolved":
            others_are_firing = page.firing - {alert.id}
            return None if others_are_firing else page.resolution or alert
        if alert.id == page.lead.id:
            return alert
        # Both alerts see the same change, so the other speaks only once the lead has ended.
        return alert.model_copy(update={"id": page.lead.id}) if page.resolution else None

    def add(self, alert: Alert) -> None:
        if alert.status == "resolved":
            self._leave(alert)
        elif alert.id not in self._by_alert:
            self._enter(alert, self._related(alert) or Page(alert))

    def reopen(self, alert: Alert) -> None:
        """Take note of a page that the receiver already has under this alert's id."""
        self._enter(alert, Page(alert))

    def _enter(self, alert: Alert, page: Page) -> None:
        self._by_alert[alert.id] = page
        page.firing.add(alert.id)

    def _leave(self, resolution: Alert) -> None:
        page = self._by_alert.get(resolution.id)
        if page is None:
            return
        page.firing.discard(resolution.id)
        if resolution.id == page.lead.id:
            page.resolution = resolution
        else:
            del self._by_alert[resolution.id]
        if not page.firing:
            del self._by_alert[page.lead.id]

    def _related(self, alert: Alert) -> Page | None:
        pages = self._by_alert.values()
        return next((page for page in pages if _incident(page.lead) == _incident(alert)), None)


def _incident(alert: Alert) -> str:
    return alert.related_to or alert.id
