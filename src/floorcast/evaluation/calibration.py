"""Promised against real failure rates: overall, by the size of the promise and by segment."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from floorcast.arrays import Flags, Floats, Indices
from floorcast.evaluation.sums import GROUPS, Jackknifed, estimate, quotient, ratio, replicates

SEGMENTS = ("placement", "device", "user")
BANDS = 10
# Past twice this many values of a segment, only the commonest are followed.
MAX_VALUES = 5_000
SHOWN_VALUES = 10
SUMS = ("rows", "promised", "failed")


@dataclass
class CalibrationPoint:
    name: str
    rows: int
    promised: float
    real: Jackknifed
    # Real less promised.
    gap: Jackknifed


@dataclass
class Calibration:
    overall: CalibrationPoint
    # The mean distance between promised and real over the bands.
    error: Jackknifed
    bands: list[CalibrationPoint]
    # The largest values of each of SEGMENTS.
    segments: dict[str, list[CalibrationPoint]]


class CalibrationTally:
    def __init__(self) -> None:
        self._sums = dict.fromkeys(("band", *SEGMENTS), pl.DataFrame())

    def add(self, segments: pl.DataFrame, groups: Indices, promised: Floats, failed: Flags) -> None:
        rows = segments.with_columns(
            band=np.minimum(promised * BANDS, BANDS - 1).astype(np.int64),
            group=groups,
            rows=1.0,
            promised=promised,
            failed=failed.astype(np.float64),
        )
        for segment, earlier in self._sums.items():
            named = rows.select("group", *SUMS, name=segment).drop_nulls()
            both = pl.concat([earlier, named], how="diagonal")
            sums = both.group_by("name", "group").sum()
            if sums["name"].n_unique() > 2 * MAX_VALUES:
                sums = sums.filter(pl.col("name").is_in(_largest(sums, MAX_VALUES)))
            self._sums[segment] = sums

    def result(self) -> Calibration | None:
        by_band = self._sums["band"]
        if by_band.is_empty():
            return None
        bands = {band: _sums_of(by_band, band) for band in sorted(set(by_band["name"]))}
        total = np.sum(list(bands.values()), axis=0)
        distance = np.sum([np.abs(failed - promised) for _, promised, failed in bands.values()], 0)
        error = ratio(distance, total[0])
        assert error
        return Calibration(
            _promise("all", total),
            error,
            [_promise(f"{n / BANDS:.0%} to {(n + 1) / BANDS:.0%}", bands[n]) for n in bands],
            {
                segment: [_promise(name, _sums_of(sums, name)) for name in _largest(sums)]
                for segment, sums in self._sums.items()
                if segment in SEGMENTS
            },
        )


def _largest(sums: pl.DataFrame, count: int = SHOWN_VALUES) -> list[str]:
    sizes = sums.group_by("name").agg(pl.col("rows").sum())
    return sizes.sort("rows", "name", descending=[True, False])["name"].head(count).to_list()


def _sums_of(sums: pl.DataFrame, name: str | int) -> Floats:
    """[SUMS, replicates]."""
    found, by_group = sums.filter(name=name), np.zeros((GROUPS, len(SUMS)))
    by_group[found["group"].to_numpy()] = found.select(SUMS).to_numpy()
    return replicates(by_group).T


def _promise(name: str, sums: Floats) -> CalibrationPoint:
    rows, promised, failed = sums
    real, gap = ratio(failed, rows), estimate(quotient(failed - promised, rows))
    assert real and gap
    return CalibrationPoint(name, int(rows[0]), float(promised[0] / rows[0]), real, gap)
