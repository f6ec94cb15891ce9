"""Defines the Span that every tracing format is read into."""

from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any

from monitor.intake.values import Fields


class SpanKind(StrEnum):
    """Says what a span did."""

    MODEL = auto()
    AGENT = auto()
    CHAIN = auto()
    TOOL = auto()
    RETRIEVER = auto()
    CHECK = auto()
    EMBEDDING = auto()
    TRACE = auto()
    """A platform's record of a whole request."""
    OTHER = ""
    """None of these, or not yet known. It alone is false."""


_KINDS = {
    SpanKind.MODEL: (
        "llm chat completion text_completion generate_content generation response responses"
        " chat_model chat.completions chat.streaming_completions text.completions"
        " text.streaming_completions"
    ),
    SpanKind.AGENT: "agent invoke_agent invoke_workflow",
    SpanKind.CHAIN: "chain workflow task",
    SpanKind.TOOL: "tool execute_tool",
    SpanKind.RETRIEVER: "retriever retrieval retrieve",
    SpanKind.CHECK: "guardrail evaluator",
    SpanKind.EMBEDDING: "embedding embeddings embed",
}
KIND_OF = {spelling: kind for kind, spellings in _KINDS.items() for spelling in spellings.split()}


@dataclass(slots=True)
class Span:
    """Holds a span, or a log record with its body and the ids of the span that wrote it."""

    name: str
    trace_id: str
    span_id: str
    start: int
    end: int
    attributes: Fields
    resource: Fields = field(default_factory=dict)
    parent_id: str = ""
    failed: bool = False
    status_message: str = ""
    events: list[tuple[str, Fields]] = field(default_factory=list)
    body: Any = None
    kind: SpanKind = SpanKind.OTHER
    ended: bool = True
    """False for a part that does not tell how the span ended, such as its start or a log record."""
    ends_trace: bool = True
    """False where a span with no parent may have others beside it, as in Langfuse."""
    dropped_attributes: bool = False
    logged: Fields | None = None
    """The object that it was made from, if that was not an OpenTelemetry span."""

    def as_logged(self) -> Fields:
        """Return what the paths under `intake.mapping` are applied to."""
        own = {"name": self.name, "attributes": self.attributes, "resource": self.resource}
        return self.logged or own
