"""Draws a backtest as one SVG: a panel for each signal of each app, with its alerts."""

from collections import Counter
from textwrap import wrap

from monitor.common.clock import to_datetime
from monitor.common.text import one_line
from monitor.messages import Alert
from monitor.model.signals import FAIL, LONGER, PIPELINE, Signal
from monitor.model.slices import WHOLE, Slice
from monitor.reporting.plot import GREY, INK, RED, Plot, Points, round_step, round_ticks, xml
from monitor.watching.baseline.band import Band, expected_band
from monitor.watching.history import AppHistory

_WIDTH = 1000
_LEFT = 72
_RIGHT = 968
_MAX_APPS = 8
_MAX_ALERTS = 30
_SLICE_COLOURS = ("#0072b2", "#009e73", "#cc79a7", "#56b4e9")
_ALERT_COLOURS = {"drift": RED, "low_quality": "#c77700"}


def chart(histories: dict[str, AppHistory], max_fail_rate: float) -> str:
    """Draw the apps with alerts first, then the busiest."""
    apps = [name for name, history in histories.items() if history.bins]
    apps.sort(key=lambda name: (not histories[name].alerts, -histories[name].count))
    page = _Page()
    for name in apps[:_MAX_APPS]:
        page.app(name, histories[name], max_fail_rate)
    if not 0 < len(apps) <= _MAX_APPS:
        page.text(_LEFT, page.advance(30), "More apps are not shown." if apps else "No results.")
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {page.y + 24}"'
        f' width="{_WIDTH}" height="{page.y + 24}" font-family="system-ui, sans-serif"'
        ' font-size="12" role="img">\n'
        '<title>Signals and alerts</title><rect width="100%" height="100%" fill="#fff"/>\n'
        + "\n".join(page.parts)
        + "\n</svg>\n"
    )


class _Page:
    def __init__(self) -> None:
        self.parts: list[str] = []
        self.y = 0
        self._count = 1

    def advance(self, pixels: int) -> int:
        self.y += pixels
        return self.y

    def text(self, x: float, y: float, words: str, colour: str = GREY, more: str = "") -> None:
        place = f'x="{x:.1f}" y="{y:.1f}"'
        self.parts.append(f'<text {place} fill="{colour}" {more}>{xml(words)}</text>')

    def path(self, steps: str, colour: str, more: str = "") -> None:
        self.parts.append(f'<path d="{steps}" fill="none" stroke="{colour}" {more}/>')

    def app(self, name: str, history: AppHistory, max_fail_rate: float) -> None:
        self._count = history.count
        ends = {alert.id: number for number, alert in history.alerts if alert.status == "resolved"}
        fired = [(n, ends.get(a.id), a) for n, a in history.alerts if a.status == "firing"]
        bold = 'font-size="20" font-weight="600"'
        self.text(_LEFT, self.advance(44), one_line(name, 60), INK, bold)
        counts = f"Results: {history.count:,}   ·   Alerts: {len(fired):,}"
        self.text(_RIGHT, self.y, counts, more='text-anchor="end"')
        self.advance(6)
        for index, (start, end, alert) in enumerate(fired[:_MAX_ALERTS], 1):
            self._badge(_LEFT + 8, self.advance(24) - 4, index, alert)
            until = "still firing" if end is None else f"resolved at {end:,}"
            words = f"{alert.kind} at result {start:,}, {until}. {alert.summary}"
            for number, line in enumerate(wrap(words, 130)):
                self.text(_LEFT + 24, self.advance(16 if number else 0), line, INK)
        signals = (signal for bin_ in history.bins for key, signal in bin_.sums if key == WHOLE)
        for signal in sorted(
            dict.fromkeys(signals), key=lambda s: not (s == FAIL or s.is_criterion)
        ):
            if signal in PIPELINE and _is_constant(history, signal):
                continue
            plot = self._panel(history, signal, max_fail_rate)
            for index, (start, end, alert) in enumerate(fired[:_MAX_ALERTS], 1):
                _mark(plot, start, history.count if end is None else end, index, alert, signal)
            self.parts.append(
                plot.svg(f'x="{_LEFT}" y="{self.advance(12)}" width="{_RIGHT - _LEFT}"')
            )
            self.advance(plot.height)
        self._axis(history)

    def _x(self, number: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * number / self._count

    def _panel(self, history: AppHistory, signal: Signal, max_fail_rate: float) -> Plot:
        bands = _bands(history, signal)
        baseline: Points = [point and (point[0], point[1].expected) for point in bands]
        lines = [
            ("all traffic", _points(history, WHOLE, signal), INK, 'stroke-width="2"'),
            ("expected", baseline, GREY, 'stroke-dasharray="6 4"'),
        ]
        if signal == FAIL:
            if max_fail_rate < 1:
                limit: Points = [(0, max_fail_rate), (history.count, max_fail_rate)]
                lines.append(
                    ("limit", limit, _ALERT_COLOURS["low_quality"], 'stroke-dasharray="2 3"')
                )
            for key, colour in zip(_busiest_slices(history), _SLICE_COLOURS, strict=False):
                name = one_line(key.title, 20)
                lines.append((name, _points(history, key, signal), colour, 'stroke-width="1.2"'))
        self.text(_LEFT, self.advance(36), signal.title, INK, 'font-size="14" font-weight="600"')
        if signal == FAIL:
            x = _RIGHT - sum(36 + 6.6 * len(line[0]) for line in lines)
            for name, _, colour, style in lines:
                self.path(f"M{x + 10:.1f} {self.y - 4}h18", colour, style)
                self.text(x + 33, self.y, name)
                x += 36 + 6.6 * len(name)
        values = [point[1] for line in lines for point in line[1] if point]
        values += [level for point in bands if point for level in point[1]]
        ticks = _ticks(values, signal, 5 if signal == FAIL else 3)
        plot = Plot((0, history.count), (ticks[0], ticks[-1]), 190 if signal == FAIL else 84)
        for tick in ticks:
            label = f"{tick * 100:.3g}%" if signal.is_rate else f"{round(tick, 3):,g}"
            plot.y_tick(tick, label)
        plot.band([(point[0], point[1].low, point[1].high) if point else None for point in bands])
        for _, points, colour, style in reversed(lines):
            plot.line(points, colour, style)
        return plot

    def _badge(self, x: float, y: float, index: int, alert: Alert) -> None:
        self.parts.append(f'<circle cx="{x:.1f}" cy="{y}" r="8.5" fill="{_colour(alert)}"/>')
        self.text(x, y + 4, str(index), "#fff", 'text-anchor="middle" font-size="11"')

    def _axis(self, history: AppHistory) -> None:
        """Draw the axis in results, since a file that was scored at once has no useful times."""
        timed = history.bins[-1].at - history.bins[0].at > 600
        self.text(_LEFT - 16, self.advance(20), "result", more='text-anchor="end"')
        for number in range(0, history.count, max(1, int(round_step(history.count / 8)))):
            self.text(self._x(number), self.y, f"{number:,}", more='text-anchor="middle"')
            if timed:
                time = f"{to_datetime(history.bins[number // history.bin_size].at):%b %d %H:%M}"
                time += "" if number else " UTC"
                self.text(
                    self._x(number), self.y + 15, time, more='text-anchor="middle" font-size="11"'
                )
        self.advance(16)


def _mark(plot: Plot, start: int, end: int, index: int, alert: Alert, signal: Signal) -> None:
    colour = _colour(alert)
    if alert.signal != signal.name and (signal != FAIL or alert.kind in _ALERT_COLOURS):
        plot.rule(start, colour, 'opacity="0.3"')
        return
    plot.span(start, end, colour)
    plot.rule(start, colour)
    plot.pin(start, {"drift": 8, "low_quality": 27}.get(alert.kind, 46), str(index), colour)


def _colour(alert: Alert) -> str:
    return _ALERT_COLOURS.get(alert.kind, "#7a5af8")


def _busiest_slices(history: AppHistory) -> list[Slice]:
    weights: Counter[Slice] = Counter()
    for bin_ in history.bins:
        weights.update(
            {key: round(sums.weight) for (key, _), sums in bin_.sums.items() if key != WHOLE}
        )
    return [key for key, _ in weights.most_common()] if len(weights) > 1 else []


def _is_constant(history: AppHistory, signal: Signal) -> bool:
    sums = [bin_.sums[WHOLE, signal] for bin_ in history.bins if (WHOLE, signal) in bin_.sums]
    return all(not each.total for each in sums) or all(each.weight == each.total for each in sums)


def _reach(history: AppHistory) -> int:
    """Return how many bins on either side of a point its moving mean takes in."""
    return max(1, len(history.bins) // 70, 15 // history.bin_size)


def _bands(history: AppHistory, signal: Signal) -> list[tuple[float, Band] | None]:
    """Return, for each bin that has a baseline, where the app's moving mean is expected to lie."""
    bands: list[tuple[float, Band] | None] = []
    for index, bin_ in enumerate(history.bins):
        near = history.bins[max(0, index - _reach(history)) : index + _reach(history) + 1]
        expected = [each.expected[signal] for each in near if signal in each.expected]
        number = min((index + 0.5) * history.bin_size, history.count)
        results = len(near) * history.bin_size
        known = signal in bin_.expected
        bands.append((number, expected_band(signal, expected, results)) if known else None)
    return bands


def _points(history: AppHistory, key: Slice, signal: Signal) -> Points:
    """Return a moving mean, centred on each bin and wide enough to be more than noise."""
    line = (key, signal)
    points = list[tuple[float, float] | None]()
    reach = _reach(history) * (1 if key == WHOLE else 2)
    for index in range(len(history.bins)):
        near = [
            b.sums[line]
            for b in history.bins[max(0, index - reach) : index + reach + 1]
            if line in b.sums
        ]
        if not any(line in bin_.sums for bin_ in history.bins[index : index + 2]):
            points.append(None)
            continue
        mean = sum(each.total for each in near) / sum(each.weight for each in near)
        points.append((min((index + 0.5) * history.bin_size, history.count), signal.shown(mean)))
    return points


def _ticks(values: list[float], signal: Signal, about: int) -> list[float]:
    """Return round numbers that span the values, widely enough that noise looks flat."""
    if signal.is_criterion:
        low = max(0.0, min(values) - 0.05)
        high = min(1.0, max(values) + 0.05)
    else:
        low = 0.0
        high = max(*values, 10 if signal == LONGER else 0.1)
    return round_ticks(low, high, about)
