"""Says which results an incident is about, and what to measure in them."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from monitor.common.storable import key
from monitor.common.text import one_line, shorten
from monitor.model.signals import FAIL, FAILED_CALL, Measure, Signal, signal_named
from monitor.reporting.period import Period
from monitor.store.facets import FAILED, QUESTION, TAG, Facet, ResultKind, Subtotal
from monitor.store.incident import ReportedIncident
from monitor.store.readings import FLAGS, ResultReading
from monitor.watching.conversations import is_about_conversations

_MARKED = {
    Measure.FAIL: "failed",
    Measure.CRITERION: "scored below the pass mark",
    Measure.QUESTION: "got that answer",
    Measure.REFUSAL: "refused",
    Measure.ERRORS: "had errors",
    Measure.NO_CONTEXT: "had no context",
    Measure.FAILED_CALL: "failed",
    Measure.CHECK: "failed the check",
    Measure.LOOP: "looped",
    Measure.THUMBS_DOWN: "got a thumbs-down",
}


@dataclass(frozen=True)
class Focus:
    """One signal, in one slice of an app's traffic."""

    app: str
    signal: Signal = FAIL
    where: Facet | None = None
    kind: ResultKind = "answer"
    critical: str = ""
    """The critical check or criterion whose failures are counted, in the sample or outside it."""
    is_tallied: bool = False
    """It is counted in all the traffic, of which only the judged part can be looked up."""

    @property
    def title(self) -> str:
        if self.critical:
            return f"Outputs that failed {one_line(self.critical, 40)}"
        title = self.signal.title
        return title[0].upper() + title[1:]

    @property
    def mark(self) -> Facet | None:
        """What the results that show the signal have. Length has no such mark."""
        if self.critical:
            return Facet("critical", key(self.critical))
        if self.signal.is_criterion:
            return Facet("criterion", key(self.signal.part))
        if self.signal.measure is Measure.QUESTION:
            return Facet(QUESTION + key(self.signal.part), key(self.signal.choice or "yes"))
        if self.signal == FAIL:
            return FAILED
        if self.signal.measure is Measure.THUMBS_DOWN:
            return Facet("thumb", "down")
        flag = FLAGS.get(self.signal._replace(mirrored=False))
        return Facet("flag", flag) if flag else None

    @property
    def marked_as(self) -> str:
        """What the results with the mark did, as in "3 of 40 had errors"."""
        return _MARKED.get(self.signal.measure, "")

    @property
    def noun(self) -> str:
        """What it counts."""
        if self.kind == "conversation":
            return "conversation"
        return "model call" if self.signal == FAILED_CALL else "output"

    @property
    def facets(self) -> list[Facet]:
        """What a result must have to be counted."""
        facets = [Facet("kind", self.kind), self.where, self.mark if self.critical else None]
        return [facet for facet in facets if facet]

    @property
    def is_answers_fail_rate(self) -> bool:
        """Whether it measures what the rollups sum."""
        return self.signal == FAIL and self.kind == "answer" and not self.critical

    def on(self, where: Facet | None) -> "Focus":
        return replace(self, where=where)

    def subtotal_of(self, reading: ResultReading) -> Subtotal | None:
        """Return what a result adds, or None if it is outside the sample or lacks the signal."""
        weight = 1 if self.critical else reading.weight
        mark = self.mark
        is_marked = mark in reading.facets
        value = reading.values.get(self.signal.name)
        if mark and mark.dimension.startswith(QUESTION):
            is_answered = any(facet.dimension == mark.dimension for facet in reading.facets)
            value = float(is_marked) if is_answered else None
        if value is None or not weight:
            return None
        return Subtotal(1, int(is_marked), weight, weight * is_marked, weight * value, weight**2)

    def in_words(self, level: float | None) -> str:
        """Format a level that is on the watcher's scale, as an alert would."""
        return "–" if level is None else self.signal.in_words(self.signal.shown(level))

    def filters(
        self, period: Period, within: Facet | None = None, *, marked: bool = False
    ) -> dict[str, list[str]]:
        """Give the filters that select what is counted in a period, or only what has the mark."""
        filters: defaultdict[str, list[str]] = defaultdict(list, app=[self.app])
        if not self.critical:
            filters["sampled"].append("true")
        for facet in dict.fromkeys([*self.facets, within, self.mark if marked else None]):
            if facet and facet != Facet("kind", "answer"):
                name, value = facet.as_filter
                filters[name].append(value)
        return filters | {name: [value] for name, value in period.filters.items()}


def as_pairs(filters: Mapping[str, list[str]]) -> list[tuple[str, str]]:
    """List filters one value at a time, as `select` takes them."""
    return [(name, value) for name, values in filters.items() for value in values]


def level_of(subtotal: Subtotal, signal: Signal) -> float | None:
    """Return a signal's mean on the watcher's scale, where higher is further from normal."""
    if subtotal.fail_rate is None:
        return None
    mean = subtotal.fail_rate if signal.is_rate else subtotal.amount / subtotal.weight
    return 1 - mean if signal.mirrored else mean


def signal_of(incident: ReportedIncident) -> Signal | None:
    """Return the signal that moved, or None unless the incident is about such a signal."""
    account = incident.account
    name = account.signal
    if is_about_conversations(account):
        name = name.partition(":")[2]
    signal = signal_named(name) if incident.is_about_quality else None
    if not (signal and signal.is_descriptive):
        return signal
    level = incident.lead.alert.current if account.during is None else account.during
    has_fallen = (level or 0) < (account.baseline or 0)
    return signal._replace(mirrored=has_fallen, choice=account.choice or "")


def focus_of(incident: ReportedIncident, known: Collection[Facet]) -> Focus | None:
    """Return None if no result shows the incident. `known` holds the facets of its time."""
    account = incident.account
    is_whole = is_about_conversations(account)
    focus = Focus(account.app, kind="conversation" if is_whole else "answer")
    if account.measured_on:
        focus = focus.on(facet_of(account.measured_on, known))
    if account.kind == "critical_output":
        name = account.signal.partition(":")[2] if is_whole else account.signal
        return replace(focus, critical=name)
    signal = signal_of(incident)
    return None if signal is None else replace(focus, signal=signal)


def facet_of(suspect: Mapping[str, str], known: Collection[Facet]) -> Facet:
    """Find an alert's suspect among the facets. An alert cuts long names, and marks no tag."""
    name, value = next(iter(suspect.items()))
    tag = TAG + key(name)
    dimensions = (name, tag) if name in ("model", "theme") else (tag,)
    for dimension in dimensions:
        for facet in known:
            if facet.dimension == dimension and shorten(facet.value) == value:
                return facet
    return Facet(dimensions[0], key(value))
