"""Finds the input and the output among a log's fields.

A string is text, whatever it looks like, unless the name of its field says otherwise.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from monitor.intake.calls import Call, Item, Prompt, add_prompt, leading_call, said, skip
from monitor.intake.fields.details import passages
from monitor.intake.fields.opening import opened_replies, opened_request
from monitor.intake.parsed import ambiguous
from monitor.intake.providers.blocks import is_blocks
from monitor.intake.providers.failures import WITHHELD
from monitor.intake.providers.replies import read_body, read_reply
from monitor.intake.providers.requests import read_request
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
INPUTS = plain_names(
    "input prompt question query task user_input user_message user_query user_prompt"
    " user_question input_text prompt_text"
)
OUTPUTS = plain_names(
    "output response answer completion reply actual_output final_response final_answer"
    " final_output output_text response_text completion_text generated_text generated_answer"
    " generation prediction assistant_message assistant_response assistant_reply bot_response"
    " bot_reply ai_response llm_response llm_output model_response model_output"
)
CONVERSATIONS = plain_names(
    "messages trajectory traj conversation conversations turns transcript contents"
)
# These count only where none of the above is there.
_LESSER_INPUTS = plain_names("request request_body inputs model_input instruction message")
_LESSER_OUTPUTS = plain_names(
    "response_body outputs result chunks stream_chunks response_chunks events stream"
)
INPUT_NAMES = frozenset(INPUTS + _LESSER_INPUTS)
OUTPUT_NAMES = frozenset(OUTPUTS + _LESSER_OUTPUTS)
# These hold a body or variables. An object under another name is itself a structured output.
_WRAPPERS = {*_LESSER_INPUTS, *_LESSER_OUTPUTS, "response"}
_INNER_TEXTS = ("text", "content", "message")
# A string under one of these names is a body or a stream that the logger encoded.
_ENCODED = plain_names(
    "request_body response_body chunks stream_chunks response_chunks events stream"
)
# Under one of these it may be that, or it may be text.
_LEFT_OPEN = plain_names("request inputs model_input response outputs result model_output")


def find_input(named: Fields) -> Prompt | None:
    def read(value: Any, name: str) -> Prompt | None:
        return open_input(value, name) if name in _LEFT_OPEN else read_input(value, name)

    return _only("input", named, INPUTS, read) or _only("input", named, _LESSER_INPUTS, read)


def find_output(named: Fields) -> list[Item] | None:
    # A log that holds its question as plain text holds its answer so too.
    is_flat = any(isinstance(named.get(name), str) for name in (*INPUTS, "instruction"))

    def read(value: Any, name: str) -> list[Item] | None:
        is_open = name in _LEFT_OPEN and not is_flat
        return open_output(value, name) if is_open else read_output(value, name)

    return _only("output", named, OUTPUTS, read) or _only("output", named, _LESSER_OUTPUTS, read)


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
        named = by_plain_name(value)
        if asked := _only("input", named, INPUTS + _INNER_TEXTS, read_input):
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
    if name.endswith("chunks") and isinstance(value, list) and value:
        return [said("".join(value))] if all(isinstance(v, str) for v in value) else None
    if name in ("stream", "events") or (name in _WRAPPERS and not isinstance(value, str)):
        return None
    if isinstance(value, dict) and len(value) == 1:
        value = first(value, "output", "answer", "response", *_INNER_TEXTS) or value
    return [said(text(value))]


def is_reply(value: Any) -> bool:
    """Say whether a value is a provider's response or a message, which may name more than words."""
    return not _is_own_json(value) and bool(read_reply(value))


def _inner_output(wrapper: Fields, name: str) -> list[Item] | None:
    named = by_plain_name(wrapper)
    items = _only("output", named, (*OUTPUTS, *_INNER_TEXTS, "result"), read_output)
    if items is None and name == "outputs":
        items = read_output(next(iter(wrapper.values())) if len(wrapper) == 1 else text(wrapper))
    if not items:
        return items
    return add_prompt(items, Prompt(model=label(named.get("model")), context=_context_in(named)))


def _context_in(variables: Fields) -> list[str]:
    return passages(first(variables, "context", "contexts", "documents", "sourcedocuments"))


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
    if len(readings) < 2:
        return next(iter(readings.values()), None)
    if len({_gist(found) for found in readings.values()}) > 1:
        raise ambiguous(what, readings)
    return max(readings.values(), key=_fullness)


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
