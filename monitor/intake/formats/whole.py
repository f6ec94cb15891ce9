"""Reads a span's input and output where each is logged as one value, and not as messages."""

from typing import Any

from monitor.intake.formats import texts
from monitor.intake.formats.opening import opened_request
from monitor.intake.formats.parsed import TOO_LARGE_TO_LOG, Item, PartialRecord, skip
from monitor.intake.formats.providers import WITHHELD, read_request
from monitor.intake.formats.spans import Span
from monitor.intake.values import as_list, as_object, decoded, text, unpacked

# An SDK writes the values of these as JSON even when they are plain text.
_QUOTED = ("langfuse.", "mlflow.", "traceloop.")
# Text is never written into these as it is.
_ALWAYS_JSON = ("mlflow.", "traceloop.", "langsmith.", "gcp.", "ai.prompt", "request_", "response_")
_EMPTY: tuple[Any, ...] = (None, "", [], {})
WHOLE_INPUT = (
    "gen_ai.prompt",
    "ai.prompt.messages",
    "langfuse.observation.input",
    "input.value",
    "gcp.vertex.agent.llm_request",
    "mlflow.spanInputs",
    "langsmith.inputs",
    "traceloop.entity.input",
    "ai.prompt",
    "request_data",
    "gen_ai.input",
)
WHOLE_OUTPUT = (
    "gen_ai.completion",
    "ai.response.text",
    "ai.response.object",
    "langfuse.observation.output",
    "output.value",
    "gcp.vertex.agent.llm_response",
    "mlflow.spanOutputs",
    "langsmith.outputs",
    "traceloop.entity.output",
    "response_data",
    "gen_ai.output",
)


def whole_request(span: Span) -> PartialRecord:
    """Read the `input` and `messages` of a span from its whole input."""
    logged = _whole(span, WHOLE_INPUT, "input")
    argument = without_call_wrapper(logged)
    name = _field_name(span, "input")
    if logged in WITHHELD:
        return {}
    if may_be_typed(span):
        return opened_request(logged, lambda _: texts.open_input(argument, name))
    # A string that a traced function was called with is not part of the span's own JSON.
    is_own_json = argument == logged and _is_encoded(span, WHOLE_INPUT, "input")
    request = read_request(logged) if is_own_json else None
    return request or texts.open_input(argument, name) or {}


def whole_replies(span: Span) -> list[Item] | None:
    """Read the replies of a span from its whole output."""
    logged = whole_output(span)
    if logged == TOO_LARGE_TO_LOG:
        return skip("truncated")
    if is_output_encoded(span) and texts.is_reply(logged):
        logged = unpacked(logged)
    return texts.open_output(logged, _field_name(span, "output"))


def whole_input(span: Span) -> Any:
    """Return the input of a span that logs it as one value."""
    return without_call_wrapper(_whole(span, WHOLE_INPUT, "input"))


def whole_output(span: Span) -> Any:
    return _whole(span, WHOLE_OUTPUT, "output")


def may_be_typed(span: Span) -> bool:
    """Say whether the span's whole input is a string that a user could have typed."""
    is_string = isinstance(_whole(span, WHOLE_INPUT, "input"), str)
    return is_string and not _is_encoded(span, WHOLE_INPUT, "input")


def is_output_encoded(span: Span) -> bool:
    """Say whether the span's convention makes its whole output JSON, and not perhaps text."""
    return _is_encoded(span, WHOLE_OUTPUT, "output")


def _whole_name(span: Span, names: tuple[str, ...], side: str) -> str | None:
    if span.kind != "model":
        names = (f"langfuse.trace.{side}", *names)
    return next((name for name in names if span.attributes.get(name) not in _EMPTY), None)


def _whole(span: Span, names: tuple[str, ...], side: str) -> Any:
    if not (name := _whole_name(span, names, side)):
        return None
    value = span.attributes[name]
    if isinstance(value, list) and all(isinstance(line, str) for line in value):
        return "\n".join(value) if name.startswith("gen_ai.") else value
    return decoded(value) if name.startswith(_QUOTED) or _has_json_type(span, side) else value


def _is_encoded(span: Span, names: tuple[str, ...], side: str) -> bool:
    name = _whole_name(span, names, side)
    if not name or text(span.attributes[name]).startswith('"'):  # An encoded string is text.
        return False
    return name.startswith(_ALWAYS_JSON) or _has_json_type(span, side)


def _has_json_type(span: Span, side: str) -> bool:
    return bool(span.attributes.get(f"{side}.mime_type") == "application/json")


def without_call_wrapper(value: Any) -> Any:
    """Unwrap the arguments that a tracing decorator logs for its function."""
    fields = as_object(value)
    if fields.keys() == {"args", "kwargs"}:
        given = [*as_list(fields["args"]), *as_list(fields["kwargs"] or None)]
        return given[0] if len(given) == 1 else fields
    return fields["inputs"] if fields.keys() >= {"inputs", "kwargs"} else value


def _field_name(span: Span, side: str) -> str:
    """Name the whole input or output as a flat log would. LangSmith's are always in an object."""
    return f"{side}s" if f"langsmith.{side}s" in span.attributes else side
