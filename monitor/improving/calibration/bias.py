"""Tests whether the judge favours long answers, or one model's, more than people do."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, median_low
from typing import Literal

from monitor.common.stats import Bounds, Interval, z_for
from monitor.improving.calibration.labelled import Labelled
from monitor.messages import Message

_SMALLEST_GROUP = 5


class Bias(Message):
    """How the judge treats one group of answers."""

    kind: Literal["length", "model"]
    group: str
    labelled: int
    judge_pass_rate: float
    people_pass_rate: float
    lean: Bounds
    """How much more often the judge passes these than other answers with the same label."""
    significant: bool
    """The interval, widened for the number of groups checked, leaves out 0."""


def biases(labelled: Sequence[Labelled]) -> list[Bias]:
    found = [*_by_length(labelled), *_by_model(labelled)]
    return [bias for bias in found if bias]


def _by_length(labelled: Sequence[Labelled]) -> list[Bias | None]:
    lengths = [item.result.output_length or len(item.result.record.output) for item in labelled]
    if len(set(lengths)) < 2:
        return []
    # When over half share the greatest length, the cut goes just below it.
    cut = min(median_low(lengths), sorted(set(lengths))[-2])
    halves: dict[bool, list[Labelled]] = defaultdict(list)
    for item, length in zip(labelled, lengths, strict=True):
        halves[length > cut].append(item)
    return [_bias("length", f"over {cut:,} characters", halves[True], halves[False], checks=1)]


def _by_model(labelled: Sequence[Labelled]) -> list[Bias | None]:
    by_model: dict[str, list[Labelled]] = defaultdict(list)
    for item in labelled:
        if item.result.record.model:
            by_model[item.result.record.model].append(item)
    models = sorted(model for model, items in by_model.items() if len(items) >= _SMALLEST_GROUP)
    checks = len(models) if len(by_model) > 2 else 1  # two models are one comparison
    return [
        _bias(
            "model",
            model,
            by_model[model],
            [item for other, items in by_model.items() if other != model for item in items],
            checks,
        )
        for model in models
    ]


def _bias(
    kind: Literal["length", "model"],
    name: str,
    group: list[Labelled],
    others: list[Labelled],
    checks: int,
) -> Bias | None:
    """Compare the group with the others within each label, using Mantel-Haenszel weights.

    Raw pass rates won't do: a fair but noisy judge passes more of a bad model than people do.
    """
    weights = difference = variance = 0.0
    for label in ("pass", "fail"):
        sides = [[i.judge_passes for i in side if i.label == label] for side in (group, others)]
        if all(sides):
            weight = 1 / sum(1 / len(side) for side in sides)
            weights += weight
            difference += weight * (fmean(sides[0]) - fmean(sides[1]))
            variance += weight**2 * sum(map(_padded_variance, sides))
    if not weights or min(len(group), len(others)) < _SMALLEST_GROUP:
        return None
    lean = difference / weights
    half = z_for(0.025 / checks) * math.sqrt(variance) / weights
    return Bias(
        kind=kind,
        group=name,
        labelled=len(group),
        judge_pass_rate=fmean(item.judge_passes for item in group),
        people_pass_rate=fmean(item.people_pass for item in group),
        lean=Interval(lean, max(-1.0, lean - half), min(1.0, lean + half)),
        significant=abs(lean) > half,
    )


def _padded_variance(passes: list[bool]) -> float:
    """Return the pass rate's variance, adding a pass and a fail so that it is never 0."""
    rate = (sum(passes) + 1) / (len(passes) + 2)
    return rate * (1 - rate) / len(passes)
