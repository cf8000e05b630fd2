"""Turns Prebid.js events into a log of header auctions, one row for each ad unit.

decoding.py takes the events apart. Once all are read, case_table.py works out each row's floors,
and bid_table.py hands the bids to the code that settles any table of bids.
"""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path

import polars as pl

from floorcast.auction import MOST_BIDDERS
from floorcast.errors import FloorcastError
from floorcast.ingest.bids.settling import KEY, settled
from floorcast.ingest.imported import Imported
from floorcast.ingest.prebid.bid_table import bids_of, rows_of
from floorcast.ingest.prebid.case_table import CaseTable
from floorcast.ingest.prebid.cases import CaseFile
from floorcast.ingest.prebid.decoding import EXAMPLES, BlockDecoder, Decoded, EventCounts
from floorcast.ingest.skipped import place
from floorcast.logs.files import find_inputs, split_into_blocks
from floorcast.logs.workers import decoded, workers_for
from floorcast.progress import Progress
from floorcast.settings import Settings

NO_FLOOR = (
    "their ad unit's floor is unknown when nobody bids; send events with the script that "
    "`floorcast export prebid-script` writes"
)
# Enough events to outweigh the fixed cost of a table, even when they are whole ones.
BLOCK_BYTES = 8 * 2**20
# A currency with no rate shows mostly in auctions that had bids, so losing many would lower the
# log's fill. It is a stray in up to 1% of the events, or in a handful that are under a tenth.
STRAY_SHARE, HANDFUL, HANDFUL_SHARE = 0.01, 5, 0.1


def import_prebid(paths: Sequence[Path], settings: Settings, out: Path, show: Progress) -> Imported:
    """Write the log, in time order and in the configured currency."""
    files = find_inputs(paths, out)
    blocks = (block for path in files for block in split_into_blocks(path, BLOCK_BYTES))
    with (
        tempfile.TemporaryFile(dir=settings.train.scratch_dir) as scratch,
        decoded(blocks, partial(BlockDecoder, settings), workers_for(files)) as events,
    ):
        job = _EventImport(CaseFile(scratch), settings, show)
        job.imported.write(job.read(events), job.finish, out, show)
    return job.imported


class _EventImport:
    def __init__(self, cases: CaseFile, settings: Settings, show: Progress) -> None:
        self._cases, self._settings, self._show = cases, settings, show
        self.imported = Imported(settings)
        self._counts, self._lines_read, self._sound_events = EventCounts(), Counter[Path](), 0
        # By currency, how many events lacked its rate, and the place of the first.
        self._no_rate, self._first_no_rate = Counter[str](), dict[str, tuple[Path, int]]()

    def read(self, blocks: Iterator[tuple[Path, Decoded]]) -> Iterator[pl.DataFrame]:
        for path, block in blocks:
            self._counts.add(block.counts)
            self._account_for(path, block)
            self._show("Reading", self.imported.skipped.rows_read, None)
            yield rows_of(block, self._cases.numbers(block.cases))
        self._check_currencies()

    def finish(self, rows: pl.DataFrame) -> pl.DataFrame:
        cases = self._case_table.of(rows["case"])
        of_rows = cases.with_columns(pl.col("asked").is_not_null())
        of_rows = rows.select("case").join(of_rows, "case", maintain_order="left")
        country = rows["country"].fill_null(of_rows["country"])
        rows = rows.with_columns(of_rows).with_columns(country).with_row_index(KEY)
        rows = self.imported.leave_out(rows, pl.col("floor").is_null(), NO_FLOOR)
        log = settled(rows, bids_of(rows, cases))
        top_bid, bids = pl.col("top_bid").fill_null(0.0), pl.col("bids")
        return log.select(
            pl.col(rows.columns).exclude(KEY, "case", "made", "set_floor", "asked"),
            "sold",
            top_bid=top_bid,
            second_bid=pl.min_horizontal(top_bid, pl.col("second_bid").fill_null(0.0)),
            price="price",
            # Those who bid unasked must not make up the list, and can take it past the limit.
            bids=pl.when("asked", bids.list.len() <= MOST_BIDDERS).then(bids),
            currency=pl.lit(self._settings.currency),
            auction=pl.lit("first"),
            demand=pl.lit("header"),
            outcome=pl.when("sold")
            .then(pl.lit("sold"))
            .when(pl.col("made").is_not_null())
            .then(pl.lit("with every bid rejected"))
            .otherwise(pl.lit("with no bid")),
        ).with_columns(
            # A page may give all its refreshes one auction id.
            impression_id=pl.format("{}@{}", "impression_id", pl.col("timestamp").dt.epoch("ms"))
        )

    @cached_property
    def _case_table(self) -> CaseTable:
        table = CaseTable(self._cases, counts := self._counts, self._settings)
        if hosts := sorted(table.unenforced_hosts):
            self.imported.notes.append(
                f"{counts.sales_below.total():,} of {counts.sales.total():,} sales are well below "
                "their floor, so floors are not enforced, as with `enforceJS: false` or a bare "
                f"`ortb2Imp.bidfloor`. The rows of {', '.join(hosts[:EXAMPLES]) or 'these pages'} "
                "have a floor of 0, and cannot show what a floor earns."
            )
        return table

    def _account_for(self, path: Path, block: Decoded) -> None:
        skipped, first_line = self.imported.skipped, self._lines_read[path] + 1
        self._lines_read[path] += block.lines
        skipped.rows_read += block.lines - block.blank_lines
        skipped.left_out.update(block.left_out)
        self._sound_events += block.sound_events
        # Anybody can post to a collector, so no share of junk is an error.
        skipped.count += block.junk
        skipped.excused += block.junk
        for line, fault in block.examples[: EXAMPLES - len(skipped.examples)]:
            skipped.examples.append(f"{place(path, first_line + line)}: {fault}")
        self._no_rate.update(block.no_rate)
        for currency, line in block.first_no_rate.items():
            self._first_no_rate.setdefault(currency, (path, first_line + line))

    def _check_currencies(self) -> None:
        for currency, count in self._no_rate.most_common(1):
            share = count / (count + self._sound_events)
            if share > (HANDFUL_SHARE if count <= HANDFUL else STRAY_SHARE):
                raise FloorcastError(
                    f"{place(*self._first_no_rate[currency])}: {currency!r} has no rate; give its "
                    f"worth in {self._settings.currency} under [rates]"
                )
