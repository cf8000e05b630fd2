"""Prices the rows of a log."""

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from floorcast.arrays import Floats
from floorcast.auction import Auction, Outcomes
from floorcast.logs.schema import prices_in
from floorcast.model_store.revenue_curve import TERMS
from floorcast.pricing._curve_terms import curve_terms
from floorcast.pricing._guardrails import objective_number
from floorcast.pricing._policy import LIMIT_COLUMNS
from floorcast.pricing.batches import Batches, batches_of
from floorcast.pricing.pricer import Pricer
from floorcast.protos._decision import DECISION_COLUMNS
from floorcast.protos.floors_pb2 import Reason

REASON_NAMES = pl.Series("reason", [name.removeprefix("REASON_").lower() for name in Reason.keys()])  # noqa: SIM118


class PredictedRows:
    """Rows that have been through the model, to be priced and probed any number of times.

    It holds their curves, so give it at most BATCH_ROWS.
    """

    def __init__(self, pricer: Pricer, log: pl.DataFrame, auction: Auction) -> None:
        self._auction_pricer, self._rows = pricer.by_auction[auction], log.height
        self._batches = list(batches_of(log).each)
        self._parts = [
            (rows, self._auction_pricer.predict(impressions, currency))
            for currency, rows, impressions in self._batches
        ]

    def price(self, risk: float | None, objective: str | None) -> Floats:
        """[rows, DECISION_COLUMNS]."""
        answers = np.empty((self._rows, len(DECISION_COLUMNS)))
        for rows, predictions in self._parts:
            answers[rows] = self._auction_pricer.price(
                predictions, risk, objective_number(objective)
            )
        return answers

    def limits(self, risk: float | None, objective: str | None) -> dict[str, Floats]:
        """Each of LIMIT_COLUMNS. NaN means not set."""
        limits = np.empty((self._rows, len(LIMIT_COLUMNS)))
        for currency, rows, impressions in self._batches:
            limits[rows] = self._auction_pricer.limits(
                impressions, currency, risk, objective_number(objective)
            )
        return dict(zip(LIMIT_COLUMNS, limits.T, strict=True))

    def curve_terms(self, floors: Floats) -> tuple[Floats, Floats]:
        """Each row's price level, and the terms of a revenue curve at its floor."""
        found = np.empty((self._rows, 1 + TERMS))
        for rows, predictions in self._parts:
            found[rows] = curve_terms(predictions, floors[rows])
        return found[:, 0], found[:, 1:]

    def probe(self, floors: Floats) -> Floats:
        """Failure rates and expected revenues, [2, rows, floors], from floors of [rows, floors]."""
        found = np.empty((2, *floors.shape))
        for rows, predictions in self._parts:
            found[:, rows] = predictions.probe(floors[rows])
        return found


def price_table(
    pricer: Pricer,
    log: pl.DataFrame | Batches,
    auction: Auction,
    risk: float | None = None,
    objective: str | None = None,
) -> pl.DataFrame:
    """The answer for each row, in order and in the row's currency, outside the experiment."""
    batches, own = batches_of(log), pricer.by_auction[auction]
    answers = np.empty((batches.rows, len(DECISION_COLUMNS)))
    for currency, rows, impressions in batches.each:
        predictions = own.predict(impressions, currency)
        answers[rows] = own.price(predictions, risk, objective_number(objective))
    return answer_table(answers, own.model.version if own.model else "", batches.probed)


def probe_table(
    pricer: Pricer, log: pl.DataFrame, auction: Auction, floors: ArrayLike
) -> tuple[Floats, Floats]:
    """The failure rate and the expected revenue, each [rows, floors], at the given floors.

    `floors` is one list for all rows, or [rows, floors]. What the model cannot tell is NaN.
    """
    asked = np.broadcast_to(floors, (log.height, np.shape(floors)[-1]))
    found = np.empty((2, *asked.shape))
    for currency, rows, impressions in batches_of(log).each:
        predictions = pricer.by_auction[auction].predict(impressions, currency)
        found[:, rows] = predictions.probe(asked[rows])
    return found[0], found[1]


def answer_table(answers: Floats, versions: str | list[str], probed: bool) -> pl.DataFrame:
    """Name the columns of the answers, which are in the order of DECISION_COLUMNS."""
    raw = dict(zip(DECISION_COLUMNS, np.ascontiguousarray(answers.T), strict=True))

    def column(name: str, source: str | None = None) -> pl.Series:
        return pl.Series(name, raw[source or name], nan_to_null=True)

    version = pl.Series(
        "model_version", [versions] if isinstance(versions, str) else versions, pl.String
    )
    return pl.DataFrame(
        [
            column("recommended_floor", "floor"),
            column("failure_rate"),
            column("expected_revenue"),
            REASON_NAMES[raw["reason"].astype(np.uint32)],
            version.new_from_index(0, len(answers)) if isinstance(versions, str) else version,
            *([column("failure_rate_at_floor", "failure_rate_at_probe")] if probed else []),
            column("recommended_soft_floor", "soft_floor"),
            column("shadow_floor"),
        ]
    )


def outcomes_of(log: pl.DataFrame) -> Outcomes:
    floor, *prices = (prices_in(log, name) for name in ("floor", "price", "soft_floor", "top_bid"))
    return Outcomes(floor, log["sold"].to_numpy(), *prices)
