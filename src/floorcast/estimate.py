"""The one form of a figure that is not certain."""

import math
from dataclasses import dataclass


@dataclass
class Estimate:
    """A figure and its 95% interval. What the rows cannot tell is NaN, which JSON shows as null.

    So a test such as `low > 0` is false unless the rows show it.
    """

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    def times(self, factor: float) -> Estimate:
        return Estimate(self.value * factor, self.low * factor, self.high * factor)

    def centred_on(self, value: float) -> Estimate:
        move = value - self.value
        return Estimate(value, self.low + move, self.high + move)


def is_known(figure: float) -> bool:
    return not math.isnan(figure)
