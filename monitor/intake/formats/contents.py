"""Finds the text in a span: what a model was asked, what it replied, and what was retrieved."""

import re
from typing import Any

from monitor.errors import RecordError
from monitor.intake.formats import texts
from monitor.intake.formats.blocks import content_blocks, is_blocks
from monitor.intake.formats.details import passages
from monitor.intake.formats.opening import opened_replies
from monitor.intake.formats.otlp import unflattened
from monitor.intake.formats.parsed import Item, PartialRecord
from monitor.intake.formats.providers import WITHHELD, conversation, read_reply, reply
from monitor.intake.formats.spans import Span
from monitor.intake.formats.turns import read_calls, read_turns
from monitor.intake.formats.whole import (
    WHOLE_INPUT,
    WHOLE_OUTPUT,
    whole_output,
    whole_replies,
    whole_request,
)
from monitor.intake.values import Fields, as_list, as_object, first, text, unpacked

MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message|gen_ai\.choice")
TOOL_NAME = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
TOOL_INPUT = (
    "gen_ai.tool.call.arguments",
    "gcp.vertex.agent.tool_call_args",
    "ai.toolCall.args",
    "ai.toolCall.input",
    "tool_arguments",
    "gen_ai.tool.args",
)
TOOL_OUTPUT = (
    "gen_ai.tool.call.result",
    "gcp.vertex.agent.tool_response",
    "ai.toolCall.result",
    "ai.toolCall.output",
    "tool_response",
)
_TEXT_NAMES = frozenset(
    {*WHOLE_INPUT, *WHOLE_OUTPUT, *TOOL_NAME, *TOOL_INPUT, *TOOL_OUTPUT}
    | {"gen_ai.system_instructions", "ai.response.toolCalls", "final_result", "events"}
    | {"input.mime_type", "output.mime_type", "langfuse.trace.input", "langfuse.trace.output"}
)
_REPLY_PREFIXES = ("gen_ai.output.messages", "gen_ai.completion.", "llm.output_messages.")
_TEXT_PREFIXES = (
    *_REPLY_PREFIXES,
    *("gen_ai.input.messages", "gen_ai.prompt.", "llm.input_messages."),
    *("llm.prompts.", "llm.choices."),
)
_MAY_HOLD_REPLY = re.compile(
    r"(?i)(output|response|completion|answer|reply|result)s?([._](text|body|content|json|data))?$"
)


def text_attributes(span: Span, kind: str) -> Fields:
    """Pick the attributes that this module reads, without the texts that are logged twice."""
    kept = {
        name: value
        for name, value in span.attributes.items()
        if name in _TEXT_NAMES or name.startswith(_TEXT_PREFIXES)
    }
    if kind != "model":
        return kept
    if "llm.input_messages.0.message.role" in kept and not span.dropped_attributes:
        kept.pop("input.value", None)
    if "llm.output_messages.0.message.role" in kept:
        if '"response"' not in text(kept.get("output.value")):
            kept.pop("output.value", None)
    elif "gen_ai.output.messages" not in kept:
        kept |= _unknown_replies(span.attributes)
    return kept


def with_event_content(span: Span) -> Span:
    """Gather in one place the content that some SDKs put in events, and others in attributes."""
    for name, event in span.events:
        if name.startswith(("gen_ai.content.", "gen_ai.client.inference.")):
            span.attributes = span.attributes | event
    if "events" in span.attributes and not span.events:  # Logfire
        listed = map(as_object, as_list(unpacked(span.attributes["events"])))
        span.events = [(text(event.get("event.name")), event) for event in listed]
    return span


def asked(span: Span) -> PartialRecord:
    """Read the `input` and `messages` of a model call."""
    attributes = span.attributes
    messages = (
        attributes.get("gen_ai.input.messages")
        or _with_blocks(unflattened(attributes, "gen_ai.prompt."))
        or _with_blocks(unflattened(attributes, "llm.input_messages."))
        or unflattened(attributes, "llm.prompts.")
        or [
            {**_opened_event(body), "role": match[1]}
            for name, body in span.events
            if (match := MESSAGE_EVENT.fullmatch(name)) and match[1]
        ]
    )
    # At the SDK's limit of attributes, a flattened conversation loses some of its turns.
    if span.dropped_attributes and isinstance(messages, list):
        whole = whole_request(span)
        if len(whole.get("messages", ())) >= max(1, len(messages)):
            return whole
    if turns := read_turns(messages, "user"):
        return conversation(turns, unpacked(attributes.get("gen_ai.system_instructions")), messages)
    if messages:
        return texts.open_input(messages) or {}
    return whole_request(span)


def replies(span: Span) -> list[Item]:
    """Read each choice of a model call, or each message that an agent's span lists."""
    attributes = span.attributes
    messages = (
        as_list(unpacked(attributes.get("gen_ai.output.messages")))
        or unflattened(attributes, "gen_ai.completion.")
        or unflattened(attributes, "llm.output_messages.")
        or unflattened(attributes, "llm.choices.")
        or [_chosen(_event_body(body)) for name, body in span.events if name == "gen_ai.choice"]
    )
    whole = whole_output(span)
    items = [_reply(one) for one in messages if as_object(one).get("role") != "thinking"]
    # OpenInference lists the items of one Responses reply as if they were choices.
    if as_object(whole).get("object") == "response" or not any(isinstance(i, dict) for i in items):
        items = whole_replies(span) or items
    if calls := read_calls(attributes.get("ai.response.toolCalls")):
        said = items[0] if items and isinstance(items[0], dict) else {"output": ""}
        return [said | {"tool_calls": calls}]
    return items or _replies_under_other_names(attributes)


def _replies_under_other_names(attributes: Fields) -> list[Item]:
    for logged in _unknown_replies(attributes).values():
        items = opened_replies(logged, read_reply)
        if items != [{"output": logged}]:
            return items
    return []


def why_no_reply(span: Span, request: PartialRecord) -> str:
    """Choose the skip for a model call in which no reply was found."""
    if any(name.endswith(("messages_ref", "messages.ref")) for name in span.attributes):
        return "content_elsewhere"
    if _unknown_replies(span.attributes) or whole_output(span) not in (None, "{}", *WITHHELD):
        return "reply_not_found"
    said = [request.get("input"), *(turn.content for turn in request.get("messages", []))]
    has_text = any(words and words not in WITHHELD for words in said)
    return "no_output" if has_text else "content_capture_off"


def cut_off(span: Span) -> str | None:
    """Return the name of an attribute whose JSON is needed and doesn't parse."""
    attributes = span.attributes
    names = ["gen_ai.input.messages", "gen_ai.output.messages"]
    is_json = attributes.get("output.mime_type") == "application/json"
    if is_json and not any(name.startswith(_REPLY_PREFIXES) for name in attributes):
        names.append("output.value")
    return next((name for name in names if is_broken_json(attributes.get(name))), None)


def is_broken_json(value: Any) -> bool:
    value = unpacked(value)
    return isinstance(value, str) and bool(re.match(r'[\s\[]*\{\s*"', value))


def retrieved(span: Span, kind: str) -> list[str]:
    """Read the passages that a span found."""
    attributes = span.attributes
    found = (
        attributes.get("gen_ai.retrieval.documents")
        or unflattened(attributes, "retrieval.documents.")
        or [event.get("db.query.result.document") for _, event in span.events]
    )
    if kind == "retriever" and not any(as_list(found)):
        found = whole_output(span)
        found = first(as_object(found), "documents", "output", "outputs", "results") or found
        found = None if as_object(found) and not any(as_object(found).values()) else found
    return passages(found) if found else []


def _unknown_replies(attributes: Fields) -> Fields:
    """Pick the attributes of no known convention whose name and value suggest a reply."""
    return {
        name: value
        for name, value in attributes.items()
        if isinstance(value, str)
        and (" " in value or len(value) > 40 or not value.isascii())
        and name not in _TEXT_NAMES
        and not name.startswith(_TEXT_PREFIXES)
        and _MAY_HOLD_REPLY.search(name)
    }


def _chosen(choice: Fields) -> Fields:
    message = choice.get("message")
    if is_blocks(unpacked(message)):
        message = {"content": message}
    message = as_object(message) or choice
    return message | {"finish_reason": choice.get("finish_reason")}


def _reply(message: Any) -> Item:
    if not isinstance(message, dict):
        return {"output": text(message)}
    if message.get("role") == "unknown":  # OpenLLMetry's word for a role that it can't map
        message = message | {"role": "assistant"}
    ending = message.get("finish_reason")
    as_text = reply(message, ending)
    content = message.get("content")
    if isinstance(as_text, RecordError) or not isinstance(content, str):
        return as_text
    if not is_blocks(blocks := unpacked(content)):
        return as_text
    opened = opened_replies(content, lambda _: [reply(message | {"content": blocks}, ending)])
    return opened[0]


def _with_blocks(messages: list[Any]) -> list[Any]:
    """Parse each content that is a list of blocks, which OpenLLMetry writes as JSON."""
    for message in messages:
        if isinstance(message, dict):
            blocks = unpacked(message.get("content"))
            if is_blocks(blocks, typed=True):
                message["content"] = blocks
    return messages


def _event_body(body: Fields) -> Fields:
    return as_object(body.get("gen_ai.event.content")) or body


def _opened_event(body: Fields) -> Fields:
    body = _event_body(body)
    return body | {key: content_blocks(body[key]) for key in ("content", "message") if key in body}
