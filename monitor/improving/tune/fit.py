"""Fits a rubric's pass mark and weights to ratings that are already paid for."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from monitor.judging.rubric import Rubric
from monitor.messages import Result

_WEIGHT_FACTORS = (2, 0.5, 4, 0.25)
_PASSES = 2


class RatedCase(NamedTuple):
    """What a verdict follows from, under any pass mark and weights."""

    ratings: Mapping[str, float]
    checks_pass: bool
    people_pass: bool

    @classmethod
    def of(cls, result: Result, people_pass: bool) -> "RatedCase":
        ratings = {name: rated.rating for name, rated in result.criteria.items()}
        return cls(ratings, all(check.passed for check in result.checks.values()), people_pass)

    def passes(self, rubric: Rubric) -> bool:
        return self.checks_pass and rubric.passes(self.ratings)

    def agrees(self, rubric: Rubric) -> bool:
        return self.passes(rubric) == self.people_pass


def agreed(rubric: Rubric, cases: Sequence[RatedCase]) -> int:
    return sum(case.agrees(rubric) for case in cases)


def least_gain(cases: int) -> int:
    """Return how many more cases must agree for a change to be worth making."""
    return max(2, cases // 100)


def fit(rubric: Rubric, cases: Sequence[RatedCase]) -> Rubric:
    """Move the pass mark, and then one weight at a time, for as long as that clearly helps."""
    best = rubric
    most = agreed(rubric, cases)

    def keep_best(candidates: list[Rubric]) -> None:
        nonlocal best, most
        marked = [_with_best_mark(candidate, cases) for candidate in candidates]
        count, candidate = max(((agreed(one, cases), one) for one in marked), key=lambda x: x[0])
        if count >= most + least_gain(len(cases)):
            best = candidate
            most = count

    keep_best([rubric])
    names = [criterion.name for criterion in rubric.criteria]
    for name in names * _PASSES if len(names) > 1 else []:
        keep_best([_with_weight(best, name, factor) for factor in _WEIGHT_FACTORS])
    return best


def _with_weight(rubric: Rubric, name: str, factor: float) -> Rubric:
    criteria = [
        one.model_copy(update={"weight": one.weight * factor}) if one.name == name else one
        for one in rubric.criteria
    ]
    return rubric.changed(criteria=criteria)


def _with_best_mark(rubric: Rubric, cases: Sequence[RatedCase]) -> Rubric:
    """Choose the mark between two ratings that were seen. A tie goes to the nearest to today's."""
    low, high = rubric.scale
    gains: Counter[float] = Counter()  # In agreements, once this mean rating starts to fail.
    for case in cases:
        if case.checks_pass and not rubric.below_floor(case.ratings):
            mean = round(low + rubric.mean_score(case.ratings) * (high - low), 6)
            gains[mean] += -1 if case.people_pass else 1
    total = 0
    marks = {}
    for below, above in pairwise(sorted(gains)):
        total += gains[below]
        keeps_today = below < rubric.pass_at <= above
        marks[rubric.pass_at if keeps_today else _round_between(below, above)] = total
    mark = max(marks, key=lambda m: (marks[m], -abs(m - rubric.pass_at)), default=rubric.pass_at)
    if mark == rubric.pass_at:
        return rubric
    # A critical criterion with no floor of its own pages under `pass_at`, which must not move.
    criteria = [
        one.model_copy(update={"fail_below": rubric.pass_at})
        if one.critical and one.fail_below is None
        else one
        for one in rubric.criteria
    ]
    return rubric.changed(pass_at=mark, criteria=criteria)


def _round_between(below: float, above: float) -> float:
    middle = (below + above) / 2
    rounded = (round(middle, digits) for digits in range(6))
    return next((mark for mark in rounded if below < mark < above), middle)
