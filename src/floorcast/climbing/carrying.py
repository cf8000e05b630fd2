"""Carries a climb on from the live model to the next."""

from dataclasses import replace

import numpy as np

from floorcast.climbing.advance import advance
from floorcast.climbing.network import NetworkView
from floorcast.climbing.trials import Trials
from floorcast.model_store.model import Model
from floorcast.settings import Settings


class Carrier:
    """Give its `trials` the log, and then give `climbed` the model that is to serve next."""

    def __init__(self, live: Model | None, settings: Settings, scheduled: bool) -> None:
        # A climb's price levels are in its model's currency.
        same_currency = live is not None and live.manifest.currency == settings.currency
        self.last = live.climb if live and same_currency else None
        self._settings, self._scheduled = settings, scheduled
        self.trials = Trials(float(self.last.round.began) if self.last else np.nan)

    def climbed(self, model: Model) -> Model:
        auction, network = model.manifest.auction, NetworkView(model)
        climb = advance(self.last, self.trials, auction, self._settings, network, self._scheduled)
        return replace(model, climb=climb)
