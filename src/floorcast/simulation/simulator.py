"""Runs a simulated market's auctions and writes down what a publisher would see."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from floorcast.arrays import Floats
from floorcast.auction import Auction, settle
from floorcast.simulation.market import Market, Traffic

CHUNK_ROWS = 250_000


@dataclass(frozen=True)
class LoggingPolicy:
    """How the simulated publisher sets its floors."""

    random_share: float = 0.2
    # The share of impressions with a header bid whose floor is that bid.
    header_share: float = 0.5
    # One floor for all placements, in place of a usual floor for each.
    static_floor: float | None = None
    soft_floor: float | None = None
    # Whether the log has each bidder's floor and bid. Random floors are then drawn for each.
    bids: bool = False

    def draw(self, rng: np.random.Generator, market: Market, traffic: Traffic) -> pl.DataFrame:
        """Each impression's `floor`, and the columns that say how it was set."""
        rows = len(traffic.placement)
        usual = market.usual_floors[traffic.placement]
        floors = usual if self.static_floor is None else np.full(rows, self.static_floor)
        from_header = (traffic.best_header_bid > 0) & (rng.random(rows) < self.header_share)
        floors = np.where(from_header, traffic.best_header_bid, floors)
        random_floors = _random_around(rng, usual)
        explored = rng.random(rows) < self.random_share
        return pl.DataFrame(
            {
                "floor": np.where(explored, random_floors, floors),
                "current_floor": floors,
                "arm": pl.Series(["control", "explore"]).gather(explored.astype(np.int64)),
                "explore_centre": pl.Series(np.where(explored, usual, np.nan), nan_to_null=True),
            }
        )


DEFAULT_LOGGING = LoggingPolicy()


def _random_around(rng: np.random.Generator, floors: Floats) -> Floats:
    return np.asarray(np.round(floors * np.exp(rng.normal(0.4, 1.1, floors.shape)), 2))


def bids_column(names: Sequence[str], floors: Floats, bids: Floats) -> pl.Series:
    """A log's `bids`, from [rows, bidders] arrays. A bid below its floor is never made."""
    prices = np.where((bids > 0) & (bids >= floors), bids, np.nan)
    entries = pl.DataFrame(
        {
            "bidder": pl.Series(names).gather(np.arange(bids.size) % len(names)),
            "floor": floors.ravel(),
            "price": pl.Series(prices.ravel(), nan_to_null=True),
        }
    )
    entries = entries.with_columns(centre=pl.lit(None, pl.Float64))
    return entries.to_struct("bids").reshape(bids.shape).arr.to_list()


def run_auctions(
    rng: np.random.Generator,
    market: Market,
    auction: Auction,
    bids: Floats,
    floors: Floats,
    soft_floors: ArrayLike = 0.0,
) -> pl.DataFrame:
    """The outcome columns of a log, and the true bids, which are 0 where there was none.

    With a floor for each bidder, [rows, bidders], it has `bids` too.
    """
    if auction is Auction.FIRST:
        bids = market.bidders.respond(rng, bids, floors)
    return settled_auctions(auction, market.bidders.names, bids, floors, soft_floors)


def settled_auctions(
    auction: Auction,
    names: Sequence[str],
    bids: Floats,
    floors: Floats,
    soft_floors: ArrayLike = 0.0,
) -> pl.DataFrame:
    """As `run_auctions`, for the bids that were made on seeing the floors."""
    if floors.ndim == 1:
        return _settled(auction, bids, floors, soft_floors)
    outcomes = _settled(auction, bids * (bids >= floors), floors.min(axis=1), soft_floors)
    return outcomes.with_columns(
        true_top_bid=bids.max(axis=1),
        true_second_bid=np.sort(bids, axis=1)[:, -2],
        bids=bids_column(names, floors, bids),
    )


def _settled(
    auction: Auction, bids: Floats, floors: Floats, soft_floors: ArrayLike
) -> pl.DataFrame:
    ranked = np.sort(bids, axis=1)
    top, second = ranked[:, -1], ranked[:, -2]
    sold, price = settle(auction, floors, top, second, soft_floors)
    return pl.DataFrame(
        {
            "floor": floors,
            "sold": sold,
            "price": pl.Series(np.where(sold, price, np.nan), nan_to_null=True),
            "true_top_bid": top,
            "true_second_bid": second,
        }
    )


def simulate_chunks(
    market: Market,
    auction: Auction,
    rows: int,
    start_day: int = 0,
    days: float = 1,
    logging_policy: LoggingPolicy = DEFAULT_LOGGING,
    price_level: float = 1,
) -> Iterator[pl.DataFrame]:
    """A log in time order, in pieces of bounded size."""
    rng = np.random.default_rng([market.seed, 1, start_day])
    for done in range(0, rows, CHUNK_ROWS):
        count = min(CHUNK_ROWS, rows - done)
        traffic = market.traffic(rng, count, start_day + days * done / rows, days * count / rows)
        drawn = logging_policy.draw(rng, market, traffic)
        floors = drawn["floor"].to_numpy()
        bids = market.bids(rng, traffic, price_level)
        if logging_policy.bids:
            centres = np.broadcast_to(drawn["explore_centre"].to_numpy()[:, None], bids.shape)
            own = (centres > 0) & (auction is Auction.FIRST)
            floors = np.where(own, _random_around(rng, centres), floors[:, None])
        outcomes = run_auctions(
            rng, market, auction, bids, floors, logging_policy.soft_floor or 0.0
        )
        log = traffic.impressions.hstack(outcomes).with_columns(auction=pl.lit(auction.value))
        log = log.hstack(drawn.drop("floor"))
        yield (
            log.with_columns(soft_floor=logging_policy.soft_floor)
            if logging_policy.soft_floor
            else log
        )


def simulate(
    market: Market,
    auction: Auction,
    rows: int,
    start_day: int = 0,
    days: float = 1,
    logging_policy: LoggingPolicy = DEFAULT_LOGGING,
    price_level: float = 1,
) -> pl.DataFrame:
    """A whole log in memory."""
    return pl.concat(
        simulate_chunks(market, auction, rows, start_day, days, logging_policy, price_level)
    )
