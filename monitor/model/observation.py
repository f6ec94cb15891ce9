"""What is kept of one result for the statistics, and a change that was found in many."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, NamedTuple

from pydantic import PlainSerializer

from monitor.model.packed import PackedFloats, unpacked
from monitor.model.signals import Signal
from monitor.model.slices import WHOLE, Slice

Values = Annotated[Mapping[Signal, float], PlainSerializer(unpacked, dict[Signal, float])]


@dataclass(slots=True)
class Observation:
    at: float
    judging: str
    """The rubric version and the judge. Scores are comparable only within one."""
    weight: float
    """How many outputs this result stands for: 1 / its sampling probability."""
    values: Values
    slices: tuple[Slice, ...]

    def is_in(self, where: Slice) -> bool:
        return where == WHOLE or where in self.slices

    def measures(self, signal: Signal, where: Slice) -> bool:
        return signal in self.values and self.is_in(where)

    def shrink(self) -> None:
        """Trade speed for memory, once the tests have had the values."""
        if isinstance(self.values, dict):
            self.values = PackedFloats(self.values)
            self.judging, self.weight, self.slices = _shared(self.judging, self.weight, self.slices)


@lru_cache(1024)
def _shared(
    judging: str, weight: float, slices: tuple[Slice, ...]
) -> tuple[str, float, tuple[Slice, ...]]:
    """Return one copy for all the observations that are alike in these."""
    return judging, weight, slices


class Change(NamedTuple):
    signal: Signal
    where: Slice
    """The slice that `before` and `after` are measured in."""
    before: float
    after: float
    since: float
