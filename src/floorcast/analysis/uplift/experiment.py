"""All that is needed of a log to compare its arms."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from floorcast.analysis.expected_revenue import (
    PREFIX,
    SAMPLE_ROWS,
    ExpectedRevenue,
    covariate_codes,
)
from floorcast.analysis.segment_values import SegmentColumns
from floorcast.analysis.span import Span, minutes_of, span_of
from floorcast.analysis.uplift.basis import Basis, BasisCounts
from floorcast.analysis.uplift.header_bids import unblocked_header_bid
from floorcast.analysis.uplift.large_sales import LargeSales
from floorcast.analysis.uplift.unit_totals import (
    CARRIED,
    KEYS,
    MOST_OTHER_ARMS,
    NO_TOTALS,
    TOTALS,
    add_up,
    named_arms,
    unit_rows,
)
from floorcast.errors import FloorcastError
from floorcast.ingest.reader import read_outcomes
from floorcast.ingest.skipped import Skipped
from floorcast.logs.chunks import at_least
from floorcast.logs.completeness import HeldHours, HourlyCounts
from floorcast.logs.sample import EvenSample
from floorcast.logs.schema import counts_in, with_absent
from floorcast.logs.spool import Spool, scratch_folder
from floorcast.progress import Progress, counted
from floorcast.settings import Settings

CHUNK_ROWS = 100_000
SEGMENT = "segment by "
NO_EXPECTED = NO_TOTALS.with_columns(expected=pl.lit(0.0))


@dataclass(frozen=True)
class ExperimentRows:
    """The rows of the hours that can be used, on disk."""

    spool: Spool
    held: HeldHours
    expected: ExpectedRevenue
    # The columns that they can be split by. Each is there under SEGMENT and its name.
    segment_columns: list[str]

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for part in self.spool.scan_each():
            rows = part.collect()
            yield rows.filter(~self.held.holds(rows, "period"))

    def with_expected(self) -> Iterator[pl.DataFrame]:
        return (rows.with_columns(expected=self.expected.of(rows)) for rows in self)


@dataclass(frozen=True)
class Experiment:
    # Their `held` column marks those of the hours that must not be used.
    totals: pl.DataFrame
    held: HeldHours
    large_sales: LargeSales
    basis: Basis | None
    # Of all hours, the held ones too.
    span: Span | None
    # Where the totals are for groups: the auction, arm and hash of the units with the lowest.
    sampled_units: pl.DataFrame | None = None
    # The brake keeps none.
    rows: ExperimentRows | None = None

    def usable(self) -> pl.DataFrame:
        return self.totals.filter(~pl.col("held"))


@contextmanager
def opened_experiment(
    files: list[Path],
    settings: Settings,
    by: Sequence[str],
    skipped: Skipped,
    progress: Progress,
    since: datetime | None = None,
) -> Iterator[Experiment]:
    """`since` is a time in `logs.time_zone`."""
    segments, hours = SegmentColumns(by, files, settings), HourlyCounts(files, skipped)
    log = at_least(CHUNK_ROWS, read_outcomes(files, settings, skipped, extra=segments.extra))
    with scratch_folder(settings.train.scratch_dir) as scratch:
        log = counted(log, progress, "Reading")
        yield experiment_of(log, settings, segments, hours, skipped, scratch, since)


def experiment_of(
    chunks: Iterable[pl.DataFrame],
    settings: Settings,
    segments: SegmentColumns,
    hours: HourlyCounts,
    skipped: Skipped,
    scratch: Path,
    since: datetime | None = None,
) -> Experiment:
    """Expected revenue is known only once all has been read, so the rows wait under `scratch`."""
    large_sales, basis, spool = LargeSales(), BasisCounts(), Spool(scratch)
    sample, minutes, summarised = EvenSample(SAMPLE_ROWS), [], False
    # Every row is counted first, or the earlier hours would look as if their reports were lost.
    chunks = hours.counting(chunks)
    if since:
        chunks = _rows_since(chunks, since, settings.logs.time_zone, skipped)
    log = (_with_details(basis.add(each), settings, segments) for each in chunks)
    for rows in unit_rows(log, skipped, large_sales, named_arms(settings), MOST_OTHER_ARMS, {}):
        spool.add(rows)
        sample.add(rows.select("unit", "requests", "capped", pl.selectors.starts_with(PREFIX)))
        minutes.append(minutes_of(rows))
        summarised |= rows["summary"].any()
    if (sampled := sample.rows()).is_empty():
        raise FloorcastError(
            "no row has an arm. With a gateway, report each answer's arm with its outcome; an "
            "impression joins the experiment only if it has a current floor. With a Prebid floors "
            "file, give the bid table a model_version column that holds Prebid's modelVersion"
        )
    expected, held = ExpectedRevenue(sampled), hours.held(for_training=False)
    parts = (part.collect() for part in spool.scan_each())
    totals = add_up(
        (rows.select(*KEYS, *TOTALS, expected=expected.of(rows)) for rows in parts), NO_EXPECTED
    )
    totals = totals.with_columns(held=held.holds(totals, "period"))
    if summarised:
        # Every arm has as many rows of a report, so only the requests show the shares.
        totals = totals.with_columns(dealt="requests")
    kept = ExperimentRows(spool, held, expected, segments.names)
    return Experiment(
        totals, held, large_sales, basis.basis(), span_of(pl.concat(minutes)), rows=kept
    )


def _rows_since(
    chunks: Iterable[pl.DataFrame], since: datetime, zone: str, skipped: Skipped
) -> Iterator[pl.DataFrame]:
    start, kept = since.replace(tzinfo=ZoneInfo(zone)).astimezone(UTC), 0
    for chunk in chunks:
        later = with_absent(chunk, "timestamp").filter(pl.col("timestamp") >= start)
        skipped.left_out["before --since, or with no time"] += chunk.height - later.height
        if later.height:
            kept += later.height
            yield later
    if not kept:
        raise FloorcastError(f"--since: no row is from {since:%Y-%m-%d %H:%M} or later")


def _with_details(log: pl.DataFrame, settings: Settings, segments: SegmentColumns) -> pl.DataFrame:
    """With the columns that each row takes along, beside its totals."""
    full = with_absent(log, "timestamp", "floor", "placement_id", "user_id", "request_id")
    details = [
        *covariate_codes(log, settings.uplift.adjust_for),
        *(segments.values(log, name).alias(SEGMENT + name) for name in segments.names),
        full["timestamp"],
        full["floor"],
        full["placement_id"].hash().alias("placement"),
        unblocked_header_bid(log).alias("header_bid"),
        ((counts_in(log) > 1) & full["user_id"].is_null() & full["request_id"].is_null()).alias(
            "summary"
        ),
        *([log["bids"]] if "bids" in log else []),
    ]
    return log.hstack([column.alias(CARRIED + column.name) for column in details])
