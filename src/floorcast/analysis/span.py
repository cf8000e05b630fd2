"""How long a log's traffic took, so that money can be given by the month."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl

from floorcast.store.sql import Sql

MONTH_DAYS = 30
# A row's time, to the minute. DuckDB's own truncation consults a calendar, which is slow.
MINUTE = t"make_timestamptz(epoch_us(timestamp) // 60_000_000 * 60_000_000)"
# A longer silence is a hole in the log, unless its rows are that far apart as a rule.
LONGEST_SILENCE = timedelta(hours=12)


@dataclass(frozen=True)
class Span:
    # None where only the length is known.
    first: datetime | None
    last: datetime | None
    # Without the holes.
    days: float

    def a_month(self, money: float) -> float:
        return money * MONTH_DAYS / self.days

    def as_json(self) -> dict[str, object]:
        first, last = (time and time.isoformat() for time in (self.first, self.last))
        return {"first": first, "last": last, "days": self.days}


def span_of(times: pl.Series) -> Span | None:
    """Each time stands for the usual gap after it: a minute, or a day in a daily report."""
    times = times.drop_nulls().unique().sort()
    if len(times) < 2:
        return None
    gaps = times.diff().drop_nulls().dt.total_seconds().sort()
    usual = gaps[(len(gaps) - 1) // 2]
    holes = gaps > max(LONGEST_SILENCE.total_seconds(), 1.5 * usual)
    seconds = float(gaps.set(holes, usual).sum()) + usual
    return Span(times[0], times[-1], seconds / timedelta(days=1).total_seconds())


def local_time(time_zone: str) -> Sql:
    return t"timezone({time_zone}, timestamp)"
