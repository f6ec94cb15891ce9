"""Shares an app's allowance of false alarms among its drift tests."""

from collections.abc import Iterable
from typing import NamedTuple

from monitor.common.clock import MONTH_DAYS
from monitor.model.signals import FAIL, PIPELINE, STYLE, Signal
from monitor.model.slices import WHOLE, Slice, SliceKind
from monitor.watching.baseline.series import DriftContext

_MIN_PER_MONTH = 100_000  # Thresholds assume this much traffic, as a short file can't tell.
# How the false alarms are split among the signals, and between the whole app and its slices.
_FAIL_SHARE = 0.72
_CRITERIA_SHARE = 0.18
_STYLE_SHARE = 0.05
_PIPELINE_SHARE = 0.05
_WHOLE_SHARE = 0.8
_SLICES_SHARE = 0.2
_THEMES_SHARE = 0.3  # Taken off the top, where there are themes. Only their fail rate is tested.
OTHER_SIGNALS = 1 + len(STYLE) + len(PIPELINE)
"""The number of signals beside the criteria."""


def results_per_month(per_day: float) -> float:
    return max(_MIN_PER_MONTH, MONTH_DAYS * per_day)


class Allowance(NamedTuple):
    """The tests that share an app's false alarms. A tag that it never logs takes no share."""

    criteria: int = 0
    tags: int = 0
    has_themes: bool = False

    @classmethod
    def of(cls, slices: Iterable[Slice], signals: int) -> "Allowance":
        dimensions = {(where.kind, where.dimension) for where in slices}
        kinds = [kind for kind, _ in dimensions]
        return cls(signals - OTHER_SIGNALS, kinds.count(SliceKind.TAG), SliceKind.THEME in kinds)

    def threshold(self, where: Slice, signal: Signal, context: DriftContext) -> float:
        """Return the results in a month divided by this test's share of its false alarms."""
        allowed = context.settings.false_alarms_per_month * self._share(where, signal)
        return results_per_month(context.per_day) / allowed

    def _share(self, where: Slice, signal: Signal) -> float:
        """The shares add up to 1 (a Bonferroni split).

        A result is in only one slice of each dimension, so those slices have one share together.
        """
        if where.is_theme:
            return _THEMES_SHARE
        share = self._share_of_signal(signal)
        share *= _WHOLE_SHARE if where == WHOLE else _SLICES_SHARE / (1 + self.tags)
        return share * (1 - _THEMES_SHARE) if self.has_themes else share

    def _share_of_signal(self, signal: Signal) -> float:
        if signal == FAIL:
            return _FAIL_SHARE
        if signal.is_style:
            return _STYLE_SHARE / len(STYLE)
        if signal in PIPELINE:
            return _PIPELINE_SHARE / len(PIPELINE)
        return _CRITERIA_SHARE / max(1, self.criteria)
