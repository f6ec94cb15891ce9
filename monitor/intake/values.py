"""Reads loosely typed logged values: JSON as programs really write it, names, text and lists."""

import ast
import json
import re
import warnings
from functools import lru_cache
from typing import Any

import orjson

from monitor.errors import RecordError

Fields = dict[str, Any]

MAX_DEPTH = 254  # As many levels of nesting as orjson writes.

_SURROGATE_ESCAPE = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f][0-9a-f]{2})", re.I)
PRINTED_DICT = re.compile(r"\s*(?:\[\s*)?\{\s*'")
_MAY_BE_PRINTED = re.compile(r"\s*+(?:[{\[]|\w++\(\w++=)")
_LONGEST_LITERAL = 200_000  # Python's parser takes a few hundred bytes for each value.
_LITERAL_PARTS = re.compile(
    r"""(?P<string>'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?)(?P<gap>\s++(?=['"]))?|\bnan\b""", re.S
)
_LONGEST_NAME = 60
_SEPARATORS = str.maketrans("", "", "_- \xa0")


def too_deep() -> RecordError:
    return RecordError("too_deep", f"It nests more than {MAX_DEPTH} levels deep. Flatten it.")


def check_depth(value: Any) -> None:
    """Raise if the value is nested too deeply. Serialising it is far quicker than walking it."""
    try:
        # A batch goes an entry at a time, so that no copy of all of it is made.
        for part in ([entry] for entry in value) if isinstance(value, list) else [value]:
            orjson.dumps(part)
    except orjson.JSONEncodeError:
        raise too_deep() from None


def parse_json(source: str) -> Any:
    """Parse JSON, allowing the NaN, control characters and lone surrogates that loggers write."""
    try:
        return orjson.loads(source)
    except orjson.JSONDecodeError:
        repaired = _SURROGATE_ESCAPE.sub(lambda m: "\ufffd" if m[1] else m[0], source)
    try:
        return json.loads(repaired, strict=False, parse_constant=lambda _: None, parse_int=_integer)
    except RecursionError:
        raise too_deep() from None
    except json.JSONDecodeError as error:
        if PRINTED_DICT.match(source):
            raise printed_dict() from None
        cause = error.msg.removesuffix(" at")
        raise invalid_json(f"{cause} at character {error.pos + 1}", error) from None


def _integer(digits: str) -> int | str:
    return int(digits) if len(digits) < 19 else digits


def invalid_json(cause: str, error: json.JSONDecodeError | None = None) -> RecordError:
    advice = "Check whether the logger has cut off its end."
    if error and error.doc.startswith(("/", "#", "`", "}", "]"), error.pos):
        advice = "Leave out comments, code fences, and any comma before a closing bracket."
    return RecordError("invalid_json", f"It is not valid JSON: {cause}. {advice}")


def printed_dict() -> RecordError:
    return RecordError(
        "invalid_json",
        "It is a Python dict, with single quotes, and not JSON. Log it with json.dumps(), and not"
        " with str() or print().",
    )


def unpacked(value: Any) -> Any:
    """Return the object or list that a string holds as JSON, or else the value itself."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            parsed = parse_json(value)
            if value.count("{") + value.count("[") > MAX_DEPTH:
                check_depth(parsed)
        except RecordError:
            return value
        return parsed
    return value


def decoded(value: Any) -> Any:
    """Undo the JSON encoding of a text, which platforms apply once or more, quotes and all."""
    while isinstance(value, str) and len(value) > 1 and value[0] == '"' == value[-1]:
        try:
            value = parse_json(value)
        except RecordError:
            break
    return value


def python_literal(value: Any) -> Any:
    """Return the dict or list that a string holds as Python prints it, or else the value itself.

    A printed object, such as `Message(content='Hi')`, becomes a dict of its fields.
    """
    if not (isinstance(value, str) and len(value) <= _LONGEST_LITERAL):
        return value
    if not _MAY_BE_PRINTED.match(value):
        return value
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(_LITERAL_PARTS.sub(_repaired_part, value.strip()), mode="eval")
        literal = ast.literal_eval(_ObjectsAsDicts().visit(tree))
        return parse_json(json.dumps(literal, default=str))
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError, RecordError):
        return value


class _ObjectsAsDicts(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.expr:
        if node.args:  # As in datetime.date(2026, 1, 5)
            return ast.Constant(ast.unparse(node))
        names: list[ast.expr | None] = [ast.Constant(field.arg) for field in node.keywords]
        return ast.Dict(names, [self.visit(field.value) for field in node.keywords])


def _repaired_part(match: re.Match[str]) -> str:
    """Put back the commas that NumPy leaves out between strings, and read `nan` as None."""
    if match["string"] is None:
        return "None"
    return match["string"] + ("," if match["gap"] else "")


def from_json(value: Any) -> Any:
    """Open a string that holds JSON or a printed Python value, as a mapping's `from_json` does."""
    return python_literal(unpacked(value))


def unpacked_list(value: Any) -> Any:
    """Unpack a value as `unpacked` does, or a list as pandas prints it into a cell."""
    value = unpacked(value)
    is_printed = isinstance(value, str) and value.startswith(("['", '["', "[{'"))
    return python_literal(value) if is_printed else value


def text(value: Any) -> str:
    """Return a string as it is, "" for null, and anything else as JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else orjson.dumps(value).decode()


def label(value: Any) -> str | None:
    """Return a string or a number as a name or an id, and None for anything else."""
    if value is None or isinstance(value, str):
        return value or None
    if isinstance(value, float) and value.is_integer():
        if abs(value) >= 2**64:  # The parser has rounded it.
            raise RecordError("malformed", "An id has too many digits. Log it as a string.")
        value = int(value)
    return text(value) or None if isinstance(value, int | float) else None


def is_true(value: Any) -> bool:
    """Read a flag, which an export may have turned into text."""
    return value in (True, "true", "True")


def as_object(value: Any) -> Fields:
    value = unpacked(value)
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [] if value in (None, "") else [value]


def dig(value: Any, *path: str) -> Any:
    for name in path:
        value = as_object(value).get(name)
    return value


def first(fields: Fields, *names: str) -> Any:
    """Return the value of the first of these fields that holds something."""
    for name in names:
        if (value := fields.get(name)) or (value is not None and value == 0):
            return value
    return None


def plain_name(name: str) -> str:
    """Normalise a name, so `Session ID`, `sessionId` and `session_id` match. `_id` stays apart."""
    return _known_plain_name(name) if len(name) <= _LONGEST_NAME else _plain_name(name)


def _plain_name(name: str) -> str:
    name = name.strip().lower()
    return name if name.isalnum() else name[:1] + name[1:].translate(_SEPARATORS)


_known_plain_name = lru_cache(maxsize=4096)(_plain_name)


def plain_names(spaced: str) -> tuple[str, ...]:
    return tuple(map(plain_name, spaced.split()))


def spellings_of(fields: Fields) -> dict[str, str]:
    """Give each field's name as it was logged, by its plain name."""
    return {plain_name(name): name for name in fields}


def by_plain_name(fields: Fields) -> Fields:
    return {plain_name(name): value for name, value in fields.items()}
