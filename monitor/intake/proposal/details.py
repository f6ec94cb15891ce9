"""Picks the columns for the fields beside an input and an output."""

import re
from collections.abc import Callable, Iterable

from monitor.intake.audit.hints import Hint, is_model_name, words_in
from monitor.intake.proposal.columns import Column, Shape, Table
from monitor.intake.times import looks_like_a_date

_LEAST_PASSAGE_CHARS = 40
_NOT_A_REFERENCE = Hint.PASSAGES | Hint.MEASURE | Hint.BY_MODEL
_SESSION_WORDS = {"session", "conversation", "conv", "thread", "chat", "dialog", "dialogue"}
_USER_WORDS = {"user", "customer", "uid"}
_ID = re.compile(r"[\w.@:|+-]{1,128}")


def detail_columns(table: Table, taken: Iterable[Column | None]) -> dict[str, Column]:
    """Return a column for each key of the mapping that one plainly fits."""
    used = set(taken)
    free = [c for c in table.columns if c not in used and Hint.ASIDE not in c.hints]
    free = [column for column in free if column.shape is not Shape.OBJECT]
    tests: dict[str, Callable[[Column], bool]] = {
        "context": _holds_passages,
        "reference": _holds_a_reference,
        "model": _holds_a_model,
        "timestamp": _holds_a_time,
        "session_id": lambda column: _holds_an_id(column, _SESSION_WORDS),
        "user_id": lambda column: _holds_an_id(column, _USER_WORDS),
    }
    found = {}
    for key, fits in tests.items():
        fitting = [column for column in free if fits(column)]
        if fitting:
            found[key] = max(fitting, key=_fullness if key == "context" else _plainness)
    return found


def _fullness(column: Column) -> tuple[bool, int, float]:
    return not column.is_encoded, len(column.values), column.length


def _plainness(column: Column) -> tuple[int, int]:
    return len(column.values), -len(column.place.names)


def _holds_passages(column: Column) -> bool:
    if column.place.picks or column.prose < 0.5 or column.length < _LEAST_PASSAGE_CHARS:
        return False
    if column.shape is Shape.TURNS or column.hints & (Hint.ASKED | Hint.REFERENCE):
        return False
    is_other_text = column.own_hints & (Hint.REPLY | Hint.MEASURE)
    return Hint.PASSAGES in column.hints and not is_other_text


def _holds_a_reference(column: Column) -> bool:
    hints = column.own_hints
    if Hint.REPLY in column.hints and Hint.REPLY not in hints:  # The sources that a reply cites
        return False
    if Hint.REFERENCE not in hints or hints & _NOT_A_REFERENCE or not column.texts:
        return False
    is_only_that = len(words_in(column.place.names[-1])) == 1 and column.prose > 0.5
    return not column.place.picks and (Hint.REPLY in hints or is_only_that)


def _holds_a_model(column: Column) -> bool:
    return Hint.PASSAGES not in column.hints and column.share(is_model_name) > 0.5


def _holds_a_time(column: Column) -> bool:
    if column.place.picks or Hint.PASSAGES in column.hints or column.length > 40:
        return False
    is_dated = column.share(lambda text: looks_like_a_date(text) and ":" in text) > 0.9
    return is_dated and (column.variety > 0.3 or len(column.place.names) == 1)


def _holds_an_id(column: Column, owners: set[str]) -> bool:
    words = [word for name in column.place.names[-2:] for word in words_in(name)]
    if column.place.picks or not words:
        return False
    is_named = words[-1] in owners or (words[-1] == "id" and bool(owners & set(words[-2:])))
    return is_named and all(_ID.fullmatch(str(value)) for value in column.values.values())
