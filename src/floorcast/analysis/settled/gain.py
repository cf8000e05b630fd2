"""The settled gain: how much more the model's cells have grown than the held-out ones.

Each cell is compared with its own level before the start. The interval allows for the luck of the
auctions, and for cells drifting apart by themselves, which is measured from how much they differ.
"""

import math
from dataclasses import astuple, dataclass, field

import numpy as np
import polars as pl
from scipy.special import stdtrit

from floorcast.analysis.money import IMPRESSIONS_A_PRICE
from floorcast.analysis.settled.budgets import moved_spend
from floorcast.analysis.settled.holdout import SUMS, Holdout
from floorcast.estimate import Estimate

# A cell needs this many requests in each period, and each side this many cells.
FEWEST_REQUESTS, FEWEST_CELLS = 50, 2
# With this many held-out cells, they alone show how cells drift. With fewer, the others must help,
# whose floors' gains differ too, and so the interval is wider.
ENOUGH_HELD_OUT = 8
# However alike a few cells look, they drift apart by at least this much, in logs.
LEAST_DRIFT = 0.01


@dataclass(frozen=True)
class Gain:
    money: Estimate
    # All that the traffic earned, the gain included.
    earned: float
    # What was taken off for budgets, and the bidders who seem to have one.
    moved: float = 0.0
    paced: list[str] = field(default_factory=list)

    @property
    def uplift(self) -> Estimate:
        shares = (
            each / (self.earned - each) if each < self.earned else math.nan
            for each in astuple(self.money)
        )
        return Estimate(*shares)


class Comparison:
    """`before` and `after` are sums for each place and winner."""

    def __init__(
        self, holdout: Holdout, before: pl.DataFrame, after: pl.DataFrame, pacing: pl.DataFrame
    ) -> None:
        self._fields, self._before, self.after, self._pacing = holdout.fields, before, after, pacing
        old, new = (each.group_by(self._fields).agg(pl.sum(*SUMS)) for each in (before, after))
        held = holdout.cells.with_columns(held=True)
        cells = new.join(old, self._fields, suffix="_before", nulls_equal=True)
        cells = cells.join(held, self._fields, "left", nulls_equal=True)
        usable = (
            (pl.col(f"requests{when}") >= FEWEST_REQUESTS) & (pl.col(f"capped{when}") > 0)
            for when in ("", "_before")
        )
        self.cells = (
            cells.filter(*usable)
            .sort(self._fields)
            .with_columns(
                pl.col("held").fill_null(False),
                scale=pl.col("requests") / pl.col("requests_before"),
                noise=_noise("") + _noise("_before"),
            )
            .with_columns(expected=pl.col("scale") * pl.col("capped_before"))
        )
        self.held_out = int(self.cells["held"].sum())

    @property
    def has_enough_cells(self) -> bool:
        return min(self.held_out, self.cells.height - self.held_out) >= FEWEST_CELLS

    def gain(self, tail: float, within: pl.Expr | None = None) -> Gain | None:
        """Of all the traffic, or of the cells that lie mostly `within` a part of it."""
        held, own = self.cells.filter("held"), self.cells.filter(~pl.col("held"))
        after = self.after if within is None else self.after.filter(within)
        if within is not None:
            inside = after.group_by(self._fields).agg(inside=pl.sum("requests"))
            own = own.join(inside, self._fields, nulls_equal=True)
            own = own.filter(pl.col("inside") > pl.col("requests") / 2)
        if own.is_empty() or not self.has_enough_cells:
            return None
        drift, freedom = self._drift(own)
        growth, earned = _growth(held), float(own["capped"].sum())
        variance = sum(_variance(side, drift) for side in (held, own))
        seeming = earned * (1 - growth / _growth(own))
        fall = (1 - growth) * float(own["expected"].sum())
        moved, paced = moved_spend(self._bidders(held, own), self._pacing, seeming, fall)
        gain, margin = seeming - moved.value, -stdtrit(freedom, tail) * math.sqrt(variance)
        low, high = (
            gain + side * math.hypot((earned - seeming) * math.expm1(-side * margin), doubt)
            for side, doubt in ((-1, moved.high - moved.value), (1, moved.value - moved.low))
        )
        # Cells that are too new or too small to be compared are taken to gain as the others do.
        steered = after.join(held, self._fields, "anti", nulls_equal=True)
        amounts = np.array([gain, low, high]) * float(steered["capped"].sum()) / earned
        return Gain(
            Estimate(*amounts.tolist()).times(1 / IMPRESSIONS_A_PRICE),
            float(after["revenue"].sum()) / IMPRESSIONS_A_PRICE,
            moved.value / IMPRESSIONS_A_PRICE,
            paced,
        )

    def _drift(self, own: pl.DataFrame) -> tuple[float, int]:
        """The variance of a cell's log growth beyond chance, and its degrees of freedom."""
        cells = self.cells.filter("held") if self.held_out >= ENOUGH_HELD_OUT else self.cells
        # What sets the cells in question apart from the rest is the gain, and no drift.
        cells = cells.join(
            own.select(*self._fields, own=True), self._fields, "left", nulls_equal=True
        )
        growth, weight = (pl.col("capped") / pl.col("expected")).log(), pl.col("weight")
        freedom, drift = cells.height - cells.n_unique(["held", "own"]), LEAST_DRIFT**2
        # Paule and Mandel's estimate: the drift at which the cells differ as much as expected.
        for _ in range(20):
            weighted = cells.with_columns(weight=1 / (pl.col("noise") + drift))
            apart = growth - ((weight * growth).sum() / weight.sum()).over("held", "own")
            surprise, slope = weighted.select(
                surprise=(weight * apart**2).sum(), slope=((weight * apart) ** 2).sum()
            ).row(0)
            drift = max(drift + (surprise - freedom) / max(slope, 1e-12), LEAST_DRIFT**2)
        return drift, freedom

    def _bidders(self, held: pl.DataFrame, own: pl.DataFrame) -> pl.DataFrame:
        """As `moved_spend` takes them."""
        cells = pl.concat([each.select(*self._fields, "held", "scale") for each in (held, own)])

        def by_bidder(sums: pl.DataFrame, name: str, amount: pl.Expr) -> pl.DataFrame:
            is_held = pl.col("held")
            rows = sums.drop_nulls("winner").join(cells, self._fields, nulls_equal=True)
            return rows.group_by(bidder="winner").agg(
                amount.filter(is_held).sum().alias(f"held_{name}"),
                amount.filter(~is_held).sum().alias(name),
                (pl.sum("capped") / pl.first("hours")).alias(f"{name}_hourly"),
            )

        paid = by_bidder(self.after, "paid", pl.col("capped"))
        expected = by_bidder(self._before, "expected", pl.col("capped") * pl.col("scale"))
        return paid.join(expected, "bidder").with_columns(
            growth=pl.col("paid_hourly") / pl.col("expected_hourly"),
        )


def _noise(when: str) -> pl.Expr:
    """The variance of the log of a cell's revenue per request."""
    return pl.col(f"squares{when}") / pl.col(f"capped{when}") ** 2 - 1 / pl.col(f"requests{when}")


def _growth(cells: pl.DataFrame) -> float:
    return float(cells["capped"].sum()) / float(cells["expected"].sum())


def _variance(cells: pl.DataFrame, drift: float) -> float:
    shares = pl.col("expected") / pl.sum("expected")
    return float(cells.select((shares**2 * (pl.col("noise") + drift)).sum()).item())
