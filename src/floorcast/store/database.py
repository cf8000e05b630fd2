"""DuckDB, held to a fixed amount of memory, with polars frames going in and coming out."""

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from floorcast.errors import FloorcastError
from floorcast.scratch import scratch_folder
from floorcast.store.sql import Sql, rendered

# A query that needs more goes on from disk. Reading files takes about as much again.
MEMORY_LIMIT = "800MB"
# Each thread needs room of its own within that limit, so there are few.
THREADS = min(pl.thread_pool_size(), 4)
# How soon a signal is noticed.
SIGNAL_SECONDS = 0.1
CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    # Files are read once or twice, and the system keeps them in its own cache anyway.
    "enable_external_file_cache": False,
    "memory_limit": MEMORY_LIMIT,
    "threads": THREADS,
}
# A full disk, a damaged file and the like. They come through polars once a result has begun.
MACHINE_FAULTS = (
    duckdb.IOException,
    duckdb.OutOfMemoryException,
    duckdb.InvalidInputException,
    pl.exceptions.ComputeError,
)


class Database:
    """It holds no rows of its own for longer than one command. It serves one thread at a time."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, scratch: Path) -> None:
        self._connection, self.scratch = connection, scratch
        self._names = (f"table_{number}" for number in itertools.count())

    def run(self, sql: Sql) -> None:
        self._waited(self._connection.execute, self._text(sql))

    def table(self, sql: Sql) -> pl.DataFrame:
        """The whole result of a query. Sums of whole numbers come back as whole numbers."""
        result = self._waited(pl.DataFrame, self._waited(self._connection.sql, self._text(sql)))
        return result.cast({pl.selectors.decimal(): pl.Int64})

    def row(self, sql: Sql) -> tuple[Any, ...]:
        return self.table(sql).row(0)

    def chunks(self, sql: Sql) -> Iterator[pl.DataFrame]:
        """The result of a query, bit by bit. Run no other query until the last has been taken."""
        result = self._waited(self._connection.sql, self._text(sql))
        batches = self._waited(pl.scan_arrow_c_stream, result).collect_batches()
        while (chunk := self._waited(next, batches, None)) is not None:
            yield chunk

    def scanned(self, sql: Sql) -> Iterator[pl.DataFrame]:
        """As `chunks`, for a query that only filters.

        One thread keeps up with any caller. More would each hold rows back, to keep their order.
        """
        self._connection.execute("SET threads = 1")
        yield from self.chunks(sql)
        self._connection.execute(f"SET threads = {THREADS}")

    def saved(self, sql: Sql) -> Sql:
        """A table with the result of a query, for a result that several others read."""
        name = next(self._names)
        self.run(t"CREATE TABLE {name:name} AS {sql}")
        return t"{name:name}"

    def _waited[Result](self, work: Callable[..., Result], *arguments: object) -> Result:
        """Has another thread do it. On the main one, DuckDB would swallow Ctrl-C and SIGTERM."""
        with ThreadPoolExecutor(1) as thread:
            coming = thread.submit(work, *arguments)
            try:
                # Polars' own handler of Ctrl-C would keep a wait with no limit from ending.
                while not wait([coming], SIGNAL_SECONDS).done:
                    pass
                return coming.result()
            except MACHINE_FAULTS as error:
                raise FloorcastError(str(error).partition("\n")[0]) from None
            finally:
                while not coming.done():
                    self._connection.interrupt()
                    wait([coming], SIGNAL_SECONDS)

    def _text(self, sql: Sql) -> str:
        return rendered(sql, self._registered)

    def _registered(self, frame: pl.DataFrame) -> str:
        name = next(self._names)
        self._connection.register(name, _ArrowStream(frame))
        return name


@contextmanager
def opened_database(scratch_dir: Path | None) -> Iterator[Database]:
    with scratch_folder(scratch_dir) as scratch:
        config = CONFIG | {"temp_directory": str(scratch / "spill")}
        with closing(duckdb.connect(config=config)) as connection:
            connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            yield Database(connection, scratch)


class _ArrowStream:
    """Hides that a frame is one of polars, which DuckDB would need pyarrow to read."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.__arrow_c_stream__ = frame.__arrow_c_stream__
