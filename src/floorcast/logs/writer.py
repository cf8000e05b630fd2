"""Writes tables in the formats that the reader reads."""

import gzip
import itertools
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue
from threading import Semaphore
from typing import BinaryIO, cast

import polars as pl
from polars.io.plugins import register_io_source

from floorcast.atomic import replacing
from floorcast.errors import FloorcastError
from floorcast.logs.bids import as_json
from floorcast.logs.files import format_of
from floorcast.logs.schema import FORMULA

# The quickest level, since logs are large and the slower ones save little.
GZIP_LEVEL = 1


def write_table(chunks: Iterable[pl.DataFrame], path: Path) -> int:
    """Write the chunks, in the format that the suffix names, and return the count of rows.

    `path` is replaced only once all is written. The first chunk decides the columns.
    """
    kind = format_of(path)
    if kind is None or path.name.lower().endswith((".parquet.gz", ".pq.gz")):
        raise FloorcastError(f"{path}: the name must end in .csv, .csv.gz, .parquet or .jsonl")
    if path.is_dir():
        raise FloorcastError(f"{path}: is a folder; name a file")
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
        if isinstance(getattr(dtype, "inner", None), pl.Struct):
            cells = as_json(cells)
        elif dtype == pl.List:
            cells = cells.cast(pl.List(pl.String)).list.join("|")
        if dtype in (pl.String, pl.List, pl.Categorical, pl.Enum):
            cells = cells.cast(pl.String)
            cells = pl.when(cells.str.contains(f"^{FORMULA}")).then("'" + cells).otherwise(cells)
        elif dtype == pl.Datetime("us", "UTC"):
            cells = cells.dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
        columns.append(cells.alias(f"'{name}" if re.match(FORMULA, name) else name))
    return chunk.select(columns)


def _write_parquet(chunks: Iterator[pl.DataFrame], path: Path) -> int:
    # Polars cannot append to Parquet, and pulls a stream itself. It does so in another thread, so
    # that this one still hears signals.
    first, rows = next(chunks, pl.DataFrame()), 0
    waiting, room = SimpleQueue[pl.DataFrame | None](), Semaphore()

    def pull(*_: object) -> Iterator[pl.DataFrame]:
        while (chunk := waiting.get()) is not None:
            room.release()
            yield chunk

    with replacing(path) as draft, ThreadPoolExecutor(1) as thread:
        sink = thread.submit(register_io_source(pull, schema=first.schema).sink_parquet, draft)
        sink.add_done_callback(lambda _: room.release())
        try:
            for chunk in itertools.chain([first], chunks):
                room.acquire()
                if sink.done():
                    break
                waiting.put(chunk)
                rows += chunk.height
        finally:
            waiting.put(None)
        sink.result()
    return rows
