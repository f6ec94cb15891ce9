"""Keeps each app's spend and demand in one process, and adds those of the other replicas."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

from monitor.llm.shares import AppUse
from monitor.messages import Heartbeat

_MEMORY_SECONDS = 600  # Demand is an exponentially weighted average with this time constant.
_LISTED = 20  # A heartbeat lists this many apps with the most spend, and with the most demand.


@dataclass(slots=True)
class Account:
    faded_at: float
    spent_usd: float = 0.0
    pending: int = 0
    """Its records that are being judged, and are not yet paid for."""
    # Fading sums of the records offered, those let through, and what they cost.
    offered: float = 0.0
    admitted: float = 0.0
    cost_usd: float = 0.0

    def fade(self, now: float) -> None:
        kept = _kept_after(now - self.faded_at)
        self.offered *= kept
        self.admitted *= kept
        self.cost_usd *= kept
        self.faded_at = now

    def demand(self, record_usd: float) -> float:
        """Return what it would spend in a second with no thinning, given a record's usual cost."""
        if not self.admitted:
            return 0.0
        cost_of_one = (self.cost_usd + self.pending * record_usd) / self.admitted
        return cost_of_one * self.offered / _MEMORY_SECONDS


class Elsewhere:
    """What the day's other heartbeats say, including those of replicas that are gone."""

    def __init__(self, heartbeats: Iterable[Heartbeat], now: datetime) -> None:
        self.total_usd = 0.0
        """All that they have spent or claimed."""
        self.spent_usd: defaultdict[str, float] = defaultdict(float)
        self.demand: defaultdict[str, float] = defaultdict(float)
        self.unlisted: list[AppUse] = []
        """For each heartbeat, the average of the small apps that it does not name."""
        for heartbeat in heartbeats:
            self._add(heartbeat, _kept_after((now - heartbeat.at).total_seconds()))

    def _add(self, heartbeat: Heartbeat, freshness: float) -> None:
        self.total_usd += max(heartbeat.spent_usd, heartbeat.claimed_usd)
        other_spend = heartbeat.spent_usd
        other_demand = heartbeat.demand_usd_per_second
        for app, listed in heartbeat.app_spend.items():
            self.spent_usd[app] += listed.spent_usd
            self.demand[app] += listed.demand_usd_per_second * freshness
            other_spend -= listed.spent_usd
            other_demand -= listed.demand_usd_per_second
        if count := heartbeat.unlisted_apps:
            spent = max(other_spend, 0) / count
            demand = max(other_demand, 0) * freshness / count
            self.unlisted.append(AppUse(spent, demand, count=count))


def worth_listing(accounts: Mapping[str, Account], demands: Mapping[str, float]) -> set[str]:
    """Choose the apps for a heartbeat: the few that could take more than their share."""
    by_spend = heapq.nlargest(_LISTED, accounts, key=lambda app: accounts[app].spent_usd)
    by_demand = heapq.nlargest(_LISTED, demands, key=lambda app: demands[app])
    return {*by_spend, *by_demand}


def _kept_after(seconds: float) -> float:
    return math.exp(-max(seconds, 0) / _MEMORY_SECONDS)
