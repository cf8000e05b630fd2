import numpy as np
from numpy.typing import NDArray

from floorcast.pricing._priced import PricedCounts

FLOOR_BOUNDS: tuple[float, ...]

class PricingCounters:
    reasons: NDArray[np.int64]
    floors: NDArray[np.int64]
    unseen: NDArray[np.int64]
    looked_up: NDArray[np.int64]
    floor_sum: float
    priced: PricedCounts
