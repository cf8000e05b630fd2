"""The recent rows of a log, kept on disk so that they can be cut in time."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.logs.chunks import at_least
from floorcast.logs.spool import Spool

PART_ROWS = 100_000
# A row from further ahead has a wrong clock, and would drag the window past every real row.
CLOCK_SLACK = timedelta(hours=1)
TIME = pl.col("timestamp")


class Window:
    """An auction's rows from the `days` up to its newest one."""

    def __init__(
        self, log: Iterable[pl.DataFrame], auction: Auction, days: float, scratch: Path
    ) -> None:
        self.start = datetime.min.replace(tzinfo=UTC)
        # The model versions that set the floors of these rows.
        self.versions: set[str] = set()
        # Rows with no timestamp, or one in the future.
        self.undated = 0
        self._spool = Spool(scratch)
        newest: dict[int, datetime] = {}
        named: dict[str, datetime] = {}
        for chunk in at_least(PART_ROWS, log):
            if "timestamp" not in chunk:
                raise FloorcastError("retraining needs a timestamp column, to find the latest rows")
            if "auction" in chunk:
                chunk = chunk.filter(pl.col("auction").fill_null(auction) == auction)
            rows = chunk.filter(TIME.le(datetime.now(UTC) + CLOCK_SLACK))
            self.undated += chunk.height - rows.height
            if rows.is_empty():
                continue
            part = self._spool.add(rows)
            newest[part] = rows.select(TIME.max()).item()
            self.start = max(self.start, newest[part] - timedelta(days))
            for old in [each for each in self._spool.parts if newest[each] <= self.start]:
                self._spool.remove(old)
            if "model_version" in rows:
                for version, time in rows.group_by("model_version").agg(TIME.max()).iter_rows():
                    named[version] = max(time, named.get(version, time))
        self.versions = {version for version, time in named.items() if time > self.start}

    def rows(self, where: pl.Expr) -> Iterator[pl.DataFrame]:
        return (rows for scan in self._scans(where) if (rows := scan.collect()).height)

    def count(self, where: pl.Expr) -> int:
        return sum(scan.select(pl.len()).collect().item() for scan in self._scans(where))

    def time_before_latest(self, count: int) -> datetime:
        """The time that at most `count` rows are later than."""
        latest = pl.Series(dtype=pl.Datetime("us", "UTC"))
        for scan in self._scans(pl.lit(True)):
            latest = pl.concat([latest, scan.select(TIME).collect().to_series()]).top_k(count + 1)
        time: datetime = latest.sort()[0]
        return time

    def _scans(self, where: pl.Expr) -> Iterator[pl.LazyFrame]:
        return (scan.filter(TIME.gt(self.start), where) for scan in self._spool.scan_each())
