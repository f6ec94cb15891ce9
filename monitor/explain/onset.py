"""Finds when a change began, and how large it is."""

import math
from typing import NamedTuple

from monitor.model.moments import Sample
from monitor.model.observation import Change, Observation
from monitor.model.signals import Signal
from monitor.model.slices import Slice

_BIAS_ERRORS = 0.75  # The standard errors by which a first estimate is too high, in simulation.
_FROM_THE_FIRST_NATS = 4.0
# Needed by `test_a_slice_that_breaks_after_a_long_run_of_slight_bad_luck_has_its_own_start`.
_STEP_NATS = 5.0
_MIN_RATE = 1e-3  # This and the next keep a logarithm finite.
_EPSILON = 1e-6
_MIN_VARIANCE = 1e-3
MAX_GAIN = 10.0
"""A score varies less than a rate, and so tells up to this much more."""


class AbnormalRun(NamedTuple):
    """The results since a signal last looked normal, which may be more than are still at hand."""

    since: float
    weight: float
    level: float


class Onset(NamedTuple):
    change: Change
    rows: list[Observation]
    """The results from the change on, in every slice."""
    nats_before_rows: float = 0.0
    """Its log likelihood ratio, if it began before the results that are at hand."""


class Stretch(NamedTuple):
    """A slice's results from one of the rows to the last."""

    start: int
    size: int
    mean: float
    nats: float
    """The log likelihood ratio that the signal rose at its start."""


def stretches_from_the_end(
    rows: list[Observation], signal: Signal, where: Slice, before: float
) -> list[Stretch]:
    """Weigh each of a slice's results as the start of a change, the newest first."""
    stretches: list[Stretch] = []
    count = 0
    weight = 0.0
    total = 0.0
    for index in reversed(range(len(rows))):
        row = rows[index]
        if row.measures(signal, where):
            count += row.size
            weight += row.weight
            total += row.weight * row.values[signal]
            mean = total / weight
            stretches.append(Stretch(index, count, mean, count * divergence(mean, before)))
    return stretches


def find_onset(
    rows: list[Observation], signal: Signal, where: Slice, before: float, run: AbnormalRun
) -> Onset:
    """Return the maximum-likelihood change point."""
    stretches = stretches_from_the_end(rows, signal, where, before)
    best = max(stretches, key=lambda each: each.nats, default=None)
    is_longer = run.weight > (stretches[-1].size if stretches else 0)
    nats = run.weight * divergence(run.level, before)
    if best is None or (is_longer and nats > best.nats and not _is_a_step_in(run, best)):
        return Onset(Change(signal, where, before, run.level, run.since), rows, nats)
    return _onset_at(best, rows, signal, where, before)


def _is_a_step_in(run: AbnormalRun, last: Stretch) -> bool:
    """Say whether a run's last results are clearly worse than its others, which were bad luck."""
    earlier = (run.weight * run.level - last.size * last.mean) / (run.weight - last.size)
    return last.size * divergence(last.mean, earlier) >= _STEP_NATS


def onset_within(
    rows: list[Observation], signal: Signal, where: Slice, before: float, *, is_new: bool
) -> Onset:
    """Date a change by one slice's rows. A new slice was bad from the first, if that fits."""
    stretches = stretches_from_the_end(rows, signal, where, before)
    best = max(stretches, key=lambda each: each.nats)
    if is_new and best.nats - stretches[-1].nats < _FROM_THE_FIRST_NATS:
        best = stretches[-1]
    return _onset_at(best, rows, signal, where, before)


def _onset_at(
    stretch: Stretch, rows: list[Observation], signal: Signal, where: Slice, before: float
) -> Onset:
    since = rows[stretch.start].at
    return Onset(Change(signal, where, before, stretch.mean, since), rows[stretch.start :])


def debiased(change: Change, sample: Sample) -> Change:
    """Lower a first estimate: an alarm comes on a run of bad luck, which overstates the change."""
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


def gain_of_score(mean: float, variance: float) -> float:
    """Return the factor that turns a rate's `divergence` into that of a score with this mean."""
    return min(MAX_GAIN, mean * (1 - mean) / max(variance, _MIN_VARIANCE))
