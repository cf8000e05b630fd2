"""All that is needed of a store to compare its arms."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

import polars as pl

from floorcast.analysis.expected_revenue import ExpectedRevenue
from floorcast.analysis.span import Span, span_of
from floorcast.analysis.uplift.basis import Basis, basis_of, basis_sums
from floorcast.analysis.uplift.totals import ArmRows, arms_to_compare, totals_query
from floorcast.errors import FloorcastError
from floorcast.ingest.skipped import Skipped, place
from floorcast.settings import Settings
from floorcast.store.database import Database
from floorcast.store.prices import HANDFUL
from floorcast.store.sql import Sql
from floorcast.store.store import Store

# A mistyped or made-up arm in each row must not make a comparison of each.
MOST_OTHER_ARMS = 20
# With more rows than this, units are pooled, and counted from a sample.
MOST_SINGLE_UNITS = 2_000_000


class UnitSample(NamedTuple):
    """The `auction`, `arm` and `unit` of some units, and how many units each stands for."""

    units: pl.DataFrame
    scale: float = 1.0


@dataclass(frozen=True)
class ExperimentRows:
    """The rows of the hours that can be used, for questions that their totals cannot answer."""

    database: Database
    rows: Sql
    count: int
    expected: ExpectedRevenue

    @property
    def pooled(self) -> bool:
        return self.count > MOST_SINGLE_UNITS


@dataclass(frozen=True)
class Experiment:
    # Their `held` column marks those of the hours that must not be used.
    totals: pl.DataFrame
    units: UnitSample
    basis: Basis | None
    # Of all hours, the held ones too.
    span: Span | None
    # The `place`, `arm` and `earned` of the largest rows above the cap, in the usable hours.
    largest: pl.DataFrame
    cap: float
    # The brake has only totals.
    rows: ExperimentRows | None = None

    def usable(self) -> pl.DataFrame:
        return self.totals.filter(~pl.col("held"))


def experiment_in(
    store: Store, settings: Settings, skipped: Skipped, since: datetime | None = None
) -> Experiment:
    database = store.database
    arm_rows = ArmRows(store, arms_to_compare(store, settings, MOST_OTHER_ARMS, skipped), since)
    rows = t"(SELECT *, {store.is_held('revenue')} AS held FROM {arm_rows.of(store.rows)})"
    count, summarised = database.row(t"""
        SELECT count(*), bool_or(requests > 1 AND user_id IS NULL AND request_id IS NULL)
        FROM {rows}
    """)
    if since:
        (earlier,) = database.row(
            t"SELECT count(*) FROM {store.rows} WHERE (timestamp >= {since}) IS NOT TRUE"
        )
        skipped.left_out["before --since, or with no time"] += earlier
        if earlier == store.count:
            raise FloorcastError(f"--since: no row is from {since:%Y-%m-%d %H:%M} or later")
    if not count:
        raise FloorcastError(
            "no row has an arm. With a gateway, report each answer's arm with its outcome; an "
            "impression joins the experiment only if it has a current floor. With a Prebid floors "
            "file, give the bid table a model_version column that holds Prebid's modelVersion"
        )
    expected = ExpectedRevenue(store, rows, settings.uplift.adjust_for)
    usable = ExperimentRows(database, t"(FROM {rows} WHERE NOT held)", count, expected)
    keys = t"auction, period, arm, held"
    totals = database.table(totals_query(expected.added_to(rows), keys, usable.pooled, True))
    if summarised:
        # Every arm has as many rows of a report, so only the requests show the shares.
        totals = totals.with_columns(dealt="requests")
    units = UnitSample(totals if totals["held"].all() else totals.filter(~pl.col("held")))
    if usable.pooled:
        share = MOST_SINGLE_UNITS / count
        sampled = (
            t"SELECT DISTINCT auction, arm, unit FROM {usable.rows} WHERE unit <= {share * 2**64}"
        )
        units = UnitSample(database.table(sampled), 1 / share)
    return replace(experiment_with(arm_rows, totals, units), rows=usable)


def experiment_with(arm_rows: ArmRows, totals: pl.DataFrame, units: UnitSample) -> Experiment:
    """Adds to the totals what else the rows show of the experiment."""
    store = arm_rows.store
    sums = store.database.table(t"FROM {arm_rows.by_hour('basis', basis_sums)}")
    above_cap = arm_rows.by_hour(
        "largest",
        lambda rows: (
            t"""
            SELECT _hour, auction, arm, earned, _file, _line
            FROM {rows} WHERE earned > {arm_rows.cap}
            QUALIFY row_number() OVER (PARTITION BY _hour ORDER BY earned DESC) <= {HANDFUL}
        """
        ),
    )
    largest = store.database.table(t"""
        FROM {above_cap} WHERE NOT {store.is_held("revenue")} ORDER BY earned DESC LIMIT {HANDFUL}
    """)
    places = [place(store.path_of(file), line) for file, line in largest["_file", "_line"].rows()]
    largest = largest.select("arm", "earned", place=pl.Series(places, dtype=pl.String))
    return Experiment(totals, units, basis_of(sums), span_of(sums["minute"]), largest, arm_rows.cap)
