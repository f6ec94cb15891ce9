"""Finds the text in a span: what a model was asked, what it replied, and what was retrieved."""

import re
from typing import Any

from monitor.errors import RecordError
from monitor.intake.calls import Item, Prompt, calls_among, leading_call, said
from monitor.intake.conventions import KNOWN
from monitor.intake.fields import texts
from monitor.intake.fields.opening import opened_replies
from monitor.intake.fields.passages import passages
from monitor.intake.providers.blocks import content_blocks, is_blocks
from monitor.intake.providers.failures import WITHHELD, is_withheld
from monitor.intake.providers.messages import read_message
from monitor.intake.providers.replies import read_reply
from monitor.intake.providers.requests import conversation
from monitor.intake.providers.turns import read_calls, read_turns
from monitor.intake.skips import SkipReason
from monitor.intake.spans import Span, SpanKind
from monitor.intake.tracing.flattened import first_list
from monitor.intake.tracing.labels import UNKNOWN
from monitor.intake.tracing.whole import whole_output, whole_replies, whole_request
from monitor.intake.values import Fields, as_list, as_object, first, text, unpacked

_TEXT_NAMES = frozenset().union(
    KNOWN.whole_input,
    KNOWN.whole_output,
    KNOWN.trace_input,
    KNOWN.trace_output,
    KNOWN.input_type,
    KNOWN.output_type,
    KNOWN.tool_name,
    KNOWN.tool_input,
    KNOWN.tool_output,
    KNOWN.system,
    KNOWN.reply_tool_calls,
    KNOWN.final_answer,
    KNOWN.event_list,
)
_REPLY_PREFIXES = (*KNOWN.output_messages, *KNOWN.flat_output_messages)
_TEXT_PREFIXES = (
    *_REPLY_PREFIXES,
    *KNOWN.input_messages,
    *KNOWN.flat_input_messages,
    *KNOWN.flat_prompts,
    *KNOWN.flat_choices,
)
_MAY_HOLD_REPLY = re.compile(
    r"(?i)(output|response|completion|answer|reply|result)s?([._](text|body|content|json|data))?$"
)


def text_attributes(span: Span, kind: SpanKind) -> Fields:
    """Pick the attributes that this module reads, without the texts that are logged twice."""
    kept = {
        name: value
        for name, value in span.attributes.items()
        if name in _TEXT_NAMES or name.startswith(_TEXT_PREFIXES)
    }
    if kind != SpanKind.MODEL:
        return kept
    for rule in KNOWN.repeat_rules:
        for name in rule(span):
            kept.pop(name, None)
    if kept.keys().isdisjoint(KNOWN.reply_marks):
        kept |= _unknown_replies(span.attributes)
    return kept


def with_event_content(span: Span) -> Span:
    """Gather in one place the content that some SDKs put in events, and others in attributes."""
    for name, event in span.events:
        if name.startswith(KNOWN.attribute_events):
            span.attributes = span.attributes | event
    for name in KNOWN.event_list:
        if name in span.attributes and not span.events:
            listed = map(as_object, as_list(unpacked(span.attributes[name])))
            span.events = [(text(event.get("event.name")), event) for event in listed]
    return span


def asked(span: Span) -> Prompt | None:
    """Read the prompt of a model call, unless the logger held it back."""
    prompt = _logged_prompt(span)
    return None if prompt and is_withheld(prompt.input or "") else prompt


def _logged_prompt(span: Span) -> Prompt | None:
    attributes = span.attributes
    messages = (
        first(attributes, *KNOWN.input_messages)
        or _with_blocks(first_list(attributes, KNOWN.flat_input_messages))
        or first_list(attributes, KNOWN.flat_prompts)
        or _prompt_events(span)
    )
    # At the SDK's limit of attributes, a flattened conversation loses some of its turns.
    if span.dropped_attributes and isinstance(messages, list):
        whole = whole_request(span)
        if whole and len(whole.messages) >= max(1, len(messages)):
            return whole
    turns = read_turns(messages, "user")
    if turns:
        return conversation(turns, unpacked(first(attributes, *KNOWN.system)), messages)
    if messages:
        return texts.open_input(messages)
    return whole_request(span)


def replies(span: Span) -> list[Item]:
    """Read each choice of a model call, or each message that an agent's span lists."""
    attributes = span.attributes
    messages = (
        as_list(unpacked(first(attributes, *KNOWN.output_messages)))
        or first_list(attributes, KNOWN.flat_output_messages)
        or first_list(attributes, KNOWN.flat_choices)
        or [_chosen(_event_body(body)) for name, body in span.events if name in KNOWN.reply_events]
    )
    if span.unfinished_among:  # Its "error" only stands for a finish reason that never came.
        messages = [one | {"finish_reason": ""} if type(one) is dict else one for one in messages]
    items = [_reply(one) for one in messages if as_object(one).get("role") != "thinking"]
    # The items of one Responses reply may be listed as if they were choices.
    is_response = as_object(whole_output(span)).get("object") == "response"
    if is_response or not calls_among(items):
        items = whole_replies(span) or items
    tool_calls = read_calls(first(attributes, *KNOWN.reply_tool_calls))
    if tool_calls:
        call = leading_call(items) or said("")
        call.reply.tool_calls = tool_calls
        return [call]
    return items or _replies_under_other_names(attributes)


def _replies_under_other_names(attributes: Fields) -> list[Item]:
    for logged in _unknown_replies(attributes).values():
        items = opened_replies(logged, read_reply)
        if items != [said(logged)]:
            return items
    return []


def why_no_reply(span: Span, prompt: Prompt | None) -> SkipReason:
    """Choose the skip for a model call in which no reply was found."""
    if any(name.endswith(KNOWN.elsewhere_suffixes) for name in span.attributes):
        return SkipReason.CONTENT_ELSEWHERE
    if _unknown_replies(span.attributes) or whole_output(span) not in (None, "{}", *WITHHELD):
        return SkipReason.REPLY_NOT_FOUND
    prompt = prompt or Prompt()
    sent = [prompt.input, *(turn.content for turn in prompt.messages)]
    has_text = any(words and words not in WITHHELD for words in sent)
    return SkipReason.NO_OUTPUT if has_text else SkipReason.CONTENT_CAPTURE_OFF


def cut_off(span: Span) -> str | None:
    """Return the name of an attribute whose JSON is needed and doesn't parse."""
    attributes = span.attributes
    names = [*KNOWN.input_messages, *KNOWN.output_messages]
    is_json = first(attributes, *KNOWN.output_type) == "application/json"
    if is_json and not any(name.startswith(_REPLY_PREFIXES) for name in attributes):
        names += KNOWN.typed_output
    return next((name for name in names if is_broken_json(attributes.get(name))), None)


def is_broken_json(value: Any) -> bool:
    value = unpacked(value)
    return isinstance(value, str) and bool(re.match(r'[\s\[]*\{\s*"', value))


def retrieved(span: Span, kind: SpanKind) -> list[str]:
    """Read the passages that a span found."""
    attributes = span.attributes
    found = (
        first(attributes, *KNOWN.documents)
        or first_list(attributes, KNOWN.flat_documents)
        or [first(event, *KNOWN.event_document) for _, event in span.events]
    )
    if kind == SpanKind.RETRIEVER and not any(as_list(found)):
        found = whole_output(span)
        found = first(as_object(found), "documents", "output", "outputs", "results") or found
        found = None if as_object(found) and not any(as_object(found).values()) else found
    return [passage for passage in passages(found) if passage not in WITHHELD] if found else []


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
        return said(text(message))
    if message.get("role") == UNKNOWN:
        message = message | {"role": "assistant"}
    ending = message.get("finish_reason")
    as_text = read_message(message, ending)
    content = message.get("content")
    if isinstance(as_text, RecordError) or not isinstance(content, str):
        return as_text
    blocks = unpacked(content)
    if not is_blocks(blocks):
        return as_text
    with_blocks = message | {"content": blocks}
    return opened_replies(content, lambda _: [read_message(with_blocks, ending)])[0]


def _with_blocks(messages: list[Any]) -> list[Any]:
    """Parse each content that is a list of blocks, which OpenLLMetry writes as JSON."""
    for message in messages:
        if isinstance(message, dict):
            blocks = unpacked(message.get("content"))
            if is_blocks(blocks, typed=True):
                message["content"] = blocks
    return messages


def _event_body(body: Fields) -> Fields:
    return as_object(first(body, *KNOWN.event_body)) or body


def _opened_event(body: Fields) -> Fields:
    body = _event_body(body)
    return body | {key: content_blocks(body[key]) for key in ("content", "message") if key in body}


def _prompt_events(span: Span) -> list[Fields]:
    roles = KNOWN.prompt_events
    return [
        {**_opened_event(body), "role": roles[name]} for name, body in span.events if name in roles
    ]
