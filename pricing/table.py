"""Prices the rows of a log."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from floorcast.auctions.arrays import Floats
from floorcast.auctions.kind import Auction
from floorcast.auctions.schema import prices_in
from floorcast.features.table import impressions_of
from floorcast.pricing._desk import ANSWER_COLUMNS, LIMIT_COLUMNS, Desk
from floorcast.pricing._guardrails import objective_number
from floorcast.pricing.evidence import Outcomes
from floorcast.pricing.pricer import Pricer
from floorcast.protos.floors_pb2 import Reason
from floorcast.settings import Settings

# Bounds the memory that the curves of a batch take.
BATCH_ROWS = 16_384
REASON_NAMES = pl.Series([name.removeprefix("REASON_").lower() for name in Reason.keys()])  # noqa: SIM118


class Appraised:
    """Rows that have been through the model, to be priced and probed any number of times.

    It holds their curves, so give it at most BATCH_ROWS.
    """

    def __init__(self, pricer: Pricer, log: pl.DataFrame, auction: Auction) -> None:
        self._desk, self._rows = pricer.desks[auction], log.height
        self._parts = [
            (rows, self._desk.appraise(impressions_of(part), currency))
            for currency, rows, part in by_currency(log)
        ]

    def price(self, risk: float | None, objective: str | None) -> Floats:
        """[rows, ANSWER_COLUMNS]."""
        answers = np.empty((self._rows, len(ANSWER_COLUMNS)))
        for rows, appraisal in self._parts:
            answers[rows] = self._desk.price(appraisal, risk, objective_number(objective))
        return answers

    def probe(self, floors: Floats) -> Floats:
        """Failure rates and expected revenues, [2, rows, floors], from floors of [rows, floors]."""
        found = np.empty((2, *floors.shape))
        for rows, appraisal in self._parts:
            found[:, rows] = appraisal.probe(floors[rows])
        return found


def price_table(
    pricer: Pricer,
    log: pl.DataFrame,
    auction: Auction,
    risk: float | None = None,
    objective: str | None = None,
) -> pl.DataFrame:
    """The answer for each row, in order and in the row's currency, outside the experiment."""
    answers, model = np.empty((log.height, len(ANSWER_COLUMNS))), pricer.desks[auction].model
    for rows in _batches(log):
        answers[rows] = Appraised(pricer, log[rows], auction).price(risk, objective)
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
        found[:, rows] = Appraised(pricer, log[rows], auction).probe(asked[rows])
    return found[0], found[1]


def limits_table(settings: Settings, log: pl.DataFrame) -> dict[str, Floats]:
    """Each of LIMIT_COLUMNS, for rows in the configured currency. NaN means not set."""
    limits = Desk(settings, None).limits(impressions_of(log))
    return dict(zip(LIMIT_COLUMNS, limits.T, strict=True))


def answer_table(answers: Floats, versions: str | list[str], log: pl.DataFrame) -> pl.DataFrame:
    """Name the columns of the answers to `log`, which are in the order of ANSWER_COLUMNS."""
    raw = {
        name: pl.Series(np.ascontiguousarray(column), nan_to_null=True)
        for name, column in zip(ANSWER_COLUMNS, answers.T, strict=True)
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
