"""Finds the judge's own verdict in a reply. Anything doubtful is no score."""

import re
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
    low, high = rubric.scale
    criteria = {}
    for name in names:
        if not isinstance(entry := given.get(name), dict):
            raise unreadable(f"it does not rate {name}")
        rating = entry.get("rating")
        if isinstance(rating, str) and _NUMBER.fullmatch(rating):
            rating = float(rating)
        if (type(rating) is not int and type(rating) is not float) or not (
            low <= rating <= high and rating == int(rating)
        ):
            raise unreadable(f"its rating of {name} is not a whole number from {low} to {high}")
        criteria[name] = CriterionResult(
            rating=int(rating),
            score=rubric.score_of(rating),
            reasoning=_text(entry.get("reasoning")),
        )
    cause = _cause(_text(verdict.get("cause")), causes) if causes else None
    return Ratings(criteria, _text(verdict.get("feedback")), cause)


def _cause(named: str, causes: tuple[str, ...]) -> str | None:
    named = plain_cause(named)
    return next((each for each in causes if plain_cause(each) == named), None)


def _text(value: Any) -> str:
    if isinstance(value, list):
        value = "\n".join(item for item in value if isinstance(item, str))
    return whole_characters(value) if isinstance(value, str) else ""
