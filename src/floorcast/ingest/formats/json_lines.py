"""Reads JSON Lines as text, with each row's line."""

import io
import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from floorcast.errors import FloorcastError
from floorcast.ingest.formats.columns import FAULT, LINE, WantedColumns
from floorcast.ingest.formats.json_array import array_blocks
from floorcast.ingest.skipped import place
from floorcast.logs.bids import AS_TEXT
from floorcast.logs.files import Extent, is_json_array, read_blocks

# The first lines show which keys the file uses and how it spells them.
SAMPLE_LINES = 20
NOT_AN_OBJECT = ": the line is not one JSON object"
# What a writer leaves if it is still at work, or was killed.
UNFINISHED = ": the last line is unfinished"


def parse_object(text: bytes) -> dict[str, Any] | None:
    try:
        value = msgspec.json.decode(text)
    except ValueError, RecursionError:
        return None
    return value if isinstance(value, dict) else None


def read_json_lines(
    path: Path, wanted: WantedColumns, extent: Extent | None
) -> Iterator[pl.DataFrame]:
    keys = _find_keys(path, wanted, extent)
    if keys is None:
        return
    chosen = {name: keys[at] for name, at in wanted.locate(path, keys).items()}
    schema = dict.fromkeys(chosen.values(), pl.String())
    # Polars can give a nested value as text, but that text is not always valid JSON.
    nested = {chosen["bids"]: AS_TEXT} if "bids" in chosen else {}
    for line, lines, block in _blocks(path, extent):
        table = _parse_quickly(schema | nested, line, lines, block)
        if table is None:
            table = _parse_carefully(schema, line, block, *nested)
        yield table.select(*(table[key].alias(name) for name, key in chosen.items()), FAULT, LINE)


def _blocks(path: Path, extent: Extent | None) -> Iterator[tuple[int, int, bytes]]:
    return array_blocks(path) if is_json_array(path) else read_blocks(path, extent=extent)


def _find_keys(path: Path, wanted: WantedColumns, extent: Extent | None) -> list[str] | None:
    """The keys on any line, so that every chunk has the same columns. None if there is no line."""
    keys: dict[str, Any] | None = None
    for line, _, block in _blocks(path, extent):
        if keys is None:
            sample = list(itertools.islice(filter(bytes.strip, io.BytesIO(block)), SAMPLE_LINES))
            objects = [found for found in map(parse_object, sample) if found is not None]
            if not objects:
                if not sample or re.fullmatch(rb"\{[^\r\n]*", block):
                    continue
                raise FloorcastError(f"{place(path, line)}{NOT_AN_OBJECT} in UTF-8")
            keys = dict.fromkeys(itertools.chain(*objects))
        text = pl.Series([block.decode(errors="replace")])
        while missing := wanted.missing_from(keys):
            # Searching for the keys not yet seen is far cheaper than parsing the file twice.
            names = "|".join("[ _.-]?".join(name) for name in sorted(missing) if name.isascii())
            key = text.str.extract(rf'"((?i-u:{names}))"\s*:')[0]
            if key is None or key in keys:
                break
            keys[key] = None
    return None if keys is None else list(keys)


def _parse_quickly(
    schema: Mapping[str, pl.DataType], line: int, lines: int, block: bytes
) -> pl.DataFrame | None:
    try:
        table = pl.read_ndjson(block, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    if table.height != lines:
        return None
    return table.with_columns(
        pl.lit(None, pl.String).alias(FAULT), pl.int_range(line, line + lines).alias(LINE)
    )


def _parse_carefully(
    schema: dict[str, pl.String], line: int, block: bytes, nested: str | None = None
) -> pl.DataFrame:
    texts, faults, numbers = [], [], []
    for number, raw in enumerate(io.BytesIO(block), line):
        if (text := raw).strip():
            row = parse_object(text)
            fault = NOT_AN_OBJECT if text.endswith(b"\n") else UNFINISHED
            if row and nested and isinstance(row.get(nested), list | dict):
                as_text = msgspec.json.encode(row[nested]).decode()
                text = msgspec.json.encode(row | {nested: as_text}) + b"\n"
            texts.append(b"{}\n" if row is None else text)
            faults.append(fault if row is None else None)
            numbers.append(number)
    table = pl.read_ndjson(b"".join(texts), schema=schema) if texts else pl.DataFrame(schema=schema)
    return table.hstack([pl.Series(FAULT, faults, pl.String), pl.Series(LINE, numbers, pl.Int64)])
