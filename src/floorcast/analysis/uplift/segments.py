"""The uplift within each value of a column, with intervals that all hold together."""

from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from floorcast.analysis.segment_values import SegmentColumns, spelled
from floorcast.analysis.uplift.comparison import Method, RevenueGain, gain_of
from floorcast.analysis.uplift.experiment import ExperimentRows
from floorcast.analysis.uplift.totals import totals_query
from floorcast.errors import FloorcastError

# Smaller values of a column are taken together. Each one more would widen every interval.
MOST_VALUES = 50
PERIOD = ["auction", "period"]


@dataclass(frozen=True)
class SegmentGain:
    column: str
    # None for all the smaller values together.
    value: str | None
    requests: int
    arms: dict[str, RevenueGain]

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"arms": {name: gain.as_json() for name, gain in self.arms.items()}}


def measure_segments(
    rows: ExperimentRows, columns: SegmentColumns, stages: dict[str, pl.DataFrame], method: Method
) -> list[SegmentGain]:
    """Largest first, for each arm in `stages`.

    Bonferroni's correction shares each arm's 5% among all the segments.
    """
    parts = {name: _totals_by_value(rows, columns, name, stages) for name in columns.names}
    method = replace(method, tail=method.tail / max(sum(map(len, parts.values())), 1))
    return [
        SegmentGain(
            column,
            value,
            int(totals["requests"].sum()),
            {
                arm: gain_of(totals, [arm], replace(method, stages=own))
                for arm, own in stages.items()
            },
        )
        for column, by_value in parts.items()
        for value, totals in by_value.items()
    ]


def _totals_by_value(
    rows: ExperimentRows, columns: SegmentColumns, name: str, stages: dict[str, pl.DataFrame]
) -> dict[str | None, pl.DataFrame]:
    written = t"coalesce({columns.value(name)}, '')"
    values = rows.database.table(
        t"SELECT {written} AS written, sum(requests) AS size FROM {rows.rows} GROUP BY ALL"
    )
    values = values.with_columns(value=spelled(values["written"].alias(name)))
    sizes = values.group_by("value").agg(pl.sum("size"))
    largest = sizes.sort("size", "value", descending=[True, False])["value"][:MOST_VALUES].to_list()
    if largest == [""]:
        raise FloorcastError(f"--by {name}: no row of the experiment has a value there")
    labelled = t"""(
        SELECT own.* REPLACE (stage.start AS period), named.value
        FROM {rows.expected.added_to(rows.rows)} AS own
        LEFT JOIN {values.filter(pl.col("value").is_in(largest))} AS named ON written = {written}
        JOIN {_stage_starts(stages)} AS stage ON own.auction IS NOT DISTINCT FROM stage.auction
            AND own.period IS NOT DISTINCT FROM stage.period
    )"""
    query = totals_query(labelled, t"value, auction, period, arm", rows.pooled, expected=True)
    parts = rows.database.table(query).partition_by("value", as_dict=True)
    return {value: parts[value,] for value in [*largest, None] if (value,) in parts}


def _stage_starts(stages: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """For each period, the `start` of those in which every arm is in the same stage as then.

    Taking them as one period changes no comparison, and keeps the totals small.
    """
    each = pl.concat(own.with_columns(arm=pl.lit(arm)) for arm, own in stages.items())
    periods = each.group_by(PERIOD).agg(stages=pl.struct("arm", "stage").sort())
    return periods.select(*PERIOD, start=pl.min("period").over("auction", "stages"))
