"""Works out how much a result counts, given that the turns of a session tend to fail together."""

from dataclasses import dataclass, field

from monitor.model.moments import moving_mean
from monitor.model.packed import PackedFloats
from monitor.model.signals import FAIL, OVER_LIMIT, Signal
from monitor.watching import limits
from monitor.watching.stats.session_table import SessionResiduals, SessionTable

_MAX_TURNS = 256  # An id that more results share is a user or a tenant, not a conversation.
_MAX_EXCESS = 2.5  # The most that one conversation adds, in independent failures.
_ASSUMED_CORRELATION = 0.3  # A prior for two turns.
_ASSUMED_PAIRS = 30  # The weight of that prior.
_MEAN_MEMORY = 500  # The results that each moving mean spans.
_VARIANCE_MEMORY = 20_000
_SAMPLE_EVERY = 16  # With no sessions yet, one result in this many keeps the means up to date.
_WARM_UP = 200  # After so many results, design effects are estimated less often.
_ESTIMATE_EVERY = 32
_MIN_VARIANCE = 1e-6  # Keeps a constant signal from dividing by zero.


@dataclass(slots=True)
class SignalStats:
    """Holds a signal's moving mean and variance, and its covariance with earlier turns."""

    mean: float
    variance: float = 0.0
    covariance: float = 0.0
    trust: float = 1.0


@dataclass(slots=True)
class SessionCorrelation:
    """Estimates the design effect of sessions (Kish)."""

    offered: int = 0
    count: int = 0
    pairs: float = 0.0  # The mean number of earlier turns that a result has.
    recent: SessionTable = field(default_factory=SessionTable)
    spreads: dict[Signal, SignalStats] = field(default_factory=dict)
    trust: dict[Signal, float] = field(default_factory=dict)  # 1 / its design effect.

    def add(
        self, key: int | None, values: PackedFloats, max_fail_rate: float
    ) -> tuple[Signal, ...]:
        """Add a result. Return the signals to mute, so that one session alone raises no alarm."""
        self.offered += 1
        if key is None and not self.recent and self.offered % _SAMPLE_EVERY:
            return ()
        stored = SessionResiduals() if key is None else self.recent.get(key, SessionResiduals())
        session = stored if stored.turns < _MAX_TURNS else SessionResiduals()
        self.count += 1
        self.pairs = moving_mean(self.pairs, session.turns, min(self.count, _VARIANCE_MEMORY))
        session.turns += 1
        muted = self._add_residuals(session.excess, values)
        over = session.excess.get(OVER_LIMIT, 0.0)
        if over > _MAX_EXCESS:
            muted.append(OVER_LIMIT)
        session.excess[OVER_LIMIT] = (
            over + (values[FAIL] - max_fail_rate) * self.spreads[FAIL].trust
        )
        if key is not None:
            self.recent.put(key, stored)
        if self.count < _WARM_UP or not self.count % _ESTIMATE_EVERY:
            self._estimate_design_effects()
        return tuple(muted)

    def _add_residuals(self, excess: dict[Signal, float], values: PackedFloats) -> list[Signal]:
        """Add a turn to its session's excess, and return the signals that have enough already."""
        slow = min(self.count, _VARIANCE_MEMORY)
        quick = min(self.count, _MEAN_MEMORY)
        muted = []
        for signal, value in values.as_dict().items():
            stats = self.spreads.get(signal) or self._start(signal, value)
            before = excess.get(signal, 0.0)
            if before > _MAX_EXCESS:
                muted.append(signal)
                continue
            # Residuals are taken from a quick mean, or a real change would look like correlation.
            residual = value - stats.mean
            excess[signal] = before + residual * stats.trust
            stats.mean = moving_mean(stats.mean, value, quick)
            stats.variance = moving_mean(stats.variance, residual * residual, slow)
            stats.covariance = moving_mean(stats.covariance, residual * before / stats.trust, slow)
        return muted

    def _start(self, signal: Signal, value: float) -> SignalStats:
        if len(self.spreads) >= limits.SESSION_SIGNALS.most:
            limits.SESSION_SIGNALS.reached()
            del self.spreads[next(oldest for oldest in self.spreads if oldest != FAIL)]
        self.spreads[signal] = SignalStats(value)
        return self.spreads[signal]

    def _estimate_design_effects(self) -> None:
        known = self.pairs * self.count / (self.pairs * self.count + _ASSUMED_PAIRS)
        assumed = (1 - known) * _ASSUMED_CORRELATION * self.pairs
        for stats in self.spreads.values():
            measured = known * stats.covariance / (stats.variance + _MIN_VARIANCE)
            stats.trust = 1 / (1 + 2 * max(0.0, measured + assumed))
        self.trust = {signal: stats.trust for signal, stats in self.spreads.items()}
