"""Reads a request to any model API as a Prompt."""

from typing import Any

from monitor.intake.calls import Prompt
from monitor.intake.providers.blocks import documents_in, has_documents, text_of
from monitor.intake.providers.turns import last_user_text, read_turns, with_written_calls
from monitor.intake.values import Fields, as_object, first, label, unpacked
from monitor.messages import Turn

_SYSTEM = ("system", "instructions", "systemInstruction", "system_instruction", "preamble")
_BODY_MARKS = frozenset({"model", "inputText", "contents", "max_gen_len", "max_tokens"})


def read_request(value: Any) -> Prompt | None:
    """Read a conversation or a request's body, or return None."""
    value = unpacked(value)
    turns = read_turns(value)
    if turns is not None:
        return conversation(turns, logged=value)
    if not isinstance(value, dict):
        return None
    wrapped = as_object(first(value, "body", "params", "kwargs", "json"))
    prompt = read_request(wrapped) if wrapped else None
    if prompt is None:
        return _read_body(value)
    prompt.model = prompt.model or label(value.get("modelId"))
    return prompt


def _read_body(body: Fields) -> Prompt | None:
    listed = first(body, "messages", "contents", "input", "new_message")
    # A string under any of the other names is a prompt.
    is_words = isinstance(listed, str) and not body.get("messages")
    turns = None if is_words else read_turns(listed)
    # Without a model or its settings beside it, a `prompt` is just a field of the user's own.
    is_body = not _BODY_MARKS.isdisjoint(body)
    words = first(body, "input", "prompt", "inputText", "contents", "message")
    if turns is None and not (is_body and words):
        return None
    turns = turns or [Turn(role="user", content=text_of(words))]
    system = first(body, *_SYSTEM) or first(as_object(body.get("config")), *_SYSTEM)
    prompt = conversation(turns, system, listed)
    prompt.model = label(first(body, "model", "modelId"))
    prompt.metadata = as_object(body.get("metadata"))
    if is_body:
        prompt.user_id = label(first(body, "safety_identifier", "user"))
    return prompt


def conversation(turns: list[Turn], system: Any = None, logged: Any = None) -> Prompt:
    """Describe a prompt. `logged` is what the turns were read from, which may hold documents."""
    turns = [with_written_calls(turn) for turn in turns]
    parts = system.get("parts") if isinstance(system, dict) else None
    instructions = text_of(parts or system)
    if instructions:
        turns = [Turn(role="system", content=instructions), *turns]
    prompt = Prompt(last_user_text(turns), turns)
    if logged and any(has_documents(turn.content) for turn in turns):
        prompt.context = documents_in(unpacked(logged))
    return prompt
