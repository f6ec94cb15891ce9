"""Tests each signal against its own baseline, for a whole app and for each slice of it."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import NamedTuple

from monitor.common.clock import DAY_HOURS, hour_number
from monitor.model.observation import Observation
from monitor.model.packed import PackedFloats
from monitor.model.signals import FAIL, Signal
from monitor.model.slices import WHOLE, Slice
from monitor.model.subjects import Family, Subject, family_of
from monitor.watching import limits
from monitor.watching.baseline.alarm_log import AlarmLog
from monitor.watching.baseline.baseline import MIN_BASELINE, SLICE_WARM_UP, Baseline
from monitor.watching.baseline.batch import BATCH, Batch, Pending
from monitor.watching.baseline.definitions import Definitions
from monitor.watching.baseline.rhythm import LearntLevel, Rhythm
from monitor.watching.baseline.series import DriftContext, Series
from monitor.watching.baseline.slices import SliceState
from monitor.watching.baseline.thresholds import OTHER_SIGNALS
from monitor.watching.stats.evidence import RECOVERED

_AFTER_FIX = 50  # The weight, in results, that a slice's baseline keeps when the app's has fallen.
_SLICE_CREDIT = 0.7 * RECOVERED  # What the whole app's recovery adds to each slice's.


class Alarm(NamedTuple):
    where: Slice
    signal: Signal

    @property
    def subject(self) -> Subject:
        return Subject.of(self.signal, self.where)


@dataclass(slots=True)
class DriftDetector:
    """Detects drift in one app under one rubric version and judge, whose scores are comparable."""

    baseline: Baseline = field(default_factory=Baseline)
    alarms: list[Alarm] = field(default_factory=list)  # Oldest first.
    first_alarm: int = 0  # The `count` at which the oldest alarm about style began.
    doubted: int = 0  # The results for which an alarm has waited to be located.
    last_seen: int = 0  # The app's count of results when this detector last got one.
    log: AlarmLog = field(default_factory=AlarmLog)
    first_fit: int = 0  # The hours at which the rhythms are first and next learnt.
    next_fit: int = 0
    definitions: Definitions = field(default_factory=Definitions)

    @property
    def count(self) -> int:
        return self.baseline.count

    def series_of(self, alarm: Alarm) -> Series:
        return self.baseline.slices[alarm.where].series[alarm.signal]

    def ratios(self) -> dict[Signal, float]:
        """Return each signal's evidence over its threshold, in the slice where it is strongest."""
        ratios: dict[Signal, float] = {}
        for state in self.baseline.slices.values():
            for signal, series in state.series.items():
                ratios[signal] = max(ratios.get(signal, 0.0), series.evidence.ratio)
        return ratios

    def successor(self, keeps: Callable[[Slice, Signal], bool] | None = None) -> "DriftDetector":
        """Return a detector that learns anew, except for the series that it `keeps`."""
        if keeps is None:
            return DriftDetector(self.baseline.successor(lambda *_: False))
        return DriftDetector(
            baseline=self.baseline.successor(keeps),
            alarms=[alarm for alarm in self.alarms if keeps(*alarm)],
            last_seen=self.last_seen,
            log=deepcopy(self.log),
            definitions=self.definitions,
        )

    def add(self, seen: Observation, context: DriftContext) -> None:
        hour = hour_number(seen.at)
        self._add_to(WHOLE, self.baseline.whole, seen, hour, context)
        for where in seen.slices:
            if state := self._find_or_admit(where, context):
                self._add_to(where, state, seen, hour, context)
        for alarm in list(self.alarms):
            if self.baseline.slices[alarm.where].is_gone(self.count):
                self._end(alarm)
            elif not self.series_of(alarm).evidence.recovery:
                self.log.extend(alarm.signal, hour)

    def note_alarm(self, alarm: Alarm, at: float) -> None:
        """Record that a test has alarmed. A slice then gets a rhythm, in case that is why."""
        series = self.series_of(alarm)
        if alarm.signal.is_style and not any(each.signal.is_style for each in self.alarms):
            self.first_alarm = self.count
        since = hour_number(series.evidence.run_since)
        self.log.begin(alarm.signal, since, hour_number(at), self._alarmed_signals())
        self.alarms.append(alarm)
        if series.rhythm:
            return
        if self._slice_rhythms() < limits.SLICE_RHYTHMS.most:
            series.rhythm = Rhythm()
        else:
            limits.SLICE_RHYTHMS.reached()

    def reset_tests(self) -> None:
        """Reset the tests, so that an incident's results start no other and join no baseline."""
        self.alarms.clear()
        self.next_fit = min(self.next_fit, self.first_fit)  # It may have been a rhythm.
        for state in self.baseline.slices.values():
            state.batch = []
            for series in state.series.values():
                series.evidence.reset()
                series.drop_unlearnt()

    def discount(self, subject: Subject, open_subjects: set[Subject]) -> None:
        """Drop the evidence that a new subject's results have left in the other slices' tests."""
        for where, state in self.baseline.slices.items():
            families = [f for f in subject.covers if Subject(f, where) not in open_subjects]
            if subject.overlaps(where):
                self._start_over(where, families)
                state.batch = [each.excused_for(families) for each in state.batch]

    def release(self, subject: Subject) -> None:
        """End a subject's alarms, so that its results start no other and join no baseline."""
        self.next_fit = min(self.next_fit, self.first_fit)  # It may have been a rhythm.
        for state in self.baseline.slices.values():
            for series in state.series.values():
                if series.is_armed:
                    series.drop_unlearnt()
        if state_of_subject := self.baseline.slices.get(subject.where):
            self._start_over(subject.where, [subject.family])
            batch = state_of_subject.batch
            state_of_subject.batch = [each.excused_for(subject.covers) for each in batch]

    def _start_over(self, where: Slice, families: list[Family]) -> None:
        for signal, series in self.baseline.slices[where].series.items():
            if family_of(signal) in families:
                series.evidence.reset()
                series.drop_unlearnt()
        self.alarms = [
            alarm
            for alarm in self.alarms
            if alarm.where != where or alarm.subject.family not in families
        ]

    def _end(self, alarm: Alarm) -> None:
        self.series_of(alarm).evidence.reset()
        self.alarms.remove(alarm)

    def _alarmed_signals(self) -> list[Signal]:
        return [alarm.signal for alarm in self.alarms]

    def _slice_rhythms(self) -> int:
        states = [state for where, state in self.baseline.slices.items() if where != WHOLE]
        return sum(1 for state in states for series in state.series.values() if series.rhythm)

    def _find_or_admit(self, where: Slice, context: DriftContext) -> SliceState | None:
        state = self.baseline.slices.get(where)
        if state and state.count >= SLICE_WARM_UP:
            return state
        alarmed = {alarm.where for alarm in self.alarms}
        if state and (where in alarmed or not self._was_only_tried(where, state)):
            return state
        self.baseline.slices.pop(where, None)
        return self.baseline.admit(where, alarmed, context)

    def _was_only_tried(self, where: Slice, state: SliceState) -> bool:
        """Say whether a slice that never had a baseline is back, and so should count as new."""
        if state.new or where.is_theme or not self.baseline.is_armed:
            return False
        return state.count > 1 and state.is_gone(self.count)

    def _add_to(
        self, where: Slice, state: SliceState, seen: Observation, hour: int, context: DriftContext
    ) -> None:
        boost = context.boosts.get(where, 1) if context.boosts else 1
        weight = state.scale.relative(seen.weight * boost)
        state.note_result(self.count, boost)
        failed = seen.values[FAIL]
        values = PackedFloats({FAIL: failed}) if where.is_theme else seen.values
        excused = _excused_in(where, context)
        state.batch.append(Pending(weight, values, context.muted, hour, excused))
        if hour != state.hour:
            self.baseline.begin_hour(where, hour, context)
        series = state.series[FAIL]
        if FAIL not in context.muted or series.evidence.alarmed:
            weight *= context.trust.get(FAIL, 1.0)
            total = weight * (failed - series.shift.usual)
            if Family.QUALITY in excused:
                weight, total = self._stand_in(where, FAIL, weight)
            self._test(where, FAIL, series, 1, weight, total, seen.at, context)
        if state.count % BATCH:
            return
        self._add_batch(where, state, seen.at, context)
        if where == WHOLE and hour >= self.next_fit:
            self._learn_rhythms(hour, context)
        if state.count >= state.next_block:
            self.baseline.learn_block(where, {alarm.subject for alarm in self.alarms}, context)

    def _add_batch(self, where: Slice, state: SliceState, at: float, context: DriftContext) -> None:
        batch = Batch(state.batch)
        state.batch = []
        for signal in batch.signals():
            if signal not in state.series:
                if len(state.series) >= limits.CRITERIA.most + OTHER_SIGNALS:
                    limits.CRITERIA.reached()
                    continue
                state.series[signal] = Series()
            self._add_column(where, signal, batch, at, context)

    def _add_column(
        self, where: Slice, signal: Signal, batch: Batch, at: float, context: DriftContext
    ) -> None:
        """Let one signal's series learn from a batch, and test it."""
        series = self.baseline.slices[where].series[signal]
        column = batch.column(signal)
        trust = context.trust.get(signal, 1.0)
        if where == WHOLE and not series.rhythm:
            series.rhythm = Rhythm()
        if series.rhythm:
            for hour, places, _ in batch.hours:
                series.rhythm.record(
                    hour, trust * sum(column.weights[places]), trust * sum(column.totals[places])
                )
        shift = self.baseline.mean_shift(where, signal, batch.hours)
        weights, totals, squares = batch.unexcused(signal, column)
        weight = sum(weights)
        total = sum(totals)
        series.filling.add(weight, total, squares, less=shift.usual)
        if signal == FAIL:
            return  # It was tested result by result.
        left_out = sum(column.weights) - weight
        if not series.evidence.alarmed:
            weight = batch.unmuted_sum(signal, weights)
            total = batch.unmuted_sum(signal, totals)
        self.baseline.set_shift(where, signal, shift, context)
        total -= weight * shift.usual
        if left_out:
            more_weight, more_total = self._stand_in(where, signal, left_out)
            weight += more_weight
            total += more_total
        self._test(where, signal, series, batch.size, weight * trust, total * trust, at, context)

    def _stand_in(self, where: Slice, signal: Signal, weight: float) -> tuple[float, float]:
        """Return the weight and total that replace results which another slice's incident has.

        They count as normal, which keeps the mix of traffic as the baseline knows it. But they
        are no evidence of a recovery.
        """
        series = self.baseline.slices[where].series[signal]
        lead = self._usual_lead(where, signal)
        if series.evidence.alarmed or not series.is_armed:
            return 0.0, -weight * lead
        return weight, weight * (series.baseline.mean - lead)

    def _usual_lead(self, where: Slice, signal: Signal) -> float:
        """Return how much better than the app the alarmed slices usually are, at the most."""
        whole = self.baseline.learnt_series(WHOLE, signal)
        lead = 0.0
        for alarm in self.alarms:
            own = self.baseline.learnt_series(alarm.where, signal)
            if whole and own and alarm.where != where and family_of(signal) in alarm.subject.covers:
                lead = max(lead, whole.baseline.mean - own.baseline.mean)
        return lead

    def _test(
        self,
        where: Slice,
        signal: Signal,
        series: Series,
        count: int,
        weight: float,
        total: float,
        at: float,
        context: DriftContext,
    ) -> None:
        """Add `count` results to the test for a rise, or while it is alarmed, for a recovery."""
        if not series.evidence.alarmed:
            if series.evidence.lines and series.evidence.add(count, weight, total, at):
                self.note_alarm(Alarm(where, signal), at)
            return
        if not series.recover(signal, weight, total, context, 1 / self.baseline.slices[where].gap):
            return
        self.alarms.remove(Alarm(where, signal))
        if where == WHOLE:  # A small slice would take long to show the same.
            for alarm in self.alarms:
                if alarm.signal == signal:
                    self.series_of(alarm).evidence.recovery += _SLICE_CREDIT

    def _learn_rhythms(self, hour: int, context: DriftContext) -> None:
        """Fit the rhythms again: once a day, and when an incident has ended."""
        is_first_batch = not self.next_fit
        self.next_fit = hour + DAY_HOURS
        self.first_fit = self.first_fit or self.next_fit
        if is_first_batch:
            return
        for where, state in self.baseline.slices.items():
            state.hour = -1
            for signal, series in state.series.items():
                if not series.rhythm or series.baseline.weight < MIN_BASELINE:
                    continue
                alarms = self.log.hours_for(signal, self._alarmed_signals())
                level = series.learn_rhythm(signal, hour, alarms, context, is_whole=where == WHOLE)
                if level and where == WHOLE:
                    self._follow(signal, level, hour)
            armed = [signal for signal, series in state.series.items() if series.is_armed]
            self.baseline.arm(where, armed, context)

    def _follow(self, signal: Signal, level: LearntLevel, hour: int) -> None:
        """End the alarms that the app's rhythm now explains, and let the slices follow a fix."""
        for where, state in self.baseline.slices.items():
            # A new slice that is bad on the second day as well is no rhythm.
            if hour in level.explained and not state.new and Alarm(where, signal) in self.alarms:
                self._end(Alarm(where, signal))
            series = state.series.get(signal)
            if series and level.fixed and where != WHOLE:
                series.baseline = series.baseline.faded(_AFTER_FIX)
        self.log.forget(signal, level.explained, self._alarmed_signals())


def _excused_in(where: Slice, context: DriftContext) -> tuple[Family, ...]:
    """List the families in which a slice leaves this result to an incident elsewhere."""
    if not context.accounted:
        return ()
    accounted = context.accounted.items()
    return tuple(family for family, own in accounted if Subject(family, where) not in own)
