"""What a request should earn, from what was known before its auction.

Arms are compared by revenue over expected revenue, which takes out the luck of one arm drawing
dearer placements or countries. The model never sees the arm, and a unit's expectation is fitted on
other units alone. So a poor fit costs precision, and cannot bias the comparison.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from floorcast.arrays import Floats, Indices
from floorcast.store.sampling import drawn
from floorcast.store.sql import Sql, joined
from floorcast.store.store import Store

# Values are hashed to this many codes. Two that share a code only share a factor.
CODES = 2**16
# More rows than this hardly improve the factors, and they settle within this many sweeps.
SAMPLE_ROWS, SWEEPS = 300_000, 4
# Units are dealt into folds, and each fold's factors are fitted on the others.
FOLDS = 5
# A value's factor starts at 1, with the weight of this many rows.
PRIOR_ROWS = 30
# A busy user says more about itself than about its country, so it counts as at most this many rows.
MOST_ROWS_OF_A_UNIT = 20
# Publishers price by these together, so each combination of them has a factor too.
CROSSED = ("placement_id", "country", "device")


class ExpectedRevenue:
    """The mean revenue times a factor for each of a row's values."""

    def __init__(self, store: Store, rows: Sql, names: Sequence[str]) -> None:
        """`rows` are impressions with a `unit` and their `capped` revenue. `names` are columns."""
        self._codes = _codes([name for name in names if name in store.columns])
        if names and "timestamp" in store.columns:
            self._codes |= {"hour": t"_hour % 24", "day": t"_hour // 24"}
        self._codes = {
            name: t"(hash({each}) % {CODES})::INTEGER" for name, each in self._codes.items()
        }
        columns = joined(
            [t"unit, requests, capped", *(t"{v} AS {k:name}" for k, v in self._codes.items())]
        )
        share = SAMPLE_ROWS / store.count
        sample = store.database.table(t"SELECT {columns} FROM {rows} WHERE {drawn(share)}")
        weight = (MOST_ROWS_OF_A_UNIT / pl.len().over("unit")).clip(0, 1) / pl.mean("requests")
        requests, earned = sample.select(pl.col("requests", "capped") * weight).to_numpy().T
        self._mean = float(earned.sum() / requests.sum()) if earned.sum() > 0 else 1.0

        seen = [np.unique(sample[name].to_numpy(), return_inverse=True) for name in self._codes]
        folds, by_fold = (sample["unit"] % FOLDS).to_numpy(), []
        for others in (folds != fold for fold in range(FOLDS)):
            values = [(places[others], len(codes)) for codes, places in seen]
            by_fold.append(self._fit(values, requests[others], earned[others]))
        self._factors = {
            name: pl.DataFrame(
                {
                    "key": (CODES * np.arange(FOLDS)[:, None] + codes).ravel(),
                    "factor": np.concatenate(factors),
                }
            )
            for name, (codes, _), *factors in zip(self._codes, seen, *by_fold, strict=True)
        }

    @property
    def columns(self) -> list[str]:
        """The log's columns that it goes by."""
        return [name for name in self._codes if name != "crossed"]

    def added_to(self, rows: Sql) -> Sql:
        """With what each row's requests are `expected` to earn, and would on a `usual` day."""
        lookups, usual, day = t"", t"{self._mean} * requests", t"1"
        for name, factors in self._factors.items():
            key, table = t"(unit % {FOLDS})::INTEGER * {CODES} + {self._codes[name]}", f"by {name}"
            lookups += t" LEFT JOIN {factors} AS {table:name} ON {table:name}.key = {key}"
            factor = t"coalesce({table:name}.factor, 1)"
            usual, day = (usual, factor) if name == "day" else (t"{usual} * {factor}", day)
        added = t"{usual} AS usual, usual * {day} AS expected"
        return t"(SELECT own.*, {added} FROM {rows} AS own {lookups})"

    def _fit(
        self, values: list[tuple[Indices, int]], requests: Floats, earned: Floats
    ) -> list[Floats]:
        """Sets each factor in turn so that its rows' expected revenue is what they earned.

        `values` has, for each column, the number of each row's value and how many there are.
        """
        prior, expected = PRIOR_ROWS * self._mean, self._mean * requests
        fitted = [np.ones(count) for _, count in values]
        totals = [np.bincount(own, earned, count) + prior for own, count in values]
        for _ in range(SWEEPS):
            for factors, (own, count), total in zip(fitted, values, totals, strict=True):
                change = total / (np.bincount(own, expected, count) + prior * factors)
                factors *= change
                expected *= change[own]
        return fitted


def _codes(names: list[str]) -> dict[str, Sql]:
    values = {name: t"{name:name}" for name in names}
    if "header_bids" in values:
        values["header_bids"] = t"floor(4 * log2(nullif(best_header_bid, 0)))"
    if len(crossed := [values[name] for name in CROSSED if name in values]) > 1:
        values["crossed"] = t"hash({joined(crossed)})"
    return values
