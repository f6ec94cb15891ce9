"""Reads a response of any model API: a body, a stream or a message."""

from typing import Any

from monitor.intake.calls import Item, Labels, add_labels, add_usage, skip
from monitor.intake.decoding.events import events_in
from monitor.intake.providers import anthropic, bedrock, gemini, langchain, openai_chat
from monitor.intake.providers.failures import has_failed
from monitor.intake.providers.messages import ENDINGS, last_reply, read_message
from monitor.intake.providers.streams import assemble, is_lone_chunk
from monitor.intake.providers.turns import is_bare_call, read_turns
from monitor.intake.providers.usage import usage_in
from monitor.intake.skips import SkipReason
from monitor.intake.values import Fields, as_list, as_object, first, label, text, unpacked


def read_reply(value: Any) -> list[Item] | None:
    """Return a call for each choice of a response, a stream or a message, or None."""
    value = unpacked(events_in(value))
    if isinstance(value, list):
        return _read_list(value)
    if isinstance(value, dict):
        return _read_object(value)
    return None


def read_body(body: Fields) -> list[Item] | None:
    """Read a response body, but only one that can't be mistaken for a user's own fields."""
    if is_lone_chunk(body):
        return skip(SkipReason.STREAM_FRAGMENT)
    if openai_chat.is_embedding(body):
        return skip(SkipReason.EMBEDDING)
    items = _replies_in_body(body)
    if items is None:
        return None
    labels = Labels(
        id=label(first(body, "id", "responseId", "response_id")),
        model=_model_of(body),
        timestamp=first(body, "created", "created_at", "createTime"),
    )
    return add_usage(add_labels(items, labels), usage_in(body))


def _replies_in_body(body: Fields) -> list[Item] | None:
    kind = text(body.get("object"))
    choices = first(body, "choices", "candidates")
    if isinstance(choices, list) and all(map(openai_chat.is_choice, choices)):
        return [openai_chat.read_choice(choice) for choice in choices]
    if kind == "response" or anthropic.is_message(body):
        turns = read_turns(body.get("output") if kind else body) or []
        return skip(SkipReason.FAILED_CALL) if has_failed(body) else [last_reply(turns)]
    if kind in ("chat.completion", "error") or gemini.is_blocked(body):
        return skip(SkipReason.FAILED_CALL)
    return None


def _read_list(values: list[Any]) -> list[Item] | None:
    body = assemble(values)
    if body:
        return read_reply(body)
    if values and all(map(is_bare_call, values)):
        return [read_message({"tool_calls": values})]
    turns = read_turns(values)
    if turns is None:
        is_content = values and all(map(_is_part, values))
        return [read_message({"content": values})] if is_content else None
    if not turns or any(turn.role == "assistant" for turn in turns):
        return [last_reply(turns)]
    return None


def _read_object(value: Fields) -> list[Item] | None:
    items = read_body(value)
    if items is not None:
        return items
    if has_failed(value):
        return skip(SkipReason.FAILED_CALL)
    items = _replies_around(value)
    return items and add_usage(items, usage_in(value))


def _replies_around(value: Fields) -> list[Item] | None:
    """Read a message, or an object that holds a body or a message."""
    wrapped = (unpacked(value.get("body")), value.get("message"), bedrock.converse_message(value))
    for inner in wrapped:
        items = read_reply(inner) if isinstance(inner, dict | list) else None
        if items:
            return add_labels(items, Labels(model=label(value.get("model"))))
    if gemini.is_adk_event(value):
        return _with_model(openai_chat.read_choice(value), value)
    own = read_turns(value)
    turns = own or read_turns(value.get("messages"))
    if turns and turns[-1].role == "assistant":
        return _with_model(last_reply(own or turns[-1:]), value)
    if turns and value.keys() == {"messages"}:
        return skip(SkipReason.NO_OUTPUT)
    return _other_models(value)


def _with_model(item: Item, body: Fields) -> list[Item]:
    return add_labels([item], Labels(model=_model_of(body)))


def _is_part(part: Any) -> bool:
    kinds = ("text", "output_text", "tool_use", "thinking", "redacted_thinking")
    return isinstance(part, dict) and part.get("type") in kinds


def _model_of(body: Fields) -> str | None:
    named = first(body, "model", "modelVersion", "model_version")
    return label(named or langchain.logged_model(body))


def _other_models(body: Fields) -> list[Item] | None:
    """Read LangChain's generations, and Titan, Llama, Mistral and Cohere replies on Bedrock."""
    if first(body, "embedding", "embeddings", "images", "artifacts") and "text" not in body:
        return skip(SkipReason.EMBEDDING)
    listed = as_list(first(body, "generations", "results", "outputs"))
    if listed and isinstance(listed[0], list):
        listed = listed[0]
    key = "outputText" if "results" in body else "text"
    if not listed or not all(key in as_object(one) for one in listed):
        return None
    messages = [as_object(one.get("message")) or {"content": text(one[key])} for one in listed]
    endings = [first(one, *ENDINGS) for one in listed]
    items = list(map(read_message, messages, endings))
    return add_labels(items, Labels(model=_model_of(body) or _model_of(messages[0])))
