"""Writes tables in the formats that the reader reads."""

import gzip
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

import polars as pl

from floorcast.auctions.files import format_of
from floorcast.auctions.schema import FORMULA
from floorcast.errors import FloorcastError
from floorcast.storage.atomic import draft_in, replacing

# The quickest level, since logs are large and the slower ones save little.
GZIP_LEVEL = 1


def write_table(chunks: Iterable[pl.DataFrame], path: Path) -> int:
    """Write the chunks, in the format that the suffix names, and return the count of rows.

    `path` is replaced only once all is written. The first chunk decides the columns.
    """
    kind = format_of(path)
    if kind is None or path.name.lower().endswith((".parquet.gz", ".pq.gz")):
        raise FloorcastError(f"{path}: the name must end in .csv, .csv.gz, .parquet or .jsonl")
    if kind == "parquet":
        return _write_parquet(_aligned(chunks, path), path)
    separator = "\t" if ".tsv" in path.name.lower()[-7:] else ","
    rows = 0
    with writing(path) as stream:
        for number, chunk in enumerate(_aligned(chunks, path)):
            if kind == "jsonl":
                chunk.write_ndjson(stream)
            else:
                _as_cells(chunk).write_csv(stream, include_header=not number, separator=separator)
            rows += chunk.height
    return rows


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """A stream, gzipped if the name says so, that replaces `path` if the block succeeds."""
    if path.is_dir():
        raise FloorcastError(f"{path}: is a folder; name a file")
    with replacing(path) as draft, draft.open("wb") as raw:
        if path.suffix.lower() != ".gz":
            yield raw
            return
        with gzip.GzipFile("", "wb", GZIP_LEVEL, raw, mtime=0) as zipped:
            yield cast(BinaryIO, zipped)


def _aligned(chunks: Iterable[pl.DataFrame], path: Path) -> Iterator[pl.DataFrame]:
    shape = None
    for chunk in chunks:
        shape = chunk.clear() if shape is None else shape
        if extra := [name for name in chunk.columns if name not in shape]:
            raise FloorcastError(
                f"{path}: later rows have a column that the first lack: {extra[0]}"
            )
        same = chunk.schema == shape.schema
        yield chunk if same else pl.concat([shape, chunk], how="diagonal_relaxed")


def _as_cells(chunk: pl.DataFrame) -> pl.DataFrame:
    columns = []
    for name, dtype in chunk.schema.items():
        cells = pl.col(name)
        if dtype == pl.List:
            cells = cells.cast(pl.List(pl.String)).list.join("|")
        if dtype in (pl.String, pl.List, pl.Categorical, pl.Enum):
            cells = cells.cast(pl.String).str.replace(f"^{FORMULA}", "'${0}")
        elif dtype == pl.Datetime("us", "UTC"):
            cells = cells.dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
        columns.append(cells.alias(f"'{name}" if re.match(FORMULA, name) else name))
    return chunk.select(columns)


def _write_parquet(chunks: Iterable[pl.DataFrame], path: Path) -> int:
    # Polars cannot append to Parquet, so the chunks wait on disk and are then streamed into one.
    with replacing(path) as draft, draft_in(path.parent) as waiting:
        waiting.mkdir()
        parts, rows = [], 0
        for number, chunk in enumerate(chunks):
            parts.append((waiting / f"{number}.parquet").resolve())
            chunk.write_parquet(parts[-1], compression="lz4", statistics=False)
            rows += chunk.height
        table = pl.scan_parquet(parts, glob=False) if parts else pl.LazyFrame()
        table.sink_parquet(draft)
    return rows
