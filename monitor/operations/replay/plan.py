"""What a replay is asked to do, and what it did."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True)
class Plan:
    dead_letters: bool = False
    since: datetime | None = None
    until: datetime | None = None
    dry_run: bool = False
    again: bool = False
    """Forget what an earlier run of the same replay finished."""

    def covers(self, moment: datetime) -> bool:
        if self.since and moment < self.since:
            return False
        return self.until is None or moment < self.until


@dataclass
class ReplayTotals:
    records: int = 0
    cost_usd: float | None = 0.0
    """Estimated in a dry run. None when the model's price is unknown."""
    failed: int = 0
    interrupted: bool = False
    skipped: Counter[str] = field(default_factory=Counter)

    def add(self, cost_usd: float | None) -> None:
        self.records += 1
        if self.cost_usd is None or cost_usd is None:
            self.cost_usd = None
        else:
            self.cost_usd += cost_usd
