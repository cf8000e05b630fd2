"""What each bidder's own floor is worth, and what the floors of all bidders do together."""

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from floorcast.arrays import Flags, Floats
from floorcast.auction import Auction
from floorcast.export.prebid.floor_values import UNSUPPORTED, FloorValues
from floorcast.export.prebid.lookups import usable
from floorcast.export.prebid.rule_table import (
    BIDDER,
    RuleTable,
    column,
    number_keys,
)
from floorcast.ingest.prebid.ad_unit_column import ANY
from floorcast.model_store.bidders import Evidence
from floorcast.pricing.batches import BATCH_ROWS
from floorcast.pricing.bidder_table import (
    asked_in,
    gains_of_other_floors,
    known_bidders,
    price_bidders,
    probe_bidders,
)
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import PredictedRows, price_table

# The rules could not serve more. Those that are asked most come first.
MOST_JUDGED = 30
# A bidder's floor is tried at these multiples of its best one, and is interpolated between them.
MULTIPLES = np.array([0, 0.3, 0.5, 0.7, 0.85, 1, 1.2, 1.45, 1.8, 2.5, 4])
# They are tried for this many rows at once.
TRIED_ROWS = 2048
# Where a floor makes no difference, this cost for each unit of price keeps it near its best.
NUDGE = 1e-4
# A risk holds floors down where the failure rate is this close to it.
NEAR_THE_RISK = 0.02


def judged_bidders(pricer: Pricer, rows: pl.DataFrame) -> list[str]:
    """Those of which the model has seen enough to give them floors of their own."""
    model = pricer.by_auction[Auction.FIRST].model
    if not (model and model.bidders):
        return []
    names, evidence = model.bidders.names, model.bidders.traits.evidence
    counts = _asked(rows, names).sum(axis=0) * (evidence != Evidence.TOO_LITTLE)
    return [
        names[at]
        for at in np.argsort(-counts, kind="stable")[:MOST_JUDGED]
        if counts[at] and usable(names[at]) != ANY
    ]


def _asked(rows: pl.DataFrame, names: list[str]) -> Flags:
    """A row that does not list its bidders asks them all."""
    return np.asarray(asked_in(rows, names) | rows["bids"].is_null().to_numpy()[:, None])


class BidderFloors:
    """For one sample of rows, whose `lookups` have a bidder or else `*`, for all others."""

    def __init__(
        self,
        rows: pl.DataFrame,
        lookups: pl.DataFrame,
        pricer: Pricer,
        risk: float | None,
        judged: list[str],
    ) -> None:
        self._rows, self._lookups, self._pricer = rows.drop("bids"), lookups, pricer
        self.judged, self._names, self._risk = judged, known_bidders(pricer), risk
        self._named, self._bidder_of = number_keys(lookups.select(column(BIDDER)).rows())
        self._row_of = lookups["row"].to_numpy()
        self._asked = _asked(rows, self._names)
        self._best = price_bidders(pricer, self._rows, self._names, risk, None, self._asked)
        parts = [
            PredictedRows(pricer, part, Auction.FIRST)
            for part in self._rows.iter_slices(BATCH_ROWS)
        ]
        sizes = [part.height for part in self._rows.iter_slices(BATCH_ROWS)]
        self.risks = np.concatenate([part.limits(risk, None)["risk"] for part in parts])
        self.max_risks = self._rows["max_risk"].to_numpy()
        levels = [
            part.curve_terms(np.zeros(size))[0] for part, size in zip(parts, sizes, strict=True)
        ]
        self._level = np.nan_to_num(np.concatenate(levels))
        self._targets = np.where(self._asked, self._best.floors, rows[["current_floor"]].to_numpy())
        self._bases = np.maximum(self._targets, np.maximum(self._level / 2, 0.01)[:, None])
        self._losses = np.concatenate(
            [self._losses_from(start) for start in range(0, rows.height, TRIED_ROWS)]
        )

    def _losses_from(self, start: int) -> Floats:
        """[rows, judged, MULTIPLES]: what each loses against its best floor."""
        own = slice(start, start + TRIED_ROWS)
        others = self._bases[own, :, None] * MULTIPLES
        gains = gains_of_other_floors(
            self._pricer, self._rows[own], self._names, self._best.floors[own], others
        )
        # Whatever looks better than the best floor is beyond what was tried or is allowed.
        return np.nan_to_num(gains[:, list(map(self._names.index, self.judged))]).clip(max=0)

    def values(self, bidder: str, members: csr_array, prices: Floats) -> FloorValues:
        """With the others at their best floors. `members` is [cells, rows]."""
        at, best = self._names.index(bidder), self._best
        asked, target, base = self._asked[:, at], self._targets[:, at], self._bases[:, at]
        losses = self._losses[:, self.judged.index(bidder)]
        place = np.interp(prices / base[:, None], MULTIPLES, np.arange(len(MULTIPLES)))
        below = np.minimum(place.astype(np.int64), len(MULTIPLES) - 2)
        low, high = (np.take_along_axis(losses, each, axis=1) for each in (below, below + 1))
        above = prices - target[:, None]
        unknown = asked & np.isnan(best.expected_revenue)
        held_down = asked & (best.failure_rate > self.risks - NEAR_THE_RISK)
        worth = low + (place - below) * (high - low)
        worth -= np.where(unknown, UNSUPPORTED, NUDGE)[:, None] * np.abs(above)
        worth -= held_down[:, None] * above.clip(min=0)
        # The risk is of all floors together, so it is no part of these.
        nothing = np.zeros((members.shape[0], len(prices)))
        return FloorValues(
            members @ worth,
            nothing,
            nothing,
            members @ self._level,
            members @ (asked & ~unknown).astype(np.float64),
            nothing[:, 0],
        )

    def figures(self, table: RuleTable) -> tuple[Floats, Floats]:
        """Each row's failure rate and revenue under these rules. NaN if the model cannot tell."""
        lowest = np.full((self._rows.height, len(self._named)), np.inf)
        np.minimum.at(lowest, (self._row_of, self._bidder_of), table.floors_for(self._lookups))
        places = [
            self._named.index((name,) if (name,) in self._named else (ANY,)) for name in self._names
        ]
        floors = np.where(self._asked, lowest[:, places], np.nan)
        found = probe_bidders(self._pricer, self._rows, self._names, floors)
        return found.failure_rate, found.expected_revenue

    def single_floor_revenue(self) -> Floats:
        """Each row's, if all its bidders got the model's single floor. NaN if it cannot tell."""
        single = price_table(self._pricer, self._rows, Auction.FIRST, self._risk)
        floors = np.where(self._asked, single.select("recommended_floor").to_numpy(), np.nan)
        return probe_bidders(self._pricer, self._rows, self._names, floors).expected_revenue

    def too_risky(self, table: RuleTable, limits: Floats) -> set[tuple[str, ...]]:
        """The rules that apply to traffic which is over its limit, by the other fields' values."""
        excess = np.nan_to_num(self.figures(table)[0] - limits) * self._rows["weight"].to_numpy()
        others = ["real", *(column(field) for field in table.fields if field != BIDDER)]
        lookups = self._lookups.with_columns(excess=excess[self._row_of])
        return set(table.rules_for(lookups.filter(pl.col("excess").sum().over(others) > 1e-9))[0])
