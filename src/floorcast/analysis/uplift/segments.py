"""The uplift within each value of a column, with intervals that all hold together."""

from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from floorcast.analysis.uplift.comparison import Gain, Method, gain_of
from floorcast.analysis.uplift.experiment import NO_EXPECTED, SEGMENT, ExperimentRows
from floorcast.analysis.uplift.unit_totals import KEYS, add_up
from floorcast.errors import FloorcastError

# Smaller values of a column are taken together. Each one more would widen every interval.
MOST_VALUES = 50


@dataclass(frozen=True)
class Segment:
    column: str
    # None for all the smaller values together.
    value: str | None
    requests: int
    arms: dict[str, Gain]

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"arms": {name: gain.as_json() for name, gain in self.arms.items()}}


def measure_segments(
    rows: ExperimentRows, stages: dict[str, pl.DataFrame], method: Method
) -> list[Segment]:
    """Largest first, for each arm in `stages`.

    Bonferroni's correction shares each arm's 5% among all the segments.
    """
    values = {column: _values(rows, column) for column in rows.segment_columns}
    count = sum(min(len(each), MOST_VALUES + 1) for each in values.values())
    method = replace(method, tail=method.tail / max(count, 1))
    segments = []
    for column, found in values.items():
        own = pl.col(SEGMENT + column)
        value = pl.when(own.is_in(found[:MOST_VALUES])).then(own)
        empty = NO_EXPECTED.select(pl.lit(None, pl.String).alias("value"), pl.all())
        chunks = (each.select(*NO_EXPECTED.columns, value=value) for each in rows.with_expected())
        parts = add_up(chunks, empty, ("value", *KEYS)).partition_by("value", as_dict=True)
        for name in [*found[:MOST_VALUES], None]:
            if (totals := parts.get((name,))) is not None:
                gains = {
                    arm: gain_of(totals, [arm], replace(method, stages=own_stages))
                    for arm, own_stages in stages.items()
                }
                segments.append(Segment(column, name, int(totals["requests"].sum()), gains))
    return segments


def _values(rows: ExperimentRows, column: str) -> list[str]:
    empty = pl.DataFrame(schema={"value": pl.String, "requests": pl.Int64})
    chunks = (each.select(value=SEGMENT + column, requests="requests") for each in rows)
    sizes = add_up(chunks, empty, ["value"]).sort("requests", "value", descending=[True, False])
    if sizes["value"].to_list() == [""]:
        raise FloorcastError(f"--by {column}: no row of the experiment has a value there")
    return sizes["value"].to_list()
