"""The brake's view of an experiment: pooled totals for each hour, joined into a few periods."""

from collections.abc import Mapping
from datetime import UTC, datetime

import polars as pl

from floorcast.analysis.brake.rule import running_tests
from floorcast.analysis.uplift.contrast import stages_of
from floorcast.analysis.uplift.experiment import Experiment, UnitSample, experiment_with
from floorcast.analysis.uplift.totals import GROUPS, ArmRows, totals_query
from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.ingest.skipped import Skipped
from floorcast.store.sql import Sql

PERIOD = ["auction", "period"]


def recent_experiment(arm_rows: ArmRows, skipped: Skipped) -> Experiment:
    """The totals that the brake may test are marked `testable`.

    The rows are cut at each auction's last resume. No period holds rows from both sides of one.
    """
    store, cuts = arm_rows.store, arm_rows.cuts
    hourly = t"""(
        SELECT *, {store.is_held("revenue")} AS held, NOT {store.is_held("brake")} AS testable
        FROM {arm_rows.by_hour("totals", _pooled_totals)}
    )"""
    shares = store.database.table(t"""
        SELECT auction, period, arm, testable, sum(units) AS units FROM {hourly} GROUP BY ALL
    """)
    if shares.height and not shares["period"].count():
        raise FloorcastError("no row has a timestamp, which the brake needs to tell old from new")
    # A row dated years ahead must not draw the tests away from the present.
    shares = shares.filter(pl.col("period") <= datetime.now(UTC))
    totals = store.database.table(t"""
        SELECT hourly.auction, start AS period, arm, unit, held, testable, min(lowest) AS lowest,
            sum(COLUMNS(['units', 'requests', 'sold', 'revenue', 'capped']))
        FROM {hourly} AS hourly JOIN {_longer_periods(shares, cuts)} AS longer
        ON hourly.auction IS NOT DISTINCT FROM longer.auction AND hourly.period = longer.period
        GROUP BY ALL
    """)
    if "count" in store.columns:
        counted = arm_rows.by_hour("counted", _counted_rows)
        reason = "their file has a count, and the brake needs a row for each impression"
        skipped.left_out[reason] += store.database.row(t"SELECT sum(rows) FROM {counted}")[0] or 0
    return experiment_with(arm_rows, totals, _lowest_units(totals))


def is_summed(rows: Sql) -> Sql:
    """A report's sums hide how users vary, which the brake's tests need."""
    return t"(_hour, _file) IN (SELECT (_hour, _file) FROM {rows} WHERE count > 1)"


def _pooled_totals(rows: Sql) -> Sql:
    single = t"(FROM {rows} WHERE NOT {is_summed(rows)})"
    return totals_query(single, t"_hour, auction, period, arm", pooled=True)


def _counted_rows(rows: Sql) -> Sql:
    return t"SELECT _hour, count(*) AS rows FROM {rows} WHERE {is_summed(rows)} GROUP BY ALL"


def _longer_periods(shares: pl.DataFrame, cuts: Mapping[Auction, datetime]) -> pl.DataFrame:
    """For each period, the `start` of a longer one that it can join without changing any test.

    That never reaches back over the start of a test, a change of shares or a resume.
    """
    testable = shares.filter("testable")
    latest = testable.group_by("auction").agg(pl.max("period"))["period"]
    starts = {start for last in latest for start, _ in running_tests(last)}
    breaks = pl.Series(sorted({*starts, *cuts.values()}), dtype=shares["period"].dtype)
    periods = shares.select(PERIOD).unique()
    periods = periods.join(stages_of(testable), PERIOD, "left", nulls_equal=True)
    after = breaks.search_sorted(periods["period"], "right").alias("after")
    return periods.with_columns(after).select(
        *PERIOD, start=pl.min("period").over("auction", "stage", "after")
    )


def _lowest_units(totals: pl.DataFrame) -> UnitSample:
    """The unit with the lowest hash in each group. The more units, the lower those hashes."""
    usable = totals if totals["held"].all() else totals.filter(~pl.col("held"))
    units = usable.filter(pl.col("lowest") == pl.min("lowest").over("unit"))
    lowest = units["lowest"].unique().to_numpy() / 2.0**64
    # As the rate of an exponential variable is estimated, where an empty group saw none up to 1.
    scale = GROUPS / (lowest.sum() + GROUPS - len(lowest))
    return UnitSample(units.select("auction", "arm", unit="lowest"), float(scale))
