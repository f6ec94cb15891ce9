"""Decomposes a signal's hourly history into a level, a daily and a weekly pattern, and a spread.

Each part is kept only if it stands out from the noise, so flat traffic gets a flat fit and loses
no sensitivity. Hours count from the Unix epoch. No time zone is known: the hour at which the
app's own day begins is found from the data.
"""

import math
from dataclasses import dataclass
from itertools import accumulate, cycle
from operator import mul, sub
from statistics import fmean, median, median_low
from typing import NamedTuple

DAY = 24
WEEK = 168
_DISTINCT = 14.0  # The squared z-score at which neighbouring hours differ.
_RECENT = 2 * DAY  # A new nightly pattern is taken from this many hours, without waiting for more.
_Z_WEEKLY_HOUR, _Z_EACH_WEEK = 4.0, 1.5  # For one hour of the week: over all weeks, and in each.
_T_WORSE_WEEKEND = 2.5
_T_BETTER_WEEKEND = 3.5
_T_WEEKDAYS = 4.5
_WEEKENDS = ({5, 6}, {4, 5})  # Monday is 0.
_RUNS_OF_WEEKDAYS = [{(day + n) % 7 for n in range(k)} for k in (1, 2, 3) for day in range(7)]
_MIN_DAY, _MIN_DAY_SHARE = 20, 0.1  # A day counts from this weight, and this share of the median.
_CLIP, _MEDIAN_SQUARE = 9, 0.455  # A squared z-score is cut at the first; its median is the second.
_Z_SPREAD, _FEW_DAYS = 2.5, 2.5  # A spread must be significant, and is widened if days are few.
_MIN_CALM_HOURS, _MOST_DAYS = 6, 0.7  # A daily peak leaves so many hours, on this share of days.
_Z_PEAK, _CALM_SHARE = 4.5, 0.35  # It is this clear, and so little of it is left in those hours.
_ENOUGH_DAYS = 6  # From then on, a few large differences are a change rather than a spread.
_OVERDISPERSED, _MIN_EVENTS = 1.8, 5  # The variance ratio, and events an hour, for hourly spread.
_FEWEST_RISEN, _MOST_RISEN, _Z_RISEN = 3, 14, 3.0  # A lasting rise: its days, and its z-score.
_MIN_VARIANCE = 1e-6


@dataclass(slots=True)
class Hours:
    """Holds the weight and the weighted total of a signal for each of some consecutive hours."""

    first: int  # A midnight in UTC.
    weights: list[float]
    totals: list[float]

    @property
    def mean(self) -> float:
        return sum(self.totals) / sum(self.weights)

    def without(self, left_out: set[int]) -> "Hours":
        kept = Hours(self.first, self.weights[:], self.totals[:])
        for hour in left_out:
            if 0 <= hour - self.first < len(self.weights):
                kept.weights[hour - self.first] = kept.totals[hour - self.first] = 0.0
        return kept

    def minus(self, pattern: list[float]) -> "Hours":
        """Subtract a repeating pattern that is indexed by the hour modulo its length."""
        turn = self.first % len(pattern)
        expected = map(mul, self.weights, cycle(pattern[turn:] + pattern[:turn]))
        return Hours(self.first, self.weights, list(map(sub, self.totals, expected)))

    def minus_day_means(self, day_start: int) -> "Hours":
        totals: list[float] = []
        for start in range(day_start - DAY, len(self.weights), DAY):
            day = slice(max(0, start), start + DAY)
            mean = sum(self.totals[day]) / (sum(self.weights[day]) or 1)
            totals += [
                t - mean * w for w, t in zip(self.weights[day], self.totals[day], strict=True)
            ]
        return Hours(self.first, self.weights, totals)


class Noise(NamedTuple):
    """Gives the variance of one result, which for a rate depends on the rate."""

    level: float
    variance: float | None  # None for a rate.

    def at(self, shift: float = 0.0) -> float:
        rate = self.level + shift
        return max(rate * (1 - rate) if self.variance is None else self.variance, _MIN_VARIANCE)


class Rise(NamedTuple):
    """Describes the latest days, when together they are worse than chance allows."""

    since: int  # The hour at which the first of them began.
    size: float


class Fit(NamedTuple):
    level: float
    daily: list[float]  # By hour of the day, the distance from the level.
    shifts: list[float]  # The same by hour of the week, with all the patterns added up.
    spread: float  # The standard deviation of what the patterns and sampling don't explain.
    rise: Rise | None = None


class _Day(NamedTuple):
    number: int
    weight: float
    mean: float


def weekday(hour: int) -> int:
    return (hour // DAY + 3) % 7


def fit(normal: Hours, plausible: Hours, now: int, variance: float | None) -> Fit:
    """Fit the patterns and the level to the `normal` hours, and the spread to the `plausible`."""
    noise = Noise(normal.mean, variance)
    hours = normal.minus([noise.level])
    day_start = _find_day_start(hours.minus(_hourly_means(hours)))
    # Backfitting, so that a bad day is not taken for a pattern of the hours that it covers.
    rough = _hourly_means(hours)
    centred = hours.minus(rough).minus_day_means(day_start).minus([-shift for shift in rough])
    daily = _segments(centred, noise)
    weekly = _weekly(_days(hours.minus(daily), day_start), noise)
    shifts = [daily[h % DAY] + weekly[weekday(_noon(h, day_start))] for h in range(WEEK)]
    left = hours.minus(shifts).minus_day_means(day_start)
    shifts = list(map(sum, zip(shifts, _weekly_hours(left, noise), strict=True)))
    spread = _day_variance(_days(plausible.minus(shifts), day_start), noise)
    days = _days(normal.minus(shifts), day_start)
    precisions = [1 / (spread + noise.at() / day.weight) for day in days]
    level = fmean([day.mean for day in days], precisions) if days else noise.level
    rise = _lasting_rise(days, precisions, day_start)
    spread += _hour_variance(left, noise)
    recent = _recent_rises(left, now, noise)
    daily = list(map(sum, zip(daily, recent, strict=True)))
    shifts = [shift + recent[hour % DAY] for hour, shift in enumerate(shifts)]
    return Fit(level, daily, shifts, math.sqrt(spread), rise)


def calm_hours_level(span: Hours, noise: Noise) -> float | None:
    """Return the mean of the better hours, if the same hours were worse on each day of a span."""
    means = _segments(span, noise)
    worse = {hour for hour in range(DAY) if means[hour] > (min(means) + max(means)) / 2}
    if not 0 < len(worse) <= DAY - _MIN_CALM_HOURS:
        return None
    every = range(span.first, span.first + len(span.weights))
    peaks = span.without({hour for hour in every if hour % DAY not in worse})
    # Only a return to normal counts. A regression has good hours too, before it begins.
    onset = next((hour for hour, weight in zip(every, peaks.weights, strict=True) if weight), 0)
    calm = span.without({hour for hour in every if hour % DAY in worse or hour < onset})
    if not (sum(calm.weights) and sum(peaks.weights)):
        return None
    error = math.sqrt(sum(noise.at(each.mean) / sum(each.weights) for each in (calm, peaks)))
    if peaks.mean - calm.mean < _Z_PEAK * error or calm.mean > _CALM_SHARE * peaks.mean:
        return None
    day_start = next(hour for hour in range(DAY) if hour not in worse)
    halfway = (calm.mean + peaks.mean) / 2
    days = _days(peaks, day_start)
    recurs = len(days) > 1 and sum(day.mean > halfway for day in days) > _MOST_DAYS * len(days)
    return calm.mean if recurs else None


def _lasting_rise(days: list[_Day], precisions: list[float], day_start: int) -> Rise | None:
    """Find the run of latest days that stands clearest of the earlier ones, if any does."""
    means = [day.mean for day in days]
    found = []
    for count in range(_FEWEST_RISEN, min(_MOST_RISEN, len(days) - _ENOUGH_DAYS) + 1):
        before = fmean(means[:-count], precisions[:-count])
        size = fmean(means[-count:], precisions[-count:]) - before
        error = math.sqrt(1 / sum(precisions[:-count]) + 1 / sum(precisions[-count:]))
        # By the median too, so that one very bad day is no rise.
        if size > _Z_RISEN * error and median_low(means[-count:]) - before > size / 2:
            since = days[-count].number * DAY + (day_start + DAY // 2) % DAY - DAY // 2
            found.append((size / error, Rise(since, size)))
    return max(found)[1] if found else None


def _noon(hour: int, day_start: int) -> int:
    """Return the middle of the app's own day that holds this hour."""
    return hour - (hour - day_start) % DAY + DAY // 2


def _hourly_means(hours: Hours) -> list[float]:
    return [sum(hours.totals[h::DAY]) / (sum(hours.weights[h::DAY]) or 1) for h in range(DAY)]


def _find_day_start(hours: Hours) -> int:
    """Return the hour in UTC at which cutting the history into days explains most of it."""
    weights, totals = ([0.0, *accumulate(each)] for each in (hours.weights, hours.totals))

    def explained(start: int) -> float:
        w, t = ([0.0, *each[start::DAY], each[-1]] for each in (weights, totals))
        days = zip(map(sub, w[1:], w), map(sub, t[1:], t), strict=True)
        return sum([total * total / weight for weight, total in days if weight >= 1])

    return max(range(DAY), key=explained)


def _days(hours: Hours, day_start: int) -> list[_Day]:
    days = []
    for start in range(day_start - DAY, len(hours.weights), DAY):
        day = slice(max(0, start), start + DAY)
        if (weight := sum(hours.weights[day])) >= _MIN_DAY:
            number = (hours.first + start + DAY // 2) // DAY
            days.append(_Day(number, weight, sum(hours.totals[day]) / weight))
    least = _MIN_DAY_SHARE * median([day.weight for day in days] or [0])
    return [day for day in days if day.weight >= least]


def _segments(hours: Hours, noise: Noise) -> list[float]:
    """Return the mean for each hour of the day, pooling neighbours that don't clearly differ."""
    groups = [
        (weight, sum(hours.totals[hour::DAY]), [hour])
        for hour in range(DAY)
        if (weight := sum(hours.weights[hour::DAY]))
    ]

    def contrast(index: int) -> float:
        (w1, t1, _), (w2, t2, _) = groups[index - 1], groups[index]
        # The smaller group's own variance counts too, or three rare events would be a pattern.
        variance = noise.at((t1 + t2) / (w1 + w2)) + noise.at(t1 / w1 if w1 < w2 else t2 / w2)
        return (t1 / w1 - t2 / w2) ** 2 / (variance / 2 * (1 / w1 + 1 / w2))

    contrasts = [contrast(index) for index in range(len(groups))]
    while len(groups) > 1 and (least := min(contrasts)) < _DISTINCT:
        index = contrasts.index(least)
        (w1, t1, first), (w2, t2, second) = groups[index - 1], groups[index]
        groups[index - 1] = (w1 + w2, t1 + t2, first + second)
        del groups[index], contrasts[index]
        for changed in ((index - 1) % len(groups), index % len(groups)):
            contrasts[changed] = contrast(changed)
    means = {hour: total / weight for weight, total, members in groups for hour in members}
    return [means.get(hour, 0.0) if len(groups) > 1 else 0.0 for hour in range(DAY)]


def _recent_rises(left: Hours, now: int, noise: Noise) -> list[float]:
    """Return what the last two days add to the daily pattern, as when the clocks have changed."""
    start = max(0, now - _RECENT - left.first)
    midnight = start - start % DAY
    recent = Hours(left.first + midnight, left.weights[midnight:], left.totals[midnight:])
    means = _segments(recent.without(set(range(recent.first, now - _RECENT))), noise)
    usual = median(means)
    return [max(0.0, mean - usual) for mean in means]


def _weekly(days: list[_Day], noise: Noise) -> list[float]:
    """Return the offset for each weekday, from up to two runs of weekdays that differ."""
    offsets = [0.0] * 7
    spread = _day_variance(days, noise)
    precisions = [1 / (spread + noise.at() / day.weight) for day in days]
    weekdays = [weekday(day.number * DAY) for day in days]
    for _ in range(2 if len(days) > 3 else 0):
        means = [day.mean - offsets[each] for day, each in zip(days, weekdays, strict=True)]
        centre = fmean(means, precisions)
        everything = sum(precisions)
        weights = [0.0] * 7
        totals = [0.0] * 7
        squares = 0.0
        for each, precision, mean in zip(weekdays, precisions, means, strict=True):
            weights[each] += precision
            totals[each] += precision * (mean - centre)
            squares += precision * (mean - centre) ** 2
        sampling = 1 - spread * everything / len(days)  # The least that `squares` is for a day.
        found = []
        for run in _RUNS_OF_WEEKDAYS:
            weight = sum(weights[each] for each in run)
            total = sum(totals[each] for each in run)
            if not 0 < weight < everything * 0.99:
                continue
            size = total / weight / (1 - weight / everything)
            t_squared = size * total / max((squares - size * total) / (len(days) - 2), sampling)
            least = _T_WORSE_WEEKEND if size > 0 else _T_BETTER_WEEKEND
            if run not in _WEEKENDS:
                least = _T_WEEKDAYS if min(map(weekdays.count, run)) > 1 else math.inf
            if t_squared > least**2:
                found.append((t_squared, run == _WEEKENDS[0], size, weight / everything, run))
        if not found:
            break
        _, _, size, share, run = max(found)
        offsets = [offset + size * ((each in run) - share) for each, offset in enumerate(offsets)]
    return offsets


def _weekly_hours(left: Hours, noise: Noise) -> list[float]:
    """Return the rise in each single hour that was bad in every week, as with a weekly job."""
    rises = [0.0] * WEEK
    for index in range(WEEK if len(left.weights) > WEEK else 0):
        if (total := sum(totals := left.totals[index::WEEK])) <= 0:
            continue
        weight = sum(weights := left.weights[index::WEEK])
        variance = noise.at(total / weight / 2)
        if total > _Z_WEEKLY_HOUR * math.sqrt(variance * weight):
            scores = [
                t / math.sqrt(variance * w) for w, t in zip(weights, totals, strict=True) if w
            ]
            if len(scores) > 1 and min(scores[-2:]) > _Z_EACH_WEEK:
                rises[(left.first + index) % WEEK] = total / weight
    return rises


def _day_variance(days: list[_Day], noise: Noise) -> float:
    """Return the variance between days beyond sampling error.

    It comes from clipped differences between nearby days, to which a lasting change adds little.
    """
    if (count := len(days) - 1) < 2:
        return 0.0
    lags = range(1, min(3, 1 + count // _ENOUGH_DAYS) + 1)
    pairs = [pair for lag in lags for pair in zip(days, days[lag:], strict=False)]
    squares = [(first.mean - second.mean) ** 2 for first, second in pairs]
    sampling = noise.at() * fmean([1 / a.weight + 1 / b.weight for a, b in pairs])
    most = _CLIP * max(median_low(squares) / _MEDIAN_SQUARE, sampling)
    observed = fmean([min(square, most) for square in squares])
    typical = fmean([square for square in squares if square < most])
    if (typical if count >= _ENOUGH_DAYS else observed) < sampling * (
        1 + _Z_SPREAD * math.sqrt(3 / count)
    ):
        return 0.0
    return (observed - sampling) / 2 * (1 + _FEW_DAYS / max(count, 4)) ** 2


def _hour_variance(left: Hours, noise: Noise) -> float:
    """Return the variance between hours beyond sampling error, which only heavy traffic shows."""
    least = _MIN_EVENTS / noise.at() if noise.variance is None else _MIN_DAY
    busy = [(w, t * t / w) for w, t in zip(left.weights, left.totals, strict=True) if w >= least]
    if len(busy) < 3 * DAY:
        return 0.0
    ratio = median([square for _, square in busy]) / _MEDIAN_SQUARE / noise.at()
    typical = median([weight for weight, _ in busy])
    return (ratio - 1) * noise.at() / typical if ratio > _OVERDISPERSED else 0.0
