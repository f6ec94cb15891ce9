"""Weighs a result that was drawn during a raise, for the sequential tests.

A total needs weights of 1 / probability. A test needs them only to keep the mix of traffic right,
and would learn nothing from a raise if its results counted for less. So all the weights within a
raise are multiplied by one factor, which makes the heaviest count as a base result does.
"""

from monitor.messages import Raised
from monitor.model.observation import Observation
from monitor.model.slices import Slice
from monitor.watching.stats.weights import WeightScale

_MIN_PROBABILITY = 1e-6


def weigh_raised(
    seen: Observation, raised: Raised, scale: WeightScale, earlier: list[Observation]
) -> dict[Slice, float]:
    """Apply the factor to `seen`, or return it for each slice if the raise is only for those.

    The rest of the app is then not raised, so in its tests the result keeps its small weight.
    """
    factor = raised.rate * max(scale.unit, 1 / max(raised.base_probability, _MIN_PROBABILITY))
    if not raised.new_values:
        seen.weight *= factor
        return {}
    new_values = [where for where in seen.slices if where.dimension in raised.new_values]
    # Or the value's first few results would outweigh all the rest when an alert is explained.
    for row in earlier:
        if row.weight > seen.weight and any(where in row.slices for where in new_values):
            row.weight = seen.weight
    return dict.fromkeys(new_values, factor)
