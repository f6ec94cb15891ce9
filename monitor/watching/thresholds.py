"""Shares an app's allowance of false alarms among its drift tests."""

from collections.abc import Mapping

from monitor.watching.series import DriftContext
from monitor.watching.signals import FAIL, PIPELINE, STYLE, is_theme
from monitor.watching.slices import WHOLE, Slice

DAYS_PER_MONTH = 30
_MIN_PER_MONTH = 100_000  # Thresholds assume this much traffic, as a short file can't tell.
# How the false alarms are split among the signals, and between the whole app and its slices.
_FAIL_SHARE = 0.72
_CRITERIA_SHARE = 0.18
_STYLE_SHARE = 0.05
_PIPELINE_SHARE = 0.05
_WHOLE_SHARE = 0.8
_SLICES_SHARE = 0.2
_THEMES_SHARE = 0.3  # Taken off the top, where there are themes. Only their fail rate is tested.


def results_per_month(per_day: float) -> float:
    return max(_MIN_PER_MONTH, DAYS_PER_MONTH * per_day)


def threshold(slices: Mapping[str, Slice], key: str, signal: str, context: DriftContext) -> float:
    """Return the results in a month divided by this test's share of the month's false alarms.

    The shares add up to 1 (a Bonferroni split). A result is in only one slice of each
    dimension, so those slices have one share between them.
    """
    if signal == FAIL:
        share = _FAIL_SHARE
    elif signal in STYLE:
        share = _STYLE_SHARE / len(STYLE)
    elif signal in PIPELINE:
        share = _PIPELINE_SHARE / len(PIPELINE)
    else:
        criteria = len(slices[WHOLE].series) - len(STYLE) - len(PIPELINE) - 1
        share = _CRITERIA_SHARE / max(1, criteria)
    share *= _WHOLE_SHARE if key == WHOLE else _SLICES_SHARE / (1 + len(context.settings.tags))
    if any(map(is_theme, slices)):
        share = _THEMES_SHARE if is_theme(key) else share * (1 - _THEMES_SHARE)
    return results_per_month(context.per_day) / (context.settings.false_alarms_per_month * share)
