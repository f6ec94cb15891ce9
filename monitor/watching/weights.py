"""Works out how much a result counts, given how it was sampled and the session that it is in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import cast

from monitor.watching.session_table import SessionResiduals, SessionTable
from monitor.watching.signals import FAIL

OVER_LIMIT = "over_limit"  # The fail rate, measured from `max_fail_rate` rather than its mean.
_MAX_SESSIONS, _MAX_SIGNALS = 1000, 64  # These bound an app's memory and its checkpoint.
_MAX_TURNS = 256  # An id that more results share is a user or a tenant, not a conversation.
_MAX_EXCESS = 2.5  # The most that one conversation adds, in independent failures.
_ASSUMED_CORRELATION, _ASSUMED_PAIRS = 0.3, 30  # A prior for two turns, and its weight in pairs.
_SCALE_MEMORY = 300  # The heaviest weight is that of the last one or two runs of this many results.
_MEAN_MEMORY, _VARIANCE_MEMORY = 500, 20_000  # The results that each moving average spans.
_SAMPLE_EVERY = 16  # With no sessions yet, one result in this many keeps the means up to date.
_WARM_UP, _ESTIMATE_EVERY = 200, 32  # Design effects are estimated less often after a warm-up.
_MIN_VARIANCE = 1e-6  # Keeps a constant signal from dividing by zero.


@dataclass(slots=True)
class WeightScale:
    """Divides sampling weights by the heaviest recent one, so that no result counts as two."""

    count: int = 0
    heaviest: float = 0.0
    heaviest_before: float = 0.0

    @property
    def unit(self) -> float:
        """Return the weight that counts as one whole result."""
        return max(self.heaviest, self.heaviest_before)

    def relative(self, weight: float) -> float:
        self.count += 1
        if not self.count % _SCALE_MEMORY:
            self.heaviest_before = self.heaviest
            self.heaviest = weight
        elif weight > self.heaviest:
            self.heaviest = weight
        return weight / max(self.heaviest, self.heaviest_before)


@dataclass(slots=True)
class SignalStats:
    """Holds a signal's moving mean and variance, and its covariance with earlier turns."""

    mean: float
    variance: float = 0.0
    covariance: float = 0.0
    trust: float = 1.0


@dataclass(slots=True)
class SessionCorrelation:
    """Estimates the design effect of sessions (Kish), since a session's turns fail together."""

    offered: int = 0
    count: int = 0
    pairs: float = 0.0  # The mean number of earlier turns that a result has.
    recent: Mapping[int, SessionResiduals] = field(default_factory=dict)
    spreads: dict[str, SignalStats] = field(default_factory=dict)
    trust: dict[str, float] = field(default_factory=dict)  # By signal, 1 / its design effect.

    def __post_init__(self) -> None:
        self.recent = SessionTable(self.recent, _MAX_SESSIONS)

    def add(self, key: int | None, values: Mapping[str, float], max_fail_rate: float) -> list[str]:
        """Add a result. Return the signals to mute, so that one session alone raises no alarm."""
        self.offered += 1
        if key is None and not self.recent and self.offered % _SAMPLE_EVERY:
            return []
        stored = (None if key is None else self.recent.get(key)) or SessionResiduals()
        session = stored if stored.turns < _MAX_TURNS else SessionResiduals()
        self.count += 1
        slow = 1 / min(self.count, _VARIANCE_MEMORY)
        fast = 1 / min(self.count, _MEAN_MEMORY)
        self.pairs += (session.turns - self.pairs) * slow
        session.turns += 1
        excess = session.excess
        muted = []
        for signal, value in values.items():
            spread = self.spreads.get(signal) or self._start(signal, value)
            # Residuals are taken from a quick mean, or a real change would look like correlation.
            residual = value - spread.mean
            before = excess.get(signal, 0.0)
            trust = spread.trust
            if before > _MAX_EXCESS:
                muted.append(signal)
                continue
            excess[signal] = before + residual * trust
            spread.mean += residual * fast
            spread.variance += (residual * residual - spread.variance) * slow
            spread.covariance += (residual * before / trust - spread.covariance) * slow
        over = excess.get(OVER_LIMIT, 0.0)
        if over > _MAX_EXCESS:
            muted.append(OVER_LIMIT)
        excess[OVER_LIMIT] = over + (values[FAIL] - max_fail_rate) * self.spreads[FAIL].trust
        if key is not None:
            cast(SessionTable, self.recent).put(key, stored)
        if self.count < _WARM_UP or not self.count % _ESTIMATE_EVERY:
            self._estimate_design_effects()
        return muted

    def _start(self, signal: str, value: float) -> SignalStats:
        if len(self.spreads) >= _MAX_SIGNALS:
            del self.spreads[next(name for name in self.spreads if name != FAIL)]
        self.spreads[signal] = SignalStats(value)
        return self.spreads[signal]

    def _estimate_design_effects(self) -> None:
        known = self.pairs * self.count / (self.pairs * self.count + _ASSUMED_PAIRS)
        assumed = (1 - known) * _ASSUMED_CORRELATION * self.pairs
        for spread in self.spreads.values():
            measured = known * spread.covariance / (spread.variance + _MIN_VARIANCE)
            spread.trust = 1 / (1 + 2 * max(0.0, measured + assumed))
        self.trust = {signal: spread.trust for signal, spread in self.spreads.items()}
