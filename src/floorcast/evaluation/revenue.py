"""Replays second-price auctions under the model's floors and under plainer ones."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from floorcast.arrays import Floats
from floorcast.auction import Auction, revenue, settle
from floorcast.evaluation.bids import Bids
from floorcast.evaluation.floor_change import FloorChange
from floorcast.evaluation.sums import PRICES, Jackknifed, Mean, Sums, price_cells, ratio


@dataclass
class Revenue:
    """The mean for each impression, with the header bid of unsold ones. None if not identified."""

    model: Jackknifed | None = None
    # The model's floor or the logged one, whichever is higher. A log shows this more often.
    model_raising_only: Jackknifed | None = None
    logged_floors: Jackknifed | None = None
    no_floor: Jackknifed | None = None
    # Chosen with hindsight, on these same rows.
    best_single_floor: Jackknifed | None = None
    single_floor: float | None = None
    # What the model expected its floors to earn.
    promised: Jackknifed | None = None
    # The floors that the settings give, against `current_floor`. It alone serves first price too.
    against_current: FloorChange | None = None


class RevenueTally:
    def __init__(self) -> None:
        self._means: defaultdict[str, Mean] = defaultdict(Mean)
        # How revenue, and the count of sales at the floor, change as one floor passes each price.
        self._steps, self._at_floor, self._rows = (
            Sums(len(PRICES) + 1),
            Sums(len(PRICES) + 1),
            Sums(),
        )

    def add_baselines(self, bids: Bids) -> None:
        logged = np.where(bids.has_outcome, revenue(bids.sold, bids.price, bids.header), np.nan)
        unfloored = bids.earnings(Auction.SECOND, 0.0)
        self._means["logged_floors"].add(bids.group, logged)
        self._means["no_floor"].add(bids.group, unfloored)
        # A rising floor first changes nothing, then is the price, and then fails.
        sold, price = settle(Auction.SECOND, 0.0, bids.top, bids.second, bids.soft_floor)
        binds, fails = price_cells(price) + 1, price_cells(np.nan_to_num(bids.top)) + 1
        self._rows.add(bids.group)
        self._steps.add(bids.group, unfloored)
        self._steps.add(bids.group, -price, binds)
        self._steps.add(bids.group, bids.header * sold, fails)
        self._at_floor.add(bids.group, sold, np.minimum(binds, fails))
        self._at_floor.add(bids.group, -1.0 * sold, fails)

    def add_model(self, bids: Bids, floors: Floats, soft_floors: Floats, promised: Floats) -> None:
        raised = np.maximum(floors, bids.floor)
        for name, earned in {
            "model": bids.earnings(Auction.SECOND, floors, soft_floors),
            "raised": np.where(
                bids.has_outcome, bids.earnings(Auction.SECOND, raised, soft_floors), np.nan
            ),
            "promised": promised,
        }.items():
            self._means[name].add(bids.group, earned)

    def result(self) -> Revenue:
        steps, at_floor = (
            each.by_cell().cumsum(1)[:, :-1] for each in (self._steps, self._at_floor)
        )
        earned = steps + PRICES * at_floor
        best = int(earned[0].argmax())
        single = ratio(earned[:, best], self._rows.total())
        model, raised, logged, no_floor, promised = (
            self._means[name].result()
            for name in ("model", "raised", "logged_floors", "no_floor", "promised")
        )
        floor = float(PRICES[best]) if single else None
        return Revenue(model, raised, logged, no_floor, single, floor, promised)
