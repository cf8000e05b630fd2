"""Impressions that a caller holds in memory, checked and typed as a file's would be."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from floorcast.auctions.reader import Needs, load_log
from floorcast.errors import FloorcastError
from floorcast.settings import Settings

Rows = pl.DataFrame | Sequence[Mapping[str, object]]


def typed_impressions(rows: Rows, settings: Settings) -> pl.DataFrame:
    if not isinstance(rows, pl.DataFrame):
        # The empty column keeps the rows that have no field at all.
        rows = pl.DataFrame([{"user_id": None, **row} for row in rows], infer_schema_length=None)
    # The reader is the one place that knows how users spell things, and it reads files.
    with tempfile.TemporaryDirectory("-floorcast") as folder:
        path = Path(folder, "impressions.parquet")
        rows.write_parquet(path)
        try:
            return load_log([path], settings, needs=Needs.IMPRESSIONS)
        except FloorcastError as error:
            raise FloorcastError(str(error).replace(str(path), "impressions")) from None
