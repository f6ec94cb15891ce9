"""Weighs a result that was drawn during a raise, for the sequential tests.

A total needs weights of 1 / probability. A test needs them only to keep the mix of traffic right,
and would learn nothing from a raise if its results counted for less. So all the weights within a
raise are multiplied by one factor, which makes the heaviest count as a base result does.
"""

from monitor.messages import Raised
from monitor.watching.attribution import Window
from monitor.watching.signals import Observation, slice_parts
from monitor.watching.weights import WeightScale


def weigh_raised(
    seen: Observation, raised: Raised, scale: WeightScale, window: Window
) -> dict[str, float]:
    """Apply the factor to `seen`, or return it for each slice if the raise is only for those.

    The rest of the app is then not raised, so in its tests the result keeps its small weight.
    """
    factor = raised.rate * max(scale.unit, 1 / max(raised.base_probability, 1e-6))
    if not raised.new_values:
        seen.weight *= factor
        return {}
    keys = [key for key in seen.slices if slice_parts(key)[0] in raised.new_values]
    # Or the value's first few results would outweigh all the rest when an alert is explained.
    for row in window.observations:
        if row.weight > seen.weight and any(key in row.slices for key in keys):
            row.weight = seen.weight
    return dict.fromkeys(keys, factor)
