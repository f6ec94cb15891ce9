"""Decides when a run has all the spans that it will get."""

from monitor.common.gather import Gatherer, GatherLimits, ItemGroup
from monitor.intake.runs.steps import Step
from monitor.intake.settings import MIB

AFTER_ROOT_SECONDS = 10  # A root ends last, but other services' spans may be exported after it.
MAX_RUN_SECONDS = 3600
MAX_RUN_STEPS = 10_000
MAX_RUN_BYTES = 16 * MIB
MAX_OPEN_BYTES = 80 * MIB


class RunGatherer(Gatherer[Step]):
    """Gathers steps by trace. A group that is `cut_short` is an incomplete run."""

    def __init__(self, idle_seconds: float) -> None:
        super().__init__(
            GatherLimits(
                idle_seconds, MAX_RUN_SECONDS, MAX_RUN_STEPS, MAX_RUN_BYTES, MAX_OPEN_BYTES
            )
        )

    def add_step(self, step: Step, at: float) -> ItemGroup[Step]:
        ends_in = AFTER_ROOT_SECONDS if step.is_root else None
        return self.add(step.trace_id, step, step.size, at, ends_in)
