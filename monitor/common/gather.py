"""Gathers items by key until the key goes quiet: spans into runs, and turns into conversations.

It has no I/O and no clock. The caller gives the time, which may be a topic's own.
"""

import heapq
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

Item = TypeVar("Item")


class GatherLimits(NamedTuple):
    idle_seconds: float
    """A group is due after this much silence."""
    max_seconds: float
    """A group is cut short at this age, or at either of the next two sizes."""
    max_items: int
    max_group_bytes: int
    max_bytes: int
    """While all groups together hold more, the oldest is due."""


@dataclass(slots=True, eq=False)
class ItemGroup(Generic[Item]):
    key: str
    first_at: float
    last_at: float
    ends_at: float = math.inf
    """Set once an item has announced the end, as a trace's root span does."""
    items: list[Item] = field(default_factory=list)
    size: int = 0
    cut_short: bool = False
    """A limit closed it, so it may lack items that were still to come."""


class Gatherer(Generic[Item]):
    def __init__(self, limits: GatherLimits) -> None:
        self.limits = limits
        self.groups: dict[str, ItemGroup[Item]] = {}
        self.size = 0
        # A heap of times to look at a key again. A group that has grown since is put back.
        self._reminders: list[tuple[float, str]] = []
        self._full: deque[ItemGroup[Item]] = deque()

    def add(
        self, key: str, item: Item, size: int, at: float, ends_in: float | None = None
    ) -> ItemGroup[Item]:
        """Add an item. With `ends_in`, its group is due that many seconds later at the latest.

        A group that is full takes no more: look at `cut_short` first, or call `pop_due`.
        """
        is_new = key not in self.groups
        if is_new:
            self.groups[key] = ItemGroup(key, at, at)
        group = self.groups[key]
        if group.cut_short:
            return group
        group.items.append(item)
        group.size += size
        self.size += size
        group.last_at = max(group.last_at, at)
        if ends_in is not None:
            group.ends_at = min(group.ends_at, at + ends_in)
        if is_new or ends_in is not None:
            heapq.heappush(self._reminders, (self._deadline(group), key))
        if len(group.items) >= self.limits.max_items or group.size >= self.limits.max_group_bytes:
            group.cut_short = True
            self._full.append(group)
        return group

    def next_due(self, now: float) -> ItemGroup[Item] | None:
        """Return the group that `pop_due` would, and leave it open."""
        while self._full:
            if self.groups.get(self._full[0].key) is self._full[0]:
                return self._full[0]
            self._full.popleft()
        while self._reminders and self._reminders[0][0] <= now:
            _, key = self._reminders[0]
            group = self.groups.get(key)
            if group is None:
                heapq.heappop(self._reminders)
            elif self._deadline(group) > now:
                heapq.heapreplace(self._reminders, (self._deadline(group), key))
            else:
                return group
        return next(iter(self.groups.values())) if self.size > self.limits.max_bytes else None

    def pop_due(self, now: float) -> ItemGroup[Item] | None:
        """Close and return one group that has ended or met a limit, if there is one."""
        if group := self.next_due(now):
            silent_at = group.last_at + self.limits.idle_seconds
            group.cut_short |= group.ends_at == math.inf and silent_at > now
            self.discard(group.key)
        return group

    def pop_all(self) -> Iterator[ItemGroup[Item]]:
        """Close every group, oldest first, because no more items will come."""
        while self.groups:
            group = next(iter(self.groups.values()))
            self.discard(group.key)
            yield group

    def discard(self, key: str) -> None:
        self.size -= self.groups.pop(key).size
        if len(self._reminders) > 4 * len(self.groups) + 1000:  # As when time stands still.
            self._reminders = sorted((self._deadline(g), g.key) for g in self.groups.values())

    def _deadline(self, group: ItemGroup[Item]) -> float:
        silent_at = group.last_at + self.limits.idle_seconds
        return min(group.ends_at, silent_at, group.first_at + self.limits.max_seconds)
