"""Finds the judge's own verdict in a reply. Anything doubtful is no score."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from monitor.common.text import whole_characters
from monitor.judging.rubric import Rubric, plain_cause
from monitor.llm.json_reply import find_object, unreadable
from monitor.messages import CriterionResult

_NUMBER = re.compile(r"\s*-?[0-9]{1,9}(\.[0-9]+)?\s*")


class Ratings(NamedTuple):
    criteria: dict[str, CriterionResult]
    feedback: str
    cause: str | None


def read_ratings(
    reply: str, rubric: Rubric, names: tuple[str, ...], shown: str, causes: tuple[str, ...] = ()
) -> Ratings:
    """Read each named criterion's rating, or raise RecordError. The rest may be missing."""
    verdict = find_object(reply, "criteria", shown)
    given = verdict["criteria"] if isinstance(verdict["criteria"], dict) else {}
    criteria = {name: _criterion(name, given.get(name), rubric) for name in names}
    cause = _cause(_text(verdict.get("cause")), causes) if causes else None
    return Ratings(criteria, _text(verdict.get("feedback")), cause)


def _criterion(name: str, entry: Any, rubric: Rubric) -> CriterionResult:
    if not isinstance(entry, dict):
        raise unreadable(f"it does not rate {name}")
    low, high = rubric.scale
    rating = _number(entry.get("rating"))
    if rating is None or not low <= rating <= high or rating != int(rating):
        raise unreadable(f"its rating of {name} is not a whole number from {low} to {high}")
    reasoning = _text(entry.get("reasoning"))
    return CriterionResult(rating=int(rating), score=rubric.score_of(rating), reasoning=reasoning)


def _number(value: Any) -> float | None:
    if isinstance(value, str):
        return float(value) if _NUMBER.fullmatch(value) else None
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return value if is_number else None


def _cause(named: str, causes: tuple[str, ...]) -> str | None:
    return _by_plain_form(causes).get(plain_cause(named))


@lru_cache(64)
def _by_plain_form(causes: tuple[str, ...]) -> dict[str, str]:
    return {plain_cause(cause): cause for cause in causes}


def _text(value: Any) -> str:
    if isinstance(value, list):
        value = "\n".join(item for item in value if isinstance(item, str))
    return whole_characters(value) if isinstance(value, str) else ""
