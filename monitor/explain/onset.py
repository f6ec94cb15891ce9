"""Finds when a change began, and how large it is."""

import math
from typing import NamedTuple

from monitor.model.moments import Sample
from monitor.model.observation import Change, Observation
from monitor.model.signals import Signal
from monitor.model.slices import Slice

_BIAS_ERRORS = 0.75  # The standard errors by which a first estimate is too high, in simulation.
_MIN_RATE = 1e-3  # This and the next keep a logarithm finite.
_EPSILON = 1e-6


class Run(NamedTuple):
    """The results since a signal last looked normal, which may be more than are still at hand."""

    since: float
    weight: float
    level: float


class Onset(NamedTuple):
    change: Change
    rows: list[Observation]
    """The results from the change on, in every slice."""


def find_onset(
    rows: list[Observation], signal: Signal, where: Slice, before: float, run: Run
) -> Onset:
    """Return the maximum-likelihood change point."""
    weight = 0.0
    total = 0.0
    count = 0
    strongest = -1.0
    start = 0
    after = 0.0
    for index in reversed(range(len(rows))):
        row = rows[index]
        if not row.measures(signal, where):
            continue
        count += 1
        weight += row.weight
        total += row.weight * row.values[signal]
        strength = count * divergence(total / weight, before)
        if strength > strongest:
            strongest = strength
            start = index
            after = total / weight
    began_before_rows = (
        run.weight > count and run.weight * divergence(run.level, before) > strongest
    )
    if began_before_rows:
        return Onset(Change(signal, where, before, run.level, run.since), rows)
    return Onset(Change(signal, where, before, after, rows[start].at), rows[start:])


def debiased(change: Change, rows: list[Observation]) -> Change:
    """Lower a first estimate: an alarm comes on a run of bad luck, which overstates the change."""
    sample = Sample.of(rows, change.signal, change.where)
    if not sample.size:
        return change
    bias = _BIAS_ERRORS * math.sqrt(sample.variance / sample.effective_size)
    return change._replace(after=change.after - min(bias, (change.after - change.before) / 2))


def divergence(mean: float, before: float) -> float:
    """Return the Kullback-Leibler divergence of two Bernoulli rates, or 0 unless it is a rise."""
    if mean <= before:
        return 0.0
    mean = min(mean, 1 - _EPSILON)
    before = min(max(before, _MIN_RATE), 1 - _MIN_RATE)
    nats = mean * math.log(mean / before) + (1 - mean) * math.log((1 - mean) / (1 - before))
    return max(0.0, nats)
