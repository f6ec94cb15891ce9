"""Compares two sets of verdicts on the same labelled cases."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from monitor.common.stats import Z95, Bounds, Interval
from monitor.messages import Message, Record, stable_id


class PairedAgreement(NamedTuple):
    session: str
    agreed_before: bool
    agreed_after: bool


class AgreementChange(Message):
    """How agreement with the labels moved. A session's cases count as one piece of evidence."""

    cases: int
    before: float
    after: float
    change: Bounds
    fixed: int
    broken: int
    p_value: float
    """The chance of a gain this large if the new verdicts were no better than the old."""


def session_of(record: Record) -> str:
    """Name a record's session. Without one it is its trace, or else all copies of its text."""
    own = record.session_id or record.trace_id
    return stable_id(record.app, own) if own else stable_id(record.input, record.output)


def compare_pairs(pairs: Sequence[PairedAgreement]) -> AgreementChange:
    """Measure the change over at least one pair."""
    sessions: dict[str, list[int]] = defaultdict(list)
    for pair in pairs:
        sessions[pair.session].append(pair.agreed_after - pair.agreed_before)
    gains = [gain for session in sessions.values() for gain in session]
    return AgreementChange(
        cases=len(pairs),
        before=sum(pair.agreed_before for pair in pairs) / len(pairs),
        after=sum(pair.agreed_after for pair in pairs) / len(pairs),
        change=_interval(list(sessions.values())),
        fixed=gains.count(1),
        broken=gains.count(-1),
        p_value=_sign_flip_test([sum(session) for session in sessions.values()]),
    )


def _interval(sessions: list[list[int]]) -> Interval:
    """Return the mean gain's interval, clustered by session.

    Half a case of each kind is added, after Agresti and Min, so that it never has no width.
    """
    total = sum(map(sum, sessions))
    cases = sum(map(len, sessions))
    centre = total / (cases + 2)
    spread = sum((sum(session) - centre * len(session)) ** 2 for session in sessions) + 1
    half = Z95 * math.sqrt(spread) / (cases + 2)
    estimate = total / cases
    low = min(estimate, centre - half)
    high = max(estimate, centre + half)
    return Interval(estimate, max(-1.0, low), min(1.0, high))


def _sign_flip_test(gains: list[int]) -> float:
    """Return the exact chance of at least this total, if each gain could as well be a loss."""
    chances: dict[int, float] = {0: 1.0}
    for gain in filter(None, gains):
        spread: dict[int, float] = defaultdict(float)
        for total, chance in chances.items():
            spread[total + gain] += chance / 2
            spread[total - gain] += chance / 2
        chances = spread
    observed = sum(gains)
    return min(1.0, sum(chance for total, chance in chances.items() if total >= observed))
