"""The columns that a result can be split by, and their values in one spelling."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from floorcast.errors import FloorcastError
from floorcast.experiments.span import local_day
from floorcast.features.fields import TEXT_FIELDS, Spelling
from floorcast.features.synonyms import canonical
from floorcast.logs.columns import WantedColumns
from floorcast.logs.formats.tables import read_table
from floorcast.logs.schema import SCHEMA, with_absent
from floorcast.settings import Settings

SPELLINGS = {field.column: field.spelling for field in TEXT_FIELDS}
FROM_THE_TIME = ("day", "hour")
SET_BY_THE_ARM = (
    "arm", "floor", "sold", "price", "top_bid", "second_bid", "soft_floor", "bids", "bidder",
    "bid", "floor_probability", "explore_centre", "true_top_bid", "true_second_bid",
)  # fmt: skip
IDS = ("user_id", "request_id", "impression_id")
# The reader keeps only a log's own columns, so one of the user's is read in the place of these.
SPARE = ("model_version", "trending", "bandwidth", "referrer", "page_url", "region")


class SegmentColumns:
    def __init__(self, names: Sequence[str], files: list[Path], settings: Settings) -> None:
        self._zone = settings.logs.time_zone
        # For each column that was asked for, the log's column that it is read as.
        self._read_as: dict[str, str] = {}
        known = WantedColumns([*SCHEMA, *FROM_THE_TIME, "bidder"], settings.logs.columns)
        ours = {
            name: next(iter(known.locate(Path(), [name])))
            for name in names
            if known.count_in([name])
        }
        used = {*ours.values(), *settings.uplift.adjust_for}
        spare = [name for name in SPARE if name not in used]
        renamed = dict(settings.logs.columns)
        for name in dict.fromkeys(names):
            if name in ours:
                _check_known(ours[name])
                self._read_as[ours[name]] = ours[name]
            elif spare:
                _check_present(name, files)
                self._read_as[name] = spare.pop(0)
                renamed[self._read_as[name]] = name
            else:
                raise FloorcastError(f"--by {name}: too many columns of your own for one run")
        logs = settings.logs.model_copy(update={"columns": renamed})
        # Those to read the log with.
        self.settings = settings.model_copy(update={"logs": logs})

    @property
    def names(self) -> list[str]:
        return list(self._read_as)

    def values(self, log: pl.DataFrame, name: str) -> pl.Series:
        log = with_absent(log, "timestamp")
        if name == "day":
            values = log.select(local_day("timestamp", self._zone)).to_series()
        elif name == "hour":
            values = log["timestamp"].dt.convert_time_zone(self._zone).dt.strftime("%H")
        else:
            values = with_absent(log, self._read_as[name])[self._read_as[name]]
        return spelled(values.alias(name))


def spelled(values: pl.Series) -> pl.Series:
    """A named column's values as the vocabulary has them. An absent one is empty."""
    text = values.cast(pl.String).str.strip_chars().fill_null("")
    spelling = SPELLINGS.get(values.name, Spelling.ID)
    if spelling is Spelling.ID:
        return text
    if spelling is Spelling.URL:
        private = r"(?is)([?#]|;(jsessionid|phpsessid|sessionid|sid)=).*"
        text = text.str.replace(private, "").str.replace(r"^([^/]*//)?[^/]*@", "${1}")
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
