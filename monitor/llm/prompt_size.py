"""Fits a prompt to a model's context, by building it again with fewer characters."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from monitor.llm.fencing import Messages

BuildPrompt = Callable[[int | None], Messages]
"""Builds the prompt in at most this many characters, or whole for None."""

_LONGEST_PROMPT = 4_000_000  # Characters, or about a million tokens. It bounds a call's memory.
_LEAST_WORTH_CUTTING = 200
_SMALLEST_CONTEXT = 2048
_CONTEXT_SLACK = 4  # A trimmed prompt is within this many tokens of the context's size.
_MOST_CHARS_A_TOKEN = 5


@dataclass(frozen=True, slots=True)
class Fitted:
    messages: Messages
    shortened: bool


def fit(build: BuildPrompt, max_chars: int | None) -> Fitted:
    """Build the prompt within `max_chars`. A huge record is never built whole, to spare memory."""
    max_chars = max_chars or _LONGEST_PROMPT
    messages = build(2 * max_chars)
    if _chars(messages) <= max_chars:
        return Fitted(messages, shortened=False)
    return Fitted(build(max_chars), shortened=True)


def halve(build: BuildPrompt, messages: Messages) -> Fitted | None:
    """Build the prompt with half of the text that can be cut, or return None if little is left."""
    fixed = _chars(build(0))
    spare = _chars(messages) - fixed
    if spare < _LEAST_WORTH_CUTTING:
        return None
    return Fitted(build(fixed + spare // 2), shortened=True)


def was_silently_trimmed(messages: Messages, input_tokens: int | None) -> bool:
    """Detect a prompt that Ollama cut to its context, which is a power of two tokens long."""
    if not input_tokens:
        return False
    context = 2 ** round(math.log2(input_tokens))
    fills_context = context >= _SMALLEST_CONTEXT and abs(input_tokens - context) <= _CONTEXT_SLACK
    return fills_context and _chars(messages) > _MOST_CHARS_A_TOKEN * input_tokens


def _chars(messages: Messages) -> int:
    return sum(len(turn["content"]) for turn in messages)
