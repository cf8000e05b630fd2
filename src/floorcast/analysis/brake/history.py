"""The brake's totals, kept between its runs so that each reads only the new rows.

They stay small in two ways. Units are pooled into a fixed number of groups. And old hours are
joined into periods, as long as no test of the brake can begin inside one.
"""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from itertools import chain, pairwise
from pathlib import Path

import polars as pl

from floorcast.analysis.brake.rule import RUNNING, SCALES
from floorcast.analysis.span import Span
from floorcast.analysis.uplift.basis import BasisCounts
from floorcast.analysis.uplift.contrast import GROUPS, stages_of
from floorcast.analysis.uplift.experiment import CHUNK_ROWS, Experiment
from floorcast.analysis.uplift.large_sales import LargeSales
from floorcast.analysis.uplift.unit_totals import KEYS, NO_TOTALS, add_up, named_arms, unit_rows
from floorcast.auction import Auction
from floorcast.ingest.formats.columns import FILE
from floorcast.ingest.new_rows import NewRows
from floorcast.ingest.skipped import Skipped
from floorcast.logs.cache import Cache, opened_cache
from floorcast.logs.chunks import at_least
from floorcast.logs.completeness import HOUR_KEYS, HeldHours, HourlyCounts
from floorcast.logs.gateway_files import older_than
from floorcast.progress import Progress, counted
from floorcast.settings import Settings

CACHE_FOLDER = ".brake-totals"
LOOK_BACK_DAYS = (RUNNING * SCALES[-1]).days
# A held hour's totals wait this long for the rest of its reports. If those come later still, the
# log is read again.
PATIENCE = timedelta(hours=36)
SAMPLED_UNITS = 50_000
PERIOD = ("auction", "period")
NO_GROUPS = NO_TOTALS.with_columns(units=pl.lit(0, pl.Int64))


def updated_history(
    files: list[Path],
    models: Path,
    settings: Settings,
    cuts: Mapping[Auction, datetime],
    skipped: Skipped,
    progress: Progress,
) -> Experiment:
    """The arms that the settings name. A period also starts at its auction's moment in `cuts`."""
    old = set(older_than(LOOK_BACK_DAYS, files))
    files = [path for path in files if path not in old]
    terms = sorted(named_arms(settings)), sorted(settings.rates)
    with opened_cache(models / CACHE_FOLDER, settings, *terms) as cache:
        while not (experiment := _update(files, cache, settings, cuts, skipped, progress)):
            cache.clear()
        cache.commit()
    return experiment


def in_groups(totals: pl.DataFrame) -> pl.DataFrame:
    """The totals for each group of units, and how many `units` it had."""
    by_unit = totals.group_by(KEYS).sum()
    groups = by_unit.with_columns(pl.col("unit") % GROUPS, units=pl.lit(1, pl.Int64))
    return groups.group_by(KEYS).sum()


def _update(
    files: list[Path],
    cache: Cache,
    settings: Settings,
    cuts: Mapping[Auction, datetime],
    skipped: Skipped,
    progress: Progress,
) -> Experiment | None:
    """None if an hour that was given up on has turned out to be usable."""
    new_rows = NewRows(files, cache, settings)
    hours, large_sales = HourlyCounts(files, skipped, cache), LargeSales(cache)
    basis, chunks = BasisCounts(cache), _of_single_impressions(new_rows.read(skipped), skipped)
    log = hours.counting(map(basis.add, counted(at_least(CHUNK_ROWS, chunks), progress, "Reading")))
    sampled = cache.table("sampled", NO_TOTALS.select("auction", "arm", "unit"))
    for rows in unit_rows(log, skipped, large_sales, named_arms(settings), 0, cuts):
        sampled = pl.concat([sampled, rows[sampled.columns]]).unique()
        sampled = sampled.bottom_k(SAMPLED_UNITS, by="unit")
        # They wait on disk, since an hour can be judged only once all of it has been read.
        cache.put(f"hours/{len(cache.names('hours/'))}", in_groups(rows))
    held = hours.held(for_training=False, days=LOOK_BACK_DAYS)

    def tables(prefix: str) -> Iterator[pl.DataFrame]:
        return (cache.table(name, NO_GROUPS) for name in cache.names(prefix))

    def usable(table: pl.DataFrame) -> pl.DataFrame:
        return table.filter(~held.holds(table, "period"))

    every = chain(tables("periods"), map(usable, tables("hours/")))
    counts = (table.select(*PERIOD, "arm", "units") for table in every)
    shares = add_up(counts, NO_GROUPS.select(*PERIOD, "arm", "units"), (*PERIOD, "arm"))
    now = datetime.now(UTC)
    newest = hours.newest(now) or now
    start = newest - timedelta(LOOK_BACK_DAYS)
    given_up = cache.table("given up", HOUR_KEYS.to_frame()).filter(pl.col("hour") >= start)
    if not held.holds(given_up, "hour").all():
        return None

    joins = _joins(shares, cuts, now)
    settled = (_joined(table, joins, False) for table in map(usable, tables("hours/")))
    periods = add_up(
        chain(settled, (_joined(t, joins, True) for t in tables("periods"))), NO_GROUPS
    )
    waiting = (_waiting(table, joins, held, newest) for table in tables("hours/"))
    open_hours = add_up(waiting, NO_GROUPS)
    for name in cache.names("hours/"):
        cache.remove(name)
    periods = periods.filter(pl.col("period") >= start - SCALES[-1])
    large_sales.largest = large_sales.largest.filter(pl.col("timestamp") >= start)
    large_sales.store(cache)
    basis.store(cache)
    given_up = held.table.filter(pl.col("hour") < newest - PATIENCE).select(list(HOUR_KEYS))
    kept = {"hours/0": open_hours, "periods": periods, "sampled": sampled, "given up": given_up}
    for name, table in kept.items():
        cache.put(name, table)
    # A joined period holds only usable hours, whatever is true of the hour that it is named for.
    totals = pl.concat([periods, open_hours]).with_columns(
        held=pl.concat(
            [pl.repeat(False, periods.height, eager=True), held.holds(open_hours, "period")]
        )
    )
    return Experiment(totals, held, large_sales, basis.basis(), _span(totals, newest), sampled)


def _of_single_impressions(
    chunks: Iterator[pl.DataFrame], skipped: Skipped
) -> Iterator[pl.DataFrame]:
    """A report's sums hide how users vary, which the brake's tests need."""
    for chunk in chunks:
        if "count" in chunk:
            single = chunk.filter(pl.col("count").fill_null(1).max().over(FILE) <= 1)
            reason = "their file has a count, and the brake needs a row for each impression"
            skipped.left_out[reason] += chunk.height - single.height
            chunk = single
        yield chunk


def _span(totals: pl.DataFrame, newest: datetime) -> Span | None:
    """Joined periods hide any holes in the log."""
    if (first := totals.select(pl.min("period")).item()) is None or first > newest:
        return None
    return Span(first, newest, (newest - first + SCALES[0]) / timedelta(days=1))


def _joins(shares: pl.DataFrame, cuts: Mapping[Auction, datetime], now: datetime) -> pl.DataFrame:
    """For each old period, the start of the longer one that it `joins`.

    That never reaches back over a change of shares, nor over a resume.
    """
    period = pl.col("period")
    age = period.filter(period <= now).max().over("auction") - period
    start = pl.lit(None, NO_TOTALS.schema["period"])
    for shorter, longer in pairwise(SCALES[1:]):
        start = pl.when(age > RUNNING * shorter).then(period.dt.truncate(longer)).otherwise(start)
    limits = [period.min().over("auction", "stage")]
    limits += [pl.when(period >= cut).then(pl.lit(cut)) for cut in cuts.values()]
    joins = stages_of(shares).select(*PERIOD, joins=start.clip(pl.max_horizontal(limits)))
    return joins.drop_nulls("joins")


def _joined(table: pl.DataFrame, joins: pl.DataFrame, keep_others: bool) -> pl.DataFrame:
    found = table.join(joins, PERIOD, "left" if keep_others else "inner", nulls_equal=True)
    return found.with_columns(period=pl.coalesce("joins", "period")).drop("joins")


def _waiting(
    table: pl.DataFrame, joins: pl.DataFrame, held: HeldHours, newest: datetime
) -> pl.DataFrame:
    """The hours that are too recent to be joined, and the held ones that may yet be completed."""
    is_held = held.holds(table, "period")
    recent = table.filter(~is_held).join(joins, PERIOD, "anti", nulls_equal=True)
    return pl.concat([recent, table.filter(is_held, pl.col("period") >= newest - PATIENCE)])
