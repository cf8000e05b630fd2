"""Stores and logs as the commands get them."""

from contextlib import contextmanager

import polars as pl

from floorcast.ingest import logs
from floorcast.ingest.incremental import kept_store
from floorcast.ingest.reader import read_impressions
from floorcast.ingest.skipped import Skipped
from floorcast.logs.files import find_files
from floorcast.logs.schema import SCHEMA
from floorcast.settings import Settings
from floorcast.store.database import opened_database

DEFAULTS = Settings()


def store_of(log, settings=DEFAULTS, skipped=None, priced=()):
    """Of rows in memory, as if they were the lines of one file."""
    log = log.cast({name: SCHEMA[name] for name in log.columns if name in SCHEMA})
    log = log.with_columns(_file=pl.lit("log.csv"), _line=pl.int_range(2, log.height + 2))
    return logs.store_of(log.iter_slices(250_000), settings, skipped or Skipped(), priced)


@contextmanager
def kept(paths, settings=DEFAULTS, skipped=None, days=32):
    with (
        opened_database(None) as database,
        kept_store(database, paths, settings, skipped or Skipped(), days) as store,
    ):
        yield store


def load_log(paths, settings=DEFAULTS, skipped=None, **options):
    """Every row that enters the store, whether or not a query would then use it."""
    with logs.temporary_store(
        find_files(paths), settings, skipped or Skipped(), **options
    ) as store:
        return pl.concat(store.chunks(store.rows))


def load_impressions(paths, settings=DEFAULTS, skipped=None):
    chunks = read_impressions(find_files(paths), settings, skipped or Skipped())
    return pl.concat(chunks, how="diagonal")
