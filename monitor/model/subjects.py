"""What an incident is about: a family of signals, and the part of the traffic that it is in."""

from enum import StrEnum
from typing import NamedTuple

from monitor.model.signals import ERRORS, FAIL, NO_CONTEXT, Measure, Signal
from monitor.model.slices import WHOLE, Slice


class Family(StrEnum):
    """Signals that move for the same reasons, so that a second one is no news."""

    QUALITY = "quality"
    """The fail rate and every criterion."""
    ERRORS = "errors"
    NO_CONTEXT = "no_context"
    STYLE = "style"
    """Refusals and length."""
    CRITICAL = "critical"
    """One critical check or criterion."""


_FAMILIES = {
    Measure.ERRORS: Family.ERRORS,
    Measure.NO_CONTEXT: Family.NO_CONTEXT,
    Measure.REFUSAL: Family.STYLE,
    Measure.LENGTH: Family.STYLE,
}
FAULTS = {Family.ERRORS: ERRORS, Family.NO_CONTEXT: NO_CONTEXT}
"""The families that are a fault in the pipeline, each with its one signal."""


def family_of(signal: Signal) -> Family:
    return _FAMILIES.get(signal.measure, Family.QUALITY)


def fault_of(signal: Signal) -> Signal:
    """Return the rate that counts the results which an incident about this signal has harmed."""
    return FAULTS.get(family_of(signal), FAIL)


class Subject(NamedTuple):
    family: Family
    where: Slice = WHOLE
    check: str = ""
    """The name of the critical check or criterion."""

    @classmethod
    def of(cls, signal: Signal, where: Slice) -> "Subject":
        return cls(family_of(signal), where)

    @property
    def covers(self) -> tuple[Family, ...]:
        """The families that it accounts for in its slice. Worse answers also read differently."""
        if self.family is Family.QUALITY:
            return Family.QUALITY, Family.STYLE
        return (self.family,)

    @property
    def title(self) -> str:
        place = "the whole app" if self.where == WHOLE else self.where.title
        fault = FAULTS.get(self.family)
        return f"the {fault.title} of {place}" if fault else place

    def overlaps(self, where: Slice) -> bool:
        """Say whether a result can be in both slices. It has only one model, for example."""
        own = self.where
        return where == own or (where.kind, where.dimension) != (own.kind, own.dimension)
