"""Renders an alert's summary from its parts. Nothing reads a summary back."""

from monitor.common.text import one_line
from monitor.messages import Alert

_LONGEST = 900


def sentences(*parts: str | None) -> str:
    return " ".join(part for part in parts if part)


def with_details(alert: Alert, *more: str | None) -> Alert:
    """Add sentences to an alert that has not gone out yet."""
    changes = {
        "details": sentences(alert.details, *more) if alert.headline else "",
        "summary": sentences(alert.began_as, *more),
    }
    return alert.model_copy(update=changes)


def as_update(alert: Alert, news: str) -> Alert:
    return _with_news(alert, news, f"{news} It began as: {alert.began_as}")


def as_resolution(alert: Alert, news: str, *, stands_alone: bool) -> Alert:
    """News that has the incident's figures stands alone. Other news recalls what it was about."""
    return _with_news(alert, news, news if stands_alone else f"{news} It was: {alert.began_as}")


def _with_news(alert: Alert, news: str, summary: str) -> Alert:
    changes = {"news": one_line(news, _LONGEST), "summary": one_line(summary, _LONGEST)}
    return alert.model_copy(update=changes)
