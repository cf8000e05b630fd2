"""What a request should earn, from what was known before its auction.

Arms are compared by revenue over expected revenue, which takes out the luck of one arm drawing
dearer placements or countries. The model never sees the arm, and a unit's expectation is fitted on
other units alone. So a poor fit costs precision, and cannot bias the comparison.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from floorcast.arrays import Floats, Indices
from floorcast.logs.schema import best_header_bid

PREFIX = "code of "
DAY = PREFIX + "day"
# Values are hashed to this many codes. Two that share a code only share a factor.
CODES = 2**16
SAMPLE_ROWS, FOLDS, SWEEPS = 300_000, 5, 4
# A value's factor starts at 1, with the weight of this many rows.
PRIOR_ROWS = 30
# A busy user says more about itself than about its country, so it counts as at most this many rows.
MOST_ROWS_OF_A_UNIT = 20
CROSSED = ("placement_id", "country", "device")


def covariate_codes(log: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """A code for each of `names` that the log has, and for the time. No names give no codes."""
    values = {name: pl.col(name) for name in names if name in log}
    if "header_bids" in values:
        values["header_bids"] = (4 * pl.lit(best_header_bid(log)).log(2)).floor()
    if len(crossed := [name for name in CROSSED if name in values]) > 1:
        values["segment"] = pl.struct(crossed)
    if names and "timestamp" in log:
        values |= {"hour": pl.col("timestamp").dt.hour(), "day": pl.col("timestamp").dt.date()}
    return log.select(
        (value.hash() % CODES).cast(pl.UInt16).alias(PREFIX + name)
        for name, value in values.items()
    )


class ExpectedRevenue:
    """The mean revenue times a factor for each of a row's codes."""

    def __init__(self, sample: pl.DataFrame) -> None:
        """`sample` has codes, and each row's `unit`, `requests` and `capped` revenue."""
        self._names = [name for name in sample.columns if name.startswith(PREFIX)]
        self._factors = np.ones((len(self._names), FOLDS, CODES))
        weight = (MOST_ROWS_OF_A_UNIT / pl.len().over("unit")).clip(0, 1) / pl.mean("requests")
        requests, earned = sample.select(pl.col("requests", "capped") * weight).to_numpy().T
        self._mean = float(earned.sum() / requests.sum()) if earned.sum() > 0 else 1.0
        codes, folds = self._codes(sample), _folds(sample)
        for fold in range(FOLDS):
            others = folds != fold
            self._fit(fold, [each[others] for each in codes], requests[others], earned[others])

    @property
    def columns(self) -> list[str]:
        """The log's columns that it goes by."""
        names = (name.removeprefix(PREFIX) for name in self._names)
        return [name for name in names if name != "segment"]

    def of(self, rows: pl.DataFrame, *, on_a_usual_day: bool = False) -> Floats:
        """For all the `requests` of each row."""
        expected, folds = self._mean * rows["requests"].to_numpy(), _folds(rows)
        for name, factors, codes in zip(self._names, self._factors, self._codes(rows), strict=True):
            if not (on_a_usual_day and name == DAY):
                expected *= factors[folds, codes]
        return np.asarray(expected)

    def _codes(self, rows: pl.DataFrame) -> list[Indices]:
        absent = pl.zeros(rows.height, pl.UInt16, eager=True)
        columns = (rows.get_column(name, default=absent) for name in self._names)
        return [column.fill_null(0).to_numpy().astype(np.int64) for column in columns]

    def _fit(self, fold: int, codes: list[Indices], requests: Floats, earned: Floats) -> None:
        """Sets each factor in turn so that its rows' expected revenue is what they earned."""
        prior, expected = PRIOR_ROWS * self._mean, self._mean * requests
        totals = [np.bincount(each, earned, CODES) + prior for each in codes]
        for _ in range(SWEEPS):
            for factors, each, total in zip(self._factors[:, fold], codes, totals, strict=True):
                change = total / (np.bincount(each, expected, CODES) + prior * factors)
                factors *= change
                expected *= change[each]


def _folds(rows: pl.DataFrame) -> Indices:
    return (rows["unit"] % FOLDS).cast(pl.Int64).to_numpy()
