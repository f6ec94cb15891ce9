"""Explains an alarm: what moved, since when, and in which slices."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from monitor.common.clock import HOUR_SECONDS
from monitor.messages import Example
from monitor.watching import signals
from monitor.watching.drift import SLICE_WARM_UP, DriftDetector
from monitor.watching.evidence import ShiryaevRoberts
from monitor.watching.levels import Sample
from monitor.watching.signals import FAIL, STYLE, Excerpt, Observation, slice_parts, slice_title
from monitor.watching.slices import WHOLE

_WINDOW, _EXCERPTS, EXAMPLES = 400, 30, 3  # Results kept, excerpts kept a verdict, excerpts shown.
_MAX_SUSPECTS, _MAX_ALSO_MOVED = 3, 5  # The most slices, and other signals, that an alert names.
# The z-scores at which another signal, the fail rate, the whole app and a slice have moved.
_Z_SIGNAL = 3.5
_Z_FAIL = 3
_Z_WHOLE = 2
_Z_SLICE = 2.5
_Z_NEW_SLICE = 1.0  # A new slice is a likely cause, so it need not stand out as clearly.
_THEME_NATS = 6  # The log likelihood ratio for a theme. Among dozens, one is always unlucky.
_MIN_INSIDE, _MIN_OUTSIDE = 4, 5  # The fewest results in a slice, and outside it, to compare.
_BIAS_ERRORS = 0.75  # The standard errors by which a first estimate is too high, in simulation.
_GROWN = 2  # A slice has been rolled out if its share of the traffic has grown by this factor.
_WIDE = 0.5  # A rollout is wide from this many results for each one outside it.
_MIX_SHARE = 0.4  # The traffic mix is named as the cause if it explains this much of a change.
_MIN_VARIANCE, _MIN_RATE, _EPSILON = 1e-4, 1e-3, 1e-6  # Floors for divisions and logarithms.


class Change(NamedTuple):
    signal: str
    where: str  # The slice that `before` and `after` are measured in.
    before: float
    after: float
    since: float


@dataclass(slots=True)
class Window:
    """Keeps an app's latest results. Failures are kept apart, so passes don't push them out."""

    observations: list[Observation] = field(default_factory=list)
    failures: list[tuple[Observation, Excerpt]] = field(default_factory=list)
    passes: list[tuple[Observation, Excerpt]] = field(default_factory=list)

    def __post_init__(self) -> None:
        for seen in self.observations + [seen for seen, _ in self.failures + self.passes]:
            seen.shrink()

    def add(self, seen: Observation, excerpt: Excerpt) -> None:
        if self.observations:
            self.observations[-1].shrink()
        self.observations.append(seen)
        del self.observations[:-_WINDOW]
        excerpts = self.failures if seen.values[FAIL] else self.passes
        excerpts.append((seen, excerpt))
        del excerpts[:-_EXCERPTS]

    def examples(self, change: Change, suspects: list[str]) -> list[Example]:
        def badness(entry: tuple[Observation, Excerpt]) -> tuple[bool, float, float]:
            seen, excerpt = entry
            suspected = any(key in seen.slices for key in suspects)
            return suspected, seen.values[change.signal], -excerpt.score

        excerpts = [
            (seen, excerpt)
            for seen, excerpt in reversed(self.passes + self.failures)
            if seen.at >= change.since and seen.values.get(change.signal, 0) > change.before
        ]
        excerpts.sort(key=badness, reverse=True)
        return [excerpt.as_example() for _, excerpt in excerpts[:EXAMPLES]]


class Attribution(NamedTuple):
    change: Change
    suspects: list[str]
    summary: str


def change_point(
    rows: list[Observation], signal: str, where: str, before: float, evidence: ShiryaevRoberts
) -> tuple[Change, list[Observation]]:
    """Return the maximum-likelihood change point, and the rows from then on."""
    weight = total = 0.0
    count = 0
    best = (-1.0, 0, 0.0)
    for index in reversed(range(len(rows))):
        row = rows[index]
        if signal in row.values and (where == WHOLE or where in row.slices):
            count += 1
            weight += row.weight
            total += row.weight * row.values[signal]
            best = max(
                best, (count * _kl_divergence(total / weight, before), index, total / weight)
            )
    strength, start, after = best
    run = evidence.run_total / evidence.run_weight
    if evidence.run_weight > count and evidence.run_weight * _kl_divergence(run, before) > strength:
        return Change(signal, where, before, run, evidence.run_since), rows  # Before the window.
    return Change(signal, where, before, after, rows[start].at), rows[start:]


def debiased(change: Change, rows: list[Observation]) -> Change:
    """Lower a first estimate: an alarm comes on a run of bad luck, which overstates the change."""
    if not (sample := Sample.of(rows, change.signal, change.where)).size:
        return change
    bias = _BIAS_ERRORS * math.sqrt(sample.variance / sample.effective_size)
    return change._replace(after=change.after - min(bias, (change.after - change.before) / 2))


def explain(drift: DriftDetector, rows: list[Observation], trust: dict[str, float]) -> Attribution:
    where, signal = (drift.quality_alarms() or drift.alarms)[0]
    series = drift.slices[where].series
    evidence = series[signal].evidence
    level = series[signal].baseline.mean
    expected = drift.expected(where, signal, rows[-1].at) or level
    # The test has seen its results less their own shift, which is put back here.
    run_total = evidence.run_total + series[signal].shift.usual * evidence.run_weight
    evidence = replace(evidence, run_total=run_total)
    tipped, rows = change_point(rows, signal, where, expected, evidence)
    drift = _without_baselines_from(drift, rows)
    inside = [row for row in rows if where == WHOLE or where in row.slices]
    moved = [name for name in series if _shift(drift, where, inside, name).score >= _Z_SIGNAL]
    # The fail rate leads whenever it moved too, whichever test happened to be first.
    fail = _shift(drift, where, inside, FAIL)
    if signal not in (FAIL, *STYLE) and fail.score >= _Z_FAIL:
        tipped = Change(FAIL, where, fail.before, fail.after, tipped.since)
    suspects = _suspects(drift, rows, tipped, trust.get(tipped.signal, 1.0))
    change = tipped
    if where != WHOLE and where not in suspects:
        whole = _shift(drift, WHOLE, rows, tipped.signal)
        if whole.score >= _Z_WHOLE and not signals.is_theme(where):
            change = Change(tipped.signal, WHOLE, whole.before, whole.after, tipped.since)
        else:
            suspects.insert(0, where)
    summary = _headline(change := debiased(change, rows))
    if change.where != WHOLE:
        summary += f" on {_named(drift, change.where)}"
    if others := [_named(drift, key) for key in suspects if key != change.where]:
        summary += (", mostly on " if change.where == WHOLE else ", and on ") + " and ".join(others)
    elif not suspects and (grown := _mix(drift, rows, change)):
        summary += f", because the mix of traffic moved toward {slice_title(grown)}"
    if also := [signals.title(name) for name in moved if name != change.signal]:
        summary += f". Also moved: {', '.join(also[:_MAX_ALSO_MOVED])}"
    return Attribution(change, suspects, summary + ".")


def _without_baselines_from(drift: DriftDetector, rows: list[Observation]) -> DriftDetector:
    """Treat as new each slice that has learnt its baseline mostly from the change itself."""
    slices = dict(drift.slices)
    alarmed = {key for key, _ in drift.alarms}
    for key, part in drift.slices.items():
        during = sum(key in row.slices for row in rows)
        before = part.count - during
        earlier = drift.count - len(rows)
        has_grown = during * earlier > _GROWN * before * len(rows)
        is_exempt = key in (WHOLE, *alarmed) or signals.is_theme(key)
        if not is_exempt and before < SLICE_WARM_UP and has_grown:
            slices[key] = replace(part, series={}, new=True)
    return replace(drift, slices=slices)


def _headline(change: Change) -> str:
    before, after = (signals.public_value(change.signal, x) for x in (change.before, change.after))
    name = signals.title(change.signal)
    old, new = (signals.in_words(change.signal, value) for value in (before, after))
    return f"{name[0].upper()}{name[1:]} {'rose' if after > before else 'fell'} from {old} to {new}"


def _named(drift: DriftDetector, key: str) -> str:
    return ("the new " if drift.slices[key].new else "") + slice_title(key)


def _kl_divergence(mean: float, before: float) -> float:
    """Return the Kullback-Leibler divergence of two Bernoulli rates, or 0 unless it is a rise."""
    if mean <= before:
        return 0.0
    mean = min(mean, 1 - _EPSILON)
    before = min(max(before, _MIN_RATE), 1 - _MIN_RATE)
    nats = mean * math.log(mean / before) + (1 - mean) * math.log((1 - mean) / (1 - before))
    return max(0.0, nats)


class _Shift(NamedTuple):
    before: float = 0.0
    after: float = 0.0
    size: float = 0.0  # Kish's effective sample size.
    variance: float = 0.0
    score: float = 0.0  # The z-score: the change in standard errors.


def _mean_expected(drift: DriftDetector, key: str, rows: list[Observation], signal: str) -> float:
    weights: defaultdict[float, float] = defaultdict(float)
    for row in rows:
        weights[row.at - row.at % HOUR_SECONDS] += row.weight
    total = sum(weight * (drift.expected(key, signal, at) or 0) for at, weight in weights.items())
    return total / sum(weights.values())


def _shift(drift: DriftDetector, key: str, rows: list[Observation], signal: str) -> _Shift:
    """Compare `rows` with one slice's baseline by a two-sample z-test."""
    rows = [row for row in rows if signal in row.values]
    if not (rows and (series := drift.baseline(key, signal))):
        return _Shift()
    before = _mean_expected(drift, key, rows, signal)
    _, usual = series.level(signal, before - series.baseline.mean)
    weight = sum(row.weight for row in rows)
    mean = sum(row.weight * row.values[signal] for row in rows) / weight
    variance = sum(row.weight * (row.values[signal] - mean) ** 2 for row in rows) / weight
    count = weight**2 / sum(row.weight**2 for row in rows)
    spread = max((variance + usual) / 2, usual, _MIN_VARIANCE)
    error = math.sqrt(spread / count + spread / series.baseline.weight + series.spread**2)
    return _Shift(before, mean, count, variance, (mean - before) / error)


def _expected(drift: DriftDetector, rows: list[Observation], dimension: str, signal: str) -> float:
    """Return the mean of `rows` if each slice were at its own baseline (standardisation)."""
    total = 0.0
    for row in rows:
        key = next((key for key in row.slices if slice_parts(key)[0] == dimension), WHOLE)
        total += row.weight * (drift.expected(key, signal, row.at) or 0.0)
    return total / sum(row.weight for row in rows)


def _suspects(
    drift: DriftDetector, rows: list[Observation], change: Change, trust: float
) -> list[str]:
    """Return the slices that moved clearly more than the rest (difference in differences)."""
    found = []
    spread = _shift(drift, WHOLE, rows, change.signal).variance / trust
    for key, part in drift.slices.items():
        if signals.is_theme(key) and drift.baseline(key, change.signal) is not part.series.get(
            change.signal
        ):
            continue  # Against the app's baseline, every hard theme would stand out.
        own = _shift(drift, key, [row for row in rows if key in row.slices], change.signal)
        if own.score < (_Z_NEW_SLICE if part.new else _Z_SLICE) or own.size < _MIN_INSIDE:
            continue
        # A new slice is compared with what ran beside it, not with what it replaced.
        first = [key in row.slices for row in rows].index(True) if part.new else 0
        rise = own.after - own.before
        others = [r for r in rows[first:] if key not in r.slices]
        rest = _shift(drift, WHOLE, others, change.signal)
        if len(others) < _MIN_OUTSIDE or not rest.size:
            stands_out = part.new  # It is all of the traffic, which says nothing unless it is new.
        else:
            rest_rise = rest.after - _expected(drift, others, slice_parts(key)[0], change.signal)
            error = math.sqrt(spread / own.size + spread / rest.size)
            margin = (_Z_NEW_SLICE if part.new else _Z_SLICE) * error
            stands_out = rise - rest_rise > max(rise / 2, margin) and own.score >= _Z_SLICE
            # A wide rollout just as things got worse is a suspect unless the rest is clearly worse.
            during = len(rows) - first - len(others)
            is_fresh = part.new and part.count <= max(2 * during, SLICE_WARM_UP)
            stands_out |= is_fresh and during >= _WIDE * len(others) and rise > rest_rise - error
            if signals.is_theme(key):  # It has too few results for a z-test.
                nats = own.size * trust * _kl_divergence(own.after, own.before + max(0, rest_rise))
                stands_out = own.score >= _Z_SLICE and rest_rise < rise / 2 and nats > _THEME_NATS
        if stands_out:
            found.append((own.score, key))
    return [key for _, key in sorted(found, reverse=True)[:_MAX_SUSPECTS]]


def _mix(drift: DriftDetector, rows: list[Observation], change: Change) -> str | None:
    """Return the slice that grew, if the mix of traffic explains the change (Simpson's paradox)."""
    pulls = {
        key: sum(row.weight for row in rows if key in row.slices) * (usual - change.before)
        for key in drift.slices
        if key != WHOLE and (usual := drift.expected(key, change.signal, rows[-1].at)) is not None
    }
    for key in sorted(pulls, key=pulls.__getitem__, reverse=True):
        expected = _expected(drift, rows, slice_parts(key)[0], change.signal)
        if expected - change.before >= _MIX_SHARE * (change.after - change.before):
            return key
    return None
