"""Runs a market whose bidders adapt under fixed floors, with some of its placements held out."""

import copy

import numpy as np
import polars as pl

from floorcast.climbing.cells import deal_held_out


def run_with_cells_held_out(market, multiples, days, names_bidders=True):
    """A week of static floors, and then `days` of these multiples for each bidder.

    Returns the log, and the true uplift of the days that a verdict covers.
    """
    rng, twin = np.random.default_rng(market.seed), copy.deepcopy(market)
    placement = np.unique(market.cells["placement_id"], return_inverse=True)[1]
    held = deal_held_out(np.bincount(placement, market.shares * market.levels), rng)[placement]
    logs, static = [], []
    for number in range(7 + days):
        day, started = market.next_day(), number >= 7
        moved = started & ~held[day.cells]
        floors = (
            market.static_floors[day.cells, None] * np.where(moved[:, None], multiples, 1)
        ).round(2)
        arms = np.where(moved, "model", "held-out" if started else "control")
        log = market.run(day, floors if names_bidders else floors[:, 0])
        logs.append(log.drop("^true_.*$", "request_id").with_columns(arm=arms))
        static.append(twin.revenue(same := twin.next_day(), twin.static_floors[same.cells]))
    judged = min(days - 7, 28)
    earned = sum(log["price"].sum() for log in logs[-judged:])
    return pl.concat(logs), earned / sum(static[-judged:]) - 1
