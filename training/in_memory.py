"""Serves a trained network from this process, for `compare`, which has no use for its files."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from floorcast.model_store.engine import Curves, Ids, TimeRemaining
from floorcast.model_store.model import Model
from floorcast.training.data.dataset import Dataset
from floorcast.training.export import manifest_of
from floorcast.training.loop import Fit

BATCH_ROWS = 2048


class NetworkEngine:
    def __init__(self, fit: Fit) -> None:
        self._run = tf.function(fit.curves, jit_compile=True, autograph=False)

    def curves(self, ids: Ids, time_remaining: TimeRemaining | None = None) -> Curves:
        # One size of batch is compiled once.
        padded = np.pad(ids, [(0, -len(ids) % BATCH_ROWS), (0, 0)])
        batches = padded.reshape(-1, BATCH_ROWS, ids.shape[1])
        return np.concatenate([self._run(batch) for batch in batches])[: len(ids)]


def model_in_memory(fit: Fit, name: str, data: Dataset, currency: str) -> Model:
    manifest = manifest_of(fit, name, data, currency)
    return Model(Path("unpublished"), manifest, data.vocabulary, NetworkEngine(fit))
