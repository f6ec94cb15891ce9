"""Counts of an app's random sample, which stand in for its unlabelled results."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from pydantic import Field

from monitor.messages import Message, Outcome, Result, Score, Stored


class Drawn(NamedTuple):
    """All that a pass rate needs to know of a result without a label."""

    review_result: Outcome
    probability: float


class VerdictCount(Message):
    review_result: Outcome
    probability: Score
    results: int = Field(ge=0)


class Traffic(Stored):
    """The judge's verdicts on an app's whole random sample, labelled or not.

    The desk's export has one under `traffic`, on each app's first line.
    """

    app: str
    counts: list[VerdictCount]


def rough_probability(result: Result) -> float:
    """Round the sampling probability. A budget moves it all day, and each value takes a count."""
    return float(f"{result.sampling.base_probability:.2g}")


def counts_without(traffic: Iterable[Traffic], labelled: Iterable[Result]) -> Counter[Drawn]:
    """Count the results other than the `labelled` ones, by verdict and probability."""
    counts: Counter[Drawn] = Counter()
    for app in traffic:
        for count in app.counts:
            counts[Drawn(count.review_result, count.probability)] += count.results
    return counts - Counter(Drawn(one.review_result, rough_probability(one)) for one in labelled)
