"""How first-price bidders respond to a floor.

The top bidder would bid b with no floor, and can afford up to `reach` times that. Facing floor r
it follows one of these styles, whose shares are learned from the log:

    fixed      bids b
    meet       bids r if b < r <= reach * b, else b
    overshoot  the same, but a little above r
    reshade    bids b + (1 - 1 / reach) * r if r <= reach * b

There is one fixed style, and each of the others comes once for each reach.
"""

import numpy as np
import polars as pl
import tensorflow as tf
from numpy.typing import NDArray

from floorcast.arrays import Floats
from floorcast.auction import Outcomes
from floorcast.training.models.interpolation import interpolate
from floorcast.training.models.network import Labels, Tensors
from floorcast.training.models.price_grid import PriceGrid

REACHES = np.array([1.1, 1.25, 1.45, 1.7, 2.2])
# An overshooting bid is spread evenly up to this share above the floor.
OVERSHOOT = 0.1
STARTING_SHARES = np.r_[0.5, np.full(3 * len(REACHES), 0.5 / (3 * len(REACHES)))]
# A response is looked for at this many standard errors, and believed at this share of top bidders.
LEAST_Z_SCORE, LEAST_SHARE = 4.0, 0.25


def labels(grid: PriceGrid, outcomes: Outcomes) -> Labels:
    floor = grid.tick_up(outcomes.floor)[:, None]
    price = grid.tick_down(np.nan_to_num(outcomes.price))[:, None]
    # The bid with no floor behind the price: for a fixed bidder, and for each reshading one.
    unraised = np.hstack([price, np.round(price - (1 - 1 / REACHES) * floor)])
    bins = grid.bin_of(unraised)
    window = np.maximum(np.floor(OVERSHOOT * floor), 1)
    above = outcomes.price[:, None] * grid.ticks_per_unit - floor
    return {
        "sold": outcomes.sold[:, None],
        "floors": grid.place(np.hstack([floor, floor / REACHES])),
        "bins": bins,
        "per_tick": (1 / np.diff(grid.ticks)[bins]).astype(np.float32),
        "met": (np.abs(above) < 1 - 1e-3).astype(np.float32),
        "overshot": (((price > floor) & (price <= floor + window)) / window).astype(np.float32),
    }


def likelihoods(masses: tf.Tensor, below: tf.Tensor, labels: Tensors) -> tf.Tensor:
    """[rows, styles]: the chance of each row's outcome, to the tick, under each style."""
    reaches = [1, len(REACHES)]
    fails, fails_at_reach = tf.split(interpolate(below, labels["floors"]), reaches, axis=1)
    on_tick = tf.gather(masses, labels["bins"] + 1, batch_dims=1) * labels["per_tick"]
    unmoved, reshaded = tf.split(on_tick, reaches, axis=1)
    raised = tf.nn.relu(fails - fails_at_reach)
    sold = [
        unmoved,
        unmoved + raised * labels["met"],
        unmoved + raised * labels["overshot"],
        reshaded,
    ]
    unsold = [fails, fails_at_reach, fails_at_reach, fails_at_reach]
    return tf.where(labels["sold"], tf.concat(sold, axis=1), tf.concat(unsold, axis=1))


def is_suspected(rows: pl.DataFrame, low: Floats, high: Floats) -> bool:
    """Whether bids ran higher than predicted where floors did, among like impressions.

    A model of fixed bids puts each row's top bid between the ranks `low` and `high`.
    """
    floor = pl.col("floor").rank() / pl.len()
    lift = rows.select((floor - floor.mean()).over("#placement_id", "#header_bid")).to_series()
    products = lift.to_numpy() * (low + high - 1)
    return bool(products.sum() > LEAST_Z_SCORE * np.sqrt(products @ products))


def usual_floors(rows: pl.DataFrame) -> Floats:
    """The floors that many rows share. A fiftieth of the rows, at least, have another."""
    counts = rows.select("floor", count=pl.len().over("floor"))
    most = max(0.005 * rows.height, 2 * np.quantile(counts["count"], 0.02))
    return counts.filter(pl.col("count") > most)["floor"].unique().to_numpy()


def evened_out(rows: pl.DataFrame) -> pl.DataFrame:
    """Rows in which no floor is common. Responses to a usual floor look like pile-ups of bids."""
    most = max(rows.height // 1000, 50)
    return rows.filter(pl.int_range(pl.len()).over("floor") < most)


def curve_matrix(grid: PriceGrid, shares: Floats) -> NDArray[np.float32]:
    """Takes the chances of no bid and of each bin to the failure rate and revenue at each floor."""
    floors, starts, ends = grid.ticks[None, :], grid.ticks[:-1, None], grid.ticks[1:, None]

    def beyond(tick: Floats) -> tuple[Floats, Floats]:
        """The share of each bin's bids that reach `tick`, and their part of its mean."""
        first = np.clip(tick, starts, ends)
        share = (ends - first) / (ends - starts)
        return share, share * (first + ends - 1) / 2

    sells, earns = beyond(floors.astype(float))
    total_sells, total_earns = shares[0] * sells, shares[0] * earns
    for reach, meet, overshoot, reshade in zip(REACHES, *shares[1:].reshape(3, -1), strict=True):
        affords, unraised = beyond(floors / reach)
        raised = (affords - sells) * floors
        total_sells += (meet + overshoot + reshade) * affords
        total_earns += meet * (earns + raised) + overshoot * (earns + raised * (1 + OVERSHOOT / 2))
        total_earns += reshade * (unraised + (1 - 1 / reach) * floors * affords)
    no_bid = np.zeros((1, len(grid)))
    failure, revenue = 1 - np.vstack([no_bid, total_sells]), np.vstack([no_bid, total_earns])
    return np.hstack([failure, revenue / grid.ticks_per_unit]).astype(np.float32)
