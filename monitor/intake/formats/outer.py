"""Reads the request and the answer in what a chain, an agent or a whole trace took and returned.

Such a span logs whatever its function did: words, messages, a graph's state or a Python object.
"""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from monitor.errors import RecordError
from monitor.intake.formats import contents, texts
from monitor.intake.formats.opening import without_labels
from monitor.intake.formats.parsed import TOO_LARGE_TO_LOG, WRONG_SHAPE, PartialRecord
from monitor.intake.formats.providers import WITHHELD, read_body, read_reply, read_request
from monitor.intake.formats.spans import Span
from monitor.intake.formats.whole import may_be_typed, whole_input, whole_output
from monitor.intake.values import by_plain_name, plain_names, text, unpacked

_AI_OBJECT = "ai.response.object"
_STRUCTURED = plain_names("structured_response structured_output")
_ANSWERS = (
    *plain_names("final_answer final_response final_output answer"),
    *texts.OUTPUTS,
    *plain_names("outputs result content text message"),
)
_PRINTED_OBJECT = re.compile(
    r"""<[\w.]+ object\b.*>\Z|[\w.]+\(\w+=|\w+=['"\[{]|\[?\{'|\[\w+\(\w+="""
)
# What a function returns when its answer went elsewhere.
_NO_ANSWER = re.compile(
    r"<[A-Za-z_.]+( object( [\w.<>]+)?( at 0x\w+)?)?>|(?i:none|null|ok|success|true|false)"
)


def request_of(span: Span) -> PartialRecord | None:
    """Read the user's request, or return None if the span's input doesn't clearly hold one."""
    value = unpacked(whole_input(span))
    if isinstance(value, dict) and len(value) == 1 and not read_request(value):
        (only,) = value.values()  # A function's one argument, whatever its name
        value = only if isinstance(only, str | dict) else value
    with contextlib.suppress(RecordError):  # Two fields that could each be the request
        asked = contents.asked(span) if value is None else texts.open_input(value, "request")
        words = asked and asked.get("input")
        if asked and words and (asked.get("messages") or _is_words(words)):
            return without_labels(asked) if may_be_typed(span) else asked
    return None


def answer_of(span: Span) -> PartialRecord | None:
    """Read the answer, or return None if the span's output doesn't clearly hold one."""
    if declared := text(span.attributes.get("final_result") or span.attributes.get(_AI_OBJECT)):
        return {"output": declared}
    if (value := whole_output(span)) is not None:
        with contextlib.suppress(RecordError, *WRONG_SHAPE):
            return _answer_in(unpacked(value))
        return None
    last = contents.replies(span)[-1:]
    return last[0] if last and isinstance(last[0], dict) else None


def is_placeholder(output: str) -> bool:
    """Detect what stands in for an answer that went elsewhere, or that was not logged."""
    is_withheld = output in (*WITHHELD, TOO_LARGE_TO_LOG)
    return is_withheld or not output.strip() or bool(_NO_ANSWER.fullmatch(output))


def texts_in(value: Any) -> Iterator[str]:
    """Yield every string that a JSON value holds."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from texts_in(inner)


def _answer_in(value: Any) -> PartialRecord | None:
    if isinstance(value, str):
        return {"output": value} if _is_words(value) else None
    if isinstance(value, dict) and "role" not in value and not read_body(value):
        named = by_plain_name(value)
        if structured := next(filter(None, map(named.get, _STRUCTURED)), None):
            return {"output": text(structured)}
        inner = (_answer_in(named[name]) for name in _ANSWERS if named.get(name))
        if found := next(filter(None, inner), None):
            return found
    items = read_reply(value)
    return items[0] if items and isinstance(items[0], dict) else None


def _is_words(value: str) -> bool:
    if is_placeholder(value) or _PRINTED_OBJECT.match(value):
        return False
    return isinstance(unpacked(value), str) and not contents.is_broken_json(value)
