"""A signal is a number that is watched, such as the fail rate or one criterion.

Every signal lies between 0 and 1 and alarms when it rises. So a criterion is watched as
1 - score, and what may alarm in either direction is watched twice, once mirrored.
"""

import math
from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic_core import CoreSchema

from monitor.common.text import one_line, shorten
from monitor.model.stored import stored_as_text

# Length is on a log scale, where 0.02 is about a fifth. A few characters more are no change.
_SHORT = 50
_LOG_RANGE = 10
_MIRROR_MARK = "-"  # In storage, before the name of a mirrored signal.
_REMEMBERED = 4096


class Measure(StrEnum):
    """What a signal measures. The values are the names that alerts and metrics use."""

    FAIL = "fail_rate"
    CRITERION = "criterion"
    REFUSAL = "refusal_rate"
    LENGTH = "output_length"
    ERRORS = "error_rate"
    NO_CONTEXT = "no_context_rate"
    OVER_LIMIT = "over_limit"
    """The fail rate, measured from `max_fail_rate` rather than from its own mean."""


_RATES = frozenset({Measure.FAIL, Measure.REFUSAL, Measure.ERRORS, Measure.NO_CONTEXT})
_STYLES = frozenset({Measure.REFUSAL, Measure.LENGTH})


class Signal(NamedTuple):
    measure: Measure
    criterion: str = ""
    mirrored: bool = False
    """It is watched as 1 - its value, so that it alarms on a fall."""

    @property
    def is_rate(self) -> bool:
        """Whether each of its values is 0 or 1."""
        return self.measure in _RATES

    @property
    def is_style(self) -> bool:
        """Whether it says how the answers are written and not how good they are, so only warns."""
        return self.measure in _STYLES

    @property
    def is_criterion(self) -> bool:
        return self.measure is Measure.CRITERION

    @property
    def name(self) -> str:
        """Its name in `Alert.signal` and in metrics, which is the same in both directions."""
        return f"criterion:{self.criterion}" if self.is_criterion else self.measure.value

    @property
    def title(self) -> str:
        if self.is_criterion:
            return f"criterion {one_line(self.criterion, 40)}"
        if self.measure is Measure.NO_CONTEXT:
            return "share of records with no context"
        return self.name.replace("_", " ")

    def shown(self, value: float) -> float:
        """Convert a value to the unit that people know: a rate, a score, or characters."""
        if self.mirrored or self.is_criterion:
            value = 1 - value
        if self.measure is Measure.LENGTH:
            return float(max(0, round(math.exp(value * _LOG_RANGE) - _SHORT)))
        return round(value, 4)

    def watched(self, shown: float) -> float:
        """Convert a value in the unit that people know to the scale on which it is tested."""
        value = watched_length(shown) if self.measure is Measure.LENGTH else shown
        return 1 - value if self.mirrored or self.is_criterion else value

    def in_words(self, shown: float) -> str:
        """Format a shown value with its unit."""
        if self.is_criterion:
            return f"{shown:.2f}"
        if self.measure is Measure.LENGTH:
            return f"{shown:,.0f} characters"
        return f"{shown:.1%}" if 0 < shown < 0.095 else f"{shown:.0%}"

    def move_in_words(self, before: float, after: float) -> str:
        """Describe a move between two watched values, as in "fail rate rose from 4% to 26%"."""
        old = self.shown(before)
        new = self.shown(after)
        verb = "rose" if new > old else "fell"
        return f"{self.title} {verb} from {self.in_words(old)} to {self.in_words(new)}"

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> CoreSchema:
        return stored_as_text(cls, _from_stored, _to_stored)


FAIL = Signal(Measure.FAIL)
MORE_REFUSALS = Signal(Measure.REFUSAL)
FEWER_REFUSALS = Signal(Measure.REFUSAL, mirrored=True)
LONGER = Signal(Measure.LENGTH)
SHORTER = Signal(Measure.LENGTH, mirrored=True)
ERRORS = Signal(Measure.ERRORS)
NO_CONTEXT = Signal(Measure.NO_CONTEXT)
OVER_LIMIT = Signal(Measure.OVER_LIMIT)
STYLE = (MORE_REFUSALS, FEWER_REFUSALS, LONGER, SHORTER)
PIPELINE = (ERRORS, NO_CONTEXT)
"""The faults that the judge can't see."""


@lru_cache(_REMEMBERED)
def criterion(name: str) -> Signal:
    return Signal(Measure.CRITERION, shorten(name))


def watched_length(characters: float) -> float:
    return min(1.0, math.log(_SHORT + max(0, characters)) / _LOG_RANGE)


def signal_named(name: str) -> Signal | None:
    """Return the signal that has this public name, or None if it is no signal of results."""
    measure, _, criterion_name = name.partition(":")
    try:
        return Signal(Measure(measure), criterion_name)
    except ValueError:
        return None


@lru_cache(_REMEMBERED)
def _to_stored(signal: Signal) -> str:
    return _MIRROR_MARK + signal.name if signal.mirrored else signal.name


@lru_cache(_REMEMBERED)
def _from_stored(text: str) -> Signal:
    signal = signal_named(text.removeprefix(_MIRROR_MARK))
    if signal is None:
        raise ValueError("no signal has this name")
    return signal._replace(mirrored=text.startswith(_MIRROR_MARK))
