"""Prices the rows of a log for each bidder."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from floorcast.arrays import Flags, Floats
from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.features._hasher import hash_bidder
from floorcast.logs.bids import entries_of
from floorcast.pricing._guardrails import objective_number
from floorcast.pricing.batches import Batches, batches_of
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import answer_table
from floorcast.protos._decision import DECISION_COLUMNS

FIGURES = [DECISION_COLUMNS.index(name) for name in ("failure_rate", "expected_revenue")]
# A risk, and an objective's number.
Goal = tuple[float | None, int]


class BidderAnswers(NamedTuple):
    failure_rate: Floats
    expected_revenue: Floats
    # [rows, bidders], and NaN for a bidder that was not asked.
    floors: Floats
    bid_chances: Floats
    # How much less the auction would earn without the bidder.
    contributions: Floats


def known_bidders(pricer: Pricer) -> list[str]:
    model = pricer.by_auction[Auction.FIRST].model
    return model.bidders.names if model and model.bidders else []


def price_bidders(
    pricer: Pricer,
    log: pl.DataFrame,
    names: Sequence[str],
    risk: float | None = None,
    objective: str | None = None,
    asked: Flags | None = None,
) -> BidderAnswers:
    """First-price floors, outside the experiment. Each row asks all of `names`, or its `asked`."""
    floors = np.zeros((log.height, len(names))) if asked is None else np.where(asked, 0, np.nan)
    return _described(pricer, log, names, floors, (risk, objective_number(objective)))


def price_table_by_bidder(
    pricer: Pricer,
    log: pl.DataFrame | Batches,
    auction: Auction,
    risk: float | None = None,
    objective: str | None = None,
) -> pl.DataFrame:
    """What a gateway answers when every bidder that the model knows is named."""
    if auction is not Auction.FIRST:
        raise FloorcastError("a floor for each bidder is for first price; second price keeps one")
    if not (names := known_bidders(pricer)):
        raise FloorcastError(
            "the model knows no bidders. Train on a log that has bids, as `import bids` writes"
        )
    batches, own = batches_of(log), pricer.by_auction[auction]
    floors, goal = np.zeros((batches.rows, len(names))), (risk, objective_number(objective))
    answers, _ = _answers(pricer, batches, names, floors, goal)
    columns = np.ascontiguousarray(floors.T)
    return answer_table(answers, own.model.version if own.model else "", batches.probed).hstack(
        [pl.Series(f"floor_for_{name}", each) for name, each in zip(names, columns, strict=True)]
    )


def probe_bidders(
    pricer: Pricer, log: pl.DataFrame, names: Sequence[str], floors: Floats
) -> BidderAnswers:
    """The figures for these floors, [rows, bidders]. NaN where the model cannot tell."""
    return _described(pricer, log, names, floors.astype(float), None)


def by_bidder(entries: pl.DataFrame, column: str, rows: int, names: Sequence[str]) -> Floats:
    """A column of `entries_of` as [rows, bidders], with NaN where it is absent."""
    slot = pl.col("bidder").replace_strict(names, range(len(names)), default=None)
    known = entries.select("row", column, slot=slot.cast(pl.Int64)).drop_nulls()
    found = np.full((rows, len(names)), np.nan)
    found[known["row"].to_numpy(), known["slot"].to_numpy()] = known[column].to_numpy()
    return found


def asked_in(log: pl.DataFrame, names: Sequence[str]) -> Flags:
    """[rows, bidders]: those in each row's `bids`."""
    entries = entries_of(log["bids"]).with_columns(asked=1.0)
    return np.asarray(by_bidder(entries, "asked", log.height, names) == 1)


def asked_or_all(log: pl.DataFrame, names: Sequence[str]) -> Flags:
    """As `asked_in`, but a row that does not list its bidders asks them all."""
    if "bids" not in log:
        return np.ones((log.height, len(names)), bool)
    return np.asarray(asked_in(log, names) | log["bids"].is_null().to_numpy()[:, None])


def _described(
    pricer: Pricer, log: pl.DataFrame, names: Sequence[str], floors: Floats, goal: Goal | None
) -> BidderAnswers:
    answers, each = _answers(pricer, batches_of(log), names, floors, goal)
    return BidderAnswers(answers[:, FIGURES[0]], answers[:, FIGURES[1]], floors, each[0], each[1])


def _answers(
    pricer: Pricer,
    batches: Batches,
    names: Sequence[str],
    floors: Floats,
    goal: Goal | None,
) -> tuple[Floats, Floats]:
    """As `AuctionPricer.for_bidders`, which sets the floors if there is a goal."""
    first_price = pricer.by_auction[Auction.FIRST]
    hashes = np.array([hash_bidder(name) for name in names], np.uint64)
    answers, each = np.empty((batches.rows, len(DECISION_COLUMNS))), np.empty((2, *floors.shape))
    for currency, rows, impressions in batches.each:
        predictions, own = first_price.predict(impressions, currency, bidders=True), floors[rows]
        answers[rows], each[:, rows] = first_price.for_bidders(predictions, hashes, own, goal)
        floors[rows] = own
    return answers, each
