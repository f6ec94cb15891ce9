"""Puts together the account of a change: which signal leads, where it moved, and in words."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from monitor.common.text import counted
from monitor.explain.culprits import find_grown_slice, find_suspects
from monitor.explain.location import locate
from monitor.explain.normal import Normal, compare
from monitor.explain.onset import Onset, debiased, divergence, onset_within
from monitor.model.moments import Sample
from monitor.model.observation import Change, Observation
from monitor.model.signals import FAIL, Signal
from monitor.model.slices import WHOLE, Slice

_MAX_ALSO_MOVED = 5
_FEW_RESULTS = 30  # A level from fewer can be far off, so the headline says how many there were.
# The z-scores at which another signal, the fail rate and the whole app have moved.
_Z_SIGNAL = 3.5
_Z_FAIL = 3
# Needed by "quality falls and the retriever fails" at 300 and 3,000.
_Z_WHOLE = 2


class Attribution(NamedTuple):
    change: Change
    suspects: list[Slice]
    headline: str
    details: str = ""
    is_in_doubt: bool = False
    """A few more results could well put it in another slice, or in none."""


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
    inside = [row for row in onset.rows if row.is_in(onset.change.where)]
    onset = onset._replace(change=_led_by_fail_rate(onset.change, normal, inside))
    signal = onset.change.signal
    own_trust = trust.get(signal, 1.0)
    suspects = find_suspects(normal, onset.rows, signal, own_trust)
    names_a_new_slice = any(map(normal.is_new, suspects))
    location = None if names_a_new_slice else locate(onset, latest, normal, own_trust)
    if location and location.is_likely:
        onset = location.onset
        suspects = [onset.change.where, *find_suspects(normal, onset.rows, signal, own_trust)]
    elif onset.change.where not in (WHOLE, *suspects):
        onset = _widened(onset, normal)
        suspects = [onset.change.where, *suspects]
    suspects = [where for where in dict.fromkeys(suspects) if where != WHOLE]
    if suspects:
        rows = onset.rows
        main = max(suspects, key=lambda where: (_fit(normal, where, rows, signal), where))
        suspects.sort(key=lambda where: where != main)
        onset = _measured_in(main, onset, latest, normal)
    found = described(onset, suspects, normal, signals)
    return found._replace(is_in_doubt=bool(location and location.is_in_doubt))


def described(
    onset: Onset, suspects: list[Slice], normal: Normal, signals: Iterable[Signal]
) -> Attribution:
    """Put a change into words. If it has suspects, it is measured in the first."""
    sample = Sample.of(onset.rows, onset.change.signal, onset.change.where)
    change = debiased(onset.change, sample)
    inside = [row for row in onset.rows if row.is_in(change.where)]
    also_moved = [
        signal.title
        for signal in signals
        if signal != change.signal
        and compare(normal, change.where, inside, signal).z_score >= _Z_SIGNAL
    ]
    details = f"Also moved: {', '.join(also_moved[:_MAX_ALSO_MOVED])}." if also_moved else ""
    headline = _headline(change, suspects, normal, onset.rows, sample.size)
    return Attribution(change, suspects, headline, details)


def without_baseline(change: Change) -> Attribution:
    """Put into words a level that is too high whatever is usual."""
    signal = change.signal
    suspects = [] if change.where == WHOLE else [change.where]
    place = f" on {change.where.title}" if suspects else ""
    headline = f"The {signal.title} is {signal.in_words(signal.shown(change.after))}{place}."
    return Attribution(change, suspects, headline, "There is no baseline yet to compare it with.")


def _widened(onset: Onset, normal: Normal) -> Onset:
    """Move a change from a slice that doesn't stand out to the whole app, if that has moved."""
    change = onset.change
    whole = compare(normal, WHOLE, onset.rows, change.signal)
    if whole.z_score < _Z_WHOLE or change.where.is_theme:
        return onset
    return Onset(change._replace(where=WHOLE, before=whole.before, after=whole.after), onset.rows)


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
    """The fail rate leads a criterion whenever it moved too, whichever test was first."""
    if not change.signal.is_criterion:
        return change
    fail = compare(normal, change.where, inside, FAIL)
    if fail.z_score < _Z_FAIL:
        return change
    return change._replace(signal=FAIL, before=fail.before, after=fail.after)


def _headline(
    change: Change, suspects: list[Slice], normal: Normal, rows: list[Observation], size: int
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
    if 0 < size < _FEW_RESULTS:
        unit = "record" if change.signal.is_tallied else "result"
        words += f", as estimated from the first {counted(size, unit)}"
    return f"{words[0].upper()}{words[1:]}."
