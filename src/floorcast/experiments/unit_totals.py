"""An experiment's log, reduced to totals for each user, arm and hour.

A unit is what was randomised: the user, else the request.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime

import polars as pl

from floorcast.auction import Auction, revenue
from floorcast.errors import FloorcastError
from floorcast.logs.keys import key
from floorcast.logs.schema import best_header_bid, with_absent
from floorcast.logs.skipped import Skipped

CONTROL, EXPLORE = "control", "explore"
KEYS = ("auction", "period", "arm", "unit")
TOTALS = ("requests", "sold", "revenue")
MOST_ARMS = 100
# How many rows of a chunk are searched for users who change arms, and how many changes must show.
SAMPLE_ROWS, FEWEST_CHANGES = 50_000, 10


def total_by_unit(
    chunks: Iterable[pl.DataFrame], skipped: Skipped, cuts: Mapping[Auction, datetime] | None = None
) -> pl.DataFrame:
    """`TOTALS` by `KEYS`. A period starts on each hour, and at its auction's moment in `cuts`."""
    time, period = pl.col("timestamp"), pl.col("timestamp").dt.truncate("1h")
    for auction, cut in (cuts or {}).items():
        after = (pl.col("auction").fill_null(auction) == auction) & (time >= cut)
        period = pl.when(after).then(period.clip(cut)).otherwise(period)

    parts: list[pl.DataFrame] = []
    arms: set[str] = set()
    done = 0
    for chunk in chunks:
        log = with_absent(chunk, "timestamp", "auction", "arm", "user_id", "request_id")
        log = log.with_columns(pl.col("arm").str.strip_chars().str.to_lowercase())
        log = log.filter(pl.col("arm") != "")
        skipped.left_out["no arm, so outside the experiment"] += chunk.height - log.height
        arms.update(log["arm"].unique())
        if len(arms) > MOST_ARMS:
            raise FloorcastError(f"the arm column holds more than {MOST_ARMS} different names")
        row = pl.int_range(done, done + log.height).hash()
        log = log.with_columns(
            period=period, user=key("user_id"), request=key("request_id").fill_null(row)
        )
        done += log.height
        rows = log.select(
            "period",
            pl.col("auction").cast(pl.Enum(Auction)),
            pl.col("arm").cast(pl.Categorical),
            pl.col("sold").cast(pl.Int64),
            unit="request" if _users_change_arms(log) else pl.coalesce("user", "request"),
            requests=pl.lit(1, pl.Int64),
            revenue=revenue(log["sold"], log["price"], best_header_bid(log)),
        )
        parts.append(_add_up([rows]))
        # Merging only once the parts have doubled keeps the work linear.
        if sum(part.height for part in parts) > 2 * parts[0].height:
            parts = [_add_up(parts)]
    if not arms:
        raise FloorcastError(
            "no row has an arm. Report each answer's arm with its outcome; an impression joins "
            "the experiment only if it has a current floor"
        )
    return _add_up(parts)


def _add_up(parts: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(parts).group_by(KEYS).agg(pl.col(TOTALS).sum())


def _users_change_arms(log: pl.DataFrame) -> bool:
    """Whether arms were drawn anew for each request, as Prebid draws them.

    Then a user's next request is in another arm about as often as a stranger's is. A change of
    shares moves a user only once, and seldom between two requests of one hour.
    """
    visits = log.head(SAMPLE_ROWS).drop_nulls("user")
    visits = visits.unique("request", keep="first", maintain_order=True)
    visits = visits.sort("user", "period", maintain_order=True)
    again = pl.all_horizontal(pl.col(n).eq_missing(pl.col(n).shift()) for n in ("user", "period"))
    changes, repeats = visits.select(
        changes=(again & (pl.col("arm") != pl.col("arm").shift())).sum(), repeats=again.sum()
    ).row(0)
    if changes < FEWEST_CHANGES:
        return False
    by_chance = 1 - float(((visits["arm"].unique_counts() / visits.height) ** 2).sum())
    return bool(changes > 0.5 * by_chance * repeats)
