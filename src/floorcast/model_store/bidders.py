"""What a model knows of each bidder, besides the network that predicts its bids.

With no floor, a bidder that joins an auction has a skewed log-logistic bid. Given one of a few
latent price levels, bidders are independent. A floor lifts bids by a map of free shape: each band
of prices above the floor receives a wider band of the bids that would have been made without it.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from floorcast.arrays import Floats
from floorcast.model_store.engine import Engine

# All of these are part of format 2 of the model folder.
LEVELS, LEVEL_WEIGHTS = np.array([[-1.8, -0.8, 0, 0.8, 1.8], [0.09, 0.25, 0.32, 0.25, 0.09]])
# The edges of the bands, as the log of a price over its floor. Bids above the last are unchanged.
BAND_EDGES = np.array([0, 0.02, 0.07, 0.14, 0.22, 0.35, 0.55, 0.85, 1.3, 2, 3])
# From each of these edges to the next, some share of the bids is withdrawn.
WITHDRAWAL_EDGES = (0, 4, 8)


class Evidence(IntEnum):
    """What random floors have shown of whether a bidder raises its bids to follow its floor."""

    TOO_LITTLE = 0
    IGNORES = 1
    RESPONDS = 2


class BidderTraits(NamedTuple):
    """Each array has an entry for each bidder, in the order of the network's output."""

    names: NDArray[np.str_]
    evidence: NDArray[np.int64]
    # With t as a log bid less its median, over the scale, t + skew (√(1 + t²) - 1) is logistic.
    scales: Floats
    skews: Floats
    # [bidders, BAND_EDGES]: the bid with no floor, on the same scale, that lands on each edge.
    sources: Floats
    # [bidders, 2]: the share of its bids that is still made, between WITHDRAWAL_EDGES.
    kept: Floats
    # [bidders, 2]: the range of floors that were tried often, as logs over its median bid.
    tried: Floats
    # What the explored rows earned, over what the model expected of them. It has no axes.
    revenue_factor: Floats

    def reach(self, bidder: int, floors: Floats, prices: Floats) -> Floats:
        """[floors, prices]: the chance that the bidder, once it has joined, bids a price or more.

        `floors` are logs over its median bid. `prices` are logs over the floor, from 0 up.
        """

        def beyond(price: Floats) -> Floats:
            lift = np.interp(price, BAND_EDGES, BAND_EDGES - self.sources[bidder])
            scaled = (floors[:, None] + price - lift) / self.scales[bidder]
            scaled += self.skews[bidder] * (np.hypot(1, scaled) - 1)
            return np.asarray(0.5 - np.tanh(scaled / 2) / 2)

        steps = np.diff([0, *self.kept[bidder], 1])
        edges = BAND_EDGES[list(WITHDRAWAL_EDGES)]
        parts = [step * beyond(prices.clip(edge)) for step, edge in zip(steps, edges, strict=True)]
        return np.asarray(np.sum(parts, axis=0))


@dataclass(frozen=True)
class BidderModel:
    traits: BidderTraits
    # Gives [rows, 2, LEVELS, bidders]: the median log bid with no floor, and the chance of joining.
    engine: Engine

    @property
    def names(self) -> list[str]:
        return [str(name) for name in self.traits.names]

    @property
    def shape(self) -> tuple[int, ...]:
        return 2, len(LEVELS), len(self.traits.names)
