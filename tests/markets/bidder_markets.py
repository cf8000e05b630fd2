"""Markets of a dozen bidders, in which each bidder may be told a floor of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from floorcast.arrays import Floats, Indices
from floorcast.ingest.findings import with_centres
from floorcast.simulation.market import Market
from floorcast.simulation.responses import BidderResponse
from floorcast.simulation.simulator import bids_column

EXPLORED_SHARE = 0.2


@dataclass
class BidderDay:
    names: list[str]
    impressions: pl.DataFrame
    placement: Indices
    header_bid: Floats
    static_floors: Floats
    # What someone who knows the market knows: [rows, bidders], and [rows].
    median_bids: Floats
    mean_top_bid: Floats
    # From floors to the bids that are made, with the same luck at any floors.
    respond: Callable[[Floats], Floats]

    def valid_bids(self, floors):
        bids = self.respond(floors)
        return bids * (bids >= floors)


class Simulated:
    """floorcast's own `varied` market."""

    def __init__(self, seed, responds=True):
        self.market, self.responds = Market(seed, response=BidderResponse.VARIED), responds
        self.static = np.exp(np.random.default_rng([seed, 3]).uniform(-1, 0.2))

    def day(self, rows, day, draw=0):
        market = self.market
        traffic = market.traffic(np.random.default_rng([market.seed, 2, day]), rows, day)
        rng = np.random.default_rng([market.seed, 5, day, draw])
        bids = market.bids(rng, traffic)

        def respond(floors):
            luck = np.random.default_rng(draw)
            return market.bidders.respond(luck, bids, floors) if self.responds else bids

        return BidderDay(
            market.bidders.names,
            traffic.impressions,
            traffic.placement,
            traffic.best_header_bid,
            np.round(self.static * market.usual_floors, 2)[traffic.placement],
            np.exp(traffic.value[:, None] + traffic.taste),
            np.mean([market.bids(rng, traffic).max(axis=1) for _ in range(1 + 15 * draw)], axis=0),
            respond,
        )


class Other:
    """Shares nothing with the simulator or the model: skewed values, and other responses."""

    SIZES = {"placement_id": 25, "country": 6, "device": 3}  # noqa: RUF012
    KINDS = "plain", "tiers", "leaves", "overshoots", "adds", "power"

    def __init__(self, seed):
        rng, self.seed, count = np.random.default_rng([seed, 9]), seed, 12
        self.kinds = rng.choice(self.KINDS, count)
        self.worth = {name: rng.normal(0, 0.35, size) for name, size in self.SIZES.items()}
        self.taste = {name: rng.normal(0, 0.15, (n, count)) for name, n in self.SIZES.items()}
        self.joins = rng.beta(1.5, 4, count) * rng.uniform(0.2, 1.6, (25, count))
        self.level, self.shape = rng.normal(0, 0.3, count), rng.uniform(3, 9, count)
        self.loading, self.hidden = rng.uniform(0.4, 1.2, count), rng.uniform(0.1, 0.6)
        self.shading, self.static = rng.uniform(0.5, 0.85, count), rng.uniform(0.4, 1.1)

    def day(self, rows, day, draw=0):
        rng = np.random.default_rng([self.seed, 10, day])
        codes = {name: (n * rng.random(rows) ** 1.5).astype(int) for name, n in self.SIZES.items()}
        known = sum(self.worth[name][code] for name, code in codes.items())[:, None] + self.level
        typical = np.exp(known + sum(self.taste[name][code] for name, code in codes.items()))
        placement, rng = codes["placement_id"], np.random.default_rng([self.seed, 11, day, draw])

        def draw_bids():
            shared = np.exp(self.hidden * self.loading * (rng.gumbel(size=(rows, 1)) - 0.4) * 0.78)
            own = rng.gamma(self.shape, 1 / self.shape, typical.shape)
            return typical * shared * own * (rng.random(typical.shape) < self.joins[placement])

        bids, luck = draw_bids(), rng.random(typical.shape)

        def respond(floors):
            value = bids / self.shading
            able = value >= floors
            made = {
                "tiers": np.floor(bids * 2) / 2,
                "leaves": bids * (luck > 0.5 * floors / (bids + floors + 1e-9)),
                "overshoots": np.where(
                    able & (luck < 0.7),
                    np.maximum(bids, np.minimum(value, floors * (1 + 0.2 * luck))),
                    bids,
                ),
                "adds": able * (bids + (1 - self.shading) * floors),
                "power": np.where(floors > 0.6 * bids, bids**0.8 * (floors / 0.6) ** 0.2, bids),
            }
            chosen = np.select([self.kinds == kind for kind in made], list(made.values()), bids)
            return np.round(chosen, 2)

        return BidderDay(
            [f"buyer-{number}" for number in range(len(self.kinds))],
            pl.DataFrame(codes).cast(pl.String),
            placement,
            np.zeros(rows),
            np.round(self.static * np.exp(self.worth["placement_id"]), 1)[placement],
            typical,
            np.mean([draw_bids().max(axis=1) for _ in range(1 + 15 * draw)], axis=0) + 0.01,
            respond,
        )


MARKETS = {"varied": Simulated, "unresponsive": partial(Simulated, responds=False), "other": Other}


def explored_log(day, rng, spread):
    """Static floors, and on a fifth of the rows a random one for each bidder."""
    shape = len(day.header_bid), len(day.names)
    current = np.maximum(day.static_floors, day.header_bid)
    factors = rng.lognormal(0, spread, shape) if spread else 2 ** (rng.integers(-4, 5, shape) / 4)
    explored = rng.random(shape[0]) < EXPLORED_SHARE
    floors = np.round(current[:, None] * np.where(explored[:, None], factors, 1), 2)
    floors = np.maximum(floors, day.header_bid[:, None])
    bids = day.valid_bids(floors)
    log = day.impressions.with_columns(
        floor=floors.min(axis=1),
        sold=bids.any(axis=1),
        price=pl.Series(bids.max(axis=1)).replace(0, None),
        current_floor=current,
        arm=pl.Series(["control", "explore"]).gather(explored.astype(int)),
        bids=bids_column(day.names, floors, bids),
    )
    return with_centres(log)


def earned(day, floors):
    floors = np.maximum(np.reshape(floors, (len(day.header_bid), -1)), day.header_bid[:, None])
    return np.maximum(day.valid_bids(floors).max(axis=1), day.header_bid)
