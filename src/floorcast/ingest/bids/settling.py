"""Settles auctions from their bids: whether each sold, for how much, and what each bidder did."""

import polars as pl

from floorcast.auction import PRICE_TOLERANCE

# A number that tells auctions apart, in both tables.
KEY = "_auction"
BEST_FIRST = ("accepted", "bid", "floor")


def settled(auctions: pl.DataFrame, bids: pl.DataFrame) -> pl.DataFrame:
    """The auctions in their order, with their outcomes.

    `bids` has a row for each bid, and one with a null `bid` for a bidder that made none. Its other
    columns are KEY, `bidder`, the `floor` that the bidder was told, and the `centre` that this was
    drawn around. A host that reports its own verdicts adds two more:

    - `accepted`: whether it let the bid compete. By default, a bid must meet its floor.
    - `ranked`: whether the bid may be the top or second one. By default, each bidder's best may.

    The auctions gain `sold`, the first `price`, the `winners_floor`, the next accepted bid as
    `runner_up`, and the log's `bids`. They also gain `top_bid` and `second_bid`, for which rejected
    bids rank after accepted ones. Each but `sold` is null where there is none.
    """
    meets_floor = (pl.col("bid") >= pl.col("floor") - PRICE_TOLERANCE).fill_null(False)
    if "accepted" in bids:
        # A bidder may be held to more than it was told. Listing such a bid would show an unsold
        # auction with a bid that met its floor.
        entries = _best_of_each_bidder(
            bids.with_columns(bid=pl.when(pl.col("accepted") | ~meets_floor).then("bid"))
        )
        ranked = bids.filter("ranked")
    else:
        entries = ranked = _best_of_each_bidder(bids.with_columns(accepted=meets_floor))
    entry = pl.struct("bidder", "floor", price="bid", centre="centre")
    lists = entries.select(KEY, bids=entry).group_by(KEY, maintain_order=True).agg("bids")
    for results in (_outcomes(ranked), lists):
        auctions = auctions.join(results, KEY, "left", maintain_order="left")
    return auctions.with_columns(sold=pl.col("price").is_not_null())


def _best_of_each_bidder(bids: pl.DataFrame) -> pl.DataFrame:
    """In order of name, since even the order of an auction's bidders must not show its outcome."""
    bids = bids.drop_nulls("bidder")
    # Numbers sort several times as fast as names.
    name = pl.col("bidder").cast(pl.Enum(bids["bidder"].unique().sort())).to_physical()
    bids = bids.with_columns(name=name).sort(
        KEY, "name", *BEST_FIRST, descending=[False, False, True, True, True], nulls_last=True
    )
    return bids.filter(_starts(KEY) | _starts("name"))


def _outcomes(bids: pl.DataFrame) -> pl.DataFrame:
    bids = bids.select(KEY, *BEST_FIRST).drop_nulls("bid").sort(KEY, *BEST_FIRST, descending=True)
    accepted_bid, has_next = pl.when("accepted").then("bid"), ~_starts(KEY).shift(-1)
    return bids.select(
        KEY,
        price=accepted_bid,
        winners_floor=pl.when("accepted").then("floor"),
        runner_up=pl.when(has_next).then(accepted_bid.shift(-1)),
        top_bid="bid",
        second_bid=pl.when(has_next).then(pl.col("bid").shift(-1)),
    ).filter(_starts(KEY))


def _starts(column: str) -> pl.Expr:
    """Whether a row is the first of a run of equal values."""
    return pl.col(column).ne_missing(pl.col(column).shift())
