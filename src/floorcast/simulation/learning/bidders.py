"""First-price bidders with a memory. Each bids by what it believes, and revises that nightly."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from floorcast.arrays import Floats, Indices
from floorcast.simulation.responses import BidderKind

# A bidder weighs these prices, which are 4% apart, and values as far apart as every second one.
LOWEST_PRICE, PRICE_STEP = 0.03, 0.04
PRICES = (LOWEST_PRICE * np.exp(PRICE_STEP * np.arange(170))).astype(np.float32)
# How far a smooth learner's beliefs are blurred, in logs of the price.
BLUR = 0.3
# The shares of its value that a bandit chooses among, and how often it tries one at random.
SHADINGS, BANDIT_TRIALS = np.linspace(0.35, 0.95, 9), 0.2


class Offers(NamedTuple):
    """One day's auctions, as one bidder sees them. A value of 0 means that it does not join."""

    # What the bidder keeps its beliefs by: the cell, or the site.
    places: Indices
    values: Floats
    floors: Floats


class Bidder:
    """It bids a constant share of its value, and remembers nothing."""

    def __init__(self, rng: np.random.Generator, places: int, rate: float) -> None:
        """Beliefs move `rate` of the way to each day's evidence."""
        self.places, self.rate, self.shading = places, rate, rng.uniform(0.5, 0.75)

    def bid(self, rng: np.random.Generator, offers: Offers) -> Floats:
        return self.shading * offers.values

    def learn(self, offers: Offers, bids: Floats, rivals: Floats) -> None:
        """`rivals` has the best bid of the others that met its own floor."""

    def _revised(self, beliefs: Floats, totals: Floats, counts: Floats) -> Floats:
        rate = np.where(np.isnan(beliefs), 1, self.rate) * (counts > 0)
        old = np.nan_to_num(beliefs)
        revised = old + rate * (totals / np.maximum(counts, 1) - old)
        return np.where(np.isnan(beliefs) & (counts == 0), np.nan, revised)


class WinRateBidder(Bidder):
    """It learns how often each price would win, and bids the one that leaves it most surplus."""

    def __init__(
        self, rng: np.random.Generator, places: int, rate: float, kind: BidderKind
    ) -> None:
        super().__init__(rng, places, rate)
        self._learns_floors = kind not in (BidderKind.READS, BidderKind.PACED)
        self._reads_floors = kind not in (BidderKind.LEARNS, BidderKind.SMOOTH)
        self._blurs = kind is BidderKind.SMOOTH
        self._win_rates = np.full((places, len(PRICES)), np.nan)

    def bid(self, rng: np.random.Generator, offers: Offers) -> Floats:
        rates = np.nan_to_num(self._win_rates).astype(np.float32)
        rates = gaussian_filter1d(rates, (BLUR if self._blurs else PRICE_STEP / 4) / PRICE_STEP)
        best = ((PRICES[::2, None] - PRICES) * rates[:, None, :]).argmax(axis=2)
        price = PRICES[best[offers.places, _place_of(offers.values) // 2]]
        price = price * np.exp(rng.uniform(0, PRICE_STEP, len(price)))
        known = ~np.isnan(self._win_rates[offers.places, 0])
        bids = np.where(known, np.minimum(price, offers.values), super().bid(rng, offers))
        affordable = offers.values >= offers.floors
        return np.maximum(bids, offers.floors) * affordable if self._reads_floors else bids

    def learn(self, offers: Offers, bids: Floats, rivals: Floats) -> None:
        to_beat = np.maximum(rivals, offers.floors) if self._learns_floors else rivals
        slots = offers.places * len(PRICES) + _place_of(to_beat)
        seen = np.bincount(slots, minlength=self._win_rates.size).reshape(self._win_rates.shape)
        wins = seen.cumsum(axis=1, dtype=float)
        self._win_rates = self._revised(self._win_rates, wins, wins[:, -1:])


class PacedBidder(WinRateBidder):
    """It scales its values each night so as to spend its `budget`, once it has one."""

    budget: float | None = None
    pace = 1.0

    def bid(self, rng: np.random.Generator, offers: Offers) -> Floats:
        return super().bid(rng, offers._replace(values=self.pace * offers.values))

    def learn(self, offers: Offers, bids: Floats, rivals: Floats) -> None:
        super().learn(offers, bids, rivals)
        spent = max(float(bids @ ((bids > rivals) & (bids >= offers.floors))), 1.0)
        self.budget = self.budget or spent
        # Spend moves about three times as far as values do.
        self.pace = float(np.clip(self.pace * (self.budget / spent) ** 0.3, 0.3, 2))


class AveragingBidder(Bidder):
    """It keeps a running average of the price to beat, and moves its bids towards that."""

    def __init__(self, rng: np.random.Generator, places: int, rate: float) -> None:
        super().__init__(rng, places, rate)
        self._averages = np.full(places, np.nan)

    def bid(self, rng: np.random.Generator, offers: Offers) -> Floats:
        own = super().bid(rng, offers)
        average = self._averages[offers.places]
        return np.where(np.isnan(average), own, np.minimum((own + 2 * average) / 3, offers.values))

    def learn(self, offers: Offers, bids: Floats, rivals: Floats) -> None:
        totals = np.bincount(offers.places, np.maximum(rivals, offers.floors), self.places)
        counts = np.bincount(offers.places, minlength=self.places)
        self._averages = self._revised(self._averages, totals, counts.astype(float))


class BanditBidder(Bidder):
    """It tries shares of its value, and favours the one that has left it most surplus."""

    def __init__(self, rng: np.random.Generator, places: int, rate: float) -> None:
        super().__init__(rng, places, rate)
        # For each place and share: how often it was tried, and the surplus. Both fade.
        self._tries, self._surplus = np.zeros((2, places, len(SHADINGS)))
        self._chosen = np.zeros(0, np.int64)

    def bid(self, rng: np.random.Generator, offers: Offers) -> Floats:
        surplus, tries = (gaussian_filter1d(each, 1) for each in (self._surplus, self._tries))
        best = (surplus / (tries + 1)).argmax(axis=1)[offers.places]
        trial = rng.random(len(best)) < BANDIT_TRIALS
        self._chosen = np.where(trial, rng.integers(len(SHADINGS), size=len(best)), best)
        return np.asarray(SHADINGS[self._chosen] * offers.values)

    def learn(self, offers: Offers, bids: Floats, rivals: Floats) -> None:
        won = (bids > rivals) & (bids >= offers.floors)
        slots = offers.places * len(SHADINGS) + self._chosen
        for totals, today in ((self._tries, 1.0), (self._surplus, won * (offers.values - bids))):
            sums = np.bincount(slots, today * (offers.values > 0), totals.size)
            totals += sums.reshape(totals.shape) - self.rate * totals


def bidder_of(kind: BidderKind, rng: np.random.Generator, places: int, rate: float) -> Bidder:
    match kind:
        case BidderKind.FIXED:
            return Bidder(rng, places, rate)
        case BidderKind.AVERAGES:
            return AveragingBidder(rng, places, rate)
        case BidderKind.BANDIT:
            return BanditBidder(rng, places, rate)
        case BidderKind.PACED:
            return PacedBidder(rng, places, rate, kind)
    return WinRateBidder(rng, places, rate, kind)


def _place_of(prices: Floats) -> Indices:
    """The lowest of PRICES that meets each price."""
    steps = np.log(np.maximum(prices, LOWEST_PRICE) / LOWEST_PRICE) / PRICE_STEP
    return np.asarray(np.minimum(np.ceil(steps), len(PRICES) - 1).astype(np.int64))
