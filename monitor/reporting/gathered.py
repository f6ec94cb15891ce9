"""Gathers what a report needs from Results as they go by, for when there is no database."""

import math
from collections import defaultdict
from collections.abc import Sequence

from monitor.messages import Result
from monitor.reporting.memory_totals import MemoryTotals
from monitor.reporting.report import EXAMPLES, Report, build_report
from monitor.reporting.timeline import Period
from monitor.store.facets import kind_of, time_of
from monitor.store.incident import ReportedIncident


class GatheredResults:
    def __init__(self) -> None:
        self.totals = MemoryTotals()
        self.first = math.inf
        self.last = -math.inf
        self._failures: defaultdict[str, list[Result]] = defaultdict(list)
        self._seen: set[int] = set()

    def add(self, result: Result) -> None:
        """Count a Result, unless it is a repeat."""
        identity = hash((result.id, result.record.app, result.at))
        if identity in self._seen:
            return
        self._seen.add(identity)
        at = time_of(result)
        self.first = min(self.first, at)
        self.last = max(self.last, at)
        self.totals.add(result)
        if result.review_result == "fail" and result.in_live_sample and kind_of(result) == "answer":
            failures = self._failures[result.record.app]
            failures[:] = sorted([result, *failures], key=time_of, reverse=True)[:EXAMPLES]

    def report(
        self, since: float | None, incidents: Sequence[ReportedIncident], until: float = 0
    ) -> Report:
        """Report from `since`, or from the first Result, to the last one."""
        until = max(until, self.last + 0.001)
        period = Period(min(self.first, until) if since is None else since, until)

        def failures_of(app: str) -> list[Result]:
            return [each for each in self._failures[app] if time_of(each) >= period.since]

        return build_report(self.totals, period, incidents, failures_of)
