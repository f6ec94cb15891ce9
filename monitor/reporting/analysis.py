"""Explains one incident: how bad it is, whether it is recovering, and what sets it apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from monitor.common.clock import DAY_SECONDS, HOUR_SECONDS, MINUTE_SECONDS
from monitor.reporting.breakdown import (
    FEW,
    FacetGroup,
    breakdowns,
    culprits,
    group_of,
    grown_cause,
    z_between,
)
from monitor.reporting.timeline import Period, Timeline, round_up, timeline
from monitor.store.facets import ANSWERS, CONVERSATIONS, Tally, Totals
from monitor.store.incident import ReportedIncident
from monitor.watching.conversations import is_about_conversations

Recovery = Literal["resolved", "recovering", "not recovering", "too early to tell"]
_ENOUGH_BEFORE = 300
_ENOUGH_LATELY = 40


@dataclass(frozen=True)
class Analysis:
    incident: ReportedIncident
    before: Period
    during: Period
    lasted: float
    whole: FacetGroup
    lately: Tally
    course: Recovery
    users: int
    sessions: int
    """With `users`, those that got a failed answer."""
    timeline: Timeline
    tables: list[list[FacetGroup]]
    culprits: list[FacetGroup]
    cause: FacetGroup | None

    @property
    def filters(self) -> dict[str, str]:
        """The filters that select the results that `whole` counts during the incident."""
        kind = "conversation" if self.whole.facet == CONVERSATIONS else ""
        return {
            "app": self.incident.alert.app,
            "kind": kind,
            "sampled": "true",
        } | self.during.filters

    def as_json(self) -> dict[str, Any]:
        """Give the Alert's fields, and the figures under `analysis`."""
        analysis = {
            "course": self.course,
            "users": self.users,
            "sessions": self.sessions,
            "whole": _figures(self.whole),
            "culprits": [_figures(group) for group in self.culprits],
            "cause": _figures(self.cause) if self.cause else None,
            "breakdown": [_figures(group) for groups in self.tables for group in groups],
        }
        return self.incident.as_alert() | {"analysis": analysis}


def _figures(group: FacetGroup) -> dict[str, Any]:
    def side(tally: Tally, rate: float | None) -> dict[str, Any]:
        return {"results": tally.results, "failed": tally.failed, "rate": rate}

    return group.facet._asdict() | {
        "before": side(group.before, group.rate_before),
        "during": side(group.now, group.rate),
    }


def analyse(
    totals: Totals, incident: ReportedIncident, others: Sequence[ReportedIncident], now: float
) -> Analysis:
    """Compare an incident with the time before it. `others` keep their hours out of the usual."""
    app = incident.alert.app
    since = incident.since
    facet = CONVERSATIONS if is_about_conversations(incident.alert) else ANSWERS
    end = max(since, incident.until or now)
    # An open incident runs to the end of the hour, whose sums are ready made.
    last = max(since, incident.ended) + 0.001 if incident.ended else round_up(end + 1, HOUR_SECONDS)
    during = Period(since, last)
    known = [incident, *(each for each in others if each.alert.app == app and each != incident)]
    before = _time_before(totals, incident, known, end - since)
    earlier = totals.by_facet(app, before.since, before.until)
    later = totals.by_facet(app, during.since, during.until)
    whole = group_of(facet, earlier, later)
    tables = breakdowns(earlier, later) if facet == ANSWERS and incident.is_about_quality else []
    shown = _period_shown(since, end, now)
    expected = round(whole.now.results * shown.length / max(1, min(end, last) - since))
    line = timeline(totals, app, shown, expected, known, facet)
    lately = _lately(line, since)
    users, sessions = (
        totals.affected(app, during.since, during.until) if facet == ANSWERS else (0, 0)
    )
    return Analysis(
        incident=incident,
        before=before,
        during=during,
        lasted=end - since,
        whole=whole,
        lately=lately,
        course="resolved" if incident.until else _course(whole, lately),
        users=users,
        sessions=sessions,
        timeline=replace(line, incidents=[incident]),
        tables=tables,
        culprits=culprits(tables),
        cause=grown_cause(tables),
    )


def _period_shown(since: float, end: float, now: float) -> Period:
    """Frame an incident with half as much again before it, and a little after."""
    margin = max(end - since, 10 * MINUTE_SECONDS)
    return Period(since - 1.5 * margin, max(end, min(now, end + margin / 2)) + 1)


def _time_before(
    totals: Totals, incident: ReportedIncident, known: Sequence[ReportedIncident], lasted: float
) -> Period:
    """Go back a day, or up to a week for enough results, but not into an earlier incident."""
    since = incident.since
    app = incident.alert.app
    hours = totals.over_time(app, [ANSWERS], since - 7 * DAY_SECONDS, since, HOUR_SECONDS)[ANSWERS]
    ended = [each.until for each in known if each.is_about_quality and each.until]
    start = int(since // HOUR_SECONDS) * HOUR_SECONDS
    results = 0
    while start > since - 7 * DAY_SECONDS:
        is_long_enough = start <= since - max(DAY_SECONDS, lasted)
        if is_long_enough and results >= _ENOUGH_BEFORE:
            break
        if results >= 5 * FEW and any(start - HOUR_SECONDS < end <= start for end in ended):
            break
        start -= HOUR_SECONDS
        results += hours.get(start, Tally()).results
    return Period(start, since)


def _lately(line: Timeline, since: float) -> Tally:
    lately = Tally()
    for point in reversed(line.points):
        if lately.results >= _ENOUGH_LATELY or point.period.since < since:
            break
        lately.add(point.tally)
    return lately


def _course(whole: FacetGroup, lately: Tally) -> Recovery:
    """Call it recovering once the latest results are clearly better, and over half way back."""
    earlier = Tally()
    earlier.add(whole.now)
    earlier.add(lately, -1)
    if lately.results < FEW or earlier.results < FEW:
        return "too early to tell"
    fall = z_between(lately.fail_rate, lately.size, earlier.fail_rate, earlier.size)
    halfway = ((whole.rate_before or 0) + (earlier.fail_rate or 0)) / 2
    return "recovering" if fall > 1.5 and (lately.fail_rate or 0) < halfway else "not recovering"
