"""Doubts a record by the fields of its log that were left unread."""

from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import Any

from monitor.intake.audit.doubts import Doubt, DoubtKind
from monitor.intake.audit.hints import (
    Hint,
    hints_in,
    is_model_name,
    is_prose,
    names_a_reply,
    words_in,
)
from monitor.intake.audit.leaves import Leaf
from monitor.intake.values import Fields
from monitor.messages import Record

_DEEPEST = 3
_LONGEST_PATH = 100


class _Looks(Enum):
    """What a field's name suggests."""

    LIKE_A_MODEL = auto()
    LIKE_AN_INPUT = auto()
    LIKE_WORDS = auto()
    """It holds someone's words, and may hold the reply if nothing else does."""
    LIKE_A_REPLY = auto()
    LIKE_THE_MODELS_REPLY = auto()
    """It is the reply even beside a plain `answer`, which may then be the right one."""


def unread_fields(logged: Fields, record: Record, output_path: str) -> list[Doubt]:
    """List the doubts about the one record of a log. `output_path` is where its output was."""
    found: dict[DoubtKind, Doubt] = {}
    for looks, leaf in _telling_fields(logged, (), ""):
        kind = _doubt_of(looks, leaf.value, record, output_path)
        if kind and kind not in found:
            found[kind] = Doubt(kind, leaf.path)
    return list(found.values())


def _doubt_of(looks: _Looks, value: str, record: Record, output_path: str) -> DoubtKind | None:
    if looks is _Looks.LIKE_A_MODEL:
        is_lost = not record.model and is_model_name(value) and value not in record.output
        return DoubtKind.UNREAD_MODEL if is_lost else None
    if looks is _Looks.LIKE_AN_INPUT:
        return DoubtKind.UNREAD_INPUT if not record.input and is_prose(value) else None
    if not record.output:
        return DoubtKind.UNREAD_REPLY if is_prose(value) and value != record.input else None
    if looks is not _Looks.LIKE_THE_MODELS_REPLY or Hint.BY_MODEL in hints_in(output_path):
        return None
    is_read = record.output[:40] in value or value[:40] in (record.logged_output or record.output)
    return DoubtKind.UNREAD_REPLY if not is_read and is_prose(value) else None


def _telling_fields(
    fields: dict[str, Any], steps: tuple[str, ...], dotted: str
) -> Iterator[tuple[_Looks, Leaf]]:
    """Yield the strings whose names suggest something. This runs on every log, so no list is."""
    for name, value in fields.items():
        if isinstance(value, str):
            looks = _looks_of((dotted + name)[-_LONGEST_PATH:])
            if looks:
                yield looks, Leaf((*steps, name), value)
        elif isinstance(value, dict) and len(steps) < _DEEPEST:
            yield from _telling_fields(value, (*steps, name), f"{dotted}{name}.")


@lru_cache(4096)
def _looks_of(dotted: str) -> _Looks | None:
    hints = hints_in(dotted)
    if hints & (Hint.ASIDE | Hint.REFERENCE | Hint.PASSAGES):
        return None
    if {"model", "llm", "engine", "deployment"}.intersection(words_in(dotted)[-2:]) and not (
        hints_in(dotted.rpartition(".")[2]) & (Hint.REPLY | Hint.ASKED)
    ):
        return _Looks.LIKE_A_MODEL
    if hints & (Hint.COPY | Hint.MEASURE):
        return None
    if names_a_reply(dotted):
        is_outermost = "." not in dotted
        is_the_models = Hint.BY_MODEL in hints and is_outermost
        return _Looks.LIKE_THE_MODELS_REPLY if is_the_models else _Looks.LIKE_A_REPLY
    if Hint.ASKED in hints:
        return _Looks.LIKE_AN_INPUT
    return _Looks.LIKE_WORDS if Hint.TEXT in hints and "." not in dotted else None
