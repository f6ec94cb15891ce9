"""Names the attributes and events of Monocle."""

from typing import Any

from monitor.intake.conventions import genai
from monitor.intake.conventions.vocabulary import Vocabulary
from monitor.intake.spans import Span, SpanKind
from monitor.intake.values import Fields, as_list, as_object, text

_KINDS = {
    "inference": SpanKind.MODEL,
    "agentic.tool": SpanKind.TOOL,
    "agentic.mcp": SpanKind.TOOL,
    "agentic": SpanKind.AGENT,
    "retrieval": SpanKind.RETRIEVER,
    "embedding": SpanKind.EMBEDDING,
}


def _kind(attributes: Fields) -> SpanKind | None:
    if "monocle_apptrace.version" not in attributes:
        return None
    written = text(attributes.get("span.type"))
    return next((kind for start, kind in _KINDS.items() if written.startswith(start)), None)


def _from_events(span: Span) -> Fields:
    kind = _kind(span.attributes)
    if kind == SpanKind.TOOL:
        return {"gen_ai.tool.name": span.attributes.get("entity.1.name")}
    if kind != SpanKind.MODEL:
        return {}
    events = dict(span.events)
    counts = events.get("metadata", {})
    found = {
        genai.INPUT: _messages(events.get("data.input", {}).get("input")),
        genai.OUTPUT: _messages(events.get("data.output", {}).get("response")),
        "gen_ai.request.model": span.attributes.get("entity.2.name"),
        "gen_ai.usage.input_tokens": counts.get("prompt_tokens"),
        "gen_ai.usage.output_tokens": counts.get("completion_tokens"),
    }
    return {name: value for name, value in found.items() if value}


def _messages(logged: Any) -> list[Fields]:
    """Read messages that are each written as `{"user": "Hello"}`."""
    listed = [as_object(message) for message in as_list(logged)]
    roles = {"system", "user", "human", "assistant", "ai", "model", "tool"}
    if not all(len(message) == 1 and message.keys() <= roles for message in listed):
        return []
    return [{"role": role, "content": words} for one in listed for role, words in one.items()]


VOCABULARY = Vocabulary(
    kind_rules=(_kind,),
    event_rules=(_from_events,),
    session={"scope.agentic.session": 70},
)
