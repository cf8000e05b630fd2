"""The log of a learning market whose publisher keeps static floors, and explores around them."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from floorcast.simulation.learning.market import LearningMarket

# Random floors run from half of the static one to twice that, as a gateway's do.
MULTIPLES = 2 ** np.linspace(-1, 1, 9)


def logged_days(
    market: LearningMarket, days: int, random_share: float, by_bidder: bool
) -> Iterator[pl.DataFrame]:
    for _ in range(days):
        day, rng = market.next_day(), np.random.default_rng([market.seed, 3, market.day])
        static = np.repeat(
            market.static_floors[day.cells, None], len(market.names) if by_bidder else 1, 1
        )
        explored = rng.random((len(static), 1)) < random_share
        floors = np.where(
            explored, np.round(static * rng.choice(MULTIPLES, static.shape), 2), static
        )
        log = market.run(
            day, floors if by_bidder else floors[:, 0], np.where(explored, static, np.nan)
        )
        yield log.with_columns(
            arm=pl.Series(["control", "explore"]).gather(explored[:, 0].astype(int))
        )
