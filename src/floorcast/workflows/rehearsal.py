"""Runs floorcast on a simulated market whose bidders learn, a day at a time."""

import copy
from dataclasses import dataclass

import numpy as np
import polars as pl

from floorcast.arrays import Flags, Floats
from floorcast.auction import Auction
from floorcast.climbing.carrying import Carrier
from floorcast.model_store.model import Model
from floorcast.pricing.bidder_table import price_bidders
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.shared_floors import explored_floors
from floorcast.pricing.table import price_table
from floorcast.settings import Settings
from floorcast.settings.policy import HELD_OUT
from floorcast.simulation.learning.market import Day, LearningMarket

ARMS = pl.Series(["model", "control", "explore", HELD_OUT])
# To see what floors earn once bidders have settled, they are held for these days and then these.
SETTLING_DAYS, COUNTED_DAYS = 14, 7


@dataclass
class Rehearsal:
    """It deals requests to arms as a gateway would, without the cost of a call for each."""

    market: LearningMarket
    settings: Settings
    by_bidder: bool

    def floors(self, model: Model | None, day: Day) -> tuple[Floats, Flags]:
        """The model arm's, [impressions, bidders or 1], and which impressions are held out."""
        pricer = Pricer(self.settings, {Auction.FIRST: model})
        answers = price_table(pricer, day.impressions, Auction.FIRST)
        floors = answers.select("recommended_floor").to_numpy(writable=True)
        if self.by_bidder:
            floors = price_bidders(pricer, day.impressions, self.market.names).floors
        return floors, (answers["reason"] == "held_out").to_numpy()

    def run_day(self, model: Model | None) -> pl.DataFrame:
        """The next day's log."""
        day, experiment = self.market.next_day(), self.settings.experiment
        rng = np.random.default_rng([self.market.seed, 3, self.market.day])
        floors, held_out = self.floors(model, day)
        explore = min(
            experiment.explore,
            float(model.climb.round.explore_share) if model and model.climb else 1,
        )
        point = rng.random(len(floors))
        arms = np.select([held_out, point < experiment.control, point > 1 - explore], [3, 1, 2])
        floors[arms == 1] = day.impressions["current_floor"].to_numpy()[arms == 1, None]
        distinct, places = np.unique(floors[arms == 2], return_inverse=True)
        draws = np.array([explored_floors(self.settings, each) for each in distinct]).reshape(-1, 9)
        centres = np.full_like(floors, np.nan)
        centres[arms == 2] = draws[places, 4]
        floors[arms == 2] = draws[places, rng.integers(9, size=places.shape)]
        log = self.market.run(day, floors if self.by_bidder else floors[:, 0], centres)
        return log.drop("^true_.*$").with_columns(
            arm=ARMS.gather(arms), model_version=pl.lit(model and model.version, pl.String)
        )

    def next_model(self, model: Model, week: list[pl.DataFrame]) -> Model:
        """The same network in its next round, as `retrain` gives it when it keeps the network."""
        carrier = Carrier(model, self.settings, scheduled=True)
        for log in week:
            carrier.trials.add(log)
        return carrier.climbed(model)

    def settled_gain(self, model: Model) -> float:
        """What the model's floors would earn against the static ones, if they stayed."""
        earned = []
        for each in (model, None):
            market, days = copy.deepcopy(self.market), []
            for _ in range(SETTLING_DAYS + COUNTED_DAYS):
                day = market.next_day()
                days.append(market.revenue(day, self.floors(each, day)[0]))
            earned.append(sum(days[SETTLING_DAYS:]))
        return earned[0] / earned[1] - 1
