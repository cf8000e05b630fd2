"""The loss against control that the live model's raised floors were expected to show."""

import numpy as np
import polars as pl

from floorcast.analysis.settled.holdout import CellHours
from floorcast.climbing.cells import cells_of
from floorcast.model_store.climb import Climb
from floorcast.model_store.pause import Site

# The expectation comes from a sample of control's bids, so a loss may be this much larger.
SLACK = 1.3
# Cells are weighted by their revenue in this many of the latest hours.
WEIGHED_HOURS = 7 * 24
# No raise is meant to cost more than this at once.
LARGEST = 0.5


class ExpectedLoss:
    def __init__(self, climb: Climb | None, hours: CellHours, budget: float) -> None:
        self._places = pl.DataFrame()
        if (
            climb
            and hours.last is not None
            and climb.floors.steps.any() | climb.cells.expected_losses.any()
        ):
            places = hours.sums(hours.last - WEIGHED_HOURS, hours.last)
            losses = (
                SLACK * climb.cells.expected_losses + budget * climb.floors.steps.any(axis=1) / 2
            )
            self._places = places.with_columns(loss=losses[cells_of(places, climb.cells)])

    def of(self, site: Site | None = None) -> float:
        """As a share of the revenue of a site, or of all."""
        places = self._places
        if places.height and site:
            places = places.filter(pl.col(site.column) == site.value)
        if not (places.height and places["capped"].sum()):
            return 0.0
        return min(float(np.average(places["loss"], weights=places["capped"])), LARGEST)
