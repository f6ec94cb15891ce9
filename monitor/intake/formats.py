"""Recognises a parsed message's format. To add one, write its function and list it in FORMATS."""

import pkgutil
import re
from collections.abc import Callable
from typing import Any

from monitor.errors import RecordError
from monitor.intake.calls import Item, Labels, add_labels, respell_origins, skip
from monitor.intake.containers import turn_lines
from monitor.intake.containers.span_list import is_span
from monitor.intake.fields.names import is_input
from monitor.intake.logs import flat, nested
from monitor.intake.mapping import FieldMapping
from monitor.intake.parsed import ParsedLog, Read, Traced, unrecognised
from monitor.intake.providers.replies import read_reply
from monitor.intake.providers.streams import assemble
from monitor.intake.providers.turns import read_turns
from monitor.intake.skips import SkipReason
from monitor.intake.tracing.endings import Streams
from monitor.intake.tracing.events import lift_texts
from monitor.intake.tracing.model_calls import calls_in
from monitor.intake.values import Fields, as_object, by_plain_name, text

# Each returns None unless the message is its own. The first to answer wins, so strict ones lead.
FORMATS = (
    "monitor.intake.envelopes:cloudevents",
    "monitor.intake.envelopes:kafka_connect",
    "monitor.intake.envelopes:debezium",
    "monitor.intake.platforms.langfuse:batch",
    "monitor.intake.platforms.langsmith:batch",
    "monitor.intake.logs.feedback:scores",
    "monitor.intake.logs.bedrock:read",
    "monitor.intake.logs.litellm:read",
    "monitor.intake.platforms.langfuse:read",
    "monitor.intake.platforms.langsmith:read",
    "monitor.intake.logs.deepeval:read",
    "monitor.intake.logs.promptfoo:read",
    "monitor.intake.logs.nested:columns",
    "monitor.intake.logs.flat:read",
    "monitor.intake.envelopes:wrapper",
    "monitor.intake.logs.feedback:flat",
    "monitor.intake.logs.nested:read",
)
_READERS: list[Callable[[Fields, Read], ParsedLog | None]] = [*map(pkgutil.resolve_name, FORMATS)]
# These are tried before FORMATS. Each gives spans, of which the unit makes either calls or runs.
SPAN_FORMATS = (
    "monitor.intake.telemetry:trace",
    "monitor.intake.platforms.mlflow:trace",
    "monitor.intake.containers.jaeger:trace",
    "monitor.intake.containers.span_list:trace",
)
# These give spans under `unit: run` only. Under `unit: call`, their readers in FORMATS apply.
RUN_FORMATS = (
    "monitor.intake.platforms.langfuse:trace",
    "monitor.intake.platforms.langsmith:trace",
    "monitor.intake.platforms.mlflow:row",
    "monitor.intake.containers.step_rows:start_or_end",
    "monitor.intake.containers.step_rows:trace",
)
_Tracer = Callable[[Fields, Read], Traced | None]
_CALL_TRACERS: list[_Tracer] = [*map(pkgutil.resolve_name, SPAN_FORMATS)]
_RUN_TRACERS: list[_Tracer] = [*map(pkgutil.resolve_name, SPAN_FORMATS + RUN_FORMATS)]


def recognise(
    value: Any, read: Read, streams: Streams, mapping: FieldMapping, *, as_spans: bool = False
) -> ParsedLog | None:
    """Parse a value with the first format that knows it. `read` parses what is nested in it."""
    if isinstance(value, dict):
        return _read_object(value, read, streams, mapping, as_spans=as_spans)
    if not isinstance(value, list):
        return None
    if value and all(map(is_span, value)):
        return read({"spans": value})
    if is_batch(value):
        return read_each(value, read)
    if _is_timed_event(value):
        found = read(value[1])
        if found:
            time = value[0][0] if isinstance(value[0], list) else value[0]
            add_labels(found.items, Labels(timestamp=time))
        return found
    if assemble(value):
        return ParsedLog("stream", read_reply(value) or skip(SkipReason.NO_OUTPUT))
    found = nested.stored_chat(value) or flat.read({"messages": value}, read)
    if found:
        respell_origins(found.items, {"messages": "@"})
    return found


def is_batch(values: list[Any]) -> bool:
    """Say whether a list holds separate logs, not one conversation, stream or timed event."""
    head = as_object(values[0]) if values else {}
    has_input = "type" not in head and any(map(is_input, by_plain_name(head)))
    if has_input or turn_lines.is_turn(head):
        return True
    if re.search('"finish(R|_r)eason":"', text(head.get("candidates"))):
        return True
    is_turn = read_turns([head]) and not head.keys() & {"usage", "stop_reason"}
    return not (_is_timed_event(values) or is_turn or assemble([head]))


def _is_timed_event(values: list[Any]) -> bool:
    """Detect Fluent Bit's `[time, record]`, or the newer `[[time, metadata], record]`."""
    if len(values) != 2 or not isinstance(values[1], dict):
        return False
    time = values[0][0] if isinstance(values[0], list) and values[0] else values[0]
    return isinstance(time, int | float)


def read_each(values: list[Any], read: Read) -> ParsedLog | None:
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


def _read_object(
    fields: Fields, read: Read, streams: Streams, mapping: FieldMapping, *, as_spans: bool
) -> ParsedLog | None:
    for tracer in _RUN_TRACERS if as_spans else _CALL_TRACERS:
        traced = tracer(fields, read)
        if traced:
            for span in traced.spans:
                if span.events:
                    lift_texts(span)
                streams.watch(span)
            return _for_runs(traced) if as_spans else _as_calls(traced, mapping)
    turn = turn_lines.trace(fields, read)
    if turn:  # One turn is no whole call, so it is joined under either unit.
        return _for_runs(turn)
    for reader in _READERS:
        found = reader(fields, read)
        if found:
            return found
    return None


def _for_runs(traced: Traced) -> ParsedLog:
    if traced.spans or traced.others:
        return ParsedLog(traced.format, traced.others, [traced])
    return ParsedLog(traced.format, skip(SkipReason.NOT_A_MODEL_CALL), [traced])


def _as_calls(traced: Traced, mapping: FieldMapping) -> ParsedLog:
    items = calls_in(traced.spans, mapping.texts_in if mapping.active else None) + traced.others
    return ParsedLog(traced.format, items or skip(SkipReason.NOT_A_MODEL_CALL))
