"""What floors earn on a simulated day, and what the best floors of simpler kinds would earn."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from floorcast.arrays import Floats, Indices
from floorcast.auction import Auction, revenue
from floorcast.simulation.market import Market, Traffic
from floorcast.simulation.simulator import run_auctions

# Every price where simulated bids pile up is a multiple of five cents.
CANDIDATES = np.arange(0, 2001, 5) / 100


@dataclass(frozen=True)
class Day:
    market: Market
    auction: Auction
    traffic: Traffic
    bids: Floats

    @classmethod
    def draw(cls, market: Market, auction: Auction, rows: int, day: int, level: float = 1) -> Self:
        rng = np.random.default_rng([market.seed, 2, day])
        traffic = market.traffic(rng, rows, day)
        return cls(market, auction, traffic, market.bids(rng, traffic, level))

    def outcomes(self, floors: Floats | float) -> pl.DataFrame:
        rng, floors = np.random.default_rng(0), np.broadcast_to(floors, len(self.bids)).copy()
        return run_auctions(rng, self.market, self.auction, self.bids, floors)

    def earned(self, floors: Floats | float) -> Floats:
        log = self.outcomes(floors)
        return revenue(
            log["sold"].to_numpy(), log["price"].to_numpy(), self.traffic.best_header_bid
        )

    def failure_rate(self, floors: Floats) -> float:
        return 1 - self.outcomes(floors)["sold"].to_numpy().mean()

    def best_fixed(self, groups: Indices, candidates: Floats = CANDIDATES[:161]) -> float:
        """Revenue of the best floor for each group, in hindsight. A header bid raises it."""
        header_bid = self.traffic.best_header_bid
        totals = [
            np.bincount(groups, self.earned(np.maximum(each, header_bid))) for each in candidates
        ]
        return float(np.max(totals, axis=0).sum())

    def best_multiples(self, draws: int = 20) -> Floats:
        """The floors of someone who knows the market: a multiple of each impression's mean top bid.

        The multiple is the best in hindsight for its placement, with and without a header bid.
        """
        rng, header_bid = np.random.default_rng(1), self.traffic.best_header_bid
        level = np.mean([self.market.bids(rng, self.traffic).max(axis=1) for _ in range(draws)], 0)
        segments = 2 * self.traffic.placement + (header_bid > 0)
        floors = np.maximum(np.round(np.outer(np.arange(16) / 10, level), 2), header_bid)
        best = np.argmax([np.bincount(segments, self.earned(each)) for each in floors], axis=0)
        return floors[best[segments], np.arange(len(level))]

    def best_per_impression(self, draws: int = 300) -> float:
        """Second-price revenue of the floors that someone who knows the market would set."""
        rng, rows = np.random.default_rng(1), np.arange(len(self.bids))
        header_bid = self.traffic.best_header_bid[:, None]
        # By the first candidate above them: top bids, second bids, and second bids' values.
        tops, seconds, second_sums = np.zeros((3, len(rows), len(CANDIDATES) + 1), np.float32)
        for _ in range(draws):
            ranked = np.sort(self.market.bids(rng, self.traffic), axis=1)
            above_top, above_second = np.searchsorted(CANDIDATES, ranked[:, :-3:-1].T, "right")
            tops[rows, above_top] += 1
            seconds[rows, above_second] += 1
            second_sums[rows, above_second] += ranked[:, -2]
        fails, second_below, lost = (
            each.cumsum(1)[:, :-1] for each in (tops, seconds, second_sums)
        )
        best = (CANDIDATES * (second_below - fails) - lost + header_bid * fails).argmax(axis=1)
        return float(self.earned(np.maximum(CANDIDATES[best], header_bid[:, 0])).sum())
