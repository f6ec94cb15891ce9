"""Tracks the drafts of one output: which is best, and when to stop. It does no I/O."""

from dataclasses import dataclass

from monitor.judging.rubric import Rubric
from monitor.messages import Result, StopReason

_ROUNDS_WITHOUT_GAIN = 2


@dataclass(frozen=True)
class Draft:
    output: str
    result: Result
    score: float
    """The judge's, pulled down to that of a criterion below its floor, or to 0 by a check."""
    hard_failures: int
    """How many checks and floors it fails."""

    @classmethod
    def of(cls, output: str, result: Result, rubric: Rubric) -> "Draft":
        too_low = rubric.below_floor({name: one.rating for name, one in result.criteria.items()})
        failed = [result.criteria[criterion.name].score for criterion in too_low]
        failed += [0.0 for check in result.checks.values() if not check.passed]
        return cls(output, result, min([result.score or 0, *failed]), len(failed))

    @property
    def rank(self) -> tuple[float, ...]:
        return (
            not self.hard_failures,
            round(self.score, 9),
            -self.hard_failures,
            round(self.result.score or 0, 9),
        )


class Drafts:
    def __init__(self, original: Draft, target: float, max_rounds: int) -> None:
        self.original = original
        self.best = original
        self.base = original
        """The draft to rewrite next: the latest that is as good as the best."""
        self.judged = [original]
        self.rounds = 0
        self._target = target
        self._max_rounds = max_rounds
        self._without_gain = 0

    def seen(self, output: str) -> Draft | None:
        return next((one for one in self.judged if one.output.strip() == output.strip()), None)

    def add(self, draft: Draft | None) -> None:
        """End a round. None stands for one that gave no judged draft."""
        self.rounds += 1
        self._without_gain += 1
        if draft is None:
            return
        self.judged.append(draft)
        if draft.score >= self.original.score and draft.rank >= self.best.rank:
            self.base = draft
            if draft.rank > self.best.rank:
                self.best = draft
                self._without_gain = 0

    def stop_reason(self) -> StopReason | None:
        if not self.best.hard_failures and self.best.score >= self._target - 1e-9:
            return "threshold"
        if self._oscillates():
            return "oscillation"
        if self._without_gain >= _ROUNDS_WITHOUT_GAIN:
            return "plateau"
        return "max_rounds" if self.rounds >= self._max_rounds else None

    def _oscillates(self) -> bool:
        """Say whether it came back to an earlier text, or swings between the same two scores."""
        *earlier, last = self.judged
        ranks = [draft.rank for draft in self.judged[-4:]]
        returned = last in earlier[:-1] and last != earlier[-1]
        return returned or (len(ranks) == 4 and ranks[:2] == ranks[2:] and ranks[0] != ranks[1])
