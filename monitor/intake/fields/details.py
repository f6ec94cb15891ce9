"""Reads the fields around an input and output: ids, app, model, time, passages and tags."""

import re
from dataclasses import dataclass
from typing import Any

from monitor.common.clock import DAY_SECONDS
from monitor.errors import RecordError
from monitor.intake.calls import Item, Labels, Usage, add_labels, add_usage, calls_among
from monitor.intake.providers.turns import read_calls
from monitor.intake.providers.usage import usage_in
from monitor.intake.times import looks_like_a_date, nanoseconds
from monitor.intake.values import (
    Fields,
    as_list,
    as_object,
    by_plain_name,
    first,
    label,
    plain_name,
    plain_names,
    text,
    unpacked_list,
)
from monitor.messages import ToolCall

_SPELLINGS = {
    "id": "custom_id id record_id request_id message_id run_id span_id uuid event_id log_id _id",
    "app": "app app_name application service service_name service.name app_id",
    "model": "response_model model model_name provided_model_name model_id llm_model",
    "session_id": "session_id conversation_id thread_id chat_id session session.id",
    "user_id": "user_id user.id end_user_id end_user enduser.id",
    "trace_id": "trace_id",
    "span_name": "span_name",
    "timestamp": "timestamp @timestamp created_at start_time event_time logged_at",
    "time": "ts time datetime date created",
    "context": "retrieval_context retrieved_contexts retrieved_context context contexts"
    " retrieved_documents retrieved_docs retrieved_chunks source_documents documents passages"
    " reference_context",
    "reference": "reference references expected_output ground_truth ground_truths expected_answer"
    " reference_answer expected",
    "tool_calls": "tool_calls tools_called",
    "retrieved_memory_ids": "retrieved_memory_ids",
}
DETAIL_NAMES = {key: plain_names(names) for key, names in _SPELLINGS.items()}
_LABELS = ("id", "app", "model", "session_id", "user_id", "trace_id", "span_name")
_FIELD_OF = {name: field for field, names in DETAIL_NAMES.items() for name in names}
_TAG_FIELDS = {
    plain_name(name): name
    for name in ("prompt_version", "environment", "release", "variant", "feedback", "user_feedback")
}
_MAX_METADATA_CHARS = 100


@dataclass(slots=True)
class Details:
    """Holds what the fields around an input and an output say."""

    labels: Labels
    context: list[str]
    tool_calls: list[ToolCall]
    usage: Usage

    def add_to(self, items: list[Item]) -> list[Item]:
        """Give each call the details that it lacks."""
        for call in calls_among(items):
            call.prompt.context = call.prompt.context or self.context
            call.reply.tool_calls = call.reply.tool_calls or self.tool_calls
        return add_labels(add_usage(items, self.usage), self.labels)


def details_of(named: Fields, request_metadata: Fields | None = None) -> Details:
    """Read the details from fields keyed by plain names. Metadata gives tags and fills gaps."""
    metadata = (request_metadata or {}) | as_object(first(named, "metadata", "meta"))
    nested = by_plain_name(metadata)
    present = {_FIELD_OF[name] for name in (*named, *nested) if name in _FIELD_OF}
    found = {field: _detail(field, named, nested) for field in present - {"time"}}
    context = found.pop("context", None) or []
    tool_calls = found.pop("tool_calls", None) or []
    labels = Labels(**found)
    if labels.timestamp is None and "time" in present:
        times = (named.get(name) for name in DETAIL_NAMES["time"])
        labels.timestamp = next(filter(looks_like_a_date, times), None)
    labels.user_id = labels.user_id or _user_id(named.get("user"))
    usual = {_TAG_FIELDS[name]: value for name, value in named.items() if name in _TAG_FIELDS}
    labels.tags = metadata_tags(metadata | usual) | tags_of(named.get("tags"))
    return Details(labels, context, tool_calls, _usage(named))


def _usage(named: Fields) -> Usage:
    usage = usage_in(named)
    start = first(named, "starttime", "startedat")
    end = first(named, "endtime", "endedat", "finishedat", "completedat")
    if usage.latency_seconds is not None or not all(map(looks_like_a_date, (start, end))):
        return usage
    try:
        seconds = (nanoseconds(end) - nanoseconds(start)) / 1e9
    except RecordError:
        return usage
    return usage.filled_from(Usage(seconds)) if 0 <= seconds <= DAY_SECONDS else usage


def _user_id(user: Any) -> str | None:
    """Read an id from a field called `user`, which may instead hold what the user said."""
    found = label(user.get("id") if isinstance(user, dict) else user)
    return found if found and re.fullmatch(r"[\w.@:|+-]{1,128}", found, re.ASCII) else None


def convert(field: str, value: Any) -> Any:
    """Convert a logged value to the type of the Record's field of that name."""
    if value is None or field == "timestamp":
        return value
    if field == "context":
        return passages(value)
    if field == "tool_calls":
        return read_calls(unpacked_list(value))
    if field == "retrieved_memory_ids":
        return [text(memory) for memory in as_list(unpacked_list(value))]
    if field == "reference":
        listed = unpacked_list(value)
        several = isinstance(listed, list) and all(isinstance(one, str) for one in listed)
        return listed if several else text(value)
    return label(value)


def passages(value: Any) -> list[str]:
    listed = unpacked_list(value)
    if not isinstance(listed, list):
        listed = as_list(value)
    elif all(isinstance(token, int) for token in listed):
        return []  # Ollama's `context` is the conversation as token ids.
    return [found for passage in listed for found in _passage(passage) if found]


def _passage(passage: Any) -> list[str]:
    if isinstance(passage, list):
        return passages(passage)
    if not isinstance(passage, dict):
        return [text(passage)]
    document = as_object(first(passage, "document", "kwargs", "node")) or passage
    content = first(document, "content", "page_content", "pageContent", "text", "document")
    if content is None and document.keys() <= {"id", "score", "metadata"}:
        return []
    return [text(content or passage)]


def tags_of(value: Any) -> dict[str, str]:
    """Read tags from an object, or from a list of `name:value`, where a bare name is "true"."""
    value = unpacked_list(value)
    if isinstance(value, dict):
        return {name: text(tag) for name, tag in value.items() if tag is not None}
    names = re.split("[,;]", value) if isinstance(value, str) else as_list(value)
    pairs = ([*re.split("[:=]", text(name), maxsplit=1), "true"] for name in names)
    return {pair[0].strip(): pair[1].strip() for pair in pairs if pair[0].strip()}


def metadata_tags(metadata: Fields) -> dict[str, str]:
    """Keep the short scalars as tags. Tags outlive `include_text: false`, so prose is left out."""
    tags = {}
    for name, value in metadata.items():
        tag = label(value)
        if not tag or len(tag) > _MAX_METADATA_CHARS:
            continue
        if _FIELD_OF.get(plain_name(name)) in (None, "user_id"):  # Rules may match on a user's tag.
            tags[name] = tag
    return tags


def _detail(field: str, named: Fields, metadata: Fields) -> Any:
    names = DETAIL_NAMES[field]
    if field not in _LABELS:
        return convert(field, first(named, *names))
    sources = (named,) if field == "id" else (named, metadata)
    labels = (label(source.get(name)) for source in sources for name in names)
    return next(filter(None, labels), None)
