"""Stand-in bidders whose bids can be drawn at random, as an oracle for the sums over curves."""

from dataclasses import replace

import numpy as np

from floorcast.auction import Auction
from floorcast.model_store.bidders import (
    BAND_EDGES,
    LEVEL_WEIGHTS,
    LEVELS,
    BidderModel,
    BidderTraits,
    Evidence,
)
from floorcast.pricing.pricer import Pricer
from floorcast.settings import Settings
from tests.pricing.known_market import KnownMarket

NAMES = ["meets", "shades", "ignores", "unjudged"]
MEDIANS, JOINS = np.log([1.0, 0.8, 0.9, 0.6]), np.array([0.5, 0.4, 0.6, 0.2])
SCALES, SKEWS, SPREAD = np.array([0.2, 0.25, 0.3, 0.2]), np.array([0, 0.3, -0.2, 0]), 0.3
LIFTS = np.array([np.r_[0.7, np.zeros(10)], 0.4 * np.linspace(1, 0, 11), *np.zeros((2, 11))])
KEPT = np.array([[0.9, 1], [1, 1], [0.7, 0.9], [1, 1]])


class KnownBidders:
    def curves(self, ids, time_remaining=None):
        one = np.broadcast_arrays(MEDIANS + SPREAD * LEVELS[:, None], JOINS)
        return np.tile(np.array(one, np.float32), (len(ids), 1, 1, 1))

    def pricer(self, paused=(), **settings):
        evidence = [Evidence.RESPONDS, Evidence.RESPONDS, Evidence.IGNORES, Evidence.TOO_LITTLE]
        tried = np.tile([-1.5, 1.5], (4, 1))
        traits = BidderTraits(
            np.array(NAMES), np.array(evidence), SCALES, SKEWS, BAND_EDGES - LIFTS, KEPT, tried,
            np.array(1.0),
        )  # fmt: skip
        model = KnownMarket(Auction.FIRST).pricer().by_auction[Auction.FIRST].model
        model = replace(model, bidders=BidderModel(traits, self))
        return Pricer(Settings(**settings), {Auction.FIRST: model}, paused)

    def __init__(self, auctions=200_000):
        rng, shape = np.random.default_rng(0), (auctions, len(NAMES))
        # Solves t + skew (sqrt(1 + t²) - 1) = y for t.
        y = rng.logistic(size=shape) + SKEWS
        t = (y - SKEWS * np.sqrt(y**2 + 1 - SKEWS**2)) / (1 - SKEWS**2)
        level = rng.choice(LEVELS, (auctions, 1), p=LEVEL_WEIGHTS)
        self._logs, self._luck = MEDIANS + SPREAD * level + SCALES * t, rng.random(shape)
        self._joins = rng.random(shape) < JOINS

    def figures(self, floors, header_bid=0.0):
        """The failure rate and the mean revenue."""
        top = np.zeros(len(self._logs))
        for at, floor in enumerate(np.maximum(floors, 1e-4)):
            above, sources = self._logs[:, at] - np.log(floor), BAND_EDGES - LIFTS[at]
            landed = np.where(above > 3, above, np.interp(above, sources, BAND_EDGES))
            kept = np.select([landed < 0.22, landed < 1.3], KEPT[at], 1)
            made = self._joins[:, at] & (above >= sources[0]) & (self._luck[:, at] < kept)
            top = np.maximum(top, made * floor * np.exp(landed))
        return np.mean(top == 0), np.maximum(top, header_bid).mean()
