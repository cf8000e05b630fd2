"""A trained model's view of the bidders, as the climb asks for it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from floorcast.arrays import Floats
from floorcast.auction import Auction
from floorcast.climbing.cells import cells_of, mean_by
from floorcast.climbing.rounds import multiples_for
from floorcast.climbing.trials import Trials
from floorcast.model_store.bidders import Evidence
from floorcast.model_store.climb import Climb
from floorcast.model_store.model import Model
from floorcast.pricing.bidder_table import price_bidders
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import price_table
from floorcast.settings import Settings


@dataclass(frozen=True)
class NetworkView:
    model: Model

    @cached_property
    def responses(self) -> dict[str, Evidence]:
        bidders = self.model.bidders
        return (
            dict(zip(bidders.names, map(Evidence, bidders.traits.evidence), strict=True))
            if bidders
            else {}
        )

    def homes(self, climb: Climb, trials: Trials) -> Floats:
        rows, found = (
            trials.impressions.drop_nulls("current_floor"),
            np.full_like(climb.floors.homes, np.nan),
        )
        if rows.is_empty() or not self.model.manifest.supports_revenue:
            return found
        model = replace(self.model, climb=without_trials(climb))
        pricer = Pricer(Settings(currency=model.manifest.currency), {Auction.FIRST: model})
        floors = {0: price_table(pricer, rows, Auction.FIRST)["recommended_floor"].to_numpy()}
        if known := [name for name in self.responses if name in climb.parts.names]:
            parts = map(climb.parts.names.tolist().index, known)
            floors |= dict(zip(parts, price_bidders(pricer, rows, known).floors.T, strict=True))
        cells = cells_of(rows, climb.cells)
        currents = mean_by(cells, rows["current_floor"].to_numpy(), climb.cells)
        for part, own in floors.items():
            found[:, part] = multiples_for(
                mean_by(cells, own, climb.cells), currents, climb.cells.levels
            )
        # A cell with no floor and no price level has no multiples.
        return np.where(((currents > 0) | (climb.cells.levels > 0))[:, None], found, np.nan)


def without_trials(climb: Climb) -> Climb:
    """With no step held, no cell held out and nothing walked back."""
    cells = climb.cells._replace(held_out=climb.cells.held_out & False, kept=climb.cells.kept**0)
    return climb._replace(cells=cells, floors=climb.floors._replace(steps=0 * climb.floors.steps))
