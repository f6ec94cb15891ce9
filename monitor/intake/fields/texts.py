"""Finds the input and the output among a log's fields.

A string is text, whatever it looks like, unless the name of its field says otherwise.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from monitor.intake.calls import (
    Call,
    Item,
    Prompt,
    add_prompt,
    add_usage,
    found_under,
    leading_call,
    said,
    skip,
)
from monitor.intake.fields.choice import choose_texts
from monitor.intake.fields.names import INPUTS, LESSER_INPUTS, LESSER_OUTPUTS, OUTPUTS
from monitor.intake.fields.opening import opened_replies, opened_request
from monitor.intake.fields.passages import passages, passages_among
from monitor.intake.fields.wrappers import INNER_TEXTS, holds_other_words, is_wrapper
from monitor.intake.parsed import ambiguous
from monitor.intake.providers.blocks import is_blocks
from monitor.intake.providers.failures import WITHHELD
from monitor.intake.providers.replies import read_body, read_reply
from monitor.intake.providers.requests import read_request
from monitor.intake.providers.usage import usage_in
from monitor.intake.skips import SkipReason
from monitor.intake.values import (
    Fields,
    by_plain_name,
    dig,
    first,
    label,
    plain_names,
    text,
    unpacked,
)

T = TypeVar("T", Prompt, list[Item])
# These hold a body or variables. An object under another name is itself a structured output.
_WRAPPERS = {*LESSER_INPUTS, *LESSER_OUTPUTS, "response"}
# A string under one of these names is a body or a stream that the logger encoded.
_ENCODED = plain_names(
    "request_body response_body chunks stream_chunks response_chunks events stream"
)
# Under one of these it may be that, or it may be text.
_LEFT_OPEN = plain_names("request inputs model_input response outputs result model_output")


def find_input(named: Fields) -> Prompt | None:
    def read(value: Any, name: str) -> Prompt | None:
        return open_input(value, name) if name in _LEFT_OPEN else read_input(value, name)

    return _only("input", named, INPUTS, read) or _only("input", named, LESSER_INPUTS, read)


def find_output(named: Fields) -> list[Item] | None:
    # A log that holds its question as plain text holds its answer so too.
    is_flat = any(isinstance(named.get(name), str) for name in (*INPUTS, "instruction"))

    def read(value: Any, name: str) -> list[Item] | None:
        is_open = name in _LEFT_OPEN and not is_flat
        return open_output(value, name) if is_open else read_output(value, name)

    items = _only("output", named, OUTPUTS, read) or _only("output", named, LESSER_OUTPUTS, read)
    if not items and is_flat and _is_structured(named.get("response")):
        return found_under("response", [said(text(named["response"]))])
    return items


def _is_structured(response: Any) -> bool:
    """Detect an answer that is an object, and not a logger's notes about the response."""
    if not (response and isinstance(response, dict)):
        return False
    named = by_plain_name(response)
    return not (is_wrapper(named) or named.keys() & {"status", "statuscode", "headers", "body"})


def read_input(value: Any, name: str = "input") -> Prompt | None:
    """Read the field of this name. A string is the user's text."""
    if isinstance(value, str) and name not in _ENCODED:
        return Prompt(value)
    return _request_in(value, name)


def read_output(value: Any, name: str = "output") -> list[Item] | None:
    """Read the field of this name. A string is the model's text."""
    if isinstance(value, str) and name not in _ENCODED:
        return [said(value)]
    return _replies_in(value, name)


def open_input(value: Any, name: str = "input") -> Prompt | None:
    """Read a field in which a string may be either text or an encoded request."""
    if isinstance(value, str) and value not in WITHHELD:
        return opened_request(value, partial(_request_in, name=name))
    return _request_in(value, name)


def open_output(value: Any, name: str = "output") -> list[Item] | None:
    """Read a field in which a string may be either text or an encoded response."""
    if isinstance(value, str) and value not in WITHHELD:
        return opened_replies(value, partial(_replies_in, name=name))
    return _replies_in(value, name)


def _request_in(value: Any, name: str) -> Prompt | None:
    if value is None or value in WITHHELD:
        return None
    if asked := read_request(value):
        return asked
    if is_blocks(unpacked(value), typed=True):
        return read_request({"role": "user", "content": unpacked(value)})
    if isinstance(value, list) and value and all(isinstance(line, str) for line in value):
        value = "\n".join(value)
    if isinstance(value, dict):
        named = choose_texts(by_plain_name(value)).named
        if asked := _only("input", named, INPUTS + INNER_TEXTS, read_input):
            asked.context = asked.context or _context_in(named)
            return asked
        if name == "inputs":
            return read_input(next(iter(value.values())) if len(value) == 1 else text(value))
    if name in _WRAPPERS and not isinstance(value, str):
        return None
    return Prompt(text(value))


def _replies_in(value: Any, name: str) -> list[Item] | None:
    if value is None:
        return None
    if value in WITHHELD:
        return skip(SkipReason.CONTENT_CAPTURE_OFF)
    if name in _WRAPPERS or not _is_own_json(value):
        items = read_reply(value)
        if items:
            return items
    if name in _WRAPPERS and isinstance(value, dict):
        return _inner_output(value, name)
    wrapper = unpacked(value) if name in _WRAPPERS else value
    if isinstance(wrapper, dict) and is_wrapper(by_plain_name(wrapper)):
        items = _inner_output(wrapper, name)
        if items:
            return items
    if name.endswith("chunks") and isinstance(value, list) and value:
        return [said("".join(value))] if all(isinstance(v, str) for v in value) else None
    if name in ("stream", "events") or (name in _WRAPPERS and not isinstance(value, str)):
        return None
    if isinstance(value, dict) and len(value) == 1:
        value = first(value, "output", "answer", "response", *INNER_TEXTS) or value
    return [said(text(value))]


def is_reply(value: Any) -> bool:
    """Say whether a value is a provider's response or a message, which may name more than words."""
    return not _is_own_json(value) and bool(read_reply(value))


def _inner_output(wrapper: Fields, name: str) -> list[Item] | None:
    """Read the reply inside a wrapper, with what the wrapper says of how it was made."""
    named = choose_texts(by_plain_name(wrapper)).named
    items = _only("output", named, (*OUTPUTS, *INNER_TEXTS, "result"), read_output)
    if items is None and name == "outputs":
        items = read_output(next(iter(wrapper.values())) if len(wrapper) == 1 else text(wrapper))
    if not items:
        return items
    call = leading_call(items)
    is_bare_text = call is not None and not call.reply.is_message
    if call and is_bare_text and name != "outputs" and holds_other_words(named, call.reply.output):
        call.reply.logged_output = text(wrapper)
    model = label(first(named, "model", "modelname", "modelused"))
    add_usage(items, replace(usage_in(wrapper), steps=None))
    return add_prompt(items, Prompt(model=model, context=_context_in(named)))


def _context_in(variables: Fields) -> list[str]:
    usual = passages(first(variables, "context", "contexts", "documents", "sourcedocuments"))
    found = None if usual else passages_among(variables)
    return found.passages if found else usual


def _is_own_json(output: Any) -> bool:
    """Detect JSON that the model wrote, which is the output even with an `error` field in it."""
    value = unpacked(output) if isinstance(output, str) else None
    return isinstance(value, dict) and not (
        read_body(value)
        or value.keys() & {"role", "usage", "generations", "messages", "call_id"}
        or dig(value, "content", "role")
    )


def _only(
    what: str, named: Fields, names: tuple[str, ...], reading: Callable[[Any, str], T | None]
) -> T | None:
    """Read the fields with these names, and raise if they disagree."""
    present = [name for name in named if name in names]
    present = [name for name in present if named[name] not in (None, "")] or present
    readings: dict[str, T] = {}
    for name in present:
        found = reading(named[name], name)
        if found:
            readings[name] = found
            _note_origin(found, name)
    if len(readings) < 2:
        return next(iter(readings.values()), None)
    if len({_gist(found) for found in readings.values()}) > 1:
        raise ambiguous(what, readings)
    return max(readings.values(), key=_fullness)


def _note_origin(reading: Prompt | list[Item], name: str) -> None:
    if isinstance(reading, Prompt):
        reading.origin = f"{name}.{reading.origin}" if reading.origin else name
    else:
        found_under(name, reading)


def _gist(reading: Prompt | list[Item]) -> str | None:
    if isinstance(reading, Prompt):
        return reading.input
    call = leading_call(reading)
    return call.reply.output if call else None


def _fullness(reading: Prompt | list[Item]) -> int:
    """Measure how much a reading says, to choose among those that agree."""
    parts: list[object]
    if isinstance(reading, Prompt):
        parts = [
            reading.messages,
            reading.context,
            reading.model,
            reading.user_id,
            reading.metadata,
        ]
    else:
        parts = []
        for item in reading:
            if isinstance(item, Call):
                parts += [item.record_fields(), item.reply.tool_turns, item.reply.is_message]
            else:
                parts.append(item)
    return sum(len(repr(part)) for part in parts if part)
