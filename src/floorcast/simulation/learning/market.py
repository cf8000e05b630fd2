"""Runs a learning market one day at a time, under any floors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from floorcast.arrays import Floats, Indices
from floorcast.auction import Auction
from floorcast.simulation.learning.bidders import Offers, PacedBidder, bidder_of
from floorcast.simulation.market import DAY_MICROSECONDS, FIRST_DAY, NAMES
from floorcast.simulation.responses import BidderKind
from floorcast.simulation.simulator import settled_auctions

# Bidders get used to the static floors for this many days before the first.
WARM_UP_DAYS = 16
# From Monday on: the day's share of an average day's traffic, and what its impressions are worth.
TRAFFIC_RHYTHM = np.array([1.1, 1.12, 1.1, 1.05, 0.98, 0.8, 0.85])
PRICE_RHYTHM = np.array([0.97, 1.0, 1.02, 1.04, 1.03, 0.98, 0.96])
# Prices jump about once in this many days. Every shock keeps this share of itself overnight.
DAYS_BETWEEN_JUMPS, SHOCK_MEMORY = 20, 0.93
# Standard deviations, in logs: of a jump, and of a day's change for a cell and for a bidder.
JUMP, CELL_SHOCK, BIDDER_SHOCK = 0.15, 0.006, 0.008
# The share of the way that a fast and a slow learner's beliefs move in a day.
FAST, SLOW = 0.4, 0.12


@dataclass(frozen=True)
class MarketShape:
    kinds: Sequence[BidderKind]
    placements: int = 30
    countries: int = 4
    sites: int = 3
    # Auctions on an average day.
    auctions: int = 40_000
    # The chance that a bidder learns slowly, and that it learns by site and not by cell.
    slow: float = 0.0
    by_site: float = 0.0


class Day(NamedTuple):
    """A day's impressions, with what only the market knows of them."""

    impressions: pl.DataFrame
    cells: Indices
    # [impressions, bidders], and 0 where a bidder does not join.
    values: Floats


class LearningMarket:
    """Traffic follows from the seed and the day, so a copy can run it under other floors."""

    def __init__(self, seed: int, shape: MarketShape) -> None:
        rng, count = np.random.default_rng([seed, 0]), len(shape.kinds)
        self.seed, self.shape, self.day = seed, shape, -WARM_UP_DAYS
        self.names = [f"{kind}{number}" for number, kind in enumerate(shape.kinds, start=1)]
        placement, country = np.divmod(
            np.arange(shape.placements * shape.countries), shape.countries
        )
        self._sites = placement % shape.sites

        def by_cell(spread: float) -> Floats:
            own = rng.normal(0, spread, shape.placements)[placement]
            return np.asarray(own + rng.normal(0, spread, shape.countries)[country])

        sizes = np.exp(by_cell(0.5))
        self._shares, worth = sizes / sizes.sum(), by_cell(0.3)
        self._worth = worth[:, None] + rng.normal(0, 0.15, count)
        self._worth += rng.normal(0, 0.12, self._worth.shape)
        self._spreads, self._joins = rng.uniform(0.3, 0.55, count), rng.uniform(0.12, 0.35, count)
        self._cell_shocks, self._bidder_shocks = np.zeros(len(sizes)), np.zeros(count)
        # A publisher's own floors follow the worth of a cell only roughly.
        floors = np.exp(rng.uniform(-1.1, 0)) * np.exp(worth + by_cell(0.15))
        self.static_floors = (np.round(floors * 20) / 20).clip(0.1)
        self.cells = pl.DataFrame(
            {
                "domain": [f"site{each}.example" for each in self._sites],
                "placement_id": [f"/1234/slot-{each}" for each in placement],
                "country": pl.Series(NAMES["country"]).gather(country),
                "current_floor": self.static_floors,
            }
        )
        self._by_site = rng.random(count) < shape.by_site
        rates = np.where(rng.random(count) < shape.slow, SLOW, FAST)
        self.bidders = [
            bidder_of(kind, rng, shape.sites if by_site else len(sizes), FAST)
            for kind, by_site in zip(shape.kinds, self._by_site, strict=True)
        ]
        self._warm_up()
        for bidder, rate in zip(self.bidders, rates, strict=True):
            bidder.rate = rate

    def _warm_up(self) -> None:
        while self.day < 0:
            day = self.next_day()
            self.bids(day, self.static_floors[day.cells])
            for bidder in self.bidders:
                # A budget is what the bidder spends on a day once the market has settled.
                if isinstance(bidder, PacedBidder) and self.day < -WARM_UP_DAYS // 2:
                    bidder.budget = None

    def next_day(self) -> Day:
        rng, count = self._rng(1), len(self.bidders)
        self._cell_shocks = rng.normal(SHOCK_MEMORY * self._cell_shocks, CELL_SHOCK)
        self._cell_shocks += rng.normal(0, JUMP) * (rng.random() < 1 / DAYS_BETWEEN_JUMPS)
        self._bidder_shocks = rng.normal(SHOCK_MEMORY * self._bidder_shocks, BIDDER_SHOCK)
        rows = round(self.shape.auctions * TRAFFIC_RHYTHM[self.day % 7])
        cells = rng.choice(len(self._shares), rows, p=self._shares)
        worth = self._worth + self._cell_shocks[:, None] + self._bidder_shocks
        own = rng.standard_normal((rows, count), np.float32) * self._spreads
        values = np.exp(worth[cells] + rng.normal(0, 0.35, (rows, 1)) + own)
        values *= PRICE_RHYTHM[self.day % 7] * (rng.random((rows, count), np.float32) < self._joins)
        times = (self.day + np.sort(rng.random(rows))) * DAY_MICROSECONDS
        times = (int(FIRST_DAY.timestamp() * 1e6) + times.astype(np.int64)) // 1000 * 1000
        impressions = self.cells[cells].with_columns(
            timestamp=pl.Series(times).cast(pl.Datetime("us", "UTC")),
            request_id=pl.format(f"{self.day}-{{}}", pl.int_range(rows)),
            media_type=pl.lit("banner"),
        )
        return Day(impressions, cells, values)

    def bids(self, day: Day, floors: Floats) -> Floats:
        """All bids under a floor for each impression, or for each bidder. It ends the day."""
        rng = self._rng(2)
        floors = np.broadcast_to(floors.reshape(len(day.cells), -1), day.values.shape)
        offers = [
            Offers(self._sites[day.cells] if by_site else day.cells, values, own)
            for by_site, values, own in zip(self._by_site, day.values.T, floors.T, strict=True)
        ]
        made = [bidder.bid(rng, each) for bidder, each in zip(self.bidders, offers, strict=True)]
        bids = np.ceil(np.array(made) * 100 - 1e-6) / 100
        valid = bids * (bids >= floors.T)
        second, top = np.sort(valid, axis=0)[-2:]
        for bidder, each, own, counted in zip(self.bidders, offers, bids, valid, strict=True):
            bidder.learn(each, own, np.where(counted == top, second, top))
        self.day += 1
        return np.asarray(bids.T)

    def run(self, day: Day, floors: Floats, centres: Floats | None = None) -> pl.DataFrame:
        """The day's log. With a floor for each bidder, [impressions, bidders], it has `bids`.

        `centres` has what each floor was drawn around, or NaN.
        """
        outcomes = settled_auctions(Auction.FIRST, self.names, self.bids(day, floors), floors)
        log = day.impressions.hstack(outcomes).with_columns(auction=pl.lit(Auction.FIRST.value))
        if centres is None:
            return log
        if "bids" in log:
            entries = log["bids"].explode().struct.unnest()
            entries = entries.with_columns(centre=pl.Series(centres.ravel(), nan_to_null=True))
            log = log.with_columns(entries.to_struct("bids").reshape(floors.shape).arr.to_list())
        lowest = centres.reshape(log.height, -1).min(axis=1)
        return log.with_columns(explore_centre=pl.Series(lowest, nan_to_null=True))

    def revenue(self, day: Day, floors: Floats) -> float:
        """As `run`, for a caller that wants only the day's takings, in CPM."""
        bids = self.bids(day, floors)
        return float((bids * (bids >= floors.reshape(len(bids), -1))).max(axis=1).sum())

    def _rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, purpose, self.day + WARM_UP_DAYS])
