"""Keeps what a backtest's chart shows of one app, in bounded memory."""

from dataclasses import dataclass, field

from monitor.messages import Alert
from monitor.model.moments import Moments
from monitor.model.observation import Observation
from monitor.model.signals import FAIL, Signal
from monitor.model.slices import WHOLE, Slice
from monitor.watching.baseline.band import Expectation, expectation
from monitor.watching.state import AppState

_MAX_BINS = 200
_MAX_LINES = 64
_EXPECT_EVERY = 40  # The results between two looks at what the rhythm expects.

Line = tuple[Slice, Signal]


@dataclass
class Bin:
    """Sums consecutive results, by slice and signal."""

    at: float
    expected: dict[Signal, Expectation] = field(default_factory=dict)
    sums: dict[Line, Moments] = field(default_factory=dict)

    def add(self, line: Line, weight: float, total: float) -> None:
        if line not in self.sums and len(self.sums) < _MAX_LINES:
            self.sums[line] = Moments()
        if sums := self.sums.get(line):
            sums.weight += weight
            sums.total += total

    def expect(self, signal: Signal, more: Expectation) -> None:
        before = self.expected.get(signal)
        self.expected[signal] = Expectation.total([before, more]) if before else more

    def absorb(self, later: "Bin") -> None:
        for line, sums in later.sums.items():
            self.add(line, sums.weight, sums.total)
        for signal, more in later.expected.items():
            self.expect(signal, more)


@dataclass
class AppHistory:
    """Its bins double in size whenever there are too many."""

    count: int = 0
    bin_size: int = 5
    bins: list[Bin] = field(default_factory=list)
    alerts: list[tuple[int, Alert]] = field(default_factory=list)  # With the number of the result.
    last: Observation | None = None

    def catch_up(self, app: AppState) -> None:
        """Add the app's newest sampled result, if it has not been added yet."""
        if not app.window.observations or app.window.observations[-1] is self.last:
            return
        seen = app.window.observations[-1]
        self.last = seen
        if not self.count % self.bin_size:
            self._start_bin(seen.at)
        newest = self.bins[-1]
        signals = [signal for signal in seen.values if not signal.mirrored]
        detector = app.judgings.detectors.get(seen.judging)
        if detector and not self.count % min(self.bin_size, _EXPECT_EVERY):
            for signal in signals:
                if expected := expectation(detector.baseline, signal, seen.at):
                    newest.expect(signal, expected)
        self.count += 1
        for signal in signals:
            newest.add((WHOLE, signal), seen.weight, seen.weight * seen.values[signal])
        if seen.slices:
            newest.add((seen.slices[0], FAIL), seen.weight, seen.weight * seen.values[FAIL])

    def _start_bin(self, at: float) -> None:
        if len(self.bins) == _MAX_BINS:
            for first, second in zip(self.bins[::2], self.bins[1::2], strict=True):
                first.absorb(second)
            self.bins = self.bins[::2]
            self.bin_size *= 2
        self.bins.append(Bin(at))
