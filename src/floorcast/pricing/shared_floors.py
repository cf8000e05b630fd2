"""What the policy tells a caller that must give one floor to many impressions, as an export does.

All prices are in the currency of the settings.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from floorcast.arrays import Floats
from floorcast.auction import Auction
from floorcast.features._hasher import hash_bidder
from floorcast.features.table import impressions_of
from floorcast.pricing._appraisal import APPRAISAL_COLUMNS
from floorcast.pricing._arms import Arms
from floorcast.pricing._policy import LIMIT_COLUMNS
from floorcast.pricing.bidder_table import asked_or_all, known_bidders
from floorcast.pricing.pricer import Pricer
from floorcast.settings import Settings

# Each floor of a batch has some hundreds of prices, so this many keep its tables near 10 MB.
FLOORS_AT_ONCE = 2048


class Appraisals(NamedTuple):
    """For a batch of rows. A bidder that its row does not ask has a NaN floor, and no worth."""

    # The position of the batch's first row.
    start: int
    # These are [rows, bidders], and are described in _appraisal.pxd.
    floor: Floats
    steered: Floats
    level: Floats
    risk: Floats
    max_risk: Floats
    # These are [rows, bidders, prices]. Worth is 0 at the policy's floor, and less at other prices.
    worth: Floats
    failure_rates: Floats


def appraise(
    pricer: Pricer,
    rows: pl.DataFrame,
    auction: Auction,
    risk: float | None,
    prices: ArrayLike = (),
    bidders: Sequence[str] = (),
) -> Iterator[Appraisals]:
    """The policy's floor for each of `bidders`, and the worth of each of the rising `prices`.

    With no bidders, it appraises the single floor. Otherwise a row asks the known bidders in its
    `bids`, and every one of `bidders` that the model does not know.
    """
    own, prices = pricer.by_auction[auction], np.ascontiguousarray(prices, np.float64)
    known = known_bidders(pricer) if bidders else []
    unknown = sorted(set(bidders) - set(known))
    # A bidder's floor depends on the order of the known ones, which is that of `score`. They come
    # first, since any past the most that an impression can name are not asked.
    names = [*known, *unknown]
    hashes = np.array([hash_bidder(name) for name in names], np.uint64)
    places = np.array([bidders.index(name) if name in bidders else -1 for name in names], np.intc)
    asked = np.ones((rows.height, len(names)), np.uint8)
    if known:
        asked[:, : len(known)] = asked_or_all(rows, known)
    size = FLOORS_AT_ONCE // max(len(bidders), 1) + 1
    for start in range(0, rows.height, size):
        predictions = own.predict(impressions_of(rows.slice(start, size)), "", bool(bidders))
        found, worth, failure_rates = own.appraise(
            predictions, risk, prices, hashes, places, asked[start : start + size]
        )
        columns = dict(zip(APPRAISAL_COLUMNS, np.moveaxis(found, -1, 0), strict=True))
        yield Appraisals(start, worth=worth, failure_rates=failure_rates, **columns)


def limits_table(
    pricer: Pricer,
    rows: pl.DataFrame,
    auction: Auction,
    bidders: pl.Series | None = None,
    risk: float | None = None,
) -> pl.DataFrame:
    """What the policy allows of each row's single floor, or of the floor of its bidder.

    The columns are described in _policy.pxd, and are null where nothing is set. No model is run.
    """
    hashes = None
    if bidders is not None:
        by_name = {name: hash_bidder(name) for name in bidders.unique()}
        hashes = bidders.replace_strict(by_name, return_dtype=pl.UInt64).to_numpy()
    found = pricer.by_auction[auction].limits(impressions_of(rows), "", risk, 0, hashes)
    table = pl.DataFrame(dict(zip(LIMIT_COLUMNS, found.T, strict=True)), nan_to_null=True)
    return table.cast({"ladder": pl.Int64})


def explored_floors(
    settings: Settings,
    floor: float,
    lowest: float = 0,
    highest: float = np.inf,
    level: float = 0,
    ladder: ArrayLike = (),
) -> list[float]:
    """The floor of each step of a draw around `floor`, where the mean top bid is `level`."""
    steps = np.ascontiguousarray(ladder, np.float64)
    return Arms(settings.experiment).floors_around(floor, lowest, highest, level, steps)
