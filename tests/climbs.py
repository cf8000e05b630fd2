"""Climbs made by hand, and a stand-in for the network, so that rounds run without training."""

import numpy as np
import polars as pl

from floorcast.auction import Auction
from floorcast.climbing.advance import advance
from floorcast.climbing.cells import cells_of, keys_of
from floorcast.climbing.growth import first_climb, grown
from floorcast.climbing.trials import Trials
from floorcast.settings import Settings


def trials_of(*logs, since=np.nan):
    trials = Trials(since)
    for log in logs:
        trials.add(log)
    return trials


def climb_for(placements, bidders=()):
    """One that moves nothing, with a cell for each placement in order, at a price level of 1."""
    bids = [{"bidder": name, "floor": 1.0, "price": 1.0, "centre": 1.0} for name in bidders]
    log = pl.DataFrame({"placement_id": list(placements) * 100})
    log = log.with_columns(floor=1.0, current_floor=1.0, sold=True, price=1.0)
    rows = trials_of(log.with_columns(bids=pl.Series([bids] * log.height)) if bids else log).rows
    climb = grown(first_climb(rows, Settings()), rows, True)
    climb.cells.keys[:] = keys_of(
        rows.clear(len(placements)).with_columns(placement_id=pl.Series(placements)),
        ["placement_id"],
    )
    climb.parts.names[1:] = list(bidders)
    climb.floors.lowest[:], climb.floors.highest[:] = 0, 100
    return climb


class NoNetwork:
    """It knows each bidder's response, and leaves every floor at its home."""

    def __init__(self, responses=None):
        self.responses = responses or {}

    def homes(self, climb, trials):
        return np.full_like(climb.floors.homes, np.nan)


def advanced(climb, *logs, settings=None, scheduled=True, responses=None):
    trials = trials_of(*logs, since=float(climb.round.began) if climb else np.nan)
    settings = settings or Settings()
    return advance(climb, trials, Auction.FIRST, settings, NoNetwork(responses), scheduled)


def by_placement(climb, table, placements):
    """The rows of a table of the climb's, in the order of these placements."""
    rows = pl.DataFrame({"placement_id": placements}, {"placement_id": pl.String})
    return table[cells_of(rows.with_columns(domain=pl.lit(None, pl.String)), climb.cells)]
