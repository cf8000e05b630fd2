"""Whether a new model is no worse than the live one, on rows that neither has seen."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from floorcast.climbing.network import without_trials
from floorcast.evaluation.floor_change import Gain
from floorcast.evaluation.results import Evaluation
from floorcast.evaluation.scorecard import Scorecard
from floorcast.evaluation.sums import Jackknifed
from floorcast.model_store.model import Model
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import probe_table
from floorcast.settings import Settings

# Two equally good training runs differ by about this much, which enough rows would show.
MARGINS = {"log loss": 0.001, "calibration error": 0.005}
# The same for revenue, as a share of it.
REVENUE_MARGIN = 0.002
# On fewer unseen rows than this, a bad model cannot be told from a good one.
FEWEST_ROWS = 500


@dataclass(frozen=True)
class ForecastCheck:
    name: str
    live: float
    new: float
    # New less live, on the same rows. Lower is better.
    difference: Jackknifed

    @property
    def passed(self) -> bool:
        return self.difference.low <= MARGINS[self.name]

    def __str__(self) -> str:
        return (
            f"{self.name}: {self.new:.4f} against the live model's {self.live:.4f}, a difference "
            f"of {self.difference.low:+.4f} to {self.difference.high:+.4f}: "
            f"{'no worse' if self.passed else 'worse'}"
        )


@dataclass(frozen=True)
class RevenueCheck:
    """What the new model's floors would earn against the live one's."""

    gain: Gain
    name = "revenue"

    @property
    def passed(self) -> bool:
        return self.gain.high >= -REVENUE_MARGIN

    def __str__(self) -> str:
        return (
            f"revenue: {self.gain.low:+.1%} to {self.gain.high:+.1%} against the live model's "
            f"floors: {'not clearly less' if self.passed else 'less'}"
        )


Check = ForecastCheck | RevenueCheck


def compare_with_live(
    new: Model, live: Model, rows: pl.DataFrame, settings: Settings
) -> list[Check]:
    """One for each of MARGINS, and one of revenue if the rows can tell. None without the former.

    These rows show only what floors earn at once, so both networks get the new model's climb.
    """
    if climb := new.climb and without_trials(new.climb):
        climb = climb._replace(parts=climb.parts._replace(modelled=climb.parts.modelled | True))
    new, live = replace(new, climb=climb), replace(live, climb=climb)
    for model in (new, live):
        # Only the media types that both know are judged, so that the two share their luck.
        auction = model.manifest.auction
        promised, _ = probe_table(Pricer(settings, {auction: model}), rows, auction, [0.0])
        rows = rows.filter(~np.isnan(promised[:, 0]))
    if rows.height < FEWEST_ROWS:
        return []
    checks: list[Check] = []
    scorecards = [Scorecard(model, settings) for model in (new, live)]
    for scorecard in scorecards:
        scorecard.add(rows)
    figures = (_figures(scorecard.result()) for scorecard in scorecards)
    for name, ours, theirs in zip(MARGINS, *figures, strict=True):
        if not (ours and theirs and (difference := ours.minus(theirs))):
            return []
        checks.append(ForecastCheck(name, theirs.value, ours.value, difference))
    if gain := scorecards[0].against(scorecards[1]):
        checks.append(RevenueCheck(gain))
    return checks


def _figures(found: Evaluation) -> tuple[Jackknifed | None, Jackknifed | None]:
    return found.fair_log_loss, found.calibration.error if found.calibration else None
