"""Reads from the heartbeats what no result can show: who is running, and what is being spent."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from monitor.messages import Heartbeat

ALIVE_SECONDS = 60  # A scorer with no heartbeat for this long is taken to be gone.
_NEAR_BUDGET = 0.9  # The share of the daily budget from which it is running out.


def alive(heartbeats: Sequence[Heartbeat], now: datetime) -> list[Heartbeat]:
    return [
        beat
        for beat in heartbeats
        if not (beat.stopped or beat.replay) and (now - beat.at).total_seconds() < ALIVE_SECONDS
    ]


class Spending(NamedTuple):
    """Today's spend by all the workers."""

    at: datetime
    spent_usd: float
    daily_usd: float
    """It is 0 where there is no budget."""
    thinning: float

    @property
    def is_running_out(self) -> bool:
        is_near = self.spent_usd >= _NEAR_BUDGET * self.daily_usd
        return self.daily_usd > 0 and (self.thinning < 1 or is_near)


def spending(heartbeats: Sequence[Heartbeat], now: datetime) -> Spending | None:
    """Return today's spend, or None if no worker has spoken today."""
    today = [beat for beat in heartbeats if beat.day >= now.date()]
    workers = [beat for beat in today if not beat.replay]
    if not workers:
        return None
    newest = max(workers, key=lambda beat: beat.at)
    return Spending(
        at=newest.at,
        spent_usd=sum(beat.spent_usd for beat in today),
        # The largest, or replicas whose configs differ during a rollout would flap the alert.
        daily_usd=max(beat.daily_usd or 0 for beat in alive(workers, now) or [newest]),
        thinning=min((beat.thinning for beat in alive(today, now)), default=1.0),
    )
