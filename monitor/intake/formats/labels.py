"""Reads a span's labels: its kind, model, session, user, tags and error.

The names come from the GenAI conventions, OpenInference, OpenLLMetry, Langfuse, LangSmith,
MLflow, Google ADK and Vercel's AI SDK.
"""

import re

from monitor.intake.formats.details import metadata_tags, tags_of
from monitor.intake.formats.spans import Span
from monitor.intake.ids import is_missing
from monitor.intake.values import Fields, as_object, decoded, first, label, text

_KIND_NAMES = (
    "openinference.span.kind",
    "gen_ai.operation.name",
    "llm.request.type",
    "langfuse.observation.type",
    "mlflow.spanType",
    "langsmith.span.kind",
    "traceloop.span.kind",
)
_KINDS = {
    "model": "llm chat completion text_completion generate_content generation response responses"
    " chat_model chat.completions chat.streaming_completions text.completions"
    " text.streaming_completions",
    "agent": "agent invoke_agent invoke_workflow",
    "chain": "chain workflow task",
    "tool": "tool execute_tool",
    "retriever": "retriever retrieval retrieve",
    "check": "guardrail evaluator",
    "embedding": "embedding embeddings embed",
}
KIND_OF = {spelling: kind for kind, spellings in _KINDS.items() for spelling in spellings.split()}
_MODEL_MARKS = (
    "gen_ai.request.model",
    "gen_ai.output.messages",
    "gen_ai.completion.0.content",
    "llm.output_messages.0.message.role",
)
_MODEL = (
    "gen_ai.response.model",
    "llm.model_name",
    "gen_ai.request.model",
    "langfuse.observation.model.name",
    "mlflow.llm.model",
)
_SESSION = (
    "gen_ai.conversation.id",
    "session.id",
    "langfuse.session.id",
    "traceloop.association.properties.session_id",
    "gcp.vertex.agent.session_id",
)
_USER = ("user.id", "enduser.id", "langfuse.user.id", "gen_ai.user.id", "gen_ai.request.user")
_TAGS = {
    "deployment.environment": "environment",
    "deployment.environment.name": "environment",
    "langfuse.environment": "environment",
    "langfuse.release": "release",
    "service.version": "service_version",
    "llm.prompt_template.version": "prompt_version",
    "langfuse.observation.prompt.version": "prompt_version",
    "gen_ai.prompt.version": "prompt_version",
}
_METADATA_NAME = re.compile(
    r"(?:traceloop\.association\.properties|(?:langfuse\.trace|langsmith|ai\.telemetry)\.metadata)"
    r"\.(.+)"
)
_OWN_CALL = re.compile("(?i)llm|chat|completion")
_EXCEPTION_CALL = re.compile(r"""\w+\((['"])(.*)\1,?\)""", re.S)


def kind_of(span: Span) -> str:
    """Say what a span did, or return "" if it is none of the kinds that a run is made of."""
    if span.kind:
        return span.kind
    attributes = span.attributes
    for name in _KIND_NAMES:
        if written := attributes.get(name):
            kind = KIND_OF.get(text(written).strip('"').lower(), "")
            # The conventions let a library name operations of its own.
            if kind or name != "gen_ai.operation.name" or not _OWN_CALL.search(text(written)):
                return kind
            return "model"
    if operation := text(attributes.get("ai.operationId")):
        if operation.startswith("ai.embed"):
            return "embedding"
        if not operation.endswith((".doGenerate", ".doStream")):
            return "tool" if operation == "ai.toolCall" else "agent"
    if operation or first(attributes, *_MODEL_MARKS):
        return "model"
    if "gen_ai.tool.name" in attributes:
        return "tool"
    return "agent" if "agent_name" in attributes else ""


def model_of(span: Span) -> str | None:
    models = (label(decoded(span.attributes.get(name))) for name in _MODEL)
    return next((model for model in models if model and model != "unknown"), None)


def app_of(span: Span) -> str | None:
    name = label(span.resource.get("service.name"))
    return None if name is None or name.startswith("unknown_service") else name


def metadata_of(span: Span) -> Fields:
    """Collect what the application itself attached to the span."""
    attributes = span.attributes
    metadata = as_object(attributes["metadata"]) if "metadata" in attributes else {}
    named = filter(None, map(_METADATA_NAME.fullmatch, attributes))
    return metadata | {match[1]: attributes[match[0]] for match in named}


def session_of(span: Span, metadata: Fields) -> str | None:
    names = ("session_id", "sessionId", "conversation_id", "thread_id", "langfuse_session_id")
    session_id = label(decoded(first(span.attributes, *_SESSION)) or first(metadata, *names))
    return None if is_missing(session_id) else session_id


def user_of(span: Span, metadata: Fields) -> str | None:
    names = ("user_id", "userId", "langfuse_user_id")
    return label(decoded(first(span.attributes, *_USER)) or first(metadata, *names))


def span_tags(span: Span, metadata: Fields) -> dict[str, str]:
    named = {
        tag: source[name]
        for source in (span.resource, span.attributes)
        if not source.keys().isdisjoint(_TAGS)
        for name, tag in _TAGS.items()
        if name in source
    }
    tags = metadata_tags(metadata | named)
    listed = span.attributes.get("tag.tags") or span.attributes.get("langfuse.trace.tags")
    return tags | tags_of(listed) if listed else tags


def error_of(span: Span) -> str | None:
    """Return a failed span's error message without its stack trace, or None if it did not fail."""
    if not (span.failed or "error.type" in span.attributes):
        return None
    status = label(first(span.attributes, "http.response.status_code", "http.status_code"))
    if status == "404" and span.parent_id:  # A look-up that found nothing
        return None
    raised = next((event for name, event in reversed(span.events) if name == "exception"), {})
    kind = text(raised.get("exception.type") or span.attributes.get("error.type"))
    # LangGraph raises these to hand over to a person or to another agent.
    if any(name in kind + span.status_message[:20] for name in ("GraphInterrupt", "ParentCommand")):
        return None
    message = text(raised.get("exception.message")) or span.status_message
    before, _, stack = message.strip().partition("Traceback (most recent call last)")
    message = before.strip() or stack.rpartition("\n")[2]
    quoted = _EXCEPTION_CALL.fullmatch(message)
    return (quoted[2] if quoted else message) or (f"HTTP {status}" if status else kind)
