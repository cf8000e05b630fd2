"""Prices the rows of a log."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from floorcast.arrays import Floats
from floorcast.auction import Auction, Outcomes
from floorcast.features.table import impressions_of
from floorcast.logs.schema import prices_in
from floorcast.model_store.revenue_curve import TERMS
from floorcast.pricing._curve_terms import curve_terms, doubts
from floorcast.pricing._guardrails import objective_number
from floorcast.pricing._policy import LIMIT_COLUMNS
from floorcast.pricing.pricer import Pricer
from floorcast.protos._decision import DECISION_COLUMNS
from floorcast.protos.floors_pb2 import Reason

# Bounds the memory that the curves of a batch take.
BATCH_ROWS = 16_384
REASON_NAMES = pl.Series([name.removeprefix("REASON_").lower() for name in Reason.keys()])  # noqa: SIM118


class PredictedRows:
    """Rows that have been through the model, to be priced and probed any number of times.

    It holds their curves, so give it at most BATCH_ROWS.
    """

    def __init__(self, pricer: Pricer, log: pl.DataFrame, auction: Auction) -> None:
        self._auction_pricer, self._rows = pricer.by_auction[auction], log.height
        self._parts = [
            (rows, self._auction_pricer.predict(impressions_of(part), currency))
            for currency, rows, part in by_currency(log)
        ]

    def price(self, risk: float | None, objective: str | None) -> Floats:
        """[rows, ANSWER_COLUMNS]."""
        answers = np.empty((self._rows, len(DECISION_COLUMNS)))
        for rows, predictions in self._parts:
            answers[rows] = self._auction_pricer.price(
                predictions, risk, objective_number(objective)
            )
        return answers

    def limits(self, risk: float | None, objective: str | None) -> dict[str, Floats]:
        """Each of LIMIT_COLUMNS. NaN means not set."""
        limits = np.empty((self._rows, len(LIMIT_COLUMNS)))
        for rows, predictions in self._parts:
            limits[rows] = self._auction_pricer.limits(
                predictions, risk, objective_number(objective)
            )
        return dict(zip(LIMIT_COLUMNS, limits.T, strict=True))

    def curve_terms(self, floors: Floats) -> tuple[Floats, Floats]:
        """Each row's price level, and the terms of a revenue curve at its floor."""
        found = np.empty((self._rows, 1 + TERMS))
        for rows, predictions in self._parts:
            found[rows] = curve_terms(predictions, floors[rows])
        return found[:, 0], found[:, 1:]

    def doubts(self, prices: Floats, starts: Floats) -> Floats:
        """[rows, prices]: the measured gain that it takes to move each row from its start."""
        found = np.empty((self._rows, len(prices)))
        for rows, predictions in self._parts:
            found[rows] = doubts(predictions, prices, starts[rows])
        return found

    def probe(self, floors: Floats) -> Floats:
        """Failure rates and expected revenues, [2, rows, floors], from floors of [rows, floors]."""
        found = np.empty((2, *floors.shape))
        for rows, predictions in self._parts:
            found[:, rows] = predictions.probe(floors[rows])
        return found


def price_table(
    pricer: Pricer,
    log: pl.DataFrame,
    auction: Auction,
    risk: float | None = None,
    objective: str | None = None,
) -> pl.DataFrame:
    """The answer for each row, in order and in the row's currency, outside the experiment."""
    answers, model = np.empty((log.height, len(DECISION_COLUMNS))), pricer.by_auction[auction].model
    for rows in _batches(log):
        answers[rows] = PredictedRows(pricer, log[rows], auction).price(risk, objective)
    return answer_table(answers, model.version if model else "", log)


def probe_table(
    pricer: Pricer, log: pl.DataFrame, auction: Auction, floors: ArrayLike
) -> tuple[Floats, Floats]:
    """The failure rate and the expected revenue, each [rows, floors], at the given floors.

    `floors` is one list for all rows, or [rows, floors]. What the model cannot tell is NaN.
    """
    asked = np.broadcast_to(floors, (log.height, np.shape(floors)[-1]))
    found = np.empty((2, *asked.shape))
    for rows in _batches(log):
        found[:, rows] = PredictedRows(pricer, log[rows], auction).probe(asked[rows])
    return found[0], found[1]


def answer_table(answers: Floats, versions: str | list[str], log: pl.DataFrame) -> pl.DataFrame:
    """Name the columns of the answers to `log`, which are in the order of ANSWER_COLUMNS."""
    raw = {
        name: pl.Series(np.ascontiguousarray(column), nan_to_null=True)
        for name, column in zip(DECISION_COLUMNS, answers.T, strict=True)
    }
    named = {
        "recommended_floor": raw["floor"],
        "failure_rate": raw["failure_rate"],
        "expected_revenue": raw["expected_revenue"],
        "reason": REASON_NAMES.gather(raw["reason"].cast(pl.UInt32)),
        "model_version": pl.Series([versions]).new_from_index(0, len(answers))
        if isinstance(versions, str)
        else pl.Series(versions, dtype=pl.String),
        **({"failure_rate_at_floor": raw["failure_rate_at_probe"]} if "floor" in log else {}),
        "recommended_soft_floor": raw["soft_floor"],
        "shadow_floor": raw["shadow_floor"],
    }
    return pl.DataFrame(named)


def outcomes_of(log: pl.DataFrame) -> Outcomes:
    floor, *prices = (prices_in(log, name) for name in ("floor", "price", "soft_floor", "top_bid"))
    return Outcomes(floor, log["sold"].to_numpy(), *prices)


def by_currency(log: pl.DataFrame) -> Iterator[tuple[str, NDArray[np.intp], pl.DataFrame]]:
    """Each currency of a log, with the positions of its rows and the rows themselves."""
    if "currency" not in log:
        yield "", np.arange(log.height), log
        return
    currencies = log["currency"].fill_null("")
    for currency in currencies.unique():
        own = currencies == currency
        yield currency, np.flatnonzero(own.to_numpy()), log if own.all() else log.filter(own)


def _batches(log: pl.DataFrame) -> Iterator[slice]:
    return (slice(start, start + BATCH_ROWS) for start in range(0, log.height, BATCH_ROWS))
