"""Runs the watcher over past Results, with the data's own time as its clock."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

from monitor.messages import Alert, Result
from monitor.watching.app import AppState
from monitor.watching.band import Expectation, expectation
from monitor.watching.settings import WatchSettings
from monitor.watching.signals import FAIL, Observation
from monitor.watching.slices import WHOLE
from monitor.watching.watcher import Watcher

_MAX_BINS = 200
_MAX_HISTORIES = 200
_MAX_LINES = 64
_EXPECT_EVERY = 40  # The results between two looks at what the rhythm expects.


@dataclass
class Bin:
    """Sums the weights and weighted values of consecutive results, by slice and signal."""

    at: float
    expected: dict[str, Expectation] = field(default_factory=dict)
    sums: dict[tuple[str, str], tuple[float, float]] = field(default_factory=dict)

    def add(self, line: tuple[str, str], weight: float, total: float) -> None:
        before = self.sums.get(line, (0.0, 0.0))
        if before[0] or len(self.sums) < _MAX_LINES:
            self.sums[line] = (before[0] + weight, before[1] + total)

    def expect(self, signal: str, more: Expectation) -> None:
        before = self.expected.get(signal)
        self.expected[signal] = Expectation.total([before, more]) if before else more


@dataclass
class AppHistory:
    """Holds what a chart shows of one app. Bins double in size, so memory stays bounded."""

    count: int = 0
    bin_size: int = 5
    bins: list[Bin] = field(default_factory=list)
    alerts: list[tuple[int, Alert]] = field(default_factory=list)  # With the number of the result.
    last: Observation | None = None

    def add(self, seen: Observation, app: AppState) -> None:
        if not self.count % self.bin_size:
            if len(self.bins) == _MAX_BINS:
                for first, second in zip(self.bins[::2], self.bins[1::2], strict=True):
                    for line, sums in second.sums.items():
                        first.add(line, *sums)
                    for signal, more in second.expected.items():
                        first.expect(signal, more)
                self.bins, self.bin_size = self.bins[::2], 2 * self.bin_size
            self.bins.append(Bin(seen.at))
        drift = app.drifts.get(seen.judging)
        if drift and not self.count % min(self.bin_size, _EXPECT_EVERY):
            for signal in seen.values:
                if not signal.startswith("-") and (expected := expectation(drift, signal, seen.at)):
                    self.bins[-1].expect(signal, expected)
        self.count = self.count + 1
        self.last = seen
        for signal, value in seen.values.items():
            if not signal.startswith("-"):
                self.bins[-1].add((WHOLE, signal), seen.weight, seen.weight * value)
        for key in seen.slices[:1]:
            self.bins[-1].add((key, FAIL), seen.weight, seen.weight * seen.values[FAIL])


class Backtest:
    def __init__(
        self,
        settings: WatchSettings,
        today: datetime,
        *,
        history: bool = False,
        updates: bool = False,
        reads_text: bool = True,
    ) -> None:
        self._watcher = Watcher(settings, updates=updates, reads_text=reads_text)
        self._tomorrow = today.toordinal() + 1
        self._most_histories = _MAX_HISTORIES if history else 0
        self.histories: dict[str, AppHistory] = {}
        self.results = self.sampled = 0
        self._last: datetime | None = None
        self._steps_back = 0
        self.fired: Counter[str] = Counter()

    def add(self, result: Result) -> list[Alert]:
        self.results += 1
        self.sampled += result.in_live_sample
        now = result.at
        name = result.record.app
        day = now.toordinal()
        if now.year <= 1970 or (day > self._tomorrow and day > result.judged_at.toordinal() + 1):
            now = result.judged_at
        self._steps_back += bool(self._last and now < self._last)
        self._last = now
        alerts = self._watcher.observe(result, now)
        for alert in alerts:
            self._watcher.note_alert(alert)
            self.fired[alert.kind] += alert.status == "firing" and not alert.update
        if name in self.histories or len(self.histories) < self._most_histories * (
            2 if alerts else 1
        ):
            history = self.histories.setdefault(name, AppHistory())
            app = self._watcher.app(name)
            if app and app.window.observations and app.window.observations[-1] is not history.last:
                history.add(app.window.observations[-1], app)
            changes = (alert for alert in alerts if not alert.is_update)
            history.alerts += [(history.count, alert) for alert in changes]
        return alerts

    def summary(self) -> str:
        fired = ", ".join(f"{count:,} {kind}" for kind, count in self.fired.items())
        lines = [
            f"Results: {self.results:,}. Alerts: {fired or 'none'}."
            + (f" Still firing at the end: {len(self._watcher.firing()):,}." if fired else "")
        ]
        if self.sampled < self.results:
            lines.append(
                f"Left out of the rates: {self.results - self.sampled:,} results that are forced,"
                " or whose origin is not live."
            )
        if self._steps_back > self.results / 3:
            lines.append("Many results are out of order, so alerts are missed. Sort oldest first.")
        if self.sampled < 200:
            lines.append("Drift needs about 200 results of an app before it can be found.")
        return "\n".join(lines)
