"""Says what a Result counts toward. The database's rollups and a report on a file both use it."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from monitor.common.clock import DAY_SECONDS
from monitor.common.storable import key
from monitor.messages import Result, Thumb, answer_in_words
from monitor.privacy.tombstones import USER_TAGS

TAG = "tag:"
QUESTION = "question:"
_USUAL_PASS_SCORE = 2 / 3  # 7 on a scale of 1 to 10, for a Result that doesn't give its own
_MOST_TAGS = 40
_PERSONAL = {TAG + name for name in USER_TAGS}
_LAST_MOMENT = 2.0**37  # In the year 6325.

ResultKind = Literal["answer", "conversation", "canary"]


class Facet(NamedTuple):
    """One way to group results, such as ("model", "gpt-4o") or ("tag:release", "42")."""

    dimension: str
    value: str = ""

    @property
    def as_filter(self) -> tuple[str, str]:
        """The name and value of the filter that selects its results."""
        if self.dimension.startswith(TAG):
            return "tag", f"{self.dimension.removeprefix(TAG)}={self.value}"
        if self.dimension.startswith(QUESTION):
            return "answer", f"{self.dimension.removeprefix(QUESTION)}={self.value}"
        return "feedback" if self.dimension == "thumb" else self.dimension, self.value


ANSWERS = Facet("answers")
"""The answers in the live sample, which are all that a rate rests on."""
CONVERSATIONS = Facet("conversations")
COST = Facet("cost")
FAILED = Facet("verdict", "fail")


@dataclass(slots=True)
class Subtotal:
    """Counts a facet's results. The weights undo sampling, so that a rate is unbiased."""

    results: int = 0
    failed: int = 0
    weight: float = 0
    failed_weight: float = 0
    amount: float = 0
    """The sum of weighted scores for a criterion, and of dollars for the cost."""
    squared_weight: float = 0

    def add(self, other: "Subtotal", times: int = 1) -> None:
        self.results += other.results * times
        self.failed += other.failed * times
        self.weight += other.weight * times
        self.failed_weight += other.failed_weight * times
        self.amount += other.amount * times
        self.squared_weight += other.squared_weight * times

    @property
    def size(self) -> int:
        """Return how many equally weighted results would be as precise (Kish), for intervals."""
        if self.results <= 0 or self.squared_weight <= 0:
            return self.results
        return max(1, min(self.results, round(self.weight**2 / self.squared_weight)))

    @property
    def is_sample(self) -> bool:
        """Whether its results stand for more outputs than themselves."""
        return round(self.weight) > self.results

    @property
    def outputs(self) -> int:
        """About how many outputs its results stand for."""
        return round(self.weight)

    @property
    def fail_rate(self) -> float | None:
        return min(1, max(0, self.failed_weight / self.weight)) if self.weight > 0 else None

    @property
    def pass_rate(self) -> float | None:
        return None if self.fail_rate is None else 1 - self.fail_rate


class Share(NamedTuple):
    """What one Result adds to one facet."""

    dimension: str
    value: str
    failed: bool
    weight: float
    amount: float = 0

    @property
    def facet(self) -> Facet:
        return Facet(self.dimension, self.value)

    def subtotal(self) -> Subtotal:
        return Subtotal(
            results=1,
            failed=int(self.failed),
            weight=self.weight,
            failed_weight=self.weight if self.failed else 0.0,
            amount=self.amount,
            squared_weight=self.weight**2,
        )


def in_range(moment: float) -> float:
    """Clamp a time to those that can be stored and printed."""
    return min(max(moment, 0), _LAST_MOMENT)


def time_of(result: Result) -> float:
    """Return when the answer was given, or when it was judged if the log's time is absurd."""
    at = result.at.timestamp()
    judged_at = result.judged_at.timestamp()
    is_plausible = 0 < at < max(judged_at, time.time()) + DAY_SECONDS
    return in_range(at if is_plausible else judged_at)


def kind_of(result: Result) -> ResultKind:
    if result.origin == "canary":
        return "canary"
    return "conversation" if result.record.unit == "conversation" else "answer"


def labels_of(result: Result, thumb: Thumb | None = None) -> Iterator[Facet]:
    """Yield the groups that a Result belongs to, and so can be found and counted by."""
    theme = result.theme and (result.theme.name or result.theme.id)
    named = {"model": result.record.model, "theme": theme, "cause": result.cause, "thumb": thumb}
    yield from (Facet(dimension, key(value)) for dimension, value in named.items() if value)
    for name, value in list(result.record.tags.items())[:_MOST_TAGS]:
        yield Facet(TAG + key(name), key(value))


def answers_of(result: Result) -> list[Facet]:
    """List what the judge said to the rubric's questions, as in ("question:mood", "calm")."""
    answers = result.answers.items()
    return [Facet(QUESTION + key(name), key(answer_in_words(said))) for name, said in answers]


def is_personal(label: Facet) -> bool:
    """Say whether a label names a user, so that nothing may be counted by it."""
    return label.dimension in _PERSONAL


def pass_score_of(result: Result) -> float:
    return _USUAL_PASS_SCORE if result.rubric.pass_score is None else result.rubric.pass_score


def weak_criteria(result: Result) -> list[str]:
    mark = pass_score_of(result)
    return [name for name, criterion in result.criteria.items() if criterion.score < mark - 1e-9]


def shares_of(result: Result, thumb: Thumb | None = None) -> list[Share]:
    """List what a Result adds. Every one adds its cost, but only the live sample feeds a rate."""
    failed = result.review_result == "fail"
    weight = result.sampling.weight
    shares = []
    if result.judge and result.judge.cost_usd is not None:
        paid = 0 if result.judge.cached else result.judge.cost_usd
        shares.append(Share(*COST, failed, weight=1, amount=paid))
    if not result.in_live_sample:
        return shares
    shares += [Share(*answer, failed, weight) for answer in answers_of(result)]
    if kind_of(result) == "conversation":
        return [*shares, Share(*CONVERSATIONS, failed, weight)]
    shares.append(Share(*ANSWERS, failed, weight))
    for label in labels_of(result, thumb):
        if not is_personal(label):
            shares.append(Share(*label, failed, weight))
    weak = weak_criteria(result)
    for name, criterion in result.criteria.items():
        shares.append(Share("criterion", key(name), name in weak, weight, weight * criterion.score))
    return shares
