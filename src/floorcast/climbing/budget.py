"""What exploring and raised floors cost, and how much exploring the budget leaves room for."""

import numpy as np
import polars as pl

from floorcast.arrays import Floats, Indices
from floorcast.auction import PRICE_TOLERANCE
from floorcast.climbing.rounds import planned_floors
from floorcast.climbing.trials import offers_in, parts_of
from floorcast.model_store.climb import Climb
from floorcast.settings.policy import HELD_OUT

# Steps of size s on every floor cost about this times s² of the revenue, in simulated markets.
# Where the bids have a deep notch, each raise first turns away its crowd, and costs the second too.
STEP_COST, NOTCH_COST = 0.25, 0.35
# Steps may take this share of the budget, and random floors take what they leave.
STEPS_SHARE = 0.5
# With fewer explored rows, their cost is taken to be this share of what they would have earned.
FEWEST_EXPLORED, USUAL_EXPLORE_COST = 2000, 0.15
# Random floors go on at this share when the network chooses no floor, to keep its curves true.
RESTING_SHARE = 0.02
# The brake looks back over several rounds, so an expected loss fades by only this factor in each.
LOSS_FADING = 0.85


def affordable_steps(climb: Climb, budget: float) -> tuple[Floats, float]:
    """Each part's size, made smaller if the budget needs it, and what they then cost."""
    sizes, depth = climb.parts.step_sizes, climb.parts.notch_depths[0]
    cost = float((STEP_COST + NOTCH_COST * depth**4) * np.square(sizes).max())
    share = min(STEPS_SHARE * budget / cost, 1) if cost else 1
    return sizes * np.sqrt(share), cost * share


def affordable_share(rows: pl.DataFrame, budget: float) -> float:
    """The share of the traffic that can get random floors, going by what they have cost."""
    earned = pl.col("earned").clip(upper_bound=pl.col("earned").quantile(0.99))
    explored = pl.col("arm").eq_missing("explore")
    count, own, others = rows.select(
        count=explored.sum(),
        own=earned.filter(explored).mean(),
        others=earned.filter(~explored & pl.col("arm").ne_missing(HELD_OUT)).mean(),
    ).row(0)
    cost = 1 - own / others if count >= FEWEST_EXPLORED and others else USUAL_EXPLORE_COST
    return min(budget / cost, 1) if cost > 0 else 1


def expected_losses(climb: Climb, rows: pl.DataFrame, cells: Indices, currents: Floats) -> Floats:
    """For each cell, the share of revenue that its held floors would turn away if bids stayed.

    A bidder that learns a raised floor lifts its bids in control too, where they then meet a lower
    one. So control earns more than the model while the raise is held, however well it pays.
    `rows` had the current floors.
    """
    # The network's floors are meant to pay at once, so nothing is expected to be lost by them.
    floors = ~climb.parts.modelled * planned_floors(climb, np.nan_to_num(currents))[1]
    header_bid, earned = rows["header_bid"].to_numpy(), rows["earned"].to_numpy()
    left = np.where(earned >= floors[cells, 0] - PRICE_TOLERANCE, earned, header_bid)
    offers = offers_in(rows).drop_nulls("price")
    if offers.height:
        row, price = offers["row"].to_numpy(), offers["price"].to_numpy()
        part = parts_of(offers, climb).to_numpy()
        by_bidder = header_bid.copy()
        np.maximum.at(by_bidder, row, price * (price >= floors[cells[row], part] - PRICE_TOLERANCE))
        left = np.minimum(left, by_bidder)
    before, after = (np.bincount(cells, each, len(currents)) for each in (earned, left))
    overall = 1 - after.sum() / before.sum() if before.any() else 0
    losses = np.where(before > 0, 1 - after / np.maximum(before, 1e-12), overall)
    return np.maximum(losses, LOSS_FADING * climb.cells.expected_losses)
