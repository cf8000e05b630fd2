"""A second-price market where most of what a bid is worth belongs to the individual user."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from floorcast.arrays import Floats, Indices

PLACEMENTS, BIDDERS, CHANCE_TO_BID = 30, 6, 0.55
# Standard deviations of the log price. No field shows the auction's part or the bidder's.
USER_SPREAD, PLACEMENT_SPREAD, AUCTION_SPREAD, BIDDER_SPREAD = 0.9, 0.3, 0.2, 0.4
# The nth busiest user's share of the visits is in proportion to n ** -ACTIVITY_DECAY.
USERS, ACTIVITY_DECAY = 300_000, 0.9
EXPLORED_SHARE, EXPLORED_MULTIPLES = 0.2, (1 / 4, 8)


@dataclass(frozen=True)
class Visits:
    user: Indices
    placement: Indices
    # All that can be known before the auction: the user's value times the placement's.
    value: Floats
    top_bid: Floats
    second_bid: Floats

    def earned(self, floors):
        return np.where(self.sold(floors), np.maximum(self.second_bid, floors), 0)

    def sold(self, floors):
        return (self.top_bid > 0) & (self.top_bid >= floors)

    def impressions(self):
        return pl.DataFrame({"user_id": self.user, "placement_id": self.placement}).cast(pl.String)


class UserMarket:
    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.user_value = rng.lognormal(0, USER_SPREAD, USERS)
        self.placement_value = rng.lognormal(0, PLACEMENT_SPREAD, PLACEMENTS)
        self.static_floors = np.round(self.placement_value * rng.uniform(0.4, 1.2, PLACEMENTS), 2)
        activity = np.arange(1, USERS + 1) ** -ACTIVITY_DECAY
        self.activity = activity / activity.sum()

    def visits(self, rows):
        rng = self.rng
        user, placement = rng.choice(USERS, rows, p=self.activity), rng.choice(PLACEMENTS, rows)
        value = self.user_value[user] * self.placement_value[placement]
        shared = value * rng.lognormal(0, AUCTION_SPREAD, rows)
        bids = shared[:, None] * rng.lognormal(0, BIDDER_SPREAD, (rows, BIDDERS))
        bids = np.sort(bids * (rng.random(bids.shape) < CHANCE_TO_BID), axis=1)
        return Visits(user, placement, value, bids[:, -1], bids[:, -2])

    def log_of(self, visits):
        """What a platform would log, under the static floors and some random ones."""
        static = self.static_floors[visits.placement]
        explored = self.rng.random(len(static)) < EXPLORED_SHARE
        multiples = np.exp(self.rng.uniform(*np.log(EXPLORED_MULTIPLES), len(static)))
        floors = np.where(explored, np.round(static * multiples, 2), static)
        sold = visits.sold(floors)
        return visits.impressions().with_columns(
            floor=floors,
            sold=sold,
            price=pl.Series(np.where(sold, visits.earned(floors), np.nan)).fill_nan(None),
        )


def best_for_each_placement(day):
    """The revenue of the best fixed floor for each placement, in hindsight."""
    totals = [np.bincount(day.placement, day.earned(floor)) for floor in np.arange(0, 8, 0.05)]
    return np.max(totals, axis=0).sum()


def best_knowing_the_market(day):
    """Bids scale with the value, so the best floor is one multiple of it."""
    return max(day.earned(multiple * day.value).sum() for multiple in np.arange(0, 3, 0.02))
