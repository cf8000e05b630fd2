"""Prices the rows of a log for each bidder."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from floorcast.arrays import Flags, Floats
from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.features._hasher import hash_bidder
from floorcast.features.table import impressions_of
from floorcast.logs.bids import entries_of
from floorcast.pricing._guardrails import objective_number
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import BATCH_ROWS, by_currency, price_table
from floorcast.protos._decision import DECISION_COLUMNS

FIGURE_NAMES = "failure_rate", "expected_revenue"
FIGURES = [DECISION_COLUMNS.index(name) for name in FIGURE_NAMES]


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
    return _answers(pricer, log, names, floors, (risk, objective_number(objective)))


def price_table_by_bidder(
    pricer: Pricer,
    log: pl.DataFrame,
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
    found = price_bidders(pricer, log, names, risk, objective)
    return price_table(pricer, log, auction, risk, objective).with_columns(
        *(pl.Series(name, getattr(found, name), nan_to_null=True) for name in FIGURE_NAMES),
        *(pl.Series(f"floor_for_{n}", own) for n, own in zip(names, found.floors.T, strict=True)),
    )


def probe_bidders(
    pricer: Pricer, log: pl.DataFrame, names: Sequence[str], floors: Floats
) -> BidderAnswers:
    """The figures for these floors, [rows, bidders]. NaN where the model cannot tell."""
    return _answers(pricer, log, names, floors.astype(float), None)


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


def _answers(
    pricer: Pricer,
    log: pl.DataFrame,
    names: Sequence[str],
    floors: Floats,
    goal: tuple[float | None, int] | None,
) -> BidderAnswers:
    first_price, figures = pricer.by_auction[Auction.FIRST], np.empty((log.height, 2))
    hashes = np.array([hash_bidder(name) for name in names], np.uint64)
    each = np.empty((2, *floors.shape))
    for start in range(0, log.height, BATCH_ROWS):
        for currency, positions, part in by_currency(log.slice(start, BATCH_ROWS)):
            predictions = first_price.predict(impressions_of(part), currency, bidders=True)
            own = floors[rows := start + positions]
            answers, each[:, rows] = first_price.for_bidders(predictions, hashes, own, goal)
            floors[rows], figures[rows] = own, answers[:, FIGURES]
    return BidderAnswers(figures[:, 0], figures[:, 1], floors, each[0], each[1])
