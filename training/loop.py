"""The training loop that every model shares."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl
import tensorflow as tf

from floorcast.errors import ModelError
from floorcast.pricing.manifest import Curve
from floorcast.training.calibration import Calibration, calibrate
from floorcast.training.dataset import Dataset
from floorcast.training.network import Network
from floorcast.training.optimizer import Optimizer

Progress = Callable[[str, float, float | None], None]

# By default a run sees at most this many rows, unless one epoch is more.
ROW_BUDGET = 6_000_000
MAX_EPOCHS = 60
# An epoch must beat the best validation loss by this much to reset the patience.
LEAST_GAIN = 5e-4
VALIDATION_BATCH = 8192


@dataclass(frozen=True)
class Fit:
    network: Network
    calibration: Calibration
    validation_loss: float
    epochs: int
    rows_seen: int

    def curves(self, ids: tf.Tensor) -> tf.Tensor:
        curves = self.network.predict(self.network.embed(ids))
        if Curve.REVENUE not in self.network.curves:
            return self.calibration(curves)
        top, revenue = tf.split(curves, 2, axis=1)
        return tf.concat([self.calibration(top), revenue], axis=1)


def fit(network: Network, data: Dataset, rng: np.random.Generator, progress: Progress) -> Fit:
    """Train until the latest rows stop improving, then learn from those rows too."""
    options = network.options
    trainer = Trainer(network, data, rng, progress)
    optimizer = trainer.optimizer
    max_epochs = options.max_epochs or int(np.clip(ROW_BUDGET // data.rows, 1, MAX_EPOCHS))
    best_loss, best_state, best_epoch, stale = np.inf, None, 0, 0
    for epoch in range(1, max_epochs + 1):
        trainer.learn(data.windows(rng), f"Epoch {epoch}", data.training_rows)
        optimizer.swap_average()
        loss = mean_loss(network, data, data.held_out)
        optimizer.swap_average()
        stale = 0 if loss < best_loss - LEAST_GAIN else stale + 1
        if loss < best_loss:
            best_loss, best_epoch = loss, epoch
            best_state = [each.numpy() for each in optimizer.variables]
        if stale >= options.patience:
            break
    if best_state is None:
        raise ModelError("training diverged; lower the model's learning_rate in the settings")
    for each, value in zip(optimizer.variables, best_state, strict=True):
        each.assign(value)

    optimizer.swap_average()
    slope = calibrate(network, data, data.held_out).slope
    optimizer.swap_average()
    # The latest rows say most about tomorrow. Older ones are mixed in so that none is forgotten.
    last_window = pl.concat([next(data.windows(rng)), data.held_out])
    trainer.learn([last_window], "Latest rows", last_window.height)
    optimizer.swap_average()
    # Only unseen rows show overconfidence. But their level is a few hours', so it is fitted anew.
    calibration = calibrate(network, data, data.sample, slope)
    return Fit(network, calibration, best_loss, best_epoch, trainer.rows_seen)


class Trainer:
    """Shuffles rows into batches and hands them to the optimizer."""

    def __init__(
        self, network: Network, data: Dataset, rng: np.random.Generator, progress: Progress
    ) -> None:
        self._network, self._data, self._rng, self._progress = network, data, rng, progress
        self.optimizer = Optimizer(network, data.counts)
        suited = 2 ** int(np.clip(np.log2(data.rows / 200), 6, 11))
        self._batch = min(network.options.batch_size or suited, data.training_rows)
        epoch_steps = data.training_rows // self._batch
        self._steps_at_once = int(np.clip(epoch_steps // 12, 1, 32))
        self._averaged_steps = min(epoch_steps / 2, 1000)
        self.rows_seen = 0

    def learn(self, windows: Iterable[pl.DataFrame], stage: str, total: int) -> None:
        start = self.rows_seen
        for rows in windows:
            ids, labels = self._data.ids(rows), self._network.labels(rows)
            order = self._rng.permutation(rows.height)[rows.height % self._batch :]
            batches = order.reshape(-1, self._batch)
            for first in range(0, len(batches), self._steps_at_once):
                chosen = batches[first : first + self._steps_at_once]
                self._run(ids[chosen], {name: each[chosen] for name, each in labels.items()})
                self._progress(stage, self.rows_seen - start, total)

    def _run(self, ids: np.ndarray, labels: dict[str, np.ndarray]) -> None:
        steps, batch, columns = ids.shape
        dropped = self._rng.random(ids.shape, np.float32) < self._network.options.field_dropout
        ids = np.where(dropped, np.arange(columns, dtype=np.int32), ids)
        # Early on, the average forgets quickly, since the first weights are the worst.
        memory = min(self._averaged_steps, self.rows_seen / batch / 3)
        self.optimizer.run(ids, labels, memory / (memory + steps))
        self.rows_seen += steps * batch


def mean_loss(network: Network, data: Dataset, rows: pl.DataFrame) -> float:
    total = 0.0
    for batch in rows.iter_slices(VALIDATION_BATCH):
        labels = tf.nest.map_structure(tf.constant, network.labels(batch))
        total += float(network.loss(network.embed(data.ids(batch)), labels)) * batch.height
    return total / rows.height
