"""Reads a span's input and output where each is logged as one value, and not as messages."""

from dataclasses import dataclass
from typing import Any

from monitor.intake.calls import Item, Prompt, skip
from monitor.intake.conventions import KNOWN
from monitor.intake.conventions.vocabulary import Names, Ranked
from monitor.intake.fields import texts
from monitor.intake.fields.opening import opened_request
from monitor.intake.providers.failures import TOO_LARGE_TO_LOG, WITHHELD
from monitor.intake.providers.requests import read_request
from monitor.intake.skips import SkipReason
from monitor.intake.spans import Span, SpanKind
from monitor.intake.values import as_list, as_object, decoded, first, text, unpacked

_EMPTY: tuple[Any, ...] = (None, "", [], {})


@dataclass(frozen=True)
class _Side:
    """Holds the attribute names for one side of a span: its input or its output."""

    name: str
    of_a_call: Names
    of_other_spans: Names
    media_type: Names
    variables: Names


def _side(name: str, whole: Ranked, of_trace: Names, media_type: Names) -> _Side:
    variables = tuple(one for one in KNOWN.variables if one in whole)
    return _Side(name, tuple(whole), (*of_trace, *whole), media_type, variables)


_INPUT = _side("input", KNOWN.whole_input, KNOWN.trace_input, KNOWN.input_type)
_OUTPUT = _side("output", KNOWN.whole_output, KNOWN.trace_output, KNOWN.output_type)


def whole_request(span: Span) -> Prompt | None:
    """Read the prompt of a span from its whole input."""
    logged = _whole(span, _INPUT)
    argument = without_call_wrapper(logged)
    name = _field_name(span, _INPUT)
    if logged in WITHHELD:
        return None
    if may_be_typed(span):
        return opened_request(logged, lambda _: texts.open_input(argument, name))
    # A string that a traced function was called with is not part of the span's own JSON.
    is_own_json = argument == logged and _is_encoded(span, _INPUT)
    request = read_request(logged) if is_own_json else None
    return request or texts.open_input(argument, name)


def whole_replies(span: Span) -> list[Item] | None:
    """Read the replies of a span from its whole output."""
    logged = whole_output(span)
    if logged == TOO_LARGE_TO_LOG:
        return skip(SkipReason.TRUNCATED)
    if is_output_encoded(span) and texts.is_reply(logged):
        logged = unpacked(logged)
    return texts.open_output(logged, _field_name(span, _OUTPUT))


def whole_input(span: Span) -> Any:
    """Return the input of a span that logs it as one value."""
    return without_call_wrapper(_whole(span, _INPUT))


def whole_output(span: Span) -> Any:
    return _whole(span, _OUTPUT)


def may_be_typed(span: Span) -> bool:
    """Say whether the span's whole input is a string that a user could have typed."""
    is_string = isinstance(_whole(span, _INPUT), str)
    return is_string and not _is_encoded(span, _INPUT)


def is_output_encoded(span: Span) -> bool:
    """Say whether the span's convention makes its whole output JSON, and not perhaps text."""
    return _is_encoded(span, _OUTPUT)


def _whole_name(span: Span, side: _Side) -> str | None:
    names = side.of_a_call if span.kind == SpanKind.MODEL else side.of_other_spans
    attributes = span.attributes
    for name in names:
        if name in attributes and attributes[name] not in _EMPTY:
            return name
    return None


def _whole(span: Span, side: _Side) -> Any:
    name = _whole_name(span, side)
    if not name:
        return None
    value = span.attributes[name]
    if isinstance(value, list) and all(isinstance(line, str) for line in value):
        return "\n".join(value) if name.startswith(KNOWN.line_prefixes) else value
    if name.startswith(KNOWN.quoted_prefixes) or _has_json_type(span, side):
        return decoded(value)
    return value


def _is_encoded(span: Span, side: _Side) -> bool:
    name = _whole_name(span, side)
    if not name or text(span.attributes[name]).startswith('"'):  # An encoded string is text.
        return False
    return name.startswith(KNOWN.json_prefixes) or _has_json_type(span, side)


def _has_json_type(span: Span, side: _Side) -> bool:
    return bool(first(span.attributes, *side.media_type) == "application/json")


def without_call_wrapper(value: Any) -> Any:
    """Unwrap the arguments that a tracing decorator logs for its function."""
    fields = as_object(value)
    if fields.keys() == {"args", "kwargs"}:
        given = [*as_list(fields["args"]), *as_list(fields["kwargs"] or None)]
        return given[0] if len(given) == 1 else fields
    return fields["inputs"] if fields.keys() >= {"inputs", "kwargs"} else value


def _field_name(span: Span, side: _Side) -> str:
    """Name the whole input or output as a flat log would: in the plural if it holds variables."""
    if span.attributes.keys().isdisjoint(side.variables):
        return side.name
    return f"{side.name}s"
