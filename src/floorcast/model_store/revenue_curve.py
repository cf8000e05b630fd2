"""What a first-price floor earns, as measured from the random floors of the training log."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from floorcast.arrays import Floats

# Floors as multiples of the price level. They are part of format 2 of the model folder.
KNOTS = np.array([*np.arange(11) / 10, 1.15, 1.3, 1.5, 1.75, 2, 2.5, 3.5])
# Revenue over the price level is a weighted sum of terms: a hat function of the floor at each knot,
# then what the model's bids would earn if they stayed, and the header bid times the failure rate.
FIXED_BIDS_TERM, HEADER_BID_TERM, TERMS = range(len(KNOTS), len(KNOTS) + 3)


class RevenueCurve(NamedTuple):
    # Hashes of those that have a curve of their own. One more curve serves all others.
    placements: NDArray[np.uint64]
    # [curves, TERMS] and [curves, TERMS, TERMS].
    weights: Floats
    covariances: Floats
    # The highest floor that was tried often, as a multiple of the price level. It has no axes.
    highest_tried: Floats
