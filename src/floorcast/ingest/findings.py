"""What is found out about each row as it enters a store, so that no query has to."""

import polars as pl

from floorcast.auction import PRICE_TOLERANCE, Auction
from floorcast.ingest.scrubbing import scrubbed
from floorcast.ingest.spellings.cells import NO_ID
from floorcast.logs.schema import with_absent
from floorcast.store.columns import CONTRADICTED, HIGHEST, HOUR, HOUR_SECONDS, UNDATED

IDS = ("request_id", "impression_id")
OFFERS = ("price", "top_bid", "second_bid", "true_top_bid", "true_second_bid")
# Exchange rates and rounding can put a price this far above the bid that won.
ABOVE_THE_BID = 1.05
# A first price may be its bid less fees, but no fee takes this much of it.
LEAST_OF_THE_BID = 0.5


def with_findings(log: pl.DataFrame) -> pl.DataFrame:
    """Sound rows of a log, as they are stored."""
    log = with_centres(scrubbed(log))
    ids = (pl.col(name) for name in IDS if name in log)
    full = with_absent(log, "timestamp", "auction", "floor", "sold", "header_bids", *OFFERS)
    full = full.with_columns(_best_bids(log), header_bid=pl.col("header_bids").list.max())
    hour = pl.col("timestamp").dt.epoch("s") // HOUR_SECONDS
    findings = full.select(
        hour.clip(UNDATED).fill_null(UNDATED).alias(HOUR),
        pl.max_horizontal(*OFFERS, "header_bid", "best_bid", 0.0).alias(HIGHEST),
        _is_contradicted().fill_null(False).alias(CONTRADICTED),
    )
    return log.with_columns(*(pl.when(~each.is_in(NO_ID)).then(each) for each in ids), *findings)


def with_centres(log: pl.DataFrame) -> pl.DataFrame:
    """With no model, floors are drawn around the current one, so a log need not say that."""
    if "arm" not in log or "current_floor" not in log:
        return log
    full = with_absent(log, "explore_centre", "model_version")
    around_current = (pl.col("arm") == "explore") & pl.col("model_version").is_null()
    centre = pl.coalesce("explore_centre", pl.when(around_current).then("current_floor"))
    return log.with_columns(full.select(centre))


def _best_bids(log: pl.DataFrame) -> list[pl.Expr]:
    """The `best_bid`, which is 0 if bidders were asked and made none, and the `best_offer` among
    those that met their floor. Both are null where the row lists no bidder."""
    if "bids" not in log:
        return [pl.lit(None, pl.Float64).alias(name) for name in ("best_bid", "best_offer")]
    price, floor = (pl.element().struct.field(name) for name in ("price", "floor"))

    def best(prices: pl.Expr) -> pl.Expr:
        return pl.col("bids").list.eval(prices).list.max()

    under_rows_floor = best(pl.when(floor.is_null()).then(price))
    offer = pl.max_horizontal(
        best(pl.when(price >= floor).then(price)),
        pl.when(under_rows_floor >= pl.col("floor")).then(under_rows_floor),
    )
    return [best(price.fill_null(0.0)).alias("best_bid"), offer.alias("best_offer")]


def _is_contradicted() -> pl.Expr:
    sold, price, offer = pl.col("sold"), pl.col("price"), pl.col("best_offer")
    # An impression that went to a better header bid is rightly unsold.
    passed_over = ~sold & (offer > pl.col("header_bid").fill_null(0) + PRICE_TOLERANCE)
    from_nowhere = sold & (price > ABOVE_THE_BID * pl.col("best_bid") + PRICE_TOLERANCE)
    underpaid = sold & (pl.col("auction") == Auction.FIRST) & (price < LEAST_OF_THE_BID * offer)
    return passed_over | from_nowhere | underpaid
