"""Finds the files that users name, and reads them in blocks of whole lines."""

import codecs
import glob
import gzip
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from floorcast.errors import FloorcastError
from floorcast.logs.chunks import one_ahead

BLOCK_BYTES = 16 * 2**20
LONGEST_LINE = 16 * 2**20
# How many lines a quoted cell may run on for, past the end of a block.
QUOTED_LINES = 1000
GZIP_MAGIC = b"\x1f\x8b"
FORMATS = {
    ".csv": "csv", ".tsv": "csv", ".parquet": "parquet", ".pq": "parquet",
    ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl",
}  # fmt: skip


def format_of(path: Path) -> str | None:
    """The format (csv, parquet or jsonl), by the suffix before any `.gz`."""
    return FORMATS.get(Path(path.name.lower().removesuffix(".gz")).suffix)


def find_files(paths: Sequence[Path]) -> list[Path]:
    """Each file once, in the order given. Folders and globs are listed by name."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        matches = [path] if path.exists() else _matches(path)
        files = [file for match in matches for file in _files_at(match)]
        if not files:
            cause = "holds no CSV, Parquet or JSON Lines file" if matches else "no such file"
            raise FloorcastError(f"{path}: {cause}")
        for file in files:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def find_inputs(paths: Sequence[Path], out: Path) -> list[Path]:
    """The files from which `out` is to be made. It must not be one of them."""
    files = find_files(paths)
    if out.exists() and any(map(out.samefile, files)):
        raise FloorcastError(f"{out}: --out is among the files that are being read")
    return files


def _matches(pattern: Path) -> list[Path]:
    # Path.glob takes no absolute pattern, and would match hidden files.
    return sorted(map(Path, glob.glob(str(pattern), recursive=True)))  # noqa: PTH207


def _files_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [
        file
        for file in sorted(path.rglob("*"))
        if (format_of(file) or file.suffix == ".gz")
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]


def read_blocks(path: Path, *, quoted: bool = False) -> Iterator[tuple[int, int, bytes]]:
    """Yield each block's first line number, its count of lines and its bytes.

    With `quoted`, a block does not end inside a pair of double quotes.
    """
    return one_ahead(_read_blocks(path, quoted))


def _read_blocks(path: Path, quoted: bool) -> Iterator[tuple[int, int, bytes]]:
    with path.open("rb") as raw:
        stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(GZIP_MAGIC) else raw
        line = 1
        try:
            while block := stream.read(BLOCK_BYTES):
                parts = [block, stream.readline(LONGEST_LINE)]
                quotes = sum(_count(part, b'"') for part in parts) if quoted else 0
                while (
                    quotes % 2 and 0 < len(parts[-1]) < LONGEST_LINE and len(parts) < QUOTED_LINES
                ):
                    parts.append(stream.readline(LONGEST_LINE))
                    quotes += parts[-1].count(b'"')
                block = b"".join(parts)
                ends = _count(block, b"\n")
                if len(parts[-1]) == LONGEST_LINE:
                    raise FloorcastError(f"{path}, line {line + ends}: the line is over 16 MB long")
                if line == 1:
                    block = block.removeprefix(codecs.BOM_UTF8)
                yield line, ends + (not block.endswith(b"\n")), block
                line += ends
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise FloorcastError(f"{path}: the gzip file is damaged: {error}") from None


def _count(block: bytes, byte: bytes) -> int:
    # Several times as fast as bytes.count, which is not vectorised.
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(byte)))
