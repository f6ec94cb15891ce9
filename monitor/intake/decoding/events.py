"""Decodes a stream of server-sent events."""

from typing import Any

from monitor.intake.values import unpacked


def events_in(value: Any) -> Any:
    """Return the events of a raw server-sent stream, or else the value itself."""
    if not (isinstance(value, str) and value.lstrip().startswith(("data:", "event:", ":"))):
        return value
    lines = (unpacked(line[5:]) for line in value.split("\n") if line.startswith("data:"))
    return [event for event in lines if isinstance(event, dict)] or value
