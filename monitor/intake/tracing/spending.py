"""Reads the tokens and the cost that a span logs for itself."""

from monitor.intake.calls import Usage
from monitor.intake.conventions import KNOWN
from monitor.intake.providers.usage import usage_in
from monitor.intake.spans import Span

_NANOSECONDS = 1e9


def usage_of(span: Span) -> Usage:
    attributes = span.attributes
    logged = {flat: attributes[name] for name, flat in KNOWN.usage.items() if name in attributes}
    return span.usage.filled_from(usage_in(logged)) if logged else span.usage


def seconds_between(start: int, end: int) -> float | None:
    return (end - start) / _NANOSECONDS if 0 < start < end else None
