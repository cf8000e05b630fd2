"""Reads CSV and its relatives as text, with the line that each row starts on."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from floorcast.errors import FloorcastError
from floorcast.ingest.formats.columns import FAULT, LINE, WantedColumns
from floorcast.ingest.skipped import Skipped
from floorcast.logs.files import read_blocks

SEPARATORS = ",;\t^|"
# A report may have its title, dates and filters above the header, in at most this many lines.
TITLE_LINES = 30
TOTALS = re.compile(r"(?i)((grand|report) )?(totals?|sum|summe|gesamt|totale|totaal)( general)?:?")
# A line of totals is the last one, so only the end of the file is searched for it.
TOTALS_BYTES = 65_536
TOO_MANY_CELLS = ": the row has more cells than the header"


@dataclass(frozen=True)
class Header:
    separator: str
    cells: list[str]
    positions: dict[str, int]


def read_delimited(path: Path, wanted: WantedColumns, skipped: Skipped) -> Iterator[pl.DataFrame]:
    header = None
    for line, lines, block in read_blocks(path, quoted=True):
        if header is None:
            if not block or block.isspace():
                continue
            header, taken, offset = _find_header(path, block, wanted)
            line, lines, block = line + taken, lines - taken, block[offset:]
        table = _split_quickly(header, line, lines, block)
        if table is None:
            table = _split_carefully(header, line, block)
        if totals := _totals_line(header, line, block):
            table = table.filter(pl.col(LINE) != totals)
            skipped.left_out["the totals at the end"] += 1
        named = [(name, header.cells[at]) for name, at in header.positions.items()]
        if (table[named[0][0]] == named[0][1]).any():
            # Files that were joined end to end repeat their header.
            table = table.filter(~pl.all_horizontal(pl.col(n).eq_missing(c) for n, c in named))
        yield table


def _totals_line(header: Header, line: int, block: bytes) -> int | None:
    """The block's last line, if it starts with a word for totals that no other line has."""
    padding = f'{header.separator}" \t\r\n'
    end = block[-TOTALS_BYTES:].rstrip(padding.encode()).rpartition(b"\n")[2]
    first_cell = end.decode(errors="replace").lstrip(padding).partition(header.separator)[0]
    label = first_cell.rstrip(padding)
    if not TOTALS.fullmatch(label):
        return None
    at = block.rindex(end)
    others = (
        rf'(?:^|\n)[{re.escape(padding)}]{{0,99}}{re.escape(label)}"?{re.escape(header.separator)}'
    )
    return None if re.search(others.encode(), block[:at]) else line + block.count(b"\n", 0, at)


def _find_header(path: Path, block: bytes, wanted: WantedColumns) -> tuple[Header, int, int]:
    """The early line that names the most columns, and the lines and bytes up to its end."""
    lines = list(itertools.islice(io.BytesIO(block), TITLE_LINES))
    readings = []
    for number, line in enumerate(lines):
        text = line.decode(errors="replace")
        for separator in (s for s in SEPARATORS if s == "," or s in text):
            try:
                cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
            except csv.Error:
                continue
            readings.append((number + 1, separator, cells))
    if not readings or b"\0" in lines[0]:
        raise FloorcastError(f"{path}: not UTF-8 CSV with lines that end in LF or CRLF")
    taken, separator, cells = max(readings, key=lambda reading: wanted.count_in(reading[2]))
    header = Header(separator, cells, wanted.locate(path, cells))
    return header, taken, sum(map(len, lines[:taken]))


def _split_quickly(header: Header, line: int, lines: int, block: bytes) -> pl.DataFrame | None:
    """The block's rows, or None unless each line is one well-formed row."""
    # One more column than the header has catches the rows that are too long.
    width = len(header.cells)
    numbered = header.separator.join(map(str, range(width + 1))).encode()
    opens = (f'{header.separator}"'.encode(), b'\n"')
    # Where no cell starts with a quote, one in a URL is only a character.
    quoted = b'"' in block and (block[:1] == b'"' or any(start in block for start in opens))
    if b'"' in block and f'{header.separator} "'.encode() in block:
        return None
    try:
        table = (
            pl.scan_csv(
                numbered + b"\n" + block,
                separator=header.separator,
                quote_char='"' if quoted else None,
                infer_schema=False,
                truncate_ragged_lines=True,
            )
            .select(
                *(pl.col(str(at)).alias(name) for name, at in header.positions.items()),
                pl.when(pl.col(str(width)) != "").then(pl.lit(TOO_MANY_CELLS)).alias(FAULT),
            )
            .collect()
            .rechunk()
        )
    except pl.exceptions.PolarsError:
        return None
    if table.height != lines:
        return None
    table = table.with_columns(pl.int_range(line, line + lines).alias(LINE))
    # A row with nothing in the wanted columns is still a row if it has something in the others.
    suspects = table
    for name in header.positions:
        suspects = suspects.filter(suspects[name].str.strip_chars().fill_null("") == "")
        if suspects.is_empty():
            break
    else:
        texts, padding = block.split(b"\n"), f'{header.separator}" \t\r'.encode()
        empty = [number for number in suspects[LINE] if not texts[number - line].strip(padding)]
        table = table.filter(~pl.col(LINE).is_in(empty))
    return table


def _split_carefully(header: Header, line: int, block: bytes) -> pl.DataFrame:
    """Handles cells of several lines, and loses only its own row to a stray quote or byte."""
    texts = io.StringIO(block.decode(errors="replace"), newline="\n").readlines()
    width, rows, done = len(header.cells), [], 0
    while done < len(texts):
        start = done
        rest = map(texts.__getitem__, range(start, len(texts)))
        reader = csv.reader(rest, delimiter=header.separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                padded = cells + [""] * (width - len(cells))
                kept = [padded[at] for at in header.positions.values()]
                fault = TOO_MANY_CELLS if any(cells[width:]) else None
                if "".join(cells).strip():
                    rows.append((*kept, fault, line + done))
                done = start + reader.line_num
        except csv.Error as error:
            fault = f": the row is not valid CSV, perhaps for a stray quote ({error})"
            rows.append((*[""] * len(header.positions), fault, line + done))
            done += 1
    schema = dict.fromkeys([*header.positions, FAULT], pl.String()) | {LINE: pl.Int64()}
    return pl.DataFrame(rows, schema=schema, orient="row")
