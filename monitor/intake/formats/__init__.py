"""Recognises a parsed message's format. To add one, write its function and list it in FORMATS."""

import pkgutil
import re
from collections.abc import Callable
from typing import Any

from monitor.errors import RecordError
from monitor.intake.formats import flat
from monitor.intake.formats.exports import is_span
from monitor.intake.formats.parsed import Item, ParsedLog, Read, Traced, filled, skip, unrecognised
from monitor.intake.formats.providers import read_reply
from monitor.intake.formats.streams import assemble
from monitor.intake.formats.texts import INPUTS
from monitor.intake.formats.turns import read_turns
from monitor.intake.values import Fields, as_object, by_plain_name, text

# Each returns None unless the message is its own. The first to answer wins, so strict ones lead.
FORMATS = (
    "monitor.intake.formats.genai:read",
    "monitor.intake.formats.envelopes:cloudevents",
    "monitor.intake.formats.envelopes:kafka_connect",
    "monitor.intake.formats.envelopes:debezium",
    "monitor.intake.formats.langfuse:batch",
    "monitor.intake.formats.langsmith:batch",
    "monitor.intake.formats.feedback:scores",
    "monitor.intake.formats.platforms:bedrock",
    "monitor.intake.formats.platforms:litellm",
    "monitor.intake.formats.langfuse:read",
    "monitor.intake.formats.langsmith:read",
    "monitor.intake.formats.evaluations:deepeval",
    "monitor.intake.formats.evaluations:promptfoo",
    "monitor.intake.formats.flat:read",
    "monitor.intake.formats.envelopes:wrapper",
    "monitor.intake.formats.feedback:flat",
)
_READERS: list[Callable[[Fields, Read], ParsedLog | None]] = [*map(pkgutil.resolve_name, FORMATS)]

# Under `unit: run` these are tried first, and give spans to be joined rather than records.
TRACE_FORMATS = (
    "monitor.intake.formats.genai:trace",
    "monitor.intake.formats.langfuse:trace",
    "monitor.intake.formats.langsmith:trace",
)
_TRACERS: list[Callable[[Fields, Read], Traced | None]] = [
    *map(pkgutil.resolve_name, TRACE_FORMATS)
]


def recognise(value: Any, read: Read, *, as_spans: bool = False) -> ParsedLog | None:
    """Parse a value with the first format that knows it. `read` parses what is nested in it."""
    if isinstance(value, dict):
        if as_spans and (traced := next(filter(None, (t(value, read) for t in _TRACERS)), None)):
            others = traced.others or ([] if traced.spans else skip("not_a_model_call"))
            return ParsedLog(traced.format, others, [traced])
        return next(filter(None, (reader(value, read) for reader in _READERS)), None)
    if not isinstance(value, list):
        return None
    if value and all(map(is_span, value)):
        return read({"spans": value})
    if is_batch(value):
        return _batch(value, read)
    if _is_timed_event(value):
        found = read(value[1])
        time = value[0][0] if isinstance(value[0], list) else value[0]
        return found and ParsedLog(found.format, filled(found.items, timestamp=time), found.traces)
    if assemble(value):
        return ParsedLog("stream", read_reply(value) or skip("no_output"))
    return flat.read({"messages": value}, read)


def is_batch(values: list[Any]) -> bool:
    """Say whether a list holds separate logs, not one conversation, stream or timed event."""
    head = as_object(values[0]) if values else {}
    has_input = "type" not in head and any(name in INPUTS for name in by_plain_name(head))
    if has_input or re.search('"finish(R|_r)eason":"', text(head.get("candidates"))):
        return True
    is_turn = read_turns([head]) and not head.keys() & {"usage", "stop_reason"}
    return not (_is_timed_event(values) or is_turn or assemble([head]))


def _is_timed_event(values: list[Any]) -> bool:
    """Detect Fluent Bit's `[time, record]`, or the newer `[[time, metadata], record]`."""
    if len(values) != 2 or not isinstance(values[1], dict):
        return False
    time = values[0][0] if isinstance(values[0], list) and values[0] else values[0]
    return isinstance(time, int | float)


def _batch(values: list[Any], read: Read) -> ParsedLog | None:
    """Parse each entry on its own, so that an unreadable one doesn't take the others with it."""
    name = None
    items: list[Item] = []
    traces: list[Traced] = []
    for value in values:
        try:
            found = read(value)
        except RecordError as problem:
            found = ParsedLog("batch", [problem])
        name = name or (found and found.format)
        items += found.items if found else [unrecognised(value)]
        traces += found.traces if found else []
    return ParsedLog(name, items, traces) if name else None
