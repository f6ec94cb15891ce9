"""Holds one slice of an app's traffic, and bounds how many slices an app may have."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field

from monitor.watching.series import Series
from monitor.watching.signals import FAIL, is_theme, slice_parts
from monitor.watching.weights import WeightScale

WHOLE = ""  # The key of the slice that holds all of the traffic.
BATCH = 25  # The fail rate is tested at every result, the other signals in batches of this size.
_MAX_SLICES = 48  # For each app, shared equally by the model and the tags.
_MAX_THEMES = 96  # Beside those, with space for themes that have just been replaced.
_RARE, _IDLE = 5, 2000  # A slice gives way if it has so few results, or none in so many.
_GONE_RESULTS, _GONE_GAPS = 200, 10  # A slice is gone once it is absent for both of these.


@dataclass(slots=True)
class Slice:
    series: dict[str, Series] = field(default_factory=lambda: {FAIL: Series()})
    # The weights, values and muted signals of the results since the last batch.
    batch: list[tuple[float, Mapping[str, float], list[str]]] = field(default_factory=list)
    hours: list[int] = field(default_factory=list)  # The hour of each result in the batch.
    hour: int = -1  # The hour that the fail rate's test is set for.
    scale: WeightScale = field(default_factory=WeightScale)
    new: bool = False  # It appeared after the app's baseline was learnt, and is tested against it.
    next_block: int = BATCH
    last_seen: int = 0
    gap: float = 1.0  # The mean number of the app's results from one of this slice's to the next.

    @property
    def count(self) -> int:
        return self.scale.count

    def is_gone(self, app_count: int) -> bool:
        """Say whether its traffic has stopped, given the number of the app's results."""
        return app_count - self.last_seen > max(_GONE_RESULTS, _GONE_GAPS * self.gap)


def make_space(slices: dict[str, Slice], key: str, alarmed: Container[str], tags: int) -> bool:
    """Say whether a new slice fits, evicting a spare one of its dimension if that is full.

    One-off values push out each other, and never a slice that is in use or has an alarm.
    """
    if is_theme(key):
        themes = [(part.last_seen, other) for other, part in slices.items() if is_theme(other)]
        if len(themes) < _MAX_THEMES:
            return True
        spare = min(themes)[1] if min(themes)[1] not in alarmed else None
    else:
        dimension = slice_parts(key)[0] + "\n"
        now = slices[WHOLE].count
        rivals = {other: part for other, part in slices.items() if other.startswith(dimension)}
        if len(rivals) < _MAX_SLICES // (1 + tags):
            return True
        unused = [
            (part.count, part.last_seen, other)
            for other, part in rivals.items()
            if other not in alarmed and (part.count < _RARE or now - part.last_seen > _IDLE)
        ]
        spare = min(unused)[2] if unused else None
    if spare is not None:
        del slices[spare]
    return spare is not None
