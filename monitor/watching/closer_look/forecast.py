"""Estimates how soon a rise in the fail rate would be caught, by running the watcher's own test."""

import random
from statistics import median

from monitor.common.clock import DAY_SECONDS
from monitor.watching.closer_look.look import Limits
from monitor.watching.closer_look.planner import trigger
from monitor.watching.series import DriftContext, Moments, Series
from monitor.watching.settings import DriftSettings
from monitor.watching.signals import FAIL
from monitor.watching.slices import WHOLE
from monitor.watching.thresholds import threshold

BEFORE = 0.1
AFTER = 0.2
_RUNS, _CALM, _MOST_RESULTS = 101, 200, 3000  # The trials, and their results before and after.
_BASELINE_DAYS = 7
_LEAST_BASELINE = 500
_FEEDBACK_SECONDS = 2
_SPENT_BY_NOON = 0.3  # The share of the allowance that false suspicions have taken by then.


def seconds_to_catch(
    outputs_a_day: float, rate: float, settings: DriftSettings, limits: Limits | None
) -> float | None:
    """Return the median time until an alert, for independent outputs. None if none would come."""
    per_day = outputs_a_day * rate
    rng = random.Random(0)
    context = DriftContext(settings, per_day, {}, [], 1.0)
    known = max(_BASELINE_DAYS * per_day, _LEAST_BASELINE)
    series = Series(Moments(known, known * BEFORE, known * BEFORE))
    series.arm(FAIL, context, 1, threshold({}, WHOLE, FAIL, context))
    test = series.evidence
    times = []
    raised = max(rate, limits.rate) if limits else rate
    allowance = max(1.0, limits.max_extra * per_day) if limits else 1.0
    for _ in range(_RUNS):
        test.reset()
        for _ in range(_CALM):
            test.add(1, 1, rng.random() < BEFORE, 0)
        while limits and raised > rate and test.ratio * test.threshold > trigger(0, 0):
            if test.add(1, 1, rng.random() < BEFORE, 0):  # Few outputs come during a false raise.
                test.reset()
        outputs = extra = 0.0
        for _ in range(_MOST_RESULTS):
            spent = _SPENT_BY_NOON + extra / allowance
            is_raised = spent < 1 and test.ratio * test.threshold > trigger(spent, 0.5)
            outputs += 1 / (raised if is_raised else rate)
            extra += is_raised * (1 - rate / raised)
            if test.add(1, 1, rng.random() < AFTER, 0):
                times.append(
                    outputs / outputs_a_day * DAY_SECONDS + _FEEDBACK_SECONDS * bool(extra)
                )
                break
        else:
            return None
    return median(times)
