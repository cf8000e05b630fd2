"""First-price bidders of many kinds, drawn at random, in a mix that differs by placement.

No model in floorcast is built on these behaviours, so they can show one to be wrong.
"""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from floorcast.arrays import Floats
from floorcast.simulation.bidders import Bidders

VARIED_BIDDERS = 12
# The weight of each behaviour but the rival's, around which a market's own mix is drawn.
USUAL_MIX = (1, 1, 2.5, 2, 2.5, 1)


class Behaviour(IntEnum):
    FIXED_PRICE = 0  # bids one price, on whatever is worth that much to it
    ROUND_PRICE = 1  # rounds its bid to a coarse step, and ignores the floor
    CONSTANT_SHADING = 2  # bids a share of its value, and may go up to a floor that it can afford
    EQUILIBRIUM = 3  # shades as theory has it, against rivals with uniform values
    ANCHORED = 4  # moves its bid part of the way towards a mark-up on the floor
    DEPARTING = 5  # takes part less often as the floor rises
    RIVAL = 6  # waits, and buys at the floor what nobody else did


class VariedBidders(Bidders):
    def __init__(self, rng: np.random.Generator, targeted: dict[str, int], placements: int) -> None:
        count = VARIED_BIDDERS
        mix = rng.dirichlet(USUAL_MIX)
        self.behaviours = rng.choice(len(mix), count, p=mix)
        if rng.random() < 0.5:
            self.behaviours[-1] = Behaviour.RIVAL
        self._eagerness = rng.normal(rng.uniform(-2.2, -1), 0.6, count)
        self._level = rng.normal(-0.2, 0.25, count)
        self._spread = rng.uniform(0.2, 0.55, count)
        self._wants = {name: rng.normal(0, 0.4, (n, count)) for name, n in targeted.items()}
        self._likes = {name: rng.normal(0, 0.12, (n, count)) for name, n in targeted.items()}
        self._wants["placement"] = rng.normal(0, 1.2, (placements, count))
        self._shading = rng.uniform(0.45, 0.8, count)
        self._fixed_prices = np.round(np.exp(rng.normal(0.1, 0.5, count)), 1).clip(0.1)
        coarse = rng.choice([0.1, 0.25, 0.5], count)
        self._price_steps = np.where(self.behaviours == Behaviour.ROUND_PRICE, coarse, 0.01)
        # How readily a bidder follows the floor, or leaves: each behaviour reads it in its own way.
        self._strength = rng.uniform(0.4, 1, count)
        self._mark_up = rng.uniform(1.05, 1.6, count)

    def bid(
        self, rng: np.random.Generator, value: Floats, join_chance: Floats, taste: Floats
    ) -> Floats:
        bids = super().bid(rng, value, join_chance, taste)
        fixed = np.where(bids / self._shading >= self._fixed_prices, self._fixed_prices, 0.0)
        return np.where(self._are(Behaviour.FIXED_PRICE), fixed, bids)

    def respond(self, rng: np.random.Generator, bids: Floats, floors: Floats) -> Floats:
        floor, luck = floors.reshape(len(bids), -1), rng.random(bids.shape)
        value = bids / self._shading
        affordable = (bids > 0) & (value >= floor)
        share_of_value = floor / np.maximum(value, 1e-9)
        # With n bidders, the bid is v - (v / n)(1 - (r / v)^n), and 1 - 1 / n is the shading.
        rivals = 1 / (1 - self._shading)
        equilibrium = bids + value / rivals * np.minimum(share_of_value, 1) ** rivals
        pull = 0.7 * self._strength
        anchored = np.minimum(value, bids + pull * (self._mark_up * floor - bids / 2).clip(0))
        stays = luck < np.exp(-self._strength * np.minimum(share_of_value, 3) ** 2)
        made = np.select(
            [
                self._are(Behaviour.CONSTANT_SHADING) & affordable & (luck < self._strength),
                self._are(Behaviour.EQUILIBRIUM) & affordable,
                self._are(Behaviour.ANCHORED),
                self._are(Behaviour.DEPARTING) & ~stays,
                self._are(Behaviour.RIVAL),
            ],
            [
                np.maximum(bids, floor),
                np.maximum(np.round(equilibrium, 2), floor),
                np.round(anchored, 2),
                0.0,
                0.0,
            ],
            bids,
        )
        least = np.maximum(floor, 0.01)
        unsold = (made < least).all(axis=1, keepdims=True)
        return np.where(self._are(Behaviour.RIVAL) & unsold & (bids >= least), least, made)

    def _are(self, behaviour: Behaviour) -> NDArray[np.bool_]:
        return np.asarray(self.behaviours == behaviour)
