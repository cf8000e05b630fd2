"""Tells the hours of a log that can be used from those that are partial or still arriving."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

import msgspec
import numpy as np
import polars as pl

from floorcast.arrays import Floats
from floorcast.auction import WELL_BELOW, look_net
from floorcast.ingest.formats.columns import REPLACES
from floorcast.ingest.skipped import Skipped, count_rows
from floorcast.logs.balance import ERRORS, ArmCounts, bias_in, is_complete
from floorcast.logs.cache import Cache
from floorcast.logs.gateway_files import priced_files
from floorcast.logs.schema import SCHEMA, with_absent

HOUR = timedelta(hours=1)
# Reports may still be on their way for this many of a log's last hours.
LAST_HOURS = 2
# A last hour waits while its share reported is this much below that of earlier ones. It also
# waits while its log odds of selling are this far from theirs.
SHORTFALL, FILL_CHANGE = 0.03, 0.3
STILL_ARRIVING, NET_PRICES = "reports are still arriving", "prices are below their floors"
# Every other arm name counts as one.
MOST_ARMS, OTHER_ARM = 100, "?"

HOUR_KEYS = pl.Schema({"auction": pl.String(), "hour": SCHEMA["timestamp"]})
REPORTED = pl.Schema(
    {**HOUR_KEYS, "arm": pl.String()} | dict.fromkeys(("rows", "sold", "below"), pl.Int64())
)
PRICED = pl.Schema(
    {"file": pl.String(), "modified": pl.Int64(), "hour": pl.Int64()}
    | dict.fromkeys(("auction", "arm"), pl.String())
    | dict.fromkeys(("priced", "forecast", "expected_unsold"), pl.Float64())
)
HELD = pl.Schema({**HOUR_KEYS, "reason": pl.String(), "priced": pl.Int64(), "reported": pl.Int64()})

# For each arm: impressions priced, forecast and expected unsold; rows, sales and sales below floor.
Hour = dict[str | None, Floats]


@dataclass(frozen=True)
class HeldHours:
    """The hours that must not be used, with the columns of HELD."""

    table: pl.DataFrame

    def holds(self, rows: pl.DataFrame, time: str) -> pl.Series:
        """For each row, whether its auction and its `time` column put it in one of them."""
        if self.table.is_empty():
            return pl.repeat(False, rows.height, eager=True)
        hours = with_absent(rows, "auction").select(
            pl.col("auction").cast(pl.String), hour=pl.col(time).dt.truncate("1h")
        )
        found = hours.join(
            self.table, list(HOUR_KEYS), "left", nulls_equal=True, maintain_order="left"
        )
        return found["reason"].is_not_null()

    def lines(self) -> list[str]:
        lines = []
        for (auction, reason), hours in self.table.sort("hour").group_by(
            "auction", "reason", maintain_order=True
        ):
            priced, reported = int(hours["priced"].sum()), int(hours["reported"].sum())
            count = f"{hours.height} hour{'s' * (hours.height > 1)}"
            kind = f" of {auction}-price outcomes" if auction else ""
            amount = (
                f"{reported:,} of {priced:,} impressions were reported"
                if priced
                else count_rows(reported)
            )
            lines.append(
                f"Left out {count}{kind}, the last from {hours['hour'][-1]:%Y-%m-%d %H:%M} UTC, "
                f"because {reason} ({amount})."
            )
        return lines

    def as_json(self) -> list[dict[str, object]]:
        return self.table.sort("hour").to_dicts()


class HourlyCounts:
    """What was reported in each hour, beside what the gateways priced."""

    def __init__(self, files: list[Path], skipped: Skipped, cache: Cache | None = None) -> None:
        self._files, self._skipped, self._cache = files, skipped, cache
        self._reported, self._priced = REPORTED.to_frame(), PRICED.to_frame()
        if cache:
            self._reported = cache.table("reported", self._reported)
            self._priced = cache.table("priced", self._priced)
        # Before the rows, so that what is priced while they are read does not seem to be missing.
        self._read_priced()

    def counting(self, chunks: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """The same chunks."""
        for chunk in chunks:
            self._add(with_absent(chunk, "timestamp", "auction", "arm"))
            yield chunk

    def newest(self, now: datetime) -> datetime | None:
        """The start of the last hour that has reports. A later one has a wrong clock."""
        hours = self._reported.filter(pl.col("hour") <= now)
        newest: datetime | None = hours.select(pl.max("hour")).item()
        return newest

    def rows_in_last(self, days: float, auction: str | None) -> int:
        hours = self._reported.filter(
            pl.col("auction").eq_missing(auction), pl.col("hour") <= datetime.now(UTC)
        )
        return int(hours.filter(pl.col("hour") >= pl.max("hour") - timedelta(days))["rows"].sum())

    def held(self, *, for_training: bool, days: float = math.inf) -> HeldHours:
        """Among the log's last `days`. Training needs gross prices, but no arms."""
        now = datetime.now(UTC)
        if (newest := self.newest(now)) and days < math.inf:
            start = newest - timedelta(days + 1)
            self._reported = self._reported.filter(pl.col("hour") >= start)
            self._priced = self._priced.filter(pl.col("hour") >= start.timestamp())
        if self._cache:
            self._cache.put("reported", self._reported)
            self._cache.put("priced", self._priced)
        held = [
            (
                auction,
                start,
                reason,
                *map(round, np.array(_arm_counts([hours[start]]))[[0, 3]].sum(axis=1)),
            )
            for auction, hours in self._hours().items()
            for start, reason in _reasons(hours, now, for_training).items()
        ]
        return HeldHours(pl.DataFrame(held, HELD, orient="row"))

    def _add(self, chunk: pl.DataFrame) -> None:
        arm = pl.col("arm").fill_null("")
        if chunk["arm"].n_unique() > MOST_ARMS:
            common = chunk["arm"].value_counts(sort=True)["arm"].head(MOST_ARMS).drop_nulls()
            arm = pl.when(arm.is_in(["", *common])).then(arm).otherwise(pl.lit(OTHER_ARM))
        counts = chunk.select(
            "auction",
            hour=pl.col("timestamp").dt.truncate("1h"),
            arm=arm,
            rows=~pl.col(REPLACES) if REPLACES in chunk else pl.lit(True),
            sold="sold",
            below=pl.col("price") < WELL_BELOW * pl.col("floor"),
        )
        both = pl.concat([self._reported, counts.drop_nulls("hour").cast(REPORTED)])
        self._reported = both.group_by(*HOUR_KEYS, "arm").sum()

    def _read_priced(self) -> None:
        known = dict(self._priced.select("file", "modified").unique().iter_rows())
        rows, read = [], []
        for path in priced_files(self._files):
            try:
                if known.get(path.name) != (modified := path.stat().st_mtime_ns):
                    rows += [
                        (
                            path.name,
                            modified,
                            int(hour),
                            str(auction),
                            arm and str(arm).lower(),
                            float(a),
                            float(b),
                            float(c),
                        )
                        for hour, auction, arm, a, b, c in msgspec.json.decode(path.read_bytes())[
                            "priced"
                        ]
                    ]
                    read.append(path.name)
            except OSError, ValueError, LookupError, TypeError:
                self._skipped.notes.append(f"Went on past {path}: its counts cannot be read")
        kept = self._priced.filter(~pl.col("file").is_in(read))
        self._priced = pl.concat([kept, pl.DataFrame(rows, PRICED, orient="row")])

    def _hours(self) -> dict[str | None, dict[datetime, Hour]]:
        """For each auction, the hours that have reports, in order."""
        found: dict[str | None, dict[datetime, Hour]] = defaultdict(dict)
        for auction, start, arm, *counts in self._reported.sort("hour").iter_rows():
            found[auction].setdefault(start, {})[arm] = np.array([0, 0, 0, *counts], float)
        priced = self._priced.drop("file", "modified").group_by("auction", "hour", "arm").sum()
        for auction, seconds, arm, *counts in priced.iter_rows():
            if hour := found.get(auction, {}).get(datetime.fromtimestamp(seconds, UTC)):
                hour.setdefault(arm, np.zeros(6))[:3] = counts
        for hour in (hour for hours in found.values() for hour in hours.values()):
            # Dry runs are seldom meant to be reported. They count where reports exceed the rest.
            dry_runs, totals = hour.pop(None, np.zeros(6)), np.sum(list(hour.values()), axis=0)
            if totals[3] > (1 + SHORTFALL) * totals[0]:
                hour[""] = hour.get("", 0) + dry_runs
        return found


def _arm_counts(hours: list[Hour]) -> ArmCounts:
    arms = sorted({arm or "" for hour in hours for arm in hour})
    totals = np.array(
        [np.sum([hour[arm] for hour in hours if arm in hour], axis=0) for arm in arms]
    )
    priced, forecast, expected_unsold, reported, sold, _ = totals.T
    return ArmCounts(
        priced,
        forecast,
        expected_unsold,
        reported,
        sold,
        np.array([arm != "" for arm in arms], float),
    )


def _reasons(hours: dict[datetime, Hour], now: datetime, for_training: bool) -> dict[datetime, str]:
    """Why each hour of one auction that cannot be used cannot."""
    counts = {start: _arm_counts([hour]) for start, hour in hours.items()}
    counted = [start for start in hours if counts[start].priced.any()]
    short = [start for start in counted if not is_complete(counts[start])]
    reasons = {start: bias_in(counts[start]) for start in (short if for_training else counted)}
    # A day shows what its hours are too quiet to, so those that look alike are judged together.
    alike = defaultdict(list)
    for start in short:
        alike[start.date(), reasons[start]].append(start)
    for starts in alike.values():
        reasons |= dict.fromkeys(starts, bias_in(_arm_counts([hours[at] for at in starts])))

    newest = max((start for start in hours if start <= now), default=now)
    last = [start for start in hours if newest - LAST_HOURS * HOUR < start <= newest]
    earlier = [start for start in hours if start <= newest - LAST_HOURS * HOUR][-24:]
    for start in last:
        before = earlier or [each for each in last if each < start]
        before = [each for each in before if not reasons.get(each)]
        change = _clear_fill_change(hours[start], [hours[each] for each in before])
        # A count that is complete can still hold reports of no sale that wins will replace.
        late = change < 0 or (change > 0 and (start in short or start not in counted))
        if start in short:
            late |= _falls_short(
                counts[start], [counts[each] for each in before if each in counted]
            )
        if late and not reasons.get(start):
            reasons[start] = STILL_ARRIVING
    for start, hour in hours.items() if for_training else ():
        if look_net(*np.sum(list(hour.values()), axis=0)[[5, 4]]):
            reasons[start] = NET_PRICES
    return {start: reason for start, reason in reasons.items() if reason}


def _falls_short(hour: ArmCounts, before: list[ArmCounts]) -> bool:
    if not before:
        return False
    share = min(median(each.reported.sum() / each.priced.sum() for each in before), 1)
    expected = share * hour.priced.sum()
    chance = ERRORS * math.sqrt(expected * (1 - share))
    return bool(hour.reported.sum() < (1 - SHORTFALL) * expected - chance)


def _clear_fill_change(hour: Hour, before: list[Hour]) -> float:
    """In the log odds of selling, or 0 if it is small.

    By the control arm if there is one, since a model that fails more is no sign of lateness.
    """
    if not before:
        return 0
    arms = ["control"] if "control" in hour else list(hour)
    sides = np.full((2, 2), 0.5)
    for side, hours in zip(sides, ([hour], before), strict=True):
        for rows, sold in (each[arm][3:5] for each in hours for arm in arms if arm in each):
            side += sold, max(rows - sold, 0)
    change = math.log(sides[0, 0] * sides[1, 1] / (sides[0, 1] * sides[1, 0]))
    return change if abs(change) > max(FILL_CHANGE, ERRORS * math.sqrt((1 / sides).sum())) else 0
