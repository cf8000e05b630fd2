"""Whether each bidder raises its bids to follow its floor, by a test that needs no model.

Two auctions whose floors were drawn alike make a pair. A bidder that ignores floors bids just above
the higher of the two floors as often when it was told the lower. So among pairs in which it did so
only once, that is either auction by the toss of a coin (McNemar's test).
"""

import numpy as np
import polars as pl

from floorcast.auction import PRICE_TOLERANCE
from floorcast.logs.bids import entries_of
from floorcast.logs.schema import BID, with_absent
from floorcast.measurement.explored import explore_centres
from floorcast.model_store.bidders import Evidence

# Each window of bids runs between these multiples of the floor. The last holds them all.
WINDOWS = (1, 1.02), (1, 1.25), (1.3, np.inf), (1, np.inf)
# A bidder ignores floors if the higher one cannot have raised its bids in that by this share.
NEGLIGIBLE = 0.2
# Standard errors: to show a response, which is sought in many bidders, and to rule one out.
TO_SHOW, TO_RULE_OUT = 3.3, 2
# The centres of a pair differ by less than this, in logs, and its floors by more than this factor.
CENTRE_WIDTH, LEAST_RATIO = 0.03, 1.1
# A bidder with this many entries, and a smaller share of them without a bid, has lost those.
FEWEST_ENTRIES, LEAST_SILENT = 20, 0.01


def complete_entries(log: pl.DataFrame) -> pl.DataFrame:
    """Every entry has a floor, only one that was drawn has a centre, and no price is too low."""
    entries, log = entries_of(log["bids"]), with_absent(log, "arm")
    row = entries["row"]
    floor = pl.coalesce("floor", log["floor"].gather(row))
    centre = pl.coalesce("centre", explore_centres(log).gather(row))
    return entries.with_columns(
        floor=floor,
        price=pl.when(pl.col("price") > 0, pl.col("price") >= floor - PRICE_TOLERANCE).then(
            "price"
        ),
        centre=pl.when(log["arm"].eq_missing("explore").gather(row)).then(centre),
    )


def complete_bids(log: pl.DataFrame) -> pl.DataFrame:
    """For each row: complete `bids`, whether any floor was `drawn`, and whether they are `mixed`.

    It also has the `middle` and the `highest` of its floors. A bidder that is listed only when it
    bids is left out of `bids`: it would seem to meet every floor.
    """
    silent = pl.col("price").fill_null(0) == 0
    seen = entries_of(log["bids"]).group_by("bidder").agg(pl.len(), silent=silent.mean())
    selected = seen.filter(pl.col("len") >= FEWEST_ENTRIES, pl.col("silent") < LEAST_SILENT)
    floor, kept = pl.col("floor"), ~pl.col("bidder").is_in(selected["bidder"].implode())
    entries = complete_entries(log).with_columns(kept=kept, entry=pl.struct(*BID))
    by_row = entries.group_by("row").agg(
        bids=pl.col("entry").filter("kept"),
        drawn=pl.col("centre").is_not_null().any(),
        middle=floor.median(),
        highest=floor.max(),
    )
    rows = log.select("floor", row=pl.row_index()).join(
        by_row, "row", "left", maintain_order="left"
    )
    return rows.with_columns(
        pl.col("drawn").fill_null(False), mixed=(pl.col("highest") > floor).fill_null(False)
    ).drop("row", "floor")


def _drawn_alike() -> pl.Expr:
    """Equal for entries whose floors were drawn from one distribution. It needs a `header_bid`."""
    centre = pl.col("centre") + 0.01
    # The header bid cuts off the lower draws, so a pair must be alike in that too.
    cut = (10 * pl.col("header_bid") / centre).clip(0, 30).round()
    return pl.struct("bidder", place=(centre.log() / CENTRE_WIDTH).round(), cut=cut).hash()


def other_draws(entries: pl.DataFrame, rng: np.random.Generator) -> pl.Series:
    """For each entry, the floor of a random other that was drawn alike, or else its own."""
    drawn = entries.with_row_index().drop_nulls("centre")
    others = (
        drawn[rng.permutation(drawn.height)]
        .select("index", pl.col("floor").shift().over(_drawn_alike()))
        .drop_nulls()
    )
    return entries["floor"].clone().scatter(others["index"], others["floor"])


def response_evidence(entries: pl.DataFrame) -> pl.DataFrame:
    """For each `bidder`, its `evidence`, and whether it may be one that `withdraws` bids.

    It takes complete entries that have a centre and a `header_bid`, in an order that is random.
    """
    entries = entries.select(
        "bidder", "floor", pl.col("price").fill_null(-1.0), cell=_drawn_alike()
    )
    entries = entries.sort("cell", maintain_order=True).head(entries.height // 2 * 2)
    pairs = entries[::2].hstack(entries[1::2].select(pl.all().name.prefix("other_")))
    floors, prices = ("floor", "other_floor"), ("price", "other_price")
    higher = pl.max_horizontal(floors)
    pairs = pairs.filter(
        pl.col("cell") == pl.col("other_cell"), higher > LEAST_RATIO * pl.min_horizontal(floors)
    )

    # The further apart the floors, the more a pair can show.
    weight = ((pl.col("floor") + 0.01) / (pl.col("other_floor") + 0.01)).log().clip(-1.5, 1.5)
    responds = []
    for low, high in WINDOWS:
        first, second = (
            pl.col(price).is_between(low * higher - PRICE_TOLERANCE, high * higher).cast(pl.Int64)
            for price in prices
        )
        differences = weight * (first - second)
        excess, error = differences.sum(), (differences.pow(2).sum() + 1).sqrt()
        responds.append(excess > TO_SHOW * error)
    at_lower = ((weight.abs() * (first + second)).sum() - excess) / 2
    verdict = (
        pl.when(pl.any_horizontal(responds))
        .then(Evidence.RESPONDS.value)
        .when(excess + TO_RULE_OUT * error < NEGLIGIBLE * at_lower)
        .then(Evidence.IGNORES.value)
        .otherwise(Evidence.TOO_LITTLE.value)
    )
    # The bids that a floor lifts can hide those that it drives away.
    withdraws = (excess < -TO_SHOW * error) | pl.any_horizontal(responds)
    return pairs.group_by("bidder").agg(evidence=verdict, withdraws=withdraws)
