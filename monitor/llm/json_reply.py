"""Finds the model's own JSON object in a reply, and refuses anything doubtful."""

import contextlib
import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import orjson

from monitor.errors import RecordError

_LANDMARK = re.compile(r'\{\s*"|</?(?:think|thinking|thought|reasoning)>|\[/?THINK\]', re.I)
_STRING_OR_LAST_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+")|,(?=\s*[}\]])', re.DOTALL)
_ESCAPE_OR_BACKSLASH = re.compile(r'(\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4}))|\\')
_BACKSLASH = r"\u005C"
_WRAPPERS = ("final", "final_answer", "answer", "result", "response", "verdict", "json")
_LONGEST_REPAIR = 50_000  # Characters. A repair is tried at each landmark, so it must be cheap.
_DECODER = json.JSONDecoder(strict=False)
_MOST_LANDMARKS = 2000


def unreadable(problem: str) -> RecordError:
    return RecordError("unreadable_reply", f"The model's reply can't be used: {problem}.")


def find_object(reply: str, key: str, shown: str = "") -> dict[str, Any]:
    """Return the reply's own JSON object that holds `key`, not a draft or a quote from `shown`.

    `shown` is the logged text that the model was given.
    """
    objects = _objects(reply, key)
    found = [value for value in objects if key in value]
    if not found:
        wrapped = [value[name] for value in objects for name in _WRAPPERS if name in value]
        found = [value for inner in wrapped for value in _objects(inner, key) if key in value]
    if found and key in shown:
        found = _not_quoted(found, key, shown)
        they_differ = any(value != found[0] for value in found)
        if they_differ and re.search(rf"{key}\W?[\"']\s*:", shown):
            raise unreadable("it holds several verdicts, and one may come from the record")
    if not found:
        raise unreadable(f'it holds no JSON object of its own with "{key}"')
    verdict: dict[str, Any] = found[-1]
    return verdict


def _objects(reply: Any, key: str) -> list[dict[str, Any]]:
    """List the outermost objects of a text, or of a value that is already parsed."""
    try:
        whole = orjson.loads(reply) if isinstance(reply, str) else reply
        found = whole if isinstance(whole, list) and len(whole) == 1 else [whole]
    except orjson.JSONDecodeError:
        found = _after_thinking(reply, key)
    return [value for value in found if isinstance(value, dict)]


def _after_thinking(reply: str, key: str) -> list[Any]:
    found: list[Any] = []
    thinking = False
    for item in _scan(reply):
        if isinstance(item, dict):
            if not thinking:
                found.append(item)
        elif item.startswith("{"):
            if not thinking and f'"{key}"' in item:
                found.clear()  # What stands before a broken verdict may be only its draft.
        elif "/" not in item:
            thinking = True
        elif thinking:
            thinking = False
        else:
            found.clear()  # With no opening tag, the thinking began where the reply did.
    return found


def _scan(text: str) -> Iterator[dict[str, Any] | str]:
    """Yield the outermost JSON objects, the starts of broken ones, and the thinking tags."""
    position = 0
    for landmark in islice(_LANDMARK.finditer(text), _MOST_LANDMARKS):
        if landmark.start() < position:
            continue
        if not landmark[0].startswith("{"):
            yield landmark[0]
        elif decoded := _decode(text[landmark.start() :]):
            value, length = decoded
            yield value
            position = landmark.start() + length
        else:
            yield text[landmark.start() : landmark.end() + 20]


def _decode(text: str) -> tuple[Any, int] | None:
    """Decode the leading JSON value and return it with its end.

    Trailing commas are forgiven, and so are the bare backslashes of LaTeX.
    """
    with contextlib.suppress(ValueError, RecursionError):
        try:
            return _DECODER.raw_decode(text)
        except json.JSONDecodeError as error:
            if "escape" in error.msg or text[error.pos : error.pos + 1] in (",", "}", "]"):
                return _decode_repaired(text[:_LONGEST_REPAIR])
    return None


def _decode_repaired(text: str) -> tuple[Any, int]:
    text = _ESCAPE_OR_BACKSLASH.sub(lambda match: match[1] or _BACKSLASH, text)
    text = _STRING_OR_LAST_COMMA.sub(lambda match: match[1] or " ", text)
    value, end = _DECODER.raw_decode(text)
    added = (len(_BACKSLASH) - 1) * text.count(_BACKSLASH, 0, end)
    return value, end - added


def _not_quoted(found: list[Any], key: str, shown: str) -> list[Any]:
    """Drop the objects that quote `shown`, even with other spacing or order, or only in part."""
    letters = _letters(shown)
    near = [shown[max(0, m.start() - 2000) : m.end() + 8000] for m in _mentions(key, shown)]
    sources = [item for text in near for item in _scan(text)]
    return [
        value
        for value in found
        if _letters(json.dumps(value, ensure_ascii=False)) not in letters
        and not any(_is_part(value, source) for source in sources)
    ]


def _mentions(key: str, text: str) -> Iterator[re.Match[str]]:
    return islice(re.finditer(rf'"{key}"\s*:', text), 20)


def _letters(text: str) -> str:
    return re.sub(r"\\+[nrt]|\W", "", text)


def _is_part(part: Any, whole: Any) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(key in whole and _is_part(value, whole[key]) for key, value in part.items())
    return part in (whole, "...", "…")
