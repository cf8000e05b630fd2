"""The columns that a result can be split by, and their values in one spelling."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from floorcast.analysis.span import local_time
from floorcast.errors import FloorcastError
from floorcast.features.fields import TEXT_FIELDS, Spelling
from floorcast.features.synonyms import canonical
from floorcast.ingest.formats.columns import WantedColumns
from floorcast.ingest.formats.tables import read_table
from floorcast.logs.schema import SCHEMA
from floorcast.settings import Settings
from floorcast.store.sql import Sql

SPELLINGS = {field.column: field.spelling for field in TEXT_FIELDS}
FROM_THE_TIME = {"day": "%Y-%m-%d", "hour": "%H"}
SET_BY_THE_ARM = (
    "arm", "floor", "sold", "price", "top_bid", "second_bid", "soft_floor", "bids", "bidder",
    "bid", "floor_probability", "explore_centre", "true_top_bid", "true_second_bid",
)  # fmt: skip
IDS = ("user_id", "request_id", "impression_id")


class SegmentColumns:
    def __init__(self, names: Sequence[str], files: list[Path], settings: Settings) -> None:
        self._zone = settings.logs.time_zone
        # For each column that was asked for, the log's column that it is read as.
        self._read_as: dict[str, str] = {}
        # The user's own columns among them, for the reader.
        self.extra: dict[str, str] = {}
        known = WantedColumns([*SCHEMA, *FROM_THE_TIME, "bidder"], settings.logs.columns)
        for name in names:
            if known.count_in([name]):
                (ours,) = known.locate(Path(), [name])
                _check_known(ours)
                self._read_as[ours] = ours
            else:
                _check_present(name, files)
                # Read under another name, it cannot be taken for a column that is worked out.
                self._read_as[name] = f"own column {len(self.extra)}"
                self.extra[self._read_as[name]] = name

    @property
    def names(self) -> list[str]:
        return list(self._read_as)

    def value(self, name: str) -> Sql:
        """For a stored row, before it is `spelled`."""
        if name in FROM_THE_TIME:
            return t"strftime({local_time(self._zone)}, {FROM_THE_TIME[name]})"
        return t"{self._read_as[name]:name}::VARCHAR"


def spelled(values: pl.Series) -> pl.Series:
    """A named column's values as the vocabulary has them. An absent one is empty."""
    text = values.cast(pl.String).str.strip_chars().fill_null("")
    spelling = SPELLINGS.get(values.name, Spelling.ID)
    if spelling is Spelling.ID:
        return text
    if spelling is Spelling.URL:
        return text.str.to_lowercase()
    if spelling is Spelling.DOMAIN:
        return text.str.to_lowercase().str.strip_prefix("www.")
    return text.replace({each: canonical(values.name, each) for each in text.unique()})


def _check_known(name: str) -> None:
    if name in SET_BY_THE_ARM:
        raise FloorcastError(
            f"--by {name}: the floor can change it, so its segments would not compare like with "
            "like. Split by what was known before the auction, such as country"
        )
    if name in (*IDS, "timestamp", "header_bids"):
        raise FloorcastError(
            f"--by {name}: it has too many values to compare arms within. Split by a column such "
            "as country, placement_id, day or hour"
        )


def _check_present(name: str, files: list[Path]) -> None:
    for path in files:
        first = next(read_table(path, WantedColumns([*SCHEMA, name])), pl.DataFrame())
        if first.height and name not in first:
            raise FloorcastError(f"--by {name}: {path} has no such column")
        if first.height and first[name].dtype.is_nested():
            raise FloorcastError(f"--by {name}: in {path} it holds lists, not single values")
