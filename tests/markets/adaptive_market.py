"""A market of adapting bidders that shares no code with the simulator, and is built another way.

Values are gamma-distributed around a shared quality. A learner keeps a pool of recent prices to
beat and bids one of them, a smooth one fits a logistic curve, and a paced one corrects itself four
times a day. Prices follow a random walk, and floors are whole dimes.
"""

from datetime import UTC, datetime

import numpy as np
import polars as pl
from scipy.special import expit

from floorcast.simulation.learning.market import Day, LearningMarket

MIXES = {
    "mixed": ["reads", "learns", "both", "paced", "fixed"] * 2,
    "learners": ["learns"] * 8 + ["fixed"] * 2,
    "smooth": ["smooth"] * 5 + ["reads", "reads", "both", "fixed", "fixed"],
    "fixed": ["fixed"] * 10,
    "paced": ["paced"] * 4 + ["reads", "learns"] + ["fixed"] * 4,
}
START = int(datetime(2026, 3, 4, tzinfo=UTC).timestamp() * 1e6)
POOL, WARM_UP = 120, 15
VALUES = np.geomspace(0.05, 30, 110)


class AdaptiveMarket:
    run, revenue = LearningMarket.run, LearningMarket.revenue

    def __init__(self, seed, mix, cells=12, rate=0.4, auctions=40_000):
        rng = np.random.default_rng([seed, 77])
        self.seed, self.kinds, self.auctions, self.day = seed, MIXES[mix], auctions, 0
        self.names = [f"{kind}-{number}" for number, kind in enumerate(self.kinds)]
        countries = 1 if cells < 40 else 4
        placement, country = np.divmod(np.arange(cells), countries)
        self.levels = (
            rng.uniform(0.7, 2.2, cells)[placement] * np.array([1.2, 1, 0.8, 0.6])[country]
        )
        self.shares = rng.dirichlet(np.full(cells, 4.0))
        floors = self.levels * rng.uniform(0.45, 0.85) * rng.uniform(0.75, 1.3, cells)
        self.static_floors = floors.round(1).clip(0.1)
        self.cells = pl.DataFrame(
            {
                "domain": [f"paper{each % 2}.example" for each in placement],
                "placement_id": [f"unit-{each}" for each in placement],
                "country": np.array(["us", "de", "br", "in"])[country],
                "current_floor": self.static_floors,
            }
        )
        self.tastes = rng.uniform(0.75, 1.3, (cells, 10)) * rng.uniform(0.8, 1.25, 10)
        self.joins, self.shading = rng.uniform(0.1, 0.3, 10), rng.uniform(0.55, 0.7, 10)
        self.pools = self.levels[None, :, None] * rng.uniform(0, 1.5, (10, cells, POOL))
        self.walk, self.paces, self.budgets, self.rate = np.zeros(cells), np.ones(10), None, 0.5
        spent = []
        for _ in range(WARM_UP):
            day = self.next_day()
            self.bids(day, self.static_floors[day.cells])
            spent.append(self.spent)
        self.budgets, self.rate = np.mean(spent[-7:], axis=0), rate

    def next_day(self):
        rng = np.random.default_rng([self.seed, 78, self.day])
        self.walk = self.walk + rng.normal(0, 0.012) + rng.normal(0, 0.003, len(self.walk))
        rows = int(self.auctions * (1 + 0.15 * np.sin(2 * np.pi * self.day / 7)))
        cells = rng.choice(len(self.shares), rows, p=self.shares)
        quality = rng.gamma(8, 1 / 8, (rows, 1)) * (self.levels * np.exp(self.walk))[cells, None]
        values = quality * self.tastes[cells] * rng.gamma(5, 1 / 5, (rows, 10))
        times = (
            START + ((self.day + np.sort(rng.random(rows))) * 86_400_000).astype(np.int64) * 1000
        )
        impressions = self.cells[cells].with_columns(
            timestamp=pl.Series(times).cast(pl.Datetime("us", "UTC")),
            request_id=pl.format(f"d{self.day}r{{}}", pl.int_range(rows)),
        )
        return Day(impressions, cells, values * (rng.random((rows, 10)) < self.joins))

    def bids(self, day, floors):
        rng = np.random.default_rng([self.seed, 79, self.day])
        floors = np.broadcast_to(floors.reshape(len(day.cells), -1), day.values.shape)
        tables = [self._table(at) for at in range(10)]
        bids, self.spent = np.zeros_like(day.values), np.zeros(10)
        for part in np.array_split(np.arange(len(bids)), 4):
            for at in range(10):
                values = day.values[part, at] * self.paces[at]
                bids[part, at] = self._bid(
                    at, tables[at], day.cells[part], values, floors[part, at]
                )
            valid = bids[part] * (bids[part] >= floors[part])
            spent = np.bincount(valid.argmax(axis=1), valid.max(axis=1), 10)
            self.spent += spent
            if self.budgets is not None:
                paced = np.array(self.kinds) == "paced"
                self.paces = np.clip(
                    self.paces * (self.budgets / 4 / (spent + 1)) ** (0.15 * paced), 0.2, 3
                )
        self._learn(rng, day.cells, bids * (bids >= floors), floors)
        self.day += 1
        return bids

    def _table(self, at):
        """[cells, VALUES]: the bid that leaves most surplus."""
        if self.kinds[at] == "fixed":
            return None
        prices = np.sort(self.pools[at], axis=1) + 0.01
        chances = np.arange(1, POOL + 1) / POOL
        if self.kinds[at] == "smooth":
            logs = np.log(prices + 0.1)
            prices = self.levels[:, None] * np.geomspace(0.05, 5, POOL)
            spread = 0.6 * logs.std(axis=1, keepdims=True) + 0.05
            chances = expit((np.log(prices + 0.1) - logs.mean(axis=1, keepdims=True)) / spread)[
                :, None
            ]
        surplus = (VALUES[:, None] - prices[:, None, :]).astype(np.float32) * chances
        return np.take_along_axis(prices, surplus.argmax(axis=2), 1) * (surplus.max(axis=2) > 0)

    def _bid(self, at, table, cells, values, floors):
        if table is None:
            return (self.shading[at] * values).round(2)
        bids = table[cells, (np.searchsorted(VALUES, values) - 1).clip(0)].round(2) * (values > 0)
        if self.kinds[at] in ("reads", "both", "paced"):
            return np.maximum(bids, floors) * (values > floors)
        return bids

    def _learn(self, rng, cells, valid, floors):
        order, sizes = (
            np.argsort(cells, kind="stable"),
            np.bincount(cells, minlength=len(self.shares)),
        )
        second, top = np.sort(valid, axis=1)[:, -2:].T
        for at, kind in enumerate(self.kinds):
            to_beat = np.where(valid[:, at] == top, second, top)
            if kind in ("learns", "smooth", "both"):
                to_beat = np.maximum(to_beat, floors[:, at])
            picks = (sizes.cumsum() - sizes)[:, None] + (
                rng.random(self.pools[at].shape) * sizes[:, None]
            ).astype(int)
            fresh = (rng.random(picks.shape) < self.rate) & (sizes[:, None] > 0)
            self.pools[at] = np.where(
                fresh, to_beat[order[picks.clip(max=len(order) - 1)]], self.pools[at]
            )
