"""Asks the policy for each lookup's floor, and adds up what other prices are worth in each cell."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from floorcast.arrays import Floats, Indices
from floorcast.auction import Auction
from floorcast.export.prebid.rule_table import BIDDER, DECIMALS, column
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.shared_floors import Appraisals, appraise, explored_floors

# Rules are compared at this many of the policy's commonest floors, and this many prices between
# them. Time and memory grow with the prices, and these are already about 4% apart.
COMMONEST_FLOORS, SPACED_PRICES = 200, 170
# The spaced prices start this many times below the highest, where a floor no longer matters.
PRICE_SPAN = 1000
# Spaced prices are whole cents, unless all are below this, which would leave too few.
LEAST_FOR_CENTS = 0.5


class FloorValues(NamedTuple):
    """Each is [cells, prices], and is a sum over the cell's impressions."""

    # Against the floors that the policy gives them.
    worth: Floats
    # The failure rate less each limit on it. A sum above 0 breaks that limit.
    over_risk: Floats
    over_max_risk: Floats


@dataclass(frozen=True)
class Question:
    """The sampled rows, and the terms on which the policy is asked about them."""

    pricer: Pricer
    rows: pl.DataFrame
    auction: Auction
    risk: float | None
    by_bidder: bool

    def with_policy_floors(self, lookups: pl.DataFrame) -> pl.DataFrame:
        """Add the `policy_floor`, the price `level` and whether the model `steered` the floor.

        They are null for a stand-in, for a format that may not move, and for a bidder not asked.
        """
        floor, level, steered = np.full((3, lookups.height), np.nan)
        for answers, positions, entries in self._answers(lookups, np.empty(0)):
            floor[positions] = answers.floor.flat[entries]
            level[positions] = answers.level.flat[entries]
            steered[positions] = answers.steered.flat[entries]
        found = pl.DataFrame({"policy_floor": floor, "level": level, "steered": steered})
        # The policy does not know that a floor may not pass that of a dearer format.
        within = pl.col("policy_floor").round(DECIMALS).clip("lowest", "highest")
        return lookups.hstack(found.fill_nan(None)).with_columns(within)

    def values(self, lookups: pl.DataFrame, cell_of: Indices, prices: Floats) -> FloorValues:
        totals = np.zeros((len(FloorValues._fields), cell_of.max() + 1, len(prices)))
        weights = (lookups["weight"] * lookups["share"]).to_numpy()
        for answers, positions, entries in self._answers(lookups, prices):
            cells, places = np.unique(cell_of[positions], return_inverse=True)
            shape = len(cells), answers.floor.size
            members = csr_array((weights[positions], (places, entries)), shape)
            over = (
                np.nan_to_num(answers.failure_rates - limit[..., None], copy=False)
                for limit in (answers.risk, answers.max_risk)
            )
            for total, table in zip(totals, (answers.worth, *over), strict=True):
                total[cells] += members @ table.reshape(-1, len(prices))
        return FloorValues(*totals)

    def _answers(
        self, lookups: pl.DataFrame, prices: Floats
    ) -> Iterator[tuple[Appraisals, Indices, Indices]]:
        """Each batch, the positions of its lookups, and the flat index of each one's answer."""
        bidder = column(BIDDER)
        moving = lookups.with_row_index("position").filter(pl.col("share") > 0).sort("row")
        # An impression has one current floor, so bidders whose current floors differ are asked
        # about separately.
        alike = defaultdict[tuple[float, ...], list[str]](list)
        for (name,), own in moving.group_by(bidder, maintain_order=True):
            current = own.group_by("row", maintain_order=True).agg(pl.min("current_floor"))
            alike[tuple(current["current_floor"])].append(name)
        for floors, names in alike.items():
            own = moving.filter(pl.col(bidder).is_in(names))
            positions, row_of = own["position"].to_numpy(), own["row"].to_numpy().astype(np.int64)
            place_of = own[bidder].replace_strict(names, range(len(names))).to_numpy()
            rows = self.rows.with_columns(current_floor=pl.Series(floors))
            named = names if self.by_bidder else ()
            for answers in appraise(self.pricer, rows, self.auction, self.risk, prices, named):
                ends = [answers.start, answers.start + len(answers.floor)]
                batch = slice(*row_of.searchsorted(ends))
                entries = (row_of[batch] - answers.start) * len(names) + place_of[batch]
                yield answers, positions[batch], entries

    def prices_to_try(self, lookups: pl.DataFrame) -> Floats:
        """Every limit and ladder step, the policy's floors, and prices between those."""
        floors = lookups["policy_floor"].drop_nulls().value_counts(name="count")
        commonest = floors.sort("count", "policy_floor", descending=True)[:COMMONEST_FLOORS]
        limits = lookups.select("fallback", "lowest", "highest").to_numpy().ravel()
        # They reach as high as any draw, since `max_risk` must be known there too.
        most = lookups.select(pl.max("policy_floor", "lowest", "level").fill_null(0)).row(0)
        top = explored_floors(self.pricer.settings, most[0], lowest=most[1], level=most[2])[-1]
        spaced = np.geomspace(top / PRICE_SPAN, top, SPACED_PRICES)
        spaced = spaced.round(2 if top > LEAST_FOR_CENTS else DECIMALS)
        ladders = self.pricer.by_auction[self.auction].ladders.values()
        prices = np.concatenate([[0], commonest["policy_floor"], limits, spaced, *ladders])
        return np.unique(prices[np.isfinite(prices)].round(DECIMALS))
