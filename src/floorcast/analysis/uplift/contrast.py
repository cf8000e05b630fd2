"""Sets some arms beside control, so that a change of shares is not mistaken for an effect.

In a slow roll-out, control is mostly early traffic and the model mostly late, and prices move in
between. So the log is cut into stages of steady shares, and both sides weigh the stages alike.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from floorcast.analysis.impressions import CONTROL
from floorcast.analysis.uplift.totals import GROUPS, TOTALS

# A change of shares must be this many standard errors, and this large a part of the smaller share.
CHANGE_SCORE, CHANGE_SIZE = 5, 0.1
# With fewer units expected in an arm, the score is far from normal.
FEWEST_EXPECTED = 5
# Joining pooled totals into fewer groups than this would leave too few to show how they vary.
FEWEST_GROUPS = 200
# The busiest units may count as if they were at this quantile. A group is busy if any of its units
# is, so more groups are.
BUSIEST, BUSIEST_GROUPS = 0.99, 0.8
# Totals that only some tables have. See `expected_revenue` and `ad_server`.
OPTIONAL = ("expected", "header", "added_variance")


@dataclass(frozen=True)
class Contrast:
    """Each side has a row of weighted `TOTALS` for each unit, in an order that means nothing."""

    treated: pl.DataFrame
    control: pl.DataFrame
    stages: int

    @property
    def fewest_units(self) -> int:
        return min(self.treated.height, self.control.height)


def contrast(
    unit_totals: pl.DataFrame,
    arms: Collection[str],
    *,
    limit_busiest: bool = False,
    stages: pl.DataFrame | None = None,
) -> Contrast:
    """A segment is too small to show its `stages`, so it is given those of the whole."""
    rows = unit_totals.filter(pl.col("arm").is_in([CONTROL, *arms]))
    rows = rows.with_columns(treated=pl.col("arm") != CONTROL)
    periods = stages_of(rows) if stages is None else stages
    count, sums = (
        periods["stage"].n_unique(),
        pl.selectors.by_name(*TOTALS, *OPTIONAL, require_all=False),
    )
    rows = rows.join(periods, on=["auction", "period"], nulls_equal=True)
    # Until half of the groups are in use, most are one unit.
    grouped = "units" in rows and rows["unit"].n_unique() >= GROUPS / 2
    if limit_busiest:
        rows = _with_busiest_limited(rows, grouped)
    if grouped:
        share = pl.col("units").filter("treated").sum() / pl.col("units").sum()
        rows = rows.with_columns(unit=_groups_of_one_size(share))
    if count > 1:
        # Each side is weighted by the other's share, as in Mantel and Haenszel's estimate.
        weight = pl.when("treated").then(1 - pl.col("share")).otherwise("share")
        rows = rows.filter(weight > 0).with_columns(sums * weight)
        if "added_variance" in rows:
            # A variance takes its weight twice.
            rows = rows.with_columns(pl.col("added_variance") * weight)
    totals = rows.group_by("treated", "unit").agg(sums.sum().cast(pl.Float64))
    totals = totals.filter(pl.col("requests") > 0).sort("unit")
    return Contrast(totals.filter("treated"), totals.filter(~pl.col("treated")), count)


def stages_of(totals: pl.DataFrame) -> pl.DataFrame:
    """For each auction and period, its `stage`, and the stage's `share` of units not in control."""
    # A row is one unit, unless a column says how many were dealt to it.
    counts = [pl.col(name) for name in ("dealt", "units") if name in totals]
    count = counts[0] if counts else pl.col("arm").is_not_null().cast(pl.Int64)
    periods = totals.group_by("auction", "period").agg(
        hits=(count * (pl.col("arm") != CONTROL)).sum(), count=count.sum()
    )
    periods = periods.sort("auction", "period")
    hits, units = (periods[name].to_numpy().astype(float) for name in ("hits", "count"))
    numbers, shares = np.zeros((2, len(units)))
    for number, stage in enumerate(_stages(hits, units)):
        numbers[stage], shares[stage] = number, hits[stage].sum() / max(units[stage].sum(), 1)
    return periods.select("auction", "period").with_columns(stage=numbers, share=shares)


def _groups_of_one_size(treated_share: pl.Expr) -> pl.Expr:
    """Joins the smaller side's groups, so that with no effect a group is alike on both sides."""
    own = pl.when("treated").then(treated_share).otherwise(1 - treated_share)
    groups = (GROUPS * own / pl.max_horizontal(own, 1 - own)).round().clip(FEWEST_GROUPS)
    return pl.col("unit") % groups.cast(pl.UInt64)


def _with_busiest_limited(rows: pl.DataFrame, grouped: bool) -> pl.DataFrame:
    """Stage by stage: a limit across stages would take more of each stage from one side."""
    rows = rows.with_columns(peer=_groups_of_one_size(pl.col("share")) if grouped else "unit")
    peers = rows.group_by("stage", "treated", "peer").agg(pl.sum("requests"))
    most = pl.col("requests").quantile(BUSIEST_GROUPS if grouped else BUSIEST, "linear")
    kept = (most.over("stage") / pl.col("requests")).fill_nan(1).clip(0, 1)
    rows = rows.join(peers.with_columns(kept=kept).drop("requests"), ["stage", "treated", "peer"])
    return rows.with_columns(pl.col(TOTALS) * pl.col("kept"))


def _stages(hits: NDArray[np.float64], units: NDArray[np.float64]) -> list[slice]:
    """Binary segmentation: cut where the share of hits differs most, while it clearly does."""
    stages, pending = [], [slice(0, len(units))]
    while pending:
        span = pending.pop()
        if cut := _clearest_change(hits[span], units[span]):
            pending += [slice(span.start, span.start + cut), slice(span.start + cut, span.stop)]
        else:
            stages.append(span)
    return stages


def _clearest_change(hits: NDArray[np.float64], units: NDArray[np.float64]) -> int | None:
    if len(units) < 2 or hits.sum() in (0, units.sum()):
        return None
    share = hits.sum() / units.sum()
    hits_before, before = hits.cumsum()[:-1], units.cumsum()[:-1]
    after = units.sum() - before
    change = np.abs(hits_before / before - (hits.sum() - hits_before) / after)
    score = change / np.sqrt(share * (1 - share) * (1 / before + 1 / after))
    smaller = min(share, 1 - share)
    score[change < CHANGE_SIZE * smaller] = 0
    score[np.minimum(before, after) * smaller < FEWEST_EXPECTED] = 0
    return int(score.argmax()) + 1 if score.max() > CHANGE_SCORE else None
