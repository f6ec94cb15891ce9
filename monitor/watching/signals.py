"""Turns a Result into signals, the numbers that are watched.

Every signal lies between 0 and 1 and alarms when it rises. So a criterion is watched as
1 - score, and what may alarm in either direction is watched twice, once mirrored.
"""

import math
import sys
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from monitor.common.refusals import is_refusal
from monitor.common.text import one_line
from monitor.messages import Example, Result
from monitor.watching.packed import PackedFloats

FAIL = "fail_rate"
CRITERION = "criterion:"
CONVERSATION = "conversation:"  # It begins the signal of an alert about whole conversations.
REFUSAL = "refusal_rate"
LENGTH = "output_length"
_FEWER_REFUSALS = f"-{REFUSAL}"
_SHORTER = f"-{LENGTH}"
STYLE = frozenset({REFUSAL, _FEWER_REFUSALS, LENGTH, _SHORTER})  # These only warn.
ERRORS, NO_CONTEXT = PIPELINE = ("error_rate", "no_context_rate")  # The judge can't see these.
MAX_CRITERIA = 16  # Later criteria are not watched, which bounds an app's memory.
MAX_SIGNALS = 1 + MAX_CRITERIA + len(STYLE) + len(PIPELINE)

_THEME = "theme\x1f"  # It begins a theme's slice, with its id. A tag may be called theme too.

# Length is on a log scale, where 0.02 is about a fifth. A few characters more are no change.
_SHORT = 50
_LOG_RANGE = 10


@dataclass(slots=True)
class Observation:
    at: float
    judging: str  # The rubric version and the judge. Scores are comparable only within one.
    weight: float  # How many outputs this result stands for: 1 / its sampling probability.
    values: Mapping[str, float]
    slices: list[str]

    def shrink(self) -> None:
        """Trade speed for memory, once the tests have had the values."""
        if isinstance(self.values, dict):
            self.values = PackedFloats(self.values)
            self.weight, self.slices = _shared(self.weight, *self.slices)


@lru_cache(1024)
def _shared(weight: float, *slices: str) -> tuple[float, list[str]]:
    """Return one copy for all the observations that are alike in these. None of them changes it."""
    return weight, list(slices)


class Excerpt(NamedTuple):
    """Holds what an alert shows of a result."""

    result_id: str
    record_id: str
    trace_id: str | None
    feedback: str
    score: float

    def as_example(self) -> Example:
        return Example(
            result_id=self.result_id,
            record_id=self.record_id,
            trace_id=self.trace_id,
            feedback_text=self.feedback,
        )


def observation_of(result: Result, at: float, tags: list[str]) -> Observation:
    record = result.record
    values = {FAIL: float(result.review_result == "fail")}
    for name, criterion in islice(result.criteria.items(), MAX_CRITERIA):
        values[CRITERION + name[:100]] = 1 - criterion.score
    refused = is_refusal(record.output) if result.refused is None else result.refused
    characters = len(record.output) if result.output_length is None else result.output_length
    length = min(1.0, math.log(_SHORT + max(0, characters)) / _LOG_RANGE)
    values[REFUSAL], values[_FEWER_REFUSALS] = float(refused), 1.0 - refused
    values[LENGTH], values[_SHORTER] = length, 1 - length
    values[ERRORS] = float(bool(record.errors))
    if (has_context := _has_context(result)) is not None:
        values[NO_CONTEXT] = float(not has_context)
    slices = [f"model\n{shorten(record.model)}"] if record.model else []
    for tag in tags:
        if tag in record.tags:
            slices.append(f"{tag}\n{shorten(record.tags[tag])}")
    if theme := result.theme:
        slices.append(sys.intern(f"{_THEME}{one_line(theme.id, 40)}\n{shorten(theme.name)}"))
    weight = 1 / max(result.sampling.probability, 1e-6)
    return Observation(at, judging_of(result), weight, values, slices)


def _has_context(result: Result) -> bool | None:
    """Say whether the record had context. An older Result that lost its text can't tell."""
    if result.has_context is not None:
        return result.has_context
    record = result.record
    if result.trimmed or (record.input is None and not record.output):
        return None
    return any(map(str.strip, record.context))


def judging_of(result: Result) -> str:
    # A second judge takes only the borderline records, which are no population of their own.
    judge = result.opinions[0] if result.opinions else result.judge
    return shorten(f"{result.rubric.version} {judge.model if judge else ''}")


def excerpt_of(result: Result) -> Excerpt:
    record = result.record
    trace_id = record.trace_id and record.trace_id[:200]
    feedback = result.feedback_text[:500]
    return Excerpt(result.id[:200], record.id[:200], trace_id, feedback, result.score or 0.0)


def shorten(name: str) -> str:
    """Cut a name to 100 characters, with a checksum so that different names stay different."""
    return name if len(name) <= 100 else f"{name[:91]}…{zlib.crc32(name.encode()):08x}"


def slice_parts(key: str) -> tuple[str, str]:
    """Return a slice's dimension and value, such as ("model", "m-2")."""
    dimension, _, value = key.partition("\n")
    return "theme" if is_theme(key) else dimension, value


def is_theme(key: str) -> bool:
    return key.startswith(_THEME)


def slice_title(key: str) -> str:
    if is_theme(key):
        return f'theme "{one_line(slice_parts(key)[1], 60)}"'
    return " ".join(one_line(part, 60) for part in slice_parts(key))


def is_rate(signal: str) -> bool:
    """Say whether each of a signal's values is 0 or 1."""
    return signal.endswith("_rate") and not signal.startswith(CRITERION)


def public_name(signal: str) -> str:
    return signal.removeprefix("-")


def public_value(signal: str, value: float) -> float:
    """Convert a value to the unit that people know: a rate, a score, or characters."""
    if signal.startswith(("-", CRITERION)):
        value = 1 - value
    if public_name(signal) == LENGTH:
        return float(max(0, round(math.exp(value * _LOG_RANGE) - _SHORT)))
    return round(value, 4)


def internal_value(signal: str, shown: float) -> float:
    """Convert a public value back to the scale on which the signal is tested."""
    value = math.log(_SHORT + shown) / _LOG_RANGE if public_name(signal) == LENGTH else shown
    return 1 - value if signal.startswith(("-", CRITERION)) else value


def title(signal: str) -> str:
    if signal.startswith(CRITERION):
        return f"criterion {one_line(signal.removeprefix(CRITERION), 40)}"
    if signal == NO_CONTEXT:
        return "share of records with no context"
    return public_name(signal).replace("_", " ")


def in_words(signal: str, shown: float) -> str:
    """Format a public value with its unit."""
    if signal.startswith(CRITERION):
        return f"{shown:.2f}"
    if public_name(signal) == LENGTH:
        return f"{shown:,.0f} characters"
    return f"{shown:.1%}" if 0 < shown < 0.095 else f"{shown:.0%}"
