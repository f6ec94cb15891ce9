"""Adds up pairwise verdicts into win rates, and measures of how far to trust the judge."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from monitor.common.stats import Bounds, Interval, rate_interval
from monitor.improving.compare.pairwise import Compared, Winner
from monitor.messages import Message, Stored


class WinRate(Message):
    name: str
    a: int
    b: int
    ties: int
    b_win_rate: Bounds
    """A tie counts as half a win, so 50% means that neither is better."""


class Comparison(Stored):
    pairs: int
    overall: WinRate
    slices: list[WinRate]
    flip_rate: Bounds
    """Pairs whose verdict changed with the order."""
    first_shown_wins: Bounds | None
    """Of the calls that named a winner. A fair judge gives 50%."""
    longer_wins: Bounds | None
    """Of the pairs that have a winner and differ in length."""
    longer_wins_by_label: Bounds | None
    """The same by the file's own `winner`, which is what a fair judge would give."""
    accuracy: Bounds | None
    """Against the file's `winner`. A flip is a tie."""


@dataclass(slots=True)
class _Share:
    yes: int = 0
    total: int = 0

    def add(self, is_yes: bool) -> None:
        self.yes += is_yes
        self.total += 1

    def rate(self) -> Interval | None:
        return rate_interval(self.yes, self.total) if self.total else None


class Scoreboard:
    """Counts verdicts without keeping them, so a file of any length fits."""

    def __init__(self) -> None:
        self._overall: Counter[str] = Counter()
        self._slices: dict[str, Counter[str]] = defaultdict(Counter)
        self._flips = 0
        self._first_shown_wins = _Share()
        self._longer_wins = _Share()
        self._longer_wins_by_label = _Share()
        self._right = _Share()

    def add(self, compared: Compared, label: Winner | None) -> None:
        """Count one verdict. `label` is the winner that the file names, if any."""
        winner = compared.verdict.winner
        self._overall[winner] += 1
        for tag, value in compared.record.tags.items():
            self._slices[f"{tag}={value}"][winner] += 1
        if not compared.verdict.consistent:
            self._flips += 1
        _count_win(self._first_shown_wins, compared.by_order.a_first, of="a")
        _count_win(self._first_shown_wins, compared.by_order.b_first, of="b")
        if label:
            self._right.add(winner == label)
        if longer := _longer(compared):
            _count_win(self._longer_wins, winner, of=longer)
            _count_win(self._longer_wins_by_label, label or "tie", of=longer)

    def summary(self) -> Comparison:
        slices = [_win_rate(name, wins) for name, wins in sorted(self._slices.items())]
        return Comparison(
            pairs=self._overall.total(),
            overall=_win_rate("overall", self._overall),
            slices=[one for one in slices if one.a + one.b + one.ties > 1],
            flip_rate=rate_interval(self._flips, self._overall.total()),
            first_shown_wins=self._first_shown_wins.rate(),
            longer_wins=self._longer_wins.rate(),
            longer_wins_by_label=self._longer_wins_by_label.rate(),
            accuracy=self._right.rate(),
        )

    def missing(self, tags: Sequence[str]) -> list[str]:
        return [tag for tag in tags if not any(s.startswith(f"{tag}=") for s in self._slices)]


def _count_win(share: _Share, winner: Winner, *, of: Winner) -> None:
    if winner != "tie":
        share.add(winner == of)


def _longer(compared: Compared) -> Winner | None:
    extra = len(compared.output_b) - len(compared.record.output)
    if not extra:
        return None
    return "b" if extra > 0 else "a"


def _win_rate(name: str, wins: Counter[str]) -> WinRate:
    rate = rate_interval(wins["b"] + wins["tie"] / 2, wins.total())
    return WinRate(name=name, a=wins["a"], b=wins["b"], ties=wins["tie"], b_win_rate=rate)
