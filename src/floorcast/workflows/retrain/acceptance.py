"""Whether a new model is no worse than the live one, on rows that neither has seen."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from floorcast.evaluation.results import Evaluation
from floorcast.evaluation.sums import Estimate
from floorcast.model_store.model import Model
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import probe_table
from floorcast.settings import Settings
from floorcast.workflows.evaluate import evaluate

# Two equally good training runs differ by about this much, which enough rows would show.
MARGINS = {"log loss": 0.001, "calibration error": 0.005}
FEWEST_ROWS = 500


@dataclass(frozen=True)
class Check:
    name: str
    live: float
    new: float
    # New less live, on the same rows. Lower is better.
    difference: Estimate

    @property
    def passed(self) -> bool:
        return self.difference.low <= MARGINS[self.name]

    def __str__(self) -> str:
        return (
            f"{self.name}: {self.new:.4f} against the live model's {self.live:.4f}, a difference "
            f"of {self.difference.low:+.4f} to {self.difference.high:+.4f}: "
            f"{'no worse' if self.passed else 'worse'}"
        )


def compare_with_live(
    new: Model, live: Model, rows: pl.DataFrame, settings: Settings
) -> list[Check]:
    """One check for each of MARGINS, or none if the rows cannot settle them all."""
    for model in (new, live):
        # Only the media types that both know are judged, so that the two share their luck.
        auction = model.manifest.auction
        promised, _ = probe_table(Pricer(settings, {auction: model}), rows, auction, [0.0])
        rows = rows.filter(~np.isnan(promised[:, 0]))
    if rows.height < FEWEST_ROWS:
        return []
    checks = []
    figures = (_figures(evaluate(model, rows, settings)) for model in (new, live))
    for name, ours, theirs in zip(MARGINS, *figures, strict=True):
        if not (ours and theirs and (difference := ours.minus(theirs))):
            return []
        checks.append(Check(name, theirs.value, ours.value, difference))
    return checks


def _figures(found: Evaluation) -> tuple[Estimate | None, Estimate | None]:
    return found.fair_log_loss, found.calibration.error if found.calibration else None
