"""Compares two periods by model, tag, theme and cause, and says which group explains a change."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from monitor.store.facets import ANSWERS, TAG, Facet, Tally

Tallies = Mapping[Facet, Tally]
FEW = 20
"""A rate over fewer results is too uncertain to compare with."""
_Z = 3  # Many groups are compared at once, so one in twenty by chance would be too many.
_MOST_CULPRITS = 3
_TITLES = {"criterion": "Criterion", "model": "Model", "theme": "Theme", "cause": "Cause"}


@dataclass(frozen=True)
class FacetGroup:
    """One facet in two periods. Its rate is its fail rate, or for a cause its share of answers."""

    facet: Facet
    before: Tally
    now: Tally
    all_before: Tally
    all_now: Tally
    trend: list[float | None] = field(default_factory=list)

    @property
    def title(self) -> str:
        dimension = self.facet.dimension
        return _TITLES.get(dimension) or f"Tag {dimension.removeprefix(TAG)}"

    @property
    def name(self) -> str:
        value = self.facet.value.replace("_", " ") if self.is_cause else self.facet.value
        return value or "(empty)"

    @property
    def is_cause(self) -> bool:
        return self.facet.dimension == "cause"

    @property
    def rate(self) -> float | None:
        return _rate(self.now, self.all_now if self.is_cause else self.now)

    @property
    def rate_before(self) -> float | None:
        return _rate(self.before, self.all_before if self.is_cause else self.before)

    @property
    def is_comparable(self) -> bool:
        """Whether the earlier period had results enough for a change to mean something."""
        return (self.all_before if self.is_cause else self.before).results >= FEW

    @property
    def is_new(self) -> bool:
        """It was all but absent before, though there were results enough to have seen it."""
        return self.all_before.results * self.share >= 5 and self.share_before < self.share / 20

    @property
    def share(self) -> float:
        return self.now.weight / (self.all_now.weight or 1)

    @property
    def share_before(self) -> float:
        return self.before.weight / (self.all_before.weight or 1)

    @property
    def direction(self) -> int:
        """1 if the rate has clearly risen, -1 if it has clearly fallen, and otherwise 0."""
        before = self.all_before if self.is_cause else self.before
        now = self.all_now if self.is_cause else self.now
        z = z_between(self.rate_before, before.size, self.rate, now.size)
        if abs(z) <= _Z:
            return 0
        return 1 if z > 0 else -1

    @property
    def excess(self) -> float:
        """The failures beyond those that the earlier rate would have given."""
        if self.is_cause:
            return ((self.rate or 0) - (self.rate_before or 0)) * self.all_now.results
        usual = self.before if self.before.results >= FEW else self.all_before
        return ((self.rate or 0) - (usual.fail_rate or 0)) * self.share * self.all_now.results

    @property
    def rest(self) -> Tally:
        """Every answer outside the group, in the later period."""
        rest = Tally()
        rest.add(self.all_now)
        rest.add(self.now, -1)
        return rest

    @property
    def filters(self) -> dict[str, str]:
        """The filters that select the group's results."""
        dimension, value = self.facet
        if dimension.startswith(TAG):
            return {"tag": f"{dimension.removeprefix(TAG)}={value}"}
        return {} if self.facet == ANSWERS else {dimension: value}


def group_of(facet: Facet, before: Tallies, now: Tallies) -> FacetGroup:
    return FacetGroup(
        facet,
        before=before.get(facet, Tally()),
        now=now.get(facet, Tally()),
        all_before=before.get(ANSWERS, Tally()),
        all_now=now.get(ANSWERS, Tally()),
    )


def groups_of(dimension: str, before: Tallies, now: Tallies) -> list[FacetGroup]:
    facets = sorted(facet for facet in {*before, *now} if facet.dimension == dimension)
    return [group_of(facet, before, now) for facet in facets]


def breakdowns(before: Tallies, now: Tallies) -> list[list[FacetGroup]]:
    """Group by each dimension that tells something, with the largest excess of failures first."""
    tags = sorted({facet.dimension for facet in now if facet.dimension.startswith(TAG)})
    found = []
    for dimension in ("theme", "model", *tags, "cause"):
        groups = sorted(groups_of(dimension, before, now), key=lambda group: -group.excess)
        if dimension in tags and not _is_telling(groups):
            continue
        if any(group.now.results for group in groups):
            found.append(groups)
    return found


def _is_telling(groups: list[FacetGroup]) -> bool:
    """Turn down a tag that never varies, and one that is an id, with a new value each time."""
    is_constant = len(groups) == 1 and min(groups[0].share, groups[0].share_before) > 0.99
    return not is_constant and any(group.now.results >= 3 for group in groups)


def culprits(tables: list[list[FacetGroup]]) -> list[FacetGroup]:
    """Pick the groups that explain a rise in failures, the clearest first, and one a dimension."""
    clearest = [max(groups, key=_standing_out) for groups in tables if not groups[0].is_cause]
    clearest.sort(key=_standing_out, reverse=True)
    return [group for group in clearest if _standing_out(group) > _Z][:_MOST_CULPRITS]


def grown_cause(tables: list[list[FacetGroup]]) -> FacetGroup | None:
    causes = (groups[0] for groups in tables if groups[0].is_cause)
    return next((cause for cause in causes if cause.direction > 0), None)


def _standing_out(group: FacetGroup) -> float:
    """Measure, in standard errors, how much more the group's failures rose than the rest's."""
    whole = group.all_now
    rest = group.rest
    total = ((whole.fail_rate or 0) - (group.all_before.fail_rate or 0)) * whole.results
    if group.now.results < 5 or group.excess <= max(0, 0.3 * total):
        return 0
    # A release that takes most of the traffic leaves too few others to compare with.
    least = _Z + 0.1 if group.is_new and group.share > 0.7 else 0
    if rest.results < 5:
        return least
    inside = group.share * whole.results  # Its results, had it been sampled like the rest.
    gap = group.excess / inside - (total - group.excess) / (whole.results - inside)
    rate = min(0.5, max(whole.fail_rate or 0, group.rate or 0))
    earlier = 1 / group.before.size if group.before.results >= FEW else 0
    variance = rate * (1 - rate) * (1 / group.now.size + 1 / rest.size + earlier)
    return max(least, gap / math.sqrt(variance))


def z_between(
    first: float | None, first_count: int, second: float | None, second_count: int
) -> float:
    """Return by how many standard errors the second rate exceeds the first."""
    if first is None or second is None or not (first_count and second_count):
        return 0
    pooled = (first * first_count + second * second_count) / (first_count + second_count)
    spread = 1 / first_count + 1 / second_count
    # Half a result is taken off, as small counts make the normal curve too eager.
    gap = math.copysign(max(0, abs(second - first) - spread / 2), second - first)
    return gap / math.sqrt(pooled * (1 - pooled) * spread) if 0 < pooled < 1 else 0


def _rate(part: Tally, whole: Tally) -> float | None:
    return min(1, part.failed_weight / whole.weight) if whole.results else None
