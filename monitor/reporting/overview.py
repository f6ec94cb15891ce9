"""Sums up one app over a period, beside the period before, for the Overview and the report."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from monitor.common.stats import Interval, rate_interval
from monitor.reporting.breakdown import FacetGroup, group_of, groups_of
from monitor.reporting.timeline import Period, Timeline, step_for, timeline
from monitor.store.facets import ANSWERS, CONVERSATIONS, COST, HOUR, Facet, Tally, Totals
from monitor.store.incident import ReportedIncident

_WORST = 5
_TREND_POINTS = 31
_MOST_INCIDENTS = 12


@dataclass(frozen=True)
class AppOverview:
    app: str
    period: Period
    answers: FacetGroup
    conversations: FacetGroup
    timeline: Timeline
    criteria: list[FacetGroup]
    themes: list[FacetGroup]
    causes: list[FacetGroup]
    models: list[FacetGroup]
    cost: Tally
    thumbs_up: int
    thumbs_down: int
    more_incidents: int
    """How many there were beyond those on the timeline."""

    @property
    def pass_rate(self) -> Interval | None:
        rate = self.answers.now.pass_rate
        size = self.answers.now.size
        return None if rate is None else rate_interval(rate * size, size)


def overview(
    totals: Totals, app: str, period: Period, incidents: Sequence[ReportedIncident]
) -> AppOverview:
    """Sum up an app. `incidents` may be of any app, and should reach four weeks further back."""
    before, now = (
        totals.by_facet(app, each.since, each.until) for each in (period.previous, period)
    )
    answers = group_of(ANSWERS, before, now)
    worst = [_worst(groups_of(name, before, now)) for name in ("theme", "cause", "model")]
    [answers], themes, causes, models = _with_trends(totals, app, period, [[answers], *worst])
    so_far = Period(period.since, max(period.since + 1, min(period.until, time.time())))
    known = [
        incident for incident in incidents if incident.alert.app == app and not incident.is_notice
    ]
    line = timeline(totals, app, so_far, answers.now.results, known)
    inside = [each for each in known if each.overlaps(period.since, period.until)]
    chosen = sorted(inside, key=lambda i: (i.until is not None, not i.is_about_quality, -i.since))
    return AppOverview(
        app=app,
        period=period,
        answers=answers,
        conversations=group_of(CONVERSATIONS, before, now),
        timeline=replace(line, incidents=sorted(chosen[:_MOST_INCIDENTS], key=lambda i: i.since)),
        criteria=[group for group in groups_of("criterion", before, now) if group.now.results],
        themes=themes,
        causes=causes,
        models=models,
        cost=now.get(COST, Tally()),
        thumbs_up=now.get(Facet("thumb", "up"), Tally()).results,
        thumbs_down=now.get(Facet("thumb", "down"), Tally()).results,
        more_incidents=max(0, len(inside) - _MOST_INCIDENTS),
    )


def _worst(groups: list[FacetGroup]) -> list[FacetGroup]:
    """Rank by the interval's low end, so that one failure in a rare theme doesn't come first."""

    def least_rate(group: FacetGroup) -> float:
        whole = group.all_now if group.is_cause else group.now
        return rate_interval((group.rate or 0) * whole.size, whole.size).low

    return sorted((g for g in groups if g.now.results), key=least_rate, reverse=True)[:_WORST]


def _with_trends(
    totals: Totals, app: str, period: Period, lists: list[list[FacetGroup]]
) -> list[list[FacetGroup]]:
    """Give each group its rate over time. The first group is that of all answers."""
    step = step_for(period, min(_TREND_POINTS, max(7, lists[0][0].now.results / 300)), HOUR)
    starts = range(int(period.since // step) * step, int(period.until), step)
    facets = [group.facet for groups in lists for group in groups]
    series = totals.over_time(app, facets, period.since, period.until, step)

    def trend(group: FacetGroup) -> list[float | None]:
        own = series[group.facet]
        whole = series[ANSWERS if group.is_cause else group.facet]
        return [
            own.get(start, Tally()).failed_weight / whole[start].weight if start in whole else None
            for start in starts
        ]

    return [[replace(group, trend=trend(group)) for group in groups] for groups in lists]
