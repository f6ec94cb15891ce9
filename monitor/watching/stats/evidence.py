"""Implements the Shiryaev-Roberts change-point test behind `low_quality` and `drift`.

Its statistic is the sum, over every moment at which a change may have begun, of the likelihood
ratio since then. With no change that sum grows by at most 1 a result on average, so a threshold
of N is passed at most once in N results, however often we look. A CUSUM test ends the alarm.
"""

from dataclasses import dataclass, field
from math import exp, expm1, log, log1p
from typing import NamedTuple

_SIZES = (0.22, 0.45, 0.9, 1.8)  # The rises tested for, as log odds: 10% to 12, 15, 21 and 40%.
_SHARES = (0.05, 0.15, 0.3, 0.5)  # The share of the false alarms that each size may raise.
_MAX_EXPONENT = 99.0  # Far past any threshold, and short of an overflow.
# Margins that keep a probability off 0 and 1, for logarithms.
_NEAR_0 = 1e-3
_NEARER_0 = 1e-4
RECOVERED = 6.0  # The log likelihood ratio that ends an alarm: odds of about 400 to 1.


class NullHypothesis(NamedTuple):
    """Models a signal that has not changed as a scaled Bernoulli variable.

    Of all variables up to 1 with a given mean and variance, that one has the heaviest upper tail
    (as in Bennett's inequality). So the test is exact for a rate and conservative for a score.
    """

    mean: float
    chance: float  # The probability of a 1 in that Bernoulli variable.
    gain: float  # Turns a change of the signal into a change of that probability.

    @classmethod
    def of(cls, mean: float, variance: float, margin: float = 0.0) -> "NullHypothesis":
        """Match a mean and variance. `margin` raises the mean, as if more values had been 1."""
        headroom = max(1 - mean - margin, _NEAR_0)
        variance = (variance + margin * (headroom + margin)) * headroom / (headroom + margin)
        chance = min(max(variance / (headroom * headroom + variance), _NEARER_0), 1 - _NEAR_0)
        return cls(mean + margin, chance, (1 - chance) / headroom)

    def break_even(self, size: float) -> float:
        """Return the mean that is no evidence for or against a change of this size."""
        tilted = log1p(self.chance * expm1(size)) / size
        return self.mean + (tilted - self.chance) / self.gain

    def log_odds_ratio(self, mean: float) -> float:
        chance = min(max(self.chance + (mean - self.mean) * self.gain, _NEARER_0), 1 - _NEARER_0)
        return log(chance / (1 - chance) * (1 - self.chance) / self.chance)


@dataclass(slots=True)
class ShiryaevRoberts:
    """Tests one signal for a rise, with one Shiryaev-Roberts statistic in `sums` for each size.

    A result's log likelihood ratio is slope * (value - break-even). `lines` holds those pairs.

    >>> test = ShiryaevRoberts(threshold=100_000)
    >>> test.set_null(NullHypothesis.of(mean=0.1, variance=0.09))
    >>> [test.add(count=1, weight=1, total=1, at=0) for _ in range(9)].index(True)
    8
    """

    lines: list[tuple[float, float]] = field(default_factory=list)
    sums: list[float] = field(default_factory=lambda: [0.0] * len(_SIZES))
    threshold: float = 1.0
    ratio: float = 0.0  # The evidence divided by its threshold.
    alarmed: bool = False
    recovery: float = 0.0  # The CUSUM statistic, while alarmed.
    run_since: float = 0.0  # The run is the results since the signal last looked normal.
    run_weight: float = 0.0
    run_total: float = 0.0

    @property
    def run_level(self) -> float:
        return self.run_total / self.run_weight

    def set_null(self, null: NullHypothesis, least: float = 0.0) -> None:
        """Set what the signal is tested against. A mean under `least` is never evidence."""
        self.lines = [(size * null.gain, max(null.break_even(size), least)) for size in _SIZES]

    def add(self, count: int, weight: float, total: float, at: float) -> bool:
        """Add `count` results, given their summed weights and values. Return True on an alarm."""
        evidence = 0.0
        sums = self.sums
        for index, (slope, break_even) in enumerate(self.lines):
            exponent = slope * (total - break_even * weight)
            ratio = exp(exponent if exponent < _MAX_EXPONENT else _MAX_EXPONENT)
            sums[index] = (sums[index] + count) * ratio
            evidence += sums[index] * _SHARES[index]
        if not self.run_weight:
            self.run_since = at
        self.run_weight += weight
        self.run_total += total
        self.ratio = evidence / self.threshold
        self.alarmed = self.ratio >= 1 and self.run_weight > 0
        _, least_break_even = self.lines[0]
        if not self.alarmed and self.run_total <= least_break_even * self.run_weight:
            self._end_run()
        return self.alarmed

    def cusum(self, weight: float, total: float, slope: float, break_even: float) -> bool:
        """Add results to the CUSUM test for a return to normal. Return True if the alarm ends."""
        if not self.recovery:  # The run keeps the incident's level, undiluted by the way back.
            self.run_weight += weight
            self.run_total += total
        self.recovery = max(0.0, self.recovery + slope * (break_even * weight - total))
        if self.recovery >= RECOVERED:
            self.reset()
        return not self.alarmed

    def reset(self) -> None:
        self.sums = [0.0] * len(_SIZES)
        self.alarmed = False
        self.ratio = 0.0
        self.recovery = 0.0
        self._end_run()

    def assume_alarm(self, since: float, weight: float, level: float) -> None:
        """Go on as if results of this weight and level had raised an alarm."""
        self.alarmed = True
        self.run_since = since
        self.run_weight = weight
        self.run_total = weight * level

    def _end_run(self) -> None:
        self.run_weight = 0.0
        self.run_total = 0.0
