"""Chooses which of the millions of names in logs become values of a metric label."""

from collections import Counter
from collections.abc import Callable, Iterable

from monitor.common.lru import LruCache
from monitor.common.text import one_line

OTHER = "other"
_CANDIDATES = 5000  # The names without a label whose uses are counted.
_FADE_EVERY = 50_000  # Counts halve after this many uses, so that a retired name gives way.
_LEAD = 2  # A name needs over this many times the uses of the one that it replaces.


class BoundedLabel:
    """Gives `limit` names a label of their own, and calls the rest "other".

    The first names get one at once. Later, a name takes the place of one that is used far less,
    so one-off names neither keep a real one out nor churn the series.
    """

    def __init__(self, limit: int, drop_series: Callable[[str], None]) -> None:
        self.limit = limit
        self._drop_series = drop_series
        self._labels: dict[str, str] = {}
        self._uses: Counter[str] = Counter()
        self._candidates: LruCache[str, int] = LruCache(_CANDIDATES)
        self._pinned: set[str] = set()
        self._calls = 0

    def __call__(self, value: str | None) -> str:
        name = _name_of(value)
        self._calls += 1
        if not self._calls % _FADE_EVERY:
            for counts in (self._uses, self._candidates.entries):
                for each in counts:
                    counts[each] //= 2
        if name in self._labels:
            self._uses[name] += 1
        else:
            self._offer(name)
        return self._labels.get(name, OTHER)

    def pin(self, values: Iterable[str]) -> None:
        """Give these names a label however little they are used, until the next call."""
        self._pinned = set(map(_name_of, values))

    def _offer(self, name: str) -> None:
        uses = self._candidates.entries.pop(name, 0) + 1
        if len(self._labels) >= self.limit and (uses > _LEAD or name in self._pinned):
            spare = (each for each in self._labels if each not in self._pinned)
            least = min(spare, key=self._uses.__getitem__, default=None)
            if least and (name in self._pinned or uses > _LEAD * self._uses[least]):
                self._candidates.put(least, self._uses.pop(least))
                if (label := self._labels.pop(least)) not in (OTHER, *self._labels.values()):
                    self._drop_series(label)
        if len(self._labels) < self.limit:
            self._labels[name] = one_line(name, 80).encode(errors="replace").decode()
            self._uses[name] = uses
        else:
            self._candidates.put(name, uses)


def _name_of(value: str | None) -> str:
    return (value or "unknown")[:200]
