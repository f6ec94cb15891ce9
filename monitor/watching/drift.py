"""Tests each signal against its own baseline, for a whole app and for each slice of it."""

from dataclasses import dataclass, field
from itertools import chain, compress, groupby
from operator import mul

from monitor.common.clock import HOUR_SECONDS
from monitor.watching.alarm_log import AlarmLog
from monitor.watching.evidence import RECOVERED
from monitor.watching.rhythm import NO_SHIFT, LearntLevel, Rhythm, Shift
from monitor.watching.seasonality import DAY
from monitor.watching.series import DriftContext, Moments, Series, Sums
from monitor.watching.signals import (
    FAIL,
    MAX_SIGNALS,
    NO_CONTEXT,
    STYLE,
    Observation,
    is_theme,
)
from monitor.watching.slices import BATCH, WHOLE, Slice, make_space
from monitor.watching.thresholds import DAYS_PER_MONTH, threshold

MIN_BASELINE = 20  # The least weight, in results, of a baseline that can be tested against.
_WARM_UP, SLICE_WARM_UP = 200, 75  # The results before an app's, and a slice's, tests start.
_MIN_MEMORY = 20_000  # A baseline remembers a month, and at least this many results.
_MAX_BLOCK, _BLOCK_STEP = 500, 50  # A block grows by a step with every `_WARM_UP` results.
_INHERITED = 2000  # The weight, in results, of the app's baseline in a new slice's.
_MAX_SLICE_RHYTHMS = 16  # The series of slices that keep a history of their own.
_AFTER_FIX = 50  # The weight, in results, that a slice's baseline keeps when the app's has fallen.
_SLICE_CREDIT = 0.7 * RECOVERED  # What the whole app's recovery adds to each slice's.
_GAP_MEMORY = 50  # The results over which a slice's `gap` is averaged.


@dataclass(slots=True)
class DriftDetector:
    """Detects drift in one app under one rubric version and judge, whose scores are comparable."""

    slices: dict[str, Slice] = field(default_factory=lambda: {WHOLE: Slice()})
    alarms: list[tuple[str, str]] = field(default_factory=list)  # Slice and signal, oldest first.
    first_alarm: int = 0  # The `count` at which the oldest alarm began.
    last_seen: int = 0  # The app's count of results when this detector last got one.
    log: AlarmLog = field(default_factory=AlarmLog)
    first_fit: int = 0  # The hours at which the rhythms are first and next learnt.
    next_fit: int = 0
    max_fail_rate: float = 1.0

    @property
    def count(self) -> int:
        return self.slices[WHOLE].count

    @property
    def armed(self) -> bool:
        return bool(self.slices[WHOLE].series[FAIL].evidence.lines)

    def quality_alarms(self) -> list[tuple[str, str]]:
        return [alarm for alarm in self.alarms if alarm[1] not in STYLE]

    def ratios(self) -> dict[str, float]:
        """Return each signal's evidence over its threshold, in the slice where it is strongest."""
        ratios: dict[str, float] = {}
        for part in self.slices.values():
            for signal, series in part.series.items():
                ratios[signal] = max(ratios.get(signal, 0.0), series.evidence.ratio)
        return ratios

    def baseline(self, key: str, signal: str) -> Series | None:
        """Return the slice's series if it has a baseline, else the app's if that has one."""
        for part in (self.slices.get(key), self.slices[WHOLE]):
            series = part.series.get(signal) if part else None
            if series and series.baseline.weight >= MIN_BASELINE:
                return series
        return None

    def expected(self, key: str, signal: str, at: float) -> float | None:
        """Return what is normal for a signal in a slice at some time, or None if it's not known."""
        if not (series := self.baseline(key, signal)):
            return None
        source = series if series.has_pattern else self.slices[WHOLE].series.get(signal, series)
        shift = source.own_shift(signal, int(at // HOUR_SECONDS))
        return series.level(signal, self._within_limit(key, signal, shift).usual)[0]

    def successor(self) -> "DriftDetector":
        """Return a detector that learns new baselines, and starts from this one's rhythms."""
        fresh = DriftDetector()
        for signal, series in self.slices[WHOLE].series.items():
            if series.rhythm and (series.rhythm.shifts or series.rhythm.spread):
                fresh.slices[WHOLE].series[signal] = Series(rhythm=series.rhythm.patterns_only())
        return fresh

    def add(self, seen: Observation, context: DriftContext) -> None:
        self._add_to(WHOLE, self.slices[WHOLE], seen, context)
        for key in seen.slices:
            part = self.slices.get(key)
            if part and part.count < SLICE_WARM_UP and self._was_only_tried(key, part):
                del self.slices[key]
                part = None
            if part := part or self._admit(key, context):
                self._add_to(key, part, seen, context)
        for key, signal in self.alarms[:]:
            part = self.slices[key]
            if part.is_gone(self.count):
                part.series[signal].evidence.reset()
                self.alarms.remove((key, signal))
            elif not part.series[signal].evidence.recovery:
                self.log.extend(signal, int(seen.at // HOUR_SECONDS))

    def note_alarm(self, key: str, signal: str, at: float) -> None:
        """Record that a test has alarmed. A slice then gets a rhythm, in case that is why."""
        series = self.slices[key].series[signal]
        self.first_alarm = self.first_alarm if self.alarms else self.count
        since, now = (int(time // HOUR_SECONDS) for time in (series.evidence.run_since, at))
        self.log.begin(signal, since, now, [alarm[1] for alarm in self.alarms])
        self.alarms.append((key, signal))
        slices = (part for other, part in self.slices.items() if other != WHOLE)
        kept = sum(bool(each.rhythm) for part in slices for each in part.series.values())
        if not series.rhythm and kept < _MAX_SLICE_RHYTHMS:
            series.rhythm = Rhythm()

    def reset_tests(self) -> None:
        """Reset the tests, so that an incident's results start no other and join no baseline."""
        self.alarms.clear()
        self.next_fit = min(self.next_fit, self.first_fit)  # It may have been a rhythm.
        for part in self.slices.values():
            part.batch = []
            part.hours = []
            for series in part.series.values():
                series.evidence.reset()
                series.waiting = Moments()
                series.filling = Moments()

    def _was_only_tried(self, key: str, part: Slice) -> bool:
        """Say whether a slice that never had a baseline is back, and so should count as new."""
        stays = part.new or is_theme(key) or any(key == alarm[0] for alarm in self.alarms)
        return self.armed and not stays and part.count > 1 and part.is_gone(self.count)

    def _add_to(self, key: str, part: Slice, seen: Observation, context: DriftContext) -> None:
        boost = context.boosts.get(key, 1) if context.boosts else 1
        weight = part.scale.relative(seen.weight * boost)
        count = part.scale.count
        now = self.slices[WHOLE].scale.count
        if count > 1:
            memory = count - 1 if count < _GAP_MEMORY else _GAP_MEMORY
            part.gap += ((now - part.last_seen - 1) * boost + 1 - part.gap) / memory
        part.last_seen = now
        values = {FAIL: seen.values[FAIL]} if is_theme(key) else seen.values
        part.batch.append((weight, values, context.muted))
        part.hours.append(hour := int(seen.at // HOUR_SECONDS))
        series = part.series[FAIL]
        if hour != part.hour:
            part.hour = hour
            self.max_fail_rate = context.max_fail_rate
            shift = self._within_limit(key, FAIL, self._shift(key, FAIL, hour))
            self._expect(key, FAIL, shift, context)
        if FAIL not in context.muted or series.evidence.alarmed:
            weight *= context.trust.get(FAIL, 1.0)
            total = weight * (seen.values[FAIL] - series.shift.usual)
            self._test(key, FAIL, series, (1, weight, total, seen.at), context)
        if not count % BATCH:
            self._test_batch(key, part, seen.at, context)
            if key == WHOLE and hour >= self.next_fit:
                self._learn_rhythms(hour, context)
            if count >= part.next_block:
                self._learn(key, part, context)

    def _test_batch(self, key: str, part: Slice, at: float, context: DriftContext) -> None:
        """Test a batch signal by signal, which is several times as fast as result by result."""
        weights, rows, mutes = zip(*part.batch, strict=True)
        hours = _runs(part.hours)
        part.batch = []
        part.hours = []
        muted_at_all = set().union(*mutes)
        for signal in dict.fromkeys(chain.from_iterable(rows)):
            if signal not in part.series and len(part.series) >= MAX_SIGNALS:
                continue
            series = part.series[signal] = part.series.get(signal) or Series()
            try:
                values = [row[signal] for row in rows]
                counted = weights
            except KeyError:
                values = [row.get(signal, 0.0) for row in rows]
                counted = tuple(map(mul, weights, (signal in row for row in rows)))
            weighted = list(map(mul, counted, values))
            trust = context.trust.get(signal, 1.0)
            if key == WHOLE and not series.rhythm:
                series.rhythm = Rhythm()
            if rhythm := series.rhythm:
                for hour, run in hours:
                    rhythm.record(hour, trust * sum(counted[run]), trust * sum(weighted[run]))
            usual = (shift := self._mean_shift(key, signal, hours)).usual
            weight = sum(counted)
            total = sum(weighted)
            series.filling.add(weight, total, sum(map(mul, weighted, values)), less=usual)
            if signal == FAIL:
                continue
            if signal in muted_at_all and not series.evidence.alarmed:
                unmuted = [signal not in muted for muted in mutes]
                weight = sum(compress(counted, unmuted))
                total = sum(compress(weighted, unmuted))
            self._expect(key, signal, shift, context)
            sums = len(rows), weight * trust, (total - weight * usual) * trust, at
            self._test(key, signal, series, sums, context)

    def _test(
        self, key: str, signal: str, series: Series, sums: Sums, context: DriftContext
    ) -> None:
        if not series.evidence.alarmed:
            if series.evidence.lines and series.evidence.add(*sums):
                self.note_alarm(key, signal, sums[3])
        elif series.recover(signal, sums, context, 1 / self.slices[key].gap):
            self.alarms.remove((key, signal))
            for other, alarmed in self.alarms if key == WHOLE else ():
                if alarmed == signal:  # A small slice would take long to show the same.
                    self.slices[other].series[signal].evidence.recovery += _SLICE_CREDIT

    def _shift(self, key: str, signal: str, hour: int) -> Shift:
        series = self.slices[key].series[signal]
        if key != WHOLE:
            return series.shift_beside(self.slices[WHOLE].series.get(signal), signal, hour)
        return series.own_shift(signal, hour)

    def _within_limit(self, key: str, signal: str, shift: Shift) -> Shift:
        """Cut a shift so that no rhythm excuses an hour over the limit, unless the whole app is."""
        if key != WHOLE or signal != FAIL or not (shift.high and self.baseline(WHOLE, FAIL)):
            return shift
        most = self.max_fail_rate - self.slices[WHOLE].series[FAIL].baseline.mean
        return Shift(*(min(each, most) for each in shift)) if most > 0 else shift

    def _mean_shift(self, key: str, signal: str, hours: list[tuple[int, slice]]) -> Shift:
        own = self.slices[key].series[signal]
        whole = self.slices[WHOLE].series.get(signal)
        if not (own.has_pattern or (whole and whole.has_pattern)):
            return NO_SHIFT
        shifts = [self._shift(key, signal, hour) for hour, _ in hours]
        if len(set(shifts)) == 1:
            return shifts[0]
        shares = [(run.stop - run.start) / hours[-1][1].stop for _, run in hours]
        return Shift(*(sum(map(mul, shares, each)) for each in zip(*shifts, strict=True)))

    def _expect(self, key: str, signal: str, shift: Shift, context: DriftContext) -> None:
        series = self.slices[key].series[signal]
        if shift != series.shift:
            series.shift = shift
            if series.evidence.lines:
                self._arm(key, signal, context)

    def _arm(self, key: str, signal: str, context: DriftContext) -> None:
        part = self.slices[key]
        series = part.series[signal]
        whole = self.slices[WHOLE].series.get(signal)
        rhythms = (series.rhythm, whole and whole.rhythm)
        series.spread = max((rhythm.spread for rhythm in rhythms if rhythm), default=0.0)
        series.arm(signal, context, 1 / part.gap, threshold(self.slices, key, signal, context))

    def _learn_rhythms(self, hour: int, context: DriftContext) -> None:
        """Fit the rhythms again: once a day, and when an incident has ended."""
        is_first_batch = not self.next_fit
        self.next_fit = hour + DAY
        self.first_fit = self.first_fit or self.next_fit
        for key, part in self.slices.items() if not is_first_batch else ():
            part.hour = -1
            for signal, series in part.series.items():
                if series.rhythm and series.baseline.weight >= MIN_BASELINE:
                    spans = self.log.spans_for(signal, [name for _, name in self.alarms])
                    level = series.learn_rhythm(signal, hour, spans, context, is_whole=key == WHOLE)
                    if level and key == WHOLE:
                        self._follow(signal, level, hour)
                if series.evidence.lines:
                    self._arm(key, signal, context)

    def _follow(self, signal: str, level: LearntLevel, hour: int) -> None:
        """End the alarms that the app's rhythm now explains, and let the slices follow a fix."""
        for key, part in self.slices.items():
            if hour in level.explained and (key, signal) in self.alarms:
                part.series[signal].evidence.reset()
                self.alarms.remove((key, signal))
            if level.fixed and key != WHOLE and (series := part.series.get(signal)):
                series.baseline = series.baseline.plus(Moments(), _AFTER_FIX)
        self.log.forget(signal, level.explained, [name for _, name in self.alarms])

    def _learn(self, key: str, part: Slice, context: DriftContext) -> None:
        """Add a block to the baselines, whose long memory keeps them from following a decline."""
        memory = max(_MIN_MEMORY, DAYS_PER_MONTH * context.per_day / part.gap)
        warm = part.count >= (_WARM_UP if key == WHOLE else SLICE_WARM_UP)
        quality_frozen = bool(self.quality_alarms())
        for signal, series in list(part.series.items()):
            if quality_frozen or (self.alarms and signal in STYLE):
                series.waiting = Moments()
            else:
                series.baseline = series.baseline.plus(series.waiting, memory)
                series.waiting = series.filling
            series.filling = Moments()
            if warm and series.baseline.weight >= MIN_BASELINE:
                self._arm(key, signal, context)
            elif warm and series.rhythm and not series.rhythm.history and signal != FAIL:
                del part.series[signal]  # An earlier rubric's criterion, which this one lacks.
        part.new = part.new and part.count < _INHERITED
        block = min(_MAX_BLOCK, part.count // _WARM_UP * _BLOCK_STEP or BATCH)
        part.next_block = part.count + (_MAX_BLOCK if part.new else block)

    def _admit(self, key: str, context: DriftContext) -> Slice | None:
        """Start a slice from the app's baseline, or a theme from its own: some are just harder."""
        alarmed = {alarm[0] for alarm in self.alarms}
        if not make_space(self.slices, key, alarmed, len(context.settings.tags)):
            return None
        part = self.slices[key] = Slice()
        if self.armed and not is_theme(key):
            part.new = True
            part.next_block = _MAX_BLOCK
            for signal, whole in self.slices[WHOLE].series.items():
                # A new slice may well have its own style or no retriever, but not a lower quality.
                if whole.evidence.lines and signal not in STYLE and signal != NO_CONTEXT:
                    part.series[signal] = Series(whole.baseline.plus(Moments(), _INHERITED))
                    self._arm(key, signal, context)
        return part


def _runs(hours: list[int]) -> list[tuple[int, slice]]:
    """Return each run of equal hours, and where it lies in the list."""
    runs = []
    start = 0
    for hour, equal in groupby(hours):
        runs.append((hour, slice(start, start := start + len(list(equal)))))
    return runs
