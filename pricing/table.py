"""Prices the rows of a log."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from floorcast.auctions.kind import Auction
from floorcast.features._hasher import Impressions
from floorcast.features.table import impressions_of
from floorcast.pricing._desk import ANSWER_COLUMNS
from floorcast.pricing._guardrails import objective_number
from floorcast.pricing.evidence import Floats, Outcomes
from floorcast.pricing.pricer import Pricer
from floorcast.protos.floors_pb2 import Reason

# Bounds the memory that the curves of a batch take.
BATCH_ROWS = 16_384
REASON_NAMES = pl.Series([name.removeprefix("REASON_").lower() for name in Reason.keys()])  # noqa: SIM118


class Batch(NamedTuple):
    currency: str
    rows: NDArray[np.uint32]
    impressions: Impressions


def batches_of(log: pl.DataFrame) -> Iterator[Batch]:
    """A log, hashed. Whoever prices a log several times can keep these, and hash it once."""
    for currency, rows in currency_groups(log, BATCH_ROWS):
        together = rows[-1] - rows[0] == len(rows) - 1
        part = log.slice(rows[0], len(rows)) if together else log[rows]
        yield Batch(currency, rows, impressions_of(part))


def price_table(
    pricer: Pricer,
    log: pl.DataFrame,
    auction: Auction,
    risk: float | None = None,
    objective: str | None = None,
    batches: Iterable[Batch] | None = None,
) -> pl.DataFrame:
    """The answer for each row, in order and in the row's currency, outside the experiment."""
    desk = pricer.desks[auction]
    answers = np.empty((log.height, len(ANSWER_COLUMNS)))
    for currency, rows, impressions in batches or batches_of(log):
        answers[rows] = desk.price(impressions, currency, risk, objective_number(objective))
    return answer_table(answers, desk.model.version if desk.model else "", log)


def probe_table(
    pricer: Pricer,
    log: pl.DataFrame,
    auction: Auction,
    floors: ArrayLike,
    batches: Iterable[Batch] | None = None,
) -> tuple[Floats, Floats]:
    """The failure rate and the expected revenue, each [rows, floors], at the given floors.

    `floors` is one list for all rows, or [rows, floors]. What the model cannot tell is NaN.
    """
    asked = np.broadcast_to(floors, (log.height, np.shape(floors)[-1]))
    found = np.empty((2, *asked.shape))
    for currency, rows, impressions in batches or batches_of(log):
        found[:, rows] = pricer.desks[auction].probe(impressions, currency, asked[rows])
    return found[0], found[1]


def answer_table(answers: Floats, versions: str | list[str], log: pl.DataFrame) -> pl.DataFrame:
    """Name the columns of the answers to `log`, which are in the order of ANSWER_COLUMNS."""
    raw = pl.DataFrame(answers, schema=ANSWER_COLUMNS, orient="row").fill_nan(None)
    table = raw.select(
        recommended_floor="floor",
        failure_rate="failure_rate",
        expected_revenue="expected_revenue",
        reason=REASON_NAMES.gather(raw["reason"].cast(pl.UInt32)),
        model_version=pl.lit(versions) if isinstance(versions, str) else pl.Series(versions),
        failure_rate_at_floor="failure_rate_at_probe",
        recommended_soft_floor="soft_floor",
        shadow_floor="shadow_floor",
    )
    return table if "floor" in log.columns else table.drop("failure_rate_at_floor")


def outcomes_of(log: pl.DataFrame) -> Outcomes:
    def prices(column: str) -> Floats:
        return log[column].to_numpy() if column in log.columns else np.full(log.height, np.nan)

    sold = log["sold"].to_numpy()
    return Outcomes(prices("floor"), sold, prices("price"), prices("soft_floor"), prices("top_bid"))


def currency_groups(log: pl.DataFrame, size: int) -> list[tuple[str, NDArray[np.uint32]]]:
    """The row numbers of a log, in groups of at most `size` that each have one currency."""
    currency = pl.col("currency").fill_null("") if "currency" in log.columns else pl.lit("")
    rows = log.with_row_index("row").select("row", currency=currency)
    return [
        (name, group["row"].slice(start, size).to_numpy())
        for (name,), group in rows.partition_by("currency", as_dict=True).items()
        for start in range(0, group.height, size)
    ]
