"""Turns Prebid.js events into a log of header auctions, one row for each ad unit."""

import io
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import msgspec
import polars as pl

from floorcast.auction import look_net
from floorcast.errors import FloorcastError
from floorcast.ingest.formats.json_lines import NOT_AN_OBJECT, parse_object
from floorcast.ingest.imported import Imported
from floorcast.ingest.prebid.auctions import AuctionReader
from floorcast.ingest.prebid.columns import case_columns, with_outcomes
from floorcast.ingest.prebid.event import ABSENT, BrokenEventError, Event
from floorcast.ingest.prebid.prices import NoRateError
from floorcast.ingest.skipped import place
from floorcast.logs.files import find_inputs, read_blocks
from floorcast.progress import Progress
from floorcast.settings import Settings

NO_FLOOR = (
    "their ad unit's floor is unknown when nobody bids; send events with the script that "
    "`floorcast export prebid-script` writes"
)
OTHER_EVENTS = "events other than auctionEnd"


def import_prebid(paths: Sequence[Path], settings: Settings, out: Path, show: Progress) -> Imported:
    """Write the log, in time order and in the configured currency."""
    job = _EventImport(settings, show)
    job.imported.write(job.read(find_inputs(paths, out)), job.finish, out, show)
    return job.imported


class _EventImport:
    def __init__(self, settings: Settings, show: Progress) -> None:
        self._settings, self._show = settings, show
        self._auctions, self._decode = AuctionReader(settings), msgspec.json.Decoder(Event).decode
        self.imported = Imported(settings)

    def read(self, files: list[Path]) -> Iterator[pl.DataFrame]:
        for path in files:
            for first, _, block in read_blocks(path):
                for number, line in enumerate(io.BytesIO(block), first):
                    if not line.isspace():
                        self._read_line(path, number, line)
                self._show("Reading", self.imported.skipped.rows_read, None)
                yield self._auctions.take()
        self.imported.skipped.check()

    def finish(self, log: pl.DataFrame) -> pl.DataFrame:
        cases = self._cases[log["case"]]
        country = log["country"].fill_null(cases["country"])
        log = log.drop("case").with_columns(cases).with_columns(country)
        log = self.imported.leave_out(log, pl.col("floor").is_null(), NO_FLOOR)
        # A page may give all its refreshes one auction id.
        refresh = pl.col("timestamp").dt.epoch("ms")
        return with_outcomes(log, self._auctions.stored_bidders).with_columns(
            impression_id=pl.format("{}@{}", "impression_id", refresh),
            currency=pl.lit(self._settings.currency),
            auction=pl.lit("first"),
            demand=pl.lit("header"),
        )

    @cached_property
    def _cases(self) -> pl.DataFrame:
        auctions = self._auctions
        below = sum(auctions.sales_below.values())
        unenforced = set(auctions.sales_below) if look_net(below, auctions.sales) else set()
        if unenforced:
            self.imported.notes.append(
                f"{below:,} of {auctions.sales:,} sales are well below their floor, so floors are "
                "not enforced, as with `enforceJS: false` or a bare `ortb2Imp.bidfloor`. The rows "
                f"of {', '.join(sorted(unenforced)[:5]) or 'these pages'} have a floor of 0, and "
                "cannot show what a floor earns."
            )
        return case_columns(auctions.cases, auctions.shown, unenforced, self._settings)

    def _read_line(self, path: Path, number: int, line: bytes) -> None:
        skipped = self.imported.skipped
        skipped.rows_read += 1
        try:
            self._add(self._decode(line))
        except BrokenEventError as fault:
            skipped.add_broken(path, number, f": {fault}")
        except NoRateError as currency:
            raise FloorcastError(
                f"{place(path, number)}: {str(currency)[:16]!r} has no rate; give its worth "
                f"in {self._settings.currency} under [rates]"
            ) from None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as fault:
            found = parse_object(line)
            if found is None and line.startswith(b"{") and not line.endswith(b"\n"):
                skipped.left_out["an unfinished last line"] += 1
            elif found and found.get("eventType", "auctionEnd") != "auctionEnd":
                skipped.left_out[OTHER_EVENTS] += 1
            else:
                skipped.add_broken(path, number, NOT_AN_OBJECT if found is None else f": {fault}")

    def _add(self, event: Event) -> None:
        left_out = self.imported.skipped.left_out
        if event.event_type != "auctionEnd":
            left_out[OTHER_EVENTS] += 1
            return
        event = self._decode(event.args) if event.args is not ABSENT else event
        if event.bidder_requests is None or event.bids_received is None:
            key = "bidderRequests" if event.bidder_requests is None else "bidsReceived"
            raise BrokenEventError(f"not an auctionEnd event: it has no list {key}")
        if not self._auctions.add(event, event.bidder_requests):
            left_out["auctions that asked no bidder"] += 1
