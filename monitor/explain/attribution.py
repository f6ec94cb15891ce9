"""Puts together the account of a change: which signal leads, where it moved, and in words."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from monitor.explain.culprits import find_grown_slice, find_suspects
from monitor.explain.normal import Normal, compare
from monitor.explain.onset import Onset, debiased, divergence, onset_within
from monitor.model.observation import Change, Observation
from monitor.model.signals import FAIL, Signal
from monitor.model.slices import WHOLE, Slice

_MAX_ALSO_MOVED = 5
# The z-scores at which another signal, the fail rate and the whole app have moved.
_Z_SIGNAL = 3.5
_Z_FAIL = 3
_Z_WHOLE = 2


class Attribution(NamedTuple):
    change: Change
    suspects: list[Slice]
    headline: str
    details: str = ""


def attribute(
    onset: Onset,
    latest: list[Observation],
    normal: Normal,
    signals: Iterable[Signal],
    trust: Mapping[Signal, float],
) -> Attribution:
    """Explain the change that tipped a test, and measure it in the slice that it is in.

    `latest` are all the results at hand, and `signals` the others that might have moved.
    """
    rows = onset.rows
    where = onset.change.where
    change = _led_by_fail_rate(onset.change, normal, [row for row in rows if row.is_in(where)])
    suspects = find_suspects(normal, rows, change.signal, trust.get(change.signal, 1.0))
    if where != WHOLE and where not in suspects:
        whole = compare(normal, WHOLE, rows, change.signal)
        if whole.z_score >= _Z_WHOLE and not where.is_theme:
            change = change._replace(where=WHOLE, before=whole.before, after=whole.after)
        else:
            suspects.insert(0, where)
    if suspects:
        main = max(suspects, key=lambda each: (_fit(normal, each, rows, change.signal), each))
        suspects = [main, *(each for each in suspects if each != main)]
        change, rows = _measured_in(main, Onset(change, rows), latest, normal)
    return described(Onset(change, rows), suspects, normal, signals)


def described(
    onset: Onset, suspects: list[Slice], normal: Normal, signals: Iterable[Signal]
) -> Attribution:
    """Put a change into words. If it has suspects, it is measured in the first."""
    change = debiased(onset.change, onset.rows)
    inside = [row for row in onset.rows if row.is_in(change.where)]
    also_moved = [
        signal.title
        for signal in signals
        if signal != change.signal
        and compare(normal, change.where, inside, signal).z_score >= _Z_SIGNAL
    ]
    details = f"Also moved: {', '.join(also_moved[:_MAX_ALSO_MOVED])}." if also_moved else ""
    return Attribution(change, suspects, _headline(change, suspects, normal, onset.rows), details)


def _fit(normal: Normal, where: Slice, rows: list[Observation], signal: Signal) -> float:
    """Return the log likelihood ratio that the change is in this slice alone."""
    own = compare(normal, where, [row for row in rows if row.is_in(where)], signal)
    return own.size * divergence(own.after, own.before)


def _measured_in(where: Slice, onset: Onset, latest: list[Observation], normal: Normal) -> Onset:
    change = onset.change
    own = compare(normal, where, [row for row in onset.rows if row.is_in(where)], change.signal)
    if not own.size:
        return onset
    if change.since < latest[0].at:  # The rows can't date it.
        if change.where != where:
            change = change._replace(where=where, before=own.before, after=own.after)
        return Onset(change, onset.rows)
    return onset_within(latest, change.signal, where, own.before, is_new=normal.is_new(where))


def _led_by_fail_rate(change: Change, normal: Normal, inside: list[Observation]) -> Change:
    """The fail rate leads whenever it moved too, whichever test happened to be first."""
    if change.signal == FAIL or change.signal.is_style:
        return change
    fail = compare(normal, change.where, inside, FAIL)
    if fail.z_score < _Z_FAIL:
        return change
    return change._replace(signal=FAIL, before=fail.before, after=fail.after)


def _headline(
    change: Change, suspects: list[Slice], normal: Normal, rows: list[Observation]
) -> str:
    def named(where: Slice) -> str:
        return f"the new {where.title}" if normal.is_new(where) else where.title

    words = change.signal.move_in_words(change.before, change.after)
    others = " and ".join(named(each) for each in suspects if each != change.where)
    if change.where != WHOLE:
        words += f" on {named(change.where)}"
        if others:
            words += f", and on {others}"
    elif grown := find_grown_slice(normal, rows, change):
        words += f", because the mix of traffic moved toward {grown.title}"
    return f"{words[0].upper()}{words[1:]}."
