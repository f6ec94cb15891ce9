"""Holds the baseline of one signal in one slice, and sets its test against that baseline."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from monitor.watching.evidence import NullHypothesis, ShiryaevRoberts
from monitor.watching.rhythm import NO_SHIFT, HourSpan, LearntLevel, Lesson, Rhythm, Shift
from monitor.watching.settings import DriftSettings
from monitor.watching.signals import STYLE, is_rate

_MARGIN_ERRORS, _PRIOR_ONES = 0.5, 2  # Standard errors and pseudo-counts added to a baseline.
_MIN_PER_DAY, _SLACK_DAYS, _SLACK_ERRORS = 1000, 0.25, 2  # See `Series.arm`.
_SLACK_SPREADS, _LEAST_SPREADS = 1.7, 2.8  # Added to the baseline, and never counted as evidence.
# Recovery is tested at a share of the incident's log odds ratio, kept within these bounds.
_RECOVERY_SHARE = 0.7
_MIN_RECOVERY_SIZE = 0.3
_MAX_RECOVERY_SIZE = 0.9
_NORMAL_SHARE = 0.75  # A level within this share of `min_change` always counts as normal.
_RECOVERED_RISE = 1 / 3  # A rare event is back to normal when so little of its rise is left.
_NORMAL_ERRORS = 1.5  # So is a level within this many errors of a baseline from too few days.
_LONG_RUN = 3000  # An alarm that has lasted longer than this takes more evidence to end.

Sums = tuple[int, float, float, float]  # Count, weight, weighted total and time of some results.


class DriftContext(NamedTuple):
    """Holds what the tests need to know beside the result itself."""

    settings: DriftSettings
    per_day: float
    trust: dict[str, float]  # By signal, 1 / the design effect of sessions.
    muted: list[str]  # The signals for which this result's session has counted enough.
    max_fail_rate: float
    boosts: dict[str, float] | None = None  # How many times more a slice is sampled than the rest.


@dataclass(slots=True)
class Moments:
    weight: float = 0.0
    total: float = 0.0
    squares: float = 0.0

    @property
    def mean(self) -> float:
        return self.total / self.weight

    @property
    def variance(self) -> float:
        return max(0.0, self.squares / self.weight - self.mean**2)

    def add(self, weight: float, total: float, squares: float, *, less: float) -> None:
        """Add the sums of some results, as if each value had been lower by `less`."""
        self.weight += weight
        self.total += total - less * weight
        self.squares += squares - less * (2 * total - less * weight)

    def plus(self, other: "Moments", most: float) -> "Moments":
        """Return the sum of both, scaled to a weight of at most `most` so that old results fade."""
        weight = self.weight + other.weight
        keep = most / weight if weight > most else 1.0
        total = self.total + other.total
        squares = self.squares + other.squares
        return Moments(weight * keep, total * keep, squares * keep)


@dataclass(slots=True)
class Series:
    """Tracks one signal in one slice. Results wait a block, so no change joins the baseline.

    The baseline and the test see each result less the shift that is usual for its hour.
    """

    baseline: Moments = field(default_factory=Moments)
    waiting: Moments = field(default_factory=Moments)
    filling: Moments = field(default_factory=Moments)
    evidence: ShiryaevRoberts = field(default_factory=ShiryaevRoberts)
    rhythm: Rhythm | None = None  # The whole app has one, and a slice gets one if it alarms.
    shift: Shift = NO_SHIFT  # For the results that are being tested.
    spread: float = 0.0

    @property
    def has_pattern(self) -> bool:
        return bool(self.rhythm and self.rhythm.shifts)

    def level(self, signal: str, shift: float = 0.0) -> tuple[float, float]:
        """Return the mean and the variance of one result, in an hour with this shift."""
        mean = min(max(self.baseline.mean + shift, 0.0), 1.0)
        return mean, mean * (1 - mean) if is_rate(signal) else self.baseline.variance

    def min_change(self, signal: str, settings: DriftSettings) -> float:
        """Return the least rise that counts: by default, for a rare event, a doubling."""
        if is_rate(signal) and "min_change" not in settings.model_fields_set:
            return min(settings.min_change, self.level(signal)[0])
        return settings.min_change

    def own_shift(self, signal: str, hour: int) -> Shift:
        """Return what the rhythm expects. A rate's good hours shrink if the whole rate has."""
        if not (self.rhythm and self.rhythm.shifts):
            return NO_SHIFT
        shift = self.rhythm.shift(hour)
        learnt_at = self.rhythm.level
        if is_rate(signal) and shift.low < 0 and self.baseline.weight and learnt_at > 0:
            scale = min(1.0, self.level(signal)[0] / learnt_at)
            return Shift(*(max(each, each * scale) for each in shift))
        return shift

    def shift_beside(self, whole: "Series | None", signal: str, hour: int) -> Shift:
        """Return a slice's shift. It may or may not share the app's rhythm, so both must pass."""
        own = self.own_shift(signal, hour)
        if not (whole and whole.rhythm) or (self.rhythm and self.rhythm.trusted):
            return own
        app = whole.own_shift(signal, hour)
        trough = self.rhythm.trough if self.rhythm else 0.0
        low = own.low if self.has_pattern else max(0.0, app.low)
        return Shift(low, own.usual, max(own.high, trough + app.high - whole.rhythm.trough))

    def learn_rhythm(
        self,
        signal: str,
        hour: int,
        alarms: tuple[list[HourSpan], list[HourSpan]],
        context: DriftContext,
        *,
        is_whole: bool,
    ) -> LearntLevel | None:
        """Fit the rhythm again, given the ended and open alarms. Return the level, if it moved."""
        lesson = Lesson(
            hour,
            *alarms,
            level=self.baseline.mean,
            variance=None if is_rate(signal) else self.baseline.variance,
            min_change=self.min_change(signal, context.settings) / 2,
            from_first_sight=is_whole,
            can_be_fixed=signal not in STYLE,
        )
        if level := self.rhythm.learn(lesson) if self.rhythm else None:
            self._move_to(level)
        return level

    def _move_to(self, level: LearntLevel) -> None:
        """Take the level from the rhythm, which has also seen the results that are waiting."""
        weight = level.weight if level.fixed else max(level.weight, self.baseline.weight)
        squares = level.mean**2 + self.baseline.variance
        self.baseline = Moments(weight, weight * level.mean, weight * squares)
        self.waiting = Moments()
        self.filling = Moments()

    def arm(
        self, signal: str, context: DriftContext, share_of_traffic: float, threshold: float
    ) -> None:
        """Start the test, or refresh it for the current baseline and hour.

        Heavy traffic makes harmless daily swings significant. So the baseline is raised by the
        part of `min_change` that exceeds two standard errors of six hours' results, or by the
        day-to-day spread if that is more.
        """
        self.evidence.threshold = threshold
        min_change = self.min_change(signal, context.settings)
        per_day = context.per_day
        mean, variance = self.level(signal, self.shift.high)
        six_hours = max(per_day * share_of_traffic, _MIN_PER_DAY) * _SLACK_DAYS
        slack = max(0.0, min_change - _SLACK_ERRORS * math.sqrt(variance / six_hours))
        spread = math.hypot(self.spread, self._error_of_days(per_day * share_of_traffic))
        null = self._null(signal, context, self.shift.high, max(slack, _SLACK_SPREADS * spread))
        least = mean + max(min_change, _LEAST_SPREADS * spread)
        usual = self.shift.usual
        self.evidence.set_null(null._replace(mean=null.mean - usual), least - usual)

    def recover(
        self, signal: str, sums: Sums, context: DriftContext, share_of_traffic: float
    ) -> bool:
        """Test for a level well under the incident's, so that noise around that ends nothing."""
        evidence, (low, usual, _) = self.evidence, self.shift
        null = self._null(signal, context, low)
        run = evidence.run_total / evidence.run_weight
        # The first results overstate an incident, and it has good days too.
        error = math.sqrt(self.level(signal, run - self.baseline.mean)[1] / evidence.run_weight)
        run -= error + _LEAST_SPREADS * self.spread
        size = _RECOVERY_SHARE * null.log_odds_ratio(run + low)
        size = min(max(size, _MIN_RECOVERY_SIZE), _MAX_RECOVERY_SIZE)
        left = min(context.settings.min_change, _RECOVERED_RISE * (run - self.baseline.mean))
        margin = max(
            _NORMAL_SHARE * max(self.min_change(signal, context.settings), left),
            _NORMAL_ERRORS * self._error_of_days(context.per_day * share_of_traffic),
        )
        break_even = max(null.break_even(size), self.level(signal, low)[0] + margin) - usual
        caution = 1 + max(0.0, math.log10(evidence.run_weight / _LONG_RUN)) / 2
        return evidence.cusum(sums[1], sums[2], size * null.gain / caution, break_even)

    def _null(
        self, signal: str, context: DriftContext, shift: float, slack: float = 0.0
    ) -> NullHypothesis:
        """Return the shifted baseline as a null hypothesis, raised by its own uncertainty."""
        mean, variance = self.level(signal, shift)
        known = self.baseline.weight * context.trust.get(signal, 1.0)
        margin = _MARGIN_ERRORS * math.sqrt(variance / known) + _PRIOR_ONES * (1 - mean) / known
        return NullHypothesis.of(mean, variance, margin + slack)

    def _error_of_days(self, per_day: float) -> float:
        """Return the standard error that the baseline has because its days differed."""
        return self.spread / math.sqrt(max(1.0, self.baseline.weight / max(per_day, 1.0)))
