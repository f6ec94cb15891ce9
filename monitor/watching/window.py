"""Keeps an app's latest results, from which a change is dated and explained."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from monitor.explain.examples import Candidate, Excerpt, worst_examples
from monitor.messages import Example
from monitor.model.observation import Change, Observation
from monitor.model.signals import FAIL
from monitor.model.slices import Slice

_OBSERVATIONS = 400
_EXCERPTS = 30  # For each verdict.


@dataclass(slots=True)
class Window:
    """The excerpts of failures are kept apart, so that passes don't push them out."""

    observations: list[Observation] = field(default_factory=list)
    failures: list[Candidate] = field(default_factory=list)
    passes: list[Candidate] = field(default_factory=list)

    def add(self, seen: Observation, excerpt: Excerpt) -> None:
        self.observations.append(seen)
        del self.observations[:-_OBSERVATIONS]
        candidates = self.failures if seen.values[FAIL] else self.passes
        candidates.append(Candidate(seen, excerpt))
        del candidates[:-_EXCERPTS]

    def drop(self, where: Slice, since: float, until: float) -> None:
        """Forget a slice's results in a period, but never the newest result."""
        self.observations[:-1] = [
            row
            for row in self.observations[:-1]
            if not (since <= row.at <= until and row.is_in(where))
        ]

    def every_observation(self) -> list[Observation]:
        """List the latest, and then those that have an excerpt, which may be older."""
        return self.observations + [each.seen for each in self.failures + self.passes]

    def under(self, judging: str) -> list[Observation]:
        return [row for row in self.observations if row.judging == judging]

    def examples(
        self, change: Change, suspects: list[Slice], besides: Sequence[Slice] = ()
    ) -> list[Example]:
        left_out = set(besides)
        candidates = [c for c in self.passes + self.failures if left_out.isdisjoint(c.seen.slices)]
        return worst_examples(candidates, change, suspects)

    def offset_of(self, result_id: str) -> int | None:
        for _, excerpt in self.failures + self.passes:
            if excerpt.result_id == result_id:
                return excerpt.offset
        return None
