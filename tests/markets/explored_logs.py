"""A publisher with static floors, and its log once a share of the floors is drawn at random."""

import numpy as np
import polars as pl

from floorcast.ingest.findings import with_centres
from tests.markets.yardsticks import Day


def static_floors(day: Day):
    """One for each placement, too low or too high by the seed, and raised to the header bid."""
    level = np.exp(np.random.default_rng([day.market.seed, 3]).uniform(-1, 0.2))
    static = np.round(level * day.market.usual_floors, 2)[day.traffic.placement]
    return np.maximum(static, day.traffic.best_header_bid)


def explored_log(day: Day, share=0.3, spread=None):
    """Another system's log as it is stored: it has no `floor_probability` or true bids.

    Explored floors are nine steps from half to twice the static one, or log-normal if a `spread`
    is given. None is below the header bid.
    """
    rng = np.random.default_rng(
        [day.market.seed, 4, int(day.traffic.impressions["timestamp"][0].timestamp())]
    )
    current = static_floors(day)
    rows = len(current)
    factor = rng.lognormal(0, spread, rows) if spread else 2 ** (rng.integers(-4, 5, rows) / 4)
    drawn = np.maximum(np.round(current * factor, 2), day.traffic.best_header_bid)
    explored = rng.random(rows) < share
    outcomes = day.outcomes(np.where(explored, drawn, current)).select("floor", "sold", "price")
    arms = pl.Series(["control", "explore"]).gather(explored.astype(int))
    log = day.traffic.impressions.hstack(outcomes)
    return with_centres(log.with_columns(current_floor=current, arm=arms))
