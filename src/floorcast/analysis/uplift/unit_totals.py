"""An experiment's log, reduced to totals for each user, arm and hour.

A unit is what was randomised: the user, else the request. The rows of a report, which stand for
many requests each, are one unit for each time and kind of impression.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime

import polars as pl

from floorcast.analysis.uplift.header_bids import unblocked_header_bid
from floorcast.analysis.uplift.large_sales import LargeSales
from floorcast.auction import Auction, revenue
from floorcast.ingest.formats.columns import FILE, LINE, REPLACES
from floorcast.ingest.skipped import Skipped
from floorcast.logs.keys import key
from floorcast.logs.schema import FEATURE_COLUMNS, SCHEMA, counts_in, with_absent
from floorcast.settings import Settings

CONTROL, EXPLORE = "control", "explore"
KEYS = ("auction", "period", "arm", "unit")
# `capped` is the revenue with each row held to the cap of `LargeSales`.
TOTALS = ("requests", "sold", "revenue", "capped")
NO_TOTALS = pl.Schema(
    {"auction": pl.Enum(Auction), "period": SCHEMA["timestamp"], "arm": pl.Categorical()}
    | {"unit": pl.UInt64(), "requests": pl.Int64(), "sold": pl.Int64()}
    | {"revenue": pl.Float64(), "capped": pl.Float64()}
).to_frame()
MOST_OTHER_ARMS = 20
# A column whose name starts with this goes along with its row, under the rest of its name.
CARRIED = "carried "
# How many rows of a chunk are searched for users who change arms, and how many changes must show.
SAMPLE_ROWS, FEWEST_CHANGES = 50_000, 10


def named_arms(settings: Settings) -> set[str]:
    return {name.strip().lower() for name in settings.experiment.shares()}


def unit_rows(
    chunks: Iterable[pl.DataFrame],
    skipped: Skipped,
    large_sales: LargeSales,
    arms: Collection[str],
    other_arms: int,
    cuts: Mapping[Auction, datetime],
) -> Iterator[pl.DataFrame]:
    """`KEYS` and `TOTALS` for each row. A period starts on each hour, and at its auction's cut."""
    time, period = pl.col("timestamp"), pl.col("timestamp").dt.truncate("1h")
    for auction, cut in cuts.items():
        after = (pl.col("auction").fill_null(auction) == auction) & (time >= cut)
        period = pl.when(after).then(period.clip(cut)).otherwise(period)

    kept, done = set(arms), 0
    for chunk in chunks:
        log = with_absent(chunk, "timestamp", "auction", "arm", "user_id", "request_id")
        log = log.with_columns(pl.col("arm").str.strip_chars().str.to_lowercase())
        log = log.filter(pl.col("arm") != "")
        skipped.left_out["no arm, so outside the experiment"] += chunk.height - log.height
        if not (known := log["arm"].is_in(kept)).all():
            others = Counter(log["arm"].filter(~known)).most_common(
                len(arms) + other_arms - len(kept)
            )
            kept.update(name for name, _ in others)
            with_arm, log = log.height, log.filter(pl.col("arm").is_in(kept))
            skipped.left_out["an arm that the settings do not name"] += with_arm - log.height

        header_bid = unblocked_header_bid(log)
        log = log.with_columns(
            period=period,
            place=pl.col(FILE) if FILE in log else pl.lit(""),
            line=pl.col(LINE) if LINE in log else pl.int_range(done + 1, done + 1 + log.height),
            revenue=revenue(log["sold"], log["price"], header_bid),
            header_bid=header_bid,
        )
        log, done = with_units(log, done), done + log.height
        large_sales.add(log)
        # Such a sale's request has been counted already, as unsold.
        again = pl.col(REPLACES).fill_null(False) if REPLACES in log else pl.lit(False)
        earned, counted = pl.col("revenue"), pl.col("header_bid") * again
        count = pl.lit(counts_in(log))
        capped = earned.clip(0, large_sales.cap) - counted.clip(0, large_sales.cap)
        yield log.select(
            pl.col("auction").cast(pl.Enum(Auction)),
            "period",
            pl.col("arm").cast(pl.Categorical),
            unit="request" if _users_change_arms(log) else pl.coalesce("user", "request"),
            requests=~again * count,
            sold=pl.col("sold") * count,
            revenue=(earned - counted) * count,
            capped=capped * count,
            **{
                name.removeprefix(CARRIED): name for name in log.columns if name.startswith(CARRIED)
            },
        )


def with_units(log: pl.DataFrame, rows_before: int) -> pl.DataFrame:
    """With a hash of each row's `user` and `request`. A file's name changes neither."""
    request = pl.struct("timestamp", row=pl.int_range(pl.len()) + rows_before).hash()
    if "count" in log:
        kind = pl.struct("timestamp", *(name for name in FEATURE_COLUMNS if name in log)).hash()
        request = pl.when(pl.col("count").is_not_null()).then(kind).otherwise(request)
    return log.with_columns(user=key("user_id"), request=key("request_id").fill_null(request))


def add_up(
    tables: Iterable[pl.DataFrame], empty: pl.DataFrame, keys: Sequence[str] = KEYS
) -> pl.DataFrame:
    """The sums of the other columns for each key."""
    parts = [empty]
    for table in tables:
        parts.append(table.group_by(keys).sum())
        # Merging only once the parts have doubled keeps the work linear.
        if sum(part.height for part in parts) > 2 * parts[0].height:
            parts = [pl.concat(parts).group_by(keys).sum()]
    return pl.concat(parts).group_by(keys).sum()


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
