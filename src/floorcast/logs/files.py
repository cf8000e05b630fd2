"""Finds the files that users name, and reads them in blocks of whole lines."""

import codecs
import glob
import gzip
import io
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from floorcast.errors import FloorcastError
from floorcast.logs.blocks import LONGEST_LINE, Block
from floorcast.logs.chunks import one_ahead
from floorcast.logs.gateway_files import PRICED_SUFFIX

# Text is read a block at a time, so that memory does not grow with the file.
BLOCK_BYTES = 16 * 2**20
# How many lines a quoted cell may run on for, past the end of a block.
QUOTED_LINES = 1000
GZIP_MAGIC = b"\x1f\x8b"
FORMATS = {
    ".csv": "csv", ".tsv": "csv", ".parquet": "parquet", ".pq": "parquet",
    ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl",
}  # fmt: skip


class Extent(NamedTuple):
    """Whole lines of a file that is not compressed."""

    start: int
    end: int
    first_line: int


def format_of(path: Path) -> str | None:
    """The format (csv, parquet or jsonl), by the suffix before any `.gz`."""
    return FORMATS.get(Path(path.name.lower().removesuffix(".gz")).suffix)


def find_files(paths: Sequence[Path], any_suffix: bool = False) -> list[Path]:
    """Each file once, in the order given. Folders and globs are listed by name."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        matches = [path] if path.exists() else _matches(path)
        files = [file for match in matches for file in _files_at(match, any_suffix)]
        if not files:
            cause = "holds no CSV, Parquet or JSON Lines file" if matches else "no such file"
            raise FloorcastError(f"{path}: {cause}")
        for file in files:
            # A `*` names a gateway's counts along with its outcomes.
            if file.suffix != PRICED_SUFFIX:
                found.setdefault(file.resolve(), file)
    return list(found.values())


def outcome_files(paths: Sequence[Path]) -> list[Path]:
    """As `find_files`, but a folder may hold no log: no outcome has been reported yet."""

    def is_empty(folder: Path) -> bool:
        return all(each.suffix == PRICED_SUFFIX for each in _visible_files(folder))

    return find_files([path for path in paths if not (path.is_dir() and is_empty(path))])


def find_inputs(paths: Sequence[Path], out: Path, any_suffix: bool = False) -> list[Path]:
    """The files from which `out` is to be made. It must not be one of them."""
    files = find_files(paths, any_suffix)
    if out.exists() and any(map(out.samefile, files)):
        raise FloorcastError(f"{out}: --out is among the files that are being read")
    return files


def _matches(pattern: Path) -> list[Path]:
    # Path.glob takes no absolute pattern, and would match hidden files.
    return sorted(map(Path, glob.glob(str(pattern), recursive=True)))  # noqa: PTH207


def _files_at(path: Path, any_suffix: bool) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = sorted(_visible_files(path))
    return [file for file in files if any_suffix or format_of(file) or file.suffix == ".gz"]


def _visible_files(folder: Path) -> Iterator[Path]:
    """Hidden folders are not entered, since a store has thousands of files in one."""
    for parent, folders, names in folder.walk():
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from filter(Path.is_file, (parent / name for name in names if name[0] != "."))


@contextmanager
def opened(path: Path) -> Iterator[io.BufferedIOBase]:
    """The file's bytes, unzipped if it is gzipped."""
    with path.open("rb") as raw:
        try:
            yield gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(GZIP_MAGIC) else raw
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise FloorcastError(f"{path}: the gzip file is damaged: {error}") from None


def is_json_array(path: Path) -> bool:
    """Whether a .json file holds one array, and not an object on each line."""
    if not path.name.lower().endswith((".json", ".json.gz")) or not path.is_file():
        return False
    with opened(path) as stream:
        return stream.read(4096).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")


def read_blocks(
    path: Path, *, quoted: bool = False, extent: Extent | None = None
) -> Iterator[tuple[int, int, bytes]]:
    """Yield each block's first line number, its count of lines and its bytes.

    With `quoted`, a block does not end inside a pair of double quotes.
    """
    return one_ahead(_read_blocks(path, quoted, extent))


def _read_blocks(
    path: Path, quoted: bool, extent: Extent | None
) -> Iterator[tuple[int, int, bytes]]:
    with opened(path) as stream:
        start, end, line = extent or (0, sys.maxsize, 1)
        if start:
            stream.seek(start)
        while block := stream.read(min(BLOCK_BYTES, end - start)):
            parts = [block, stream.readline(min(LONGEST_LINE, end - start - len(block)))]
            quotes = sum(_count(part, b'"') for part in parts) if quoted else 0
            while quotes % 2 and 0 < len(parts[-1]) < LONGEST_LINE and len(parts) < QUOTED_LINES:
                parts.append(stream.readline(LONGEST_LINE))
                quotes += parts[-1].count(b'"')
            block = b"".join(parts)
            start, ends = start + len(block), _count(block, b"\n")
            if len(parts[-1]) == LONGEST_LINE:
                raise FloorcastError(f"{path}, line {line + ends}: the line is over 16 MB long")
            if line == 1:
                block = block.removeprefix(codecs.BOM_UTF8)
            yield line, ends + (not block.endswith(b"\n")), block
            line += ends


def split_into_blocks(path: Path, size: int) -> Iterator[Block]:
    """Blocks of about `size` bytes. A line that is too long is cut short, but is still too long."""
    with opened(path) as stream:
        if stream.peek(3).startswith(codecs.BOM_UTF8):  # type: ignore[attr-defined]
            stream.read(3)
        # A plain file is left for whoever takes the block to read, which saves copying it.
        # A name such as /dev/stdin means another file to each process.
        is_plain = isinstance(stream, io.BufferedReader) and path.is_file()
        is_plain = is_plain and not path.absolute().is_relative_to("/dev")
        file_size = path.stat().st_size
        while True:
            content: bytes | range
            if is_plain:
                start = stream.tell()
                stream.seek(min(start + size, file_size))
                rest = stream.readline(LONGEST_LINE + 1)
                content = range(start, stream.tell())
            else:
                content = stream.read(size) + (rest := stream.readline(LONGEST_LINE + 1))
            if not content:
                return
            yield Block(path, content)
            while len(rest) > LONGEST_LINE and not rest.endswith(b"\n"):
                rest = stream.readline(LONGEST_LINE + 1)
            if not rest.endswith(b"\n"):
                return


def _count(block: bytes, byte: bytes) -> int:
    # Several times as fast as bytes.count, which is not vectorised.
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(byte)))
