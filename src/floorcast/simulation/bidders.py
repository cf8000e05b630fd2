"""Simulated bidders: what they target, how they round, and how they react to a floor."""

import numpy as np
from numpy.typing import NDArray

from floorcast.arrays import Floats
from floorcast.simulation.responses import BidderResponse

# One entry for each bidder. The last is a retargeter, who bids seldom and high.
PRICE_STEPS = np.array([0.01, 0.01, 0.01, 0.05, 0.10, 0.25, 0.50, 0.01])
BIDDERS = len(PRICE_STEPS)
RESPONDING = (BidderResponse.MEET, BidderResponse.OVERSHOOT, BidderResponse.RESHADE)


class Bidders:
    def __init__(
        self, rng: np.random.Generator, targeted: dict[str, int], response: BidderResponse
    ) -> None:
        self._price_steps = PRICE_STEPS
        self._eagerness = np.append(rng.normal(-0.5, 0.6, BIDDERS - 1), -3.2)
        self._level = np.append(rng.normal(-0.2, 0.3, BIDDERS - 1), 1.1)
        self._spread = np.append(rng.uniform(0.2, 0.55, BIDDERS - 1), 0.7)
        self._wants = {name: rng.normal(0, 0.55, (n, BIDDERS)) for name, n in targeted.items()}
        self._likes = {name: rng.normal(0, 0.15, (n, BIDDERS)) for name, n in targeted.items()}
        # A first-price bid is this share of what the impression is worth to its bidder.
        self._shading = rng.uniform(0.55, 0.8, BIDDERS)
        mixed = rng.permutation(np.resize(np.array([*RESPONDING, BidderResponse.NONE]), BIDDERS))
        self._styles = mixed if response is BidderResponse.MIXED else np.full(BIDDERS, response)

    @property
    def names(self) -> list[str]:
        return [f"dsp{number}" for number in range(1, len(self._level) + 1)]

    def interest(self, codes: dict[str, NDArray[np.int64]]) -> tuple[Floats, Floats]:
        """Each bidder's chance of bidding on each impression, and its taste for it."""
        odds = self._eagerness + sum(wants[codes[name]] for name, wants in self._wants.items())
        taste = self._level + sum(likes[codes[name]] for name, likes in self._likes.items())
        return 1 / (1 + np.exp(-odds)), taste

    def bid(
        self, rng: np.random.Generator, value: Floats, join_chance: Floats, taste: Floats
    ) -> Floats:
        # Logistic noise in the log price gives bids a power-law tail.
        noise = rng.logistic(0, 0.55, taste.shape) * self._spread
        exact = np.exp(value[:, None] + taste + noise)
        rounded = np.round(np.round(exact / self._price_steps) * self._price_steps, 2)
        return np.where(rng.random(taste.shape) < join_chance, rounded, 0.0)

    def respond(self, rng: np.random.Generator, bids: Floats, floors: Floats) -> Floats:
        """The first-price bids that are made on seeing the floors: one a row, or one a bidder."""
        if (self._styles == BidderResponse.NONE).all():
            return bids
        floor = floors.reshape(len(bids), -1)
        worth = bids / self._shading
        affordable = (bids > 0) & (worth >= floor)
        short = affordable & (bids < floor)
        overshoot = np.minimum(worth, floor * rng.uniform(1, 1.08, bids.shape))
        tries = rng.random(bids.shape) < 0.75
        raised = np.select(
            [
                short & (self._styles == BidderResponse.MEET),
                short & (self._styles == BidderResponse.OVERSHOOT) & tries,
                affordable & (self._styles == BidderResponse.RESHADE),
            ],
            [floor, overshoot, bids + (1 - self._shading) * floor],
            bids,
        )
        return np.where(raised > bids, np.maximum(np.round(raised, 2), floor), bids)
