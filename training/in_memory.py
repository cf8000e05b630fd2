"""Serves a trained network from this process, to measure its revenue curve, or to compare it."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import tensorflow as tf

from floorcast.model_store.bidders import BidderModel, Evidence
from floorcast.model_store.engine import Curves, Ids, TimeRemaining
from floorcast.model_store.manifest import Manifest
from floorcast.model_store.model import Model
from floorcast.training.bidders import traits_of
from floorcast.training.catalogue import ModelSpec
from floorcast.training.data.dataset import Dataset
from floorcast.training.loop import Fit
from floorcast.training.models.bidders import BidderNetwork
from floorcast.training.revenue_curve import measure_revenue, revenue_factor

BATCH_ROWS = 2048


class NetworkEngine:
    def __init__(self, run: Callable[[tf.Tensor], tf.Tensor]) -> None:
        self._run = tf.function(run, jit_compile=True, autograph=False)

    def curves(self, ids: Ids, time_remaining: TimeRemaining | None = None) -> Curves:
        # One size of batch is compiled once.
        padded = np.pad(ids, [(0, -len(ids) % BATCH_ROWS), (0, 0)])
        batches = padded.reshape(-1, BATCH_ROWS, ids.shape[1])
        return np.concatenate([self._run(batch) for batch in batches])[: len(ids)]


def model_in_memory(
    fit: Fit, spec: ModelSpec, data: Dataset, currency: str, bidders: BidderNetwork | None = None
) -> Model:
    manifest = _manifest_of(fit, spec, data, currency)
    model = Model(Path("unpublished"), manifest, data.vocabulary, NetworkEngine(fit.curves))
    if bidders:
        learned = BidderModel(traits_of(bidders, data), NetworkEngine(bidders.output))
        factor = revenue_factor(replace(model, bidders=learned), learned, data)
        traits = learned.traits._replace(revenue_factor=np.array(factor))
        lifts = manifest.lifts_bids or Evidence.RESPONDS in traits.evidence
        manifest = manifest.model_copy(update={"lifts_bids": lifts})
        model = replace(model, manifest=manifest, bidders=replace(learned, traits=traits))
    return replace(model, revenue_curve=measure_revenue(model, data))


def _manifest_of(fit: Fit, spec: ModelSpec, data: Dataset, currency: str) -> Manifest:
    network = fit.network
    return Manifest(
        model=spec.name,
        auction=network.auction,
        currency=currency,
        demand=data.demand,
        columns=data.vocabulary.columns,
        curves=network.curves,
        supports_revenue=network.supports_revenue,
        lifts_bids=network.lifts_bids,
        ticks=network.grid.ticks.tolist(),
        ticks_per_unit=network.grid.ticks_per_unit,
        smooth_log_prices=network.grid.smooth_log_prices.tolist(),
        supported_range=network.supported_range,
        media_types=data.media_types,
        trained_at=datetime.now(UTC),
        rows=data.rows,
        latest_row=data.latest_row,
        validation_loss=fit.validation_loss,
        hyperparameters=network.options.model_dump(),
        given_hyperparameters=spec.given,
    )
