"""An even sample of a log's recent rows, kept so that each run reads only the new ones."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from floorcast.ingest.formats.columns import FILE, LINE, REPLACES, ROW_KEY
from floorcast.ingest.new_rows import NewRows
from floorcast.ingest.skipped import Skipped, count_rows
from floorcast.logs.cache import Cache, opened_cache
from floorcast.logs.chunks import at_least, compacted
from floorcast.logs.completeness import HourlyCounts
from floorcast.logs.counts import one_by_one
from floorcast.logs.gateway_files import day_written, older_than
from floorcast.logs.schema import SCHEMA, with_absent
from floorcast.progress import Progress, counted, no_progress
from floorcast.settings import Settings

CACHE_FOLDER = ".retrain-sample"
PART_ROWS = 100_000
# A part is written again once it holds this many times the share of rows that is wanted.
SPARE = 1.5
# A price or a floor of this many times the median sale is in the wrong unit.
WRONG_UNIT = 1000
NO_REPLACED = pl.Schema({ROW_KEY: pl.UInt64(), "timestamp": SCHEMA["timestamp"]}).to_frame()


class Part(NamedTuple):
    name: str
    auction: str | None
    newest: datetime
    # Of the log's rows.
    share: float
    sales: int
    median_price: float


PARTS = pl.Schema(
    zip(Part._fields, (str, str, SCHEMA["timestamp"], float, int, float), strict=True)
)


class RecentRows:
    """It can be gone through many times. Hours that are partial or still arriving are left out."""

    def __init__(
        self,
        files: list[Path],
        cache: Cache,
        settings: Settings,
        skipped: Skipped,
        progress: Progress,
    ) -> None:
        self._cache, self._settings = cache, settings.retrain
        self._scratch_dir = settings.train.scratch_dir
        new_rows = NewRows(files, cache, settings)
        self._hours = HourlyCounts(files, skipped, cache)
        self._parts = [Part(*row) for row in cache.table("parts", pl.DataFrame()).iter_rows()]
        self._replaced = cache.table("replaced", NO_REPLACED)
        log = counted(at_least(PART_ROWS, new_rows.read(skipped)), progress, "Reading")
        for rows in at_least(PART_ROWS, self._sampled(self._hours.counting(log))):
            for (auction,), own in with_absent(rows, "auction").group_by("auction"):
                self._add(own, auction)
        self._held = self._hours.held(for_training=True, days=settings.retrain.window_days)
        self._thin_out()
        self._wrong_unit = 0
        cache.put("parts", pl.DataFrame(map(tuple, self._parts), PARTS, orient="row"))
        cache.put("replaced", self._replaced)
        cache.commit()

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return one_by_one(self._sound_rows(), [], self._scratch_dir)

    def _sound_rows(self) -> Iterator[pl.DataFrame]:
        self._wrong_unit, highest = 0, WRONG_UNIT * self._median_price()
        replaced = pl.col(ROW_KEY).is_in(self._replaced[ROW_KEY].implode()) & ~pl.col("sold")
        for part in self._parts:
            rows = self._cache.table(part.name, pl.DataFrame())
            rows = rows.filter(self._is_drawn(part.auction), ~replaced).drop(ROW_KEY)
            if "timestamp" in rows:
                rows = rows.filter(~self._held.holds(rows, "timestamp"))
            sound = rows.filter(pl.max_horizontal("price", "floor") <= highest)
            self._wrong_unit += rows.height - sound.height
            yield sound

    def lines(self) -> list[str]:
        """What was left out, and why."""
        cause = f"a price or floor over {WRONG_UNIT:,} times the median sale"
        odd = [f"Left out {count_rows(self._wrong_unit)} with {cause}."] if self._wrong_unit else []
        return self._held.lines() + odd

    def _share(self, auction: str | None) -> float:
        rows = self._hours.rows_in_last(self._settings.window_days, auction)
        return min(1, self._settings.max_rows / max(rows, 1))

    def _is_drawn(self, auction: str | None) -> pl.Expr:
        """By the ids, so that a sale is drawn along with the unsold row that it replaces."""
        return pl.col(ROW_KEY) / 2.0**64 <= self._share(auction)

    def _sampled(self, chunks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for chunk in chunks:
            own = pl.struct(FILE, LINE).hash()
            rows = chunk.with_columns(
                (pl.col(ROW_KEY).fill_null(own) if ROW_KEY in chunk else own).alias(ROW_KEY)
            )
            if REPLACES in rows:
                replacing = with_absent(rows, "timestamp").filter(REPLACES)[NO_REPLACED.columns]
                self._replaced = pl.concat([self._replaced, replacing])
            rows = with_absent(rows, "auction").drop(FILE, LINE, REPLACES, strict=False)
            for (auction,), own_rows in rows.group_by("auction"):
                drawn = own_rows.filter(self._is_drawn(auction))
                yield drawn if drawn.height == own_rows.height else compacted(drawn)

    def _add(self, rows: pl.DataFrame, auction: str | None) -> None:
        times, prices = with_absent(rows, "timestamp")["timestamp"], rows["price"]
        newest, median = (
            pl.DataFrame([times, prices]).select(pl.max("timestamp"), pl.median("price")).row(0)
        )
        name = f"rows/{self._cache.new_path().stem}"
        self._cache.put(name, rows)
        facts = (
            newest or datetime.now(UTC),
            float(self._share(auction)),
            prices.count(),
            median or 0.0,
        )
        self._parts.append(Part(name, auction, *facts))

    def _thin_out(self) -> None:
        """Drop what has left the window, and what is no longer drawn."""
        now, window, kept = datetime.now(UTC), timedelta(self._settings.window_days), []
        for part in self._parts:
            if part.newest < (self._hours.newest(now) or part.newest) - window - timedelta(1):
                self._cache.remove(part.name)
            elif part.share > SPARE * (share := self._share(part.auction)):
                rows = self._cache.table(part.name, pl.DataFrame())
                self._cache.put(part.name, rows.filter(self._is_drawn(part.auction)))
                kept.append(part._replace(share=share))
            else:
                kept.append(part)
        self._parts = kept
        self._replaced = self._replaced.filter(
            pl.col("timestamp") >= pl.max("timestamp") - 2 * window
        )

    def _median_price(self) -> float:
        prices, sales = (
            [getattr(part, n) for part in self._parts] for n in ("median_price", "sales")
        )
        if not any(sales):
            return np.inf
        return float(np.quantile(prices, 0.5, weights=sales, method="inverted_cdf")) or np.inf


@contextmanager
def recent_rows(
    files: Sequence[Path], settings: Settings, skipped: Skipped, progress: Progress = no_progress
) -> Iterator[RecentRows]:
    """The sample holds what the rows do, so it is kept only in a gateway's own log folder."""
    old = set(older_than(settings.retrain.window_days, files))
    recent = [path for path in files if path not in old]
    folder = next(
        (path.absolute().parents[1] / CACHE_FOLDER for path in recent if day_written(path)), None
    )
    terms = settings.retrain.window_days, settings.retrain.max_rows, sorted(settings.rates)
    with opened_cache(folder, settings, *terms) as cache:
        yield RecentRows(recent, cache, settings, skipped, progress)
