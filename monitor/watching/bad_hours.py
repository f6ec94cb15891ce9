"""Announces hours that are learnt as usually bad, since a rhythm may be a nightly fault."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby
from statistics import fmean, median

from monitor.messages import Alert, stable_id
from monitor.watching import signals
from monitor.watching.drift import DriftDetector
from monitor.watching.rhythm import Rhythm
from monitor.watching.seasonality import DAY
from monitor.watching.slices import WHOLE

SIGNAL = "daily_rhythm"


@dataclass(slots=True)
class BadHours:
    announced: list[int] = field(default_factory=list)  # Hours of the day in UTC.
    checked: int = 0  # The detector's `next_fit` at the last look.

    def announce(self, app: str, drift: DriftDetector, at: float) -> list[Alert]:
        """Return a notice of any new bad hours. It is no incident, so it resolves at once."""
        self.checked = drift.next_fit
        for signal in (signals.FAIL, *signals.PIPELINE):
            series = drift.slices[WHOLE].series.get(signal)
            if not (series and (rhythm := series.rhythm) and rhythm.bad_hours):
                continue
            # A stretch that touches an announced hour has only grown, or moved with the clocks.
            for stretch in _stretches(rhythm.bad_hours):
                near = {(hour + step) % DAY for hour in stretch for step in (-1, 0, 1)}
                is_news = near.isdisjoint(self.announced)
                self.announced = sorted({*self.announced, *stretch})
                if is_news:
                    self.announced = sorted({*self.announced, *rhythm.bad_hours})
                    notice = _notice(app, signal, rhythm, datetime.fromtimestamp(at, UTC))
                    return [notice, notice.model_copy(update={"status": "resolved"})]
        return []


def _stretches(hours: list[int]) -> list[list[int]]:
    """Group hours of the day into consecutive stretches, which may run past midnight."""
    start = next(hour for hour in range(DAY) if hour not in hours)
    day = ((start + step) % DAY for step in range(DAY))
    return [list(stretch) for is_bad, stretch in groupby(day, hours.__contains__) if is_bad]


def _notice(app: str, signal: str, rhythm: Rhythm, at: datetime) -> Alert:
    levels = [rhythm.level + median(rhythm.shifts[hour::DAY]) for hour in range(DAY)]
    bad = fmean(levels[hour] for hour in rhythm.bad_hours)
    rest = max(0.0, fmean(levels[hour] for hour in range(DAY) if hour not in rhythm.bad_hours))
    when = " and ".join(
        f"from {hours[0]:02}:00 to {(hours[-1] + 1) % DAY:02}:00"
        for hours in _stretches(rhythm.bad_hours)
    )
    return Alert(
        id=stable_id(app, SIGNAL, *rhythm.bad_hours),
        status="firing",
        kind="drift",
        severity="info",
        app=app,
        signal=SIGNAL,
        summary=f"The {signals.title(signal)} is usually {signals.in_words(signal, bad)} {when}"
        f" UTC, against {signals.in_words(signal, rest)} in other hours. Drift alerts now allow"
        " for that, so check that it is not a daily fault.",
        baseline=signals.public_value(signal, rest),
        current=signals.public_value(signal, bad),
        started_at=at,
        at=at,
    )
