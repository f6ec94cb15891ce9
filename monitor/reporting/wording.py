"""Puts an incident's figures into words, which the pages, the reports and the terminal share."""

from collections.abc import Mapping
from typing import NamedTuple

from monitor.common.clock import DAY_SECONDS
from monitor.common.text import counted, one_line
from monitor.messages import Impact
from monitor.model.signals import FAIL
from monitor.model.subjects import fault_of
from monitor.reporting.breakdown import FacetGroup
from monitor.reporting.counting import Count
from monitor.reporting.focus import Focus, signal_of
from monitor.reporting.period import Period, when
from monitor.store.facets import Subtotal
from monitor.store.incident import ReportedIncident
from monitor.watching.conversations import is_about_conversations

_LEAST_EXCESS = 0.25  # Below this share of the failures, the users say little about the incident.


class Figure(NamedTuple):
    """One thing that the watcher says of an incident."""

    name: str
    value: str
    notes: list[str]

    @property
    def in_words(self) -> str:
        return " ".join([f"{self.value}.", *self.notes])


def figures_of(incident: ReportedIncident, is_sampled: bool = False) -> list[Figure]:
    """List an incident's level and impact. `is_sampled` is for alerts that don't say."""
    figures = [_level(incident)]
    if impact := incident.account.impact:
        is_sampled = impact.outputs is not None or (is_sampled and impact.excess is None)
        figures.append(harm_of(incident, impact))
        if _is_told_by_failures(incident, impact):
            figures.append(_people(impact, is_sampled))
    return [figure for figure in figures if figure]


def _level(incident: ReportedIncident) -> Figure | None:
    account = incident.account
    first = incident.lead.alert
    signal = signal_of(incident)
    level = first.current if account.during is None else account.during
    if signal is None or level is None:
        return None
    notes = [f"On {slice_in_words(account.measured_on)}."] if account.measured_on else []
    reference = "limit" if account.kind == "low_quality" else "baseline"
    if account.baseline is not None:
        notes.append(f"The {reference} is {signal.in_words(account.baseline)}.")
    if incident.ended is not None and account.during is None:
        notes.append(f"As of {when(first.at.timestamp())} UTC.")
    if account.during is not None and account.current is not None:
        notes.append(f"Afterwards it was {signal.in_words(account.current)}.")
    return Figure(Focus(account.app, signal).title, signal.in_words(level), notes)


def harm_of(incident: ReportedIncident, impact: Impact) -> Figure:
    """Say how many outputs had the incident's fault, among how many judged and how many seen."""
    account = incident.account
    noun = "conversation" if is_about_conversations(account) else "output"
    if account.kind == "critical_output":  # Its impact counts nothing but the failures.
        failed = counted(impact.failed, f"judged {noun}" if impact.failed_outputs else noun)
        return Figure("Impact", f"{failed} failed", _estimated(impact, "failed"))
    signal = signal_of(incident)
    if signal and signal.is_rate and impact.excess is None and account.baseline is not None:
        signal = None  # It is from a release that counted only failed verdicts.
    focus = Focus(account.app, fault_of(signal or FAIL))
    did = focus.marked_as
    if not focus.signal.is_rate or focus.signal.mirrored:
        return Figure("Impact", counted(impact.results, noun), [])
    notes = []
    if impact.excess is not None and impact.excess < impact.failed:
        more = f"{impact.excess:,}" if impact.excess else "no"
        notes.append(f"That is {more} more than usual.")
    if focus.signal.is_tallied and impact.outputs is None and noun == "output":
        among = counted(impact.results, focus.noun)
        return Figure("Impact", f"{impact.failed:,} of {among} {did}", notes)
    if impact.outputs is not None:
        notes.append(f"About {counted(impact.outputs, noun)} seen (estimate).")
    elif impact.excess is not None:
        notes.append(f"Every {noun} seen was judged.")
    value = f"{impact.failed:,} of {impact.results:,} judged {did}"
    return Figure("Impact", value, notes + _estimated(impact, did))


def _estimated(impact: Impact, did: str) -> list[str]:
    if not (failed := impact.failed_outputs):
        return []
    interval = f"95% interval {failed.low:,} to {failed.high:,}"
    return [f"About {failed.value:,} in all {did} (estimate, {interval})."]


def _is_told_by_failures(incident: ReportedIncident, impact: Impact) -> bool:
    """A score or a style may move while the answers that fail are only the usual ones."""
    signal = signal_of(incident)
    if signal is None or signal == fault_of(signal) or impact.excess is None:
        return True
    return impact.excess >= _LEAST_EXCESS * impact.failed


def _people(impact: Impact, is_sampled: bool) -> Figure | None:
    """Count users, or else sessions. In a sample, each may have had several of the failures."""
    number = impact.users or impact.sessions
    if not number:
        return None
    name = "Users affected" if impact.users else "Sessions affected"
    notes = [] if impact.users else ["The logs name no users."]
    if impact.users and impact.sessions:
        notes.append(f"In {counted(impact.sessions, 'session')}.")
    if impact.excess is not None and impact.excess < impact.failed:
        notes.append("That includes the usual failures.")
    if not is_sampled:
        return Figure(name, f"{number:,}", notes)
    notes.append("Counted in the judged sample only.")
    if impact.failed_outputs and impact.failed:
        most = round(number * impact.failed_outputs.value / impact.failed)
        notes.append(f"Up to about {max(most, number):,} in all (estimate).")
    return Figure(name, f"At least {number:,}", notes)


def slice_in_words(suspect: Mapping[str, str]) -> str:
    parts = (f"{one_line(name, 60)} {one_line(value, 100)}" for name, value in suspect.items())
    return " and ".join(parts)


def seen_and_judged(subtotal: Subtotal, noun: str = "output") -> str:
    if not subtotal.is_sample:
        return f"{counted(subtotal.results, noun)} seen and judged"
    return f"about {counted(subtotal.outputs, noun)} seen (estimate), {subtotal.results:,} judged"


def traffic_in_words(count: Count) -> str:
    if count.focus.is_tallied:
        return f"{counted(count.whole.results, count.focus.noun)} counted, judged or not"
    return seen_and_judged(count.whole, count.focus.noun)


def estimate_of(subtotal: Subtotal) -> str:
    """Give the number of outputs that a subtotal stands for, marked if it is not a plain count."""
    return f"about {subtotal.outputs:,}" if subtotal.is_sample else f"{subtotal.results:,}"


def marked_in_words(focus: Focus, subtotal: Subtotal) -> str:
    """Say how many of some judged results show the signal, as in "3 of 40 had errors"."""
    if focus.critical:
        return f"{subtotal.failed:,} failed"
    if focus.is_tallied and not focus.signal.is_rate:
        return f"{counted(subtotal.results, 'output')} measured"
    if not (focus.mark or focus.is_tallied):
        return f"{subtotal.results:,} judged"
    return f"{subtotal.failed:,} of {subtotal.results:,} {focus.marked_as}"


def group_in_words(focus: Focus, group: FacetGroup) -> str:
    """Give the count behind one row of an incident's tables."""
    if group.is_cause:
        return counted(group.now.failed, "failure")
    return marked_in_words(focus, group.now) if group.now.results else "no longer seen"


def count_in_words(count: Count) -> str:
    if not (count.whole.results or count.focus.critical):
        return "no results"
    words = marked_in_words(count.focus, count.whole)
    if count.focus.critical or count.level is None:
        return words
    return f"{words} ({count.focus.signal.title} {count.focus.in_words(count.level)})"


def period_in_words(period: Period) -> str:
    return between(period.since, period.until)


def between(since: float, until: float) -> str:
    """Write a time range, with its day once if it has only one."""
    end = when(until)
    if since // DAY_SECONDS == until // DAY_SECONDS:
        end = end.rpartition(" ")[2]
    return f"{when(since)} to {end} UTC"
