"""How a command takes plain files: it ingests them into a temporary store, and reads that."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.ingest.findings import with_findings
from floorcast.ingest.reader import Needs, NetPrices, name_of, sound_rows
from floorcast.ingest.skipped import Skipped
from floorcast.logs.chunks import one_ahead
from floorcast.logs.files import find_files
from floorcast.logs.gateway_files import priced_files
from floorcast.progress import Progress, counted, no_progress
from floorcast.settings import Settings
from floorcast.store import repeats
from floorcast.store.counts import one_by_one
from floorcast.store.database import opened_database
from floorcast.store.priced import read_priced
from floorcast.store.staging import StagedRows
from floorcast.store.store import Store


@contextmanager
def temporary_store(
    files: list[Path],
    settings: Settings,
    skipped: Skipped,
    progress: Progress = no_progress,
    *,
    auction: Auction | None = None,
    needs: Needs = Needs.OUTCOMES,
    extra: Mapping[str, str] | None = None,
) -> Iterator[Store]:
    """Broken rows, repeats and the other auction's rows are left out, and counted in `skipped`.

    `extra` has further columns to read as text: the name to give each, and its name in the files.
    """
    rows = counted(_outcomes(files, settings, skipped, auction, needs, extra), progress, "Reading")
    with store_of(rows, settings, skipped, priced_files(files)) as store:
        yield store


@contextmanager
def store_of(
    chunks: Iterable[pl.DataFrame],
    settings: Settings,
    skipped: Skipped,
    priced: Iterable[Path] = (),
) -> Iterator[Store]:
    """A temporary store of rows that are already sound, and in the settings' currency."""
    # Before the rows, so that what is priced while they are read does not seem to be missing.
    counts = read_priced(priced, skipped.notes)
    with opened_database(settings.train.scratch_dir) as database:
        staged = StagedRows(database, chunks, with_findings)
        skipped.left_out[repeats.REASON] += staged.remove_repeats()
        yield Store(database, staged.files, list(staged.columns), counts)


def read_log(
    paths: Sequence[Path],
    settings: Settings,
    *,
    auction: Auction | None = None,
    needs: Needs = Needs.OUTCOMES,
    skipped: Skipped | None = None,
    progress: Progress = no_progress,
    singly: bool = False,
    extra: Mapping[str, str] | None = None,
) -> Iterator[pl.DataFrame]:
    """The rows of files, folders and globs that a model can be trained or judged on, in order.

    The caller weighs rows by their `count`, unless it asks for impressions `singly`.
    """
    files, skipped = find_files(paths), skipped or Skipped()
    with temporary_store(
        files, settings, skipped, progress, auction=auction, needs=needs, extra=extra
    ) as store:
        rows, lines = store.usable("learning"), store.lines("learning")
        if store.database.table(t"SELECT 1 FROM {rows} LIMIT 1").is_empty():
            raise FloorcastError("\n".join([f"{name_of(files)}: no row can be used", *lines]))
        skipped.notes += lines
        yield from one_ahead(
            one_by_one(store, rows, skipped.notes) if singly else store.chunks(rows)
        )


def read_test_log(
    paths: Sequence[Path], settings: Settings, auction: Auction, skipped: Skipped, show: Progress
) -> Iterator[pl.DataFrame]:
    """Single impressions to judge a model on. Their true bids may stand in for outcomes."""
    needs = Needs.OUTCOMES_OR_TRUE_BIDS
    return read_log(
        paths, settings, auction=auction, needs=needs, skipped=skipped, progress=show, singly=True
    )


def _outcomes(
    files: list[Path],
    settings: Settings,
    skipped: Skipped,
    auction: Auction | None,
    needs: Needs,
    extra: Mapping[str, str] | None,
) -> Iterator[pl.DataFrame]:
    kept = others = 0
    net_prices = NetPrices()
    for path in files:
        for log in sound_rows(path, settings, skipped, needs, extra=extra):
            if auction and "auction" in log:
                own = log["auction"].fill_null(auction) == auction
                others += log.height - int(own.sum())
                log = log.filter(own)
            net_prices.add(path, log)
            kept += log.height
            yield log
    skipped.left_out[f"not {auction}-price auctions"] += others
    skipped.check()
    net_prices.check(files, skipped)
    if others and not kept:
        raise FloorcastError(
            f"{name_of(files)}: no row is from a {auction}-price auction; the auction column names "
            f"the other kind in all {others:,}"
        )
    if not kept:
        raise FloorcastError("\n".join([f"{name_of(files)}: there are no rows", *skipped.lines()]))
