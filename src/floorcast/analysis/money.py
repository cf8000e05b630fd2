"""Relative changes as amounts."""

import math

from floorcast.estimate import Estimate, is_known

# Prices are CPM.
IMPRESSIONS_A_PRICE = 1000


def above_control(total: float, change: Estimate, at_controls_rate: float) -> Estimate:
    """The part of an arm's `total` that it would not have had in control.

    The total is known, and what control would have made of the same requests is total / (1 + c).
    """
    if change.value <= -1:
        return Estimate(-at_controls_rate)
    value, low, high = (
        total * each / (1 + each) if each > -1 else math.nan
        for each in (change.value, change.low, change.high)
    )
    # However large the change, the gain cannot be more than the total.
    return Estimate(value, low, total if is_known(low) and not is_known(high) else high)
