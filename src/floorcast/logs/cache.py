"""What a scheduled job keeps of the rows that it has read. It can always be made again."""

import hashlib
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec
import polars as pl

from floorcast.atomic import replacing
from floorcast.locks import file_lock
from floorcast.logs.spool import scratch_folder
from floorcast.settings import Settings

FORMAT_VERSION = 1
INDEX, LOCK, SUFFIX = "index", "lock", ".cached"


class Cache:
    """Named files. A change takes effect, whole, at `commit`.

    A cache that is damaged, or was made under another `stamp`, opens empty.
    """

    def __init__(self, folder: Path, stamp: str) -> None:
        self._folder, self._stamp = folder, stamp
        self._files: dict[str, Path] = {}
        self._checksums: dict[Path, int] = {}
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            stored = msgspec.json.decode((folder / INDEX).read_bytes())[stamp]
            checksums = {folder / file: checksum for file, checksum in stored.values()}
            if all(_checksum(path) == checksum for path, checksum in checksums.items()):
                self._files = {name: folder / file for name, (file, _) in stored.items()}
                self._checksums = checksums

    def names(self, prefix: str) -> list[str]:
        return [name for name in self._files if name.startswith(prefix)]

    def path(self, name: str) -> Path | None:
        return self._files.get(name)

    def new_path(self) -> Path:
        return self._folder / f"{uuid.uuid4().hex}{SUFFIX}"

    def keep(self, name: str, path: Path) -> None:
        self._files[name] = path

    def table(self, name: str, empty: pl.DataFrame) -> pl.DataFrame:
        return pl.read_parquet(self._files[name], glob=False) if name in self._files else empty

    def put(self, name: str, table: pl.DataFrame) -> None:
        self.remove(name)
        self.keep(name, path := self.new_path())
        table.write_parquet(path, compression="lz4")

    def remove(self, name: str) -> None:
        if (path := self._files.pop(name, None)) and path not in self._checksums:
            path.unlink()

    def clear(self) -> None:
        for name in list(self._files):
            self.remove(name)

    def commit(self) -> None:
        paths = self._files.values()
        self._checksums = {path: self._checksums.get(path) or _checksum(path) for path in paths}
        stored = {name: [path.name, self._checksums[path]] for name, path in self._files.items()}
        with replacing(self._folder / INDEX) as draft:
            draft.write_bytes(msgspec.json.encode({self._stamp: stored}))
        for unused in set(self._folder.glob(f"*{SUFFIX}")).difference(paths):
            unused.unlink()


@contextmanager
def opened_cache(folder: Path | None, settings: Settings, *terms: object) -> Iterator[Cache]:
    """It is temporary if `folder` is None or cannot be written. Other `terms` make it afresh."""
    # The hashes of one release of polars mean nothing to the next.
    terms = FORMAT_VERSION, pl.__version__, settings.currency, settings.logs, *terms
    stamp = hashlib.sha256(repr(terms).encode()).hexdigest()
    with ExitStack() as stack:
        try:
            if folder:
                folder.mkdir(0o700, exist_ok=True)
                stack.enter_context(file_lock(folder / LOCK))
        except OSError:
            folder = None
        yield Cache(
            folder or stack.enter_context(scratch_folder(settings.train.scratch_dir)), stamp
        )


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum
