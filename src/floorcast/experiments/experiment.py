"""All that is needed of a log to compare its arms."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from floorcast.experiments.large_sales import LargeSales
from floorcast.experiments.unit_totals import named_arms, total_by_unit
from floorcast.logs.chunks import at_least
from floorcast.logs.completeness import HeldHours, HourlyCounts
from floorcast.logs.reader import read_outcomes
from floorcast.logs.skipped import Skipped
from floorcast.progress import Progress, counted
from floorcast.settings import Settings

CHUNK_ROWS = 100_000


@dataclass(frozen=True)
class Experiment:
    # Their `held` column marks those of the hours that must not be used.
    totals: pl.DataFrame
    held: HeldHours
    large_sales: LargeSales
    # Where the totals are for groups: the auction, arm and hash of the units with the lowest.
    sampled_units: pl.DataFrame | None = None

    def usable(self) -> pl.DataFrame:
        return self.totals.filter(~pl.col("held"))


def read_experiment(
    files: list[Path], settings: Settings, skipped: Skipped, progress: Progress
) -> Experiment:
    hours, large_sales = HourlyCounts(files, skipped), LargeSales()
    log = counted(
        at_least(CHUNK_ROWS, read_outcomes(files, settings, skipped)), progress, "Reading"
    )
    totals = total_by_unit(hours.counting(log), skipped, large_sales, named_arms(settings))
    held = hours.held(for_training=False)
    return Experiment(totals.with_columns(held=held.holds(totals, "period")), held, large_sales)
