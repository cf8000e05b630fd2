"""The training loop that every model shares."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import polars as pl
import tensorflow as tf

from floorcast.errors import ModelError
from floorcast.logs.chunks import one_ahead
from floorcast.progress import Progress
from floorcast.training.calibration import CalibrationMap, calibrate
from floorcast.training.checkpoint import Checkpoint
from floorcast.training.data.dataset import HASHES, Dataset
from floorcast.training.distributed.worker_group import Arrays, assign, values_of
from floorcast.training.models.network import Labels, Network
from floorcast.training.optimizer import Optimizer

# By default a run sees at most this many rows, unless one epoch is more.
ROW_BUDGET = 6_000_000
MAX_EPOCHS = 60
# An epoch must beat the best validation loss by this much to reset the patience.
LEAST_GAIN = 5e-4
VALIDATION_BATCH = 8192
RECENT_PASSES, FEWEST_RECENT_ROWS = 2, 2000
CLEAR_GAIN = 10 * LEAST_GAIN


@dataclass(frozen=True)
class Fit:
    network: Network
    calibration: CalibrationMap
    validation_loss: float
    epochs: int
    rows_seen: int

    def curves(self, ids: tf.Tensor) -> tf.Tensor:
        curves = self.network.predict(self.network.embed(ids))
        # Only the failure rate was calibrated. The same map would fatten the second bid's tail.
        top, *others = tf.split(curves, len(self.network.curves), axis=1)
        return tf.concat([self.calibration(top), *others], axis=1)


@dataclass
class Position:
    """How far a worker has come. With the optimizer's variables, it is all that resuming needs."""

    epoch: int = 0
    # The windows that are left of this epoch.
    windows: list[list[int]] = field(default_factory=list)
    rows_seen: int = 0
    rows_before_epoch: int = 0
    best_loss: float = np.inf
    best_epoch: int = 0
    stale: int = 0
    rng: Mapping[str, Any] = field(default_factory=dict)


def fit(
    network: Network,
    data: Dataset,
    rng: np.random.Generator,
    progress: Progress,
    checkpoint: Checkpoint | None = None,
    warm: bool = False,
) -> Fit:
    """Train until the latest rows stop improving, then learn from those rows too."""
    options, workers = network.options, data.workers
    trainer = Trainer(network, data, rng, progress, warm)
    optimizer, at = trainer.optimizer, trainer.position
    best_state: Arrays = []
    if checkpoint and (saved := checkpoint.load()):
        at = trainer.position = Position(**saved.position)
        rng.bit_generator.state = at.rng
        count = len(optimizer.variables)
        assign(optimizer.variables, saved.arrays[:count])
        best_state = saved.arrays[count:]
    workers.average(optimizer.variables, weight=workers.is_chief)

    max_epochs = options.max_epochs or int(np.clip(ROW_BUDGET // data.rows, 1, MAX_EPOCHS))

    def save_if_due() -> None:
        if checkpoint and checkpoint.is_due():
            at.rng = rng.bit_generator.state
            checkpoint.save(asdict(at), values_of(optimizer.variables) + best_state)

    while at.windows or (at.epoch < max_epochs and at.stale < options.patience):
        if not at.windows:
            at.epoch, at.windows, at.rows_before_epoch = at.epoch + 1, data.deal(rng), at.rows_seen
        total = data.training_rows // workers.size
        for _ in trainer.learning(map(data.read, list(at.windows)), f"Epoch {at.epoch}", total):
            at.windows.pop(0)
            if at.windows:
                save_if_due()
        optimizer.swap_average()
        loss = mean_loss(network, data, data.held_out)
        optimizer.swap_average()
        at.stale = 0 if loss < at.best_loss - LEAST_GAIN else at.stale + 1
        if loss < at.best_loss:
            at.best_loss, at.best_epoch = loss, at.epoch
            best_state = values_of(optimizer.variables)
        save_if_due()
    if not best_state:
        raise ModelError("training diverged; lower the model's learning_rate in the settings")
    assign(optimizer.variables, best_state)

    optimizer.swap_average()
    slope = calibrate(network, data, data.held_out).slope
    optimizer.swap_average()
    moving = trainer.has_market_moved()
    # The latest rows say most about tomorrow. Older ones are mixed in so that none is forgotten.
    last_window = pl.concat([next(data.windows(rng)), workers.part_of(data.held_out)])
    at.rows_before_epoch = at.rows_seen
    trainer.learn([last_window], "Latest rows", last_window.height)
    latest = data.recent(with_held_out=True) if moving else data.sample
    if moving:
        trainer.follow(latest)
    optimizer.swap_average()
    # Only unseen rows show overconfidence. But their level is a few hours', so it is fitted anew.
    calibration = calibrate(network, data, latest, slope)
    return Fit(network, calibration, at.best_loss, at.best_epoch, sum(workers.gather(at.rows_seen)))


class Trainer:
    """Shuffles rows into batches and hands them to the optimizer."""

    def __init__(
        self,
        network: Network,
        data: Dataset,
        rng: np.random.Generator,
        progress: Progress,
        warm: bool = False,
    ) -> None:
        self._network, self._data, self._rng, self._progress = network, data, rng, progress
        self.optimizer, self.position = Optimizer(network, data.counts, warm), Position()
        rows, training_rows = data.rows / data.workers.size, data.training_rows // data.workers.size
        suited = 2 ** int(np.clip(np.log2(rows / 200), 6, 11))
        self._batch = min(network.options.batch_size or suited, training_rows)
        epoch_steps = training_rows // self._batch
        self._steps_at_once = int(np.clip(epoch_steps // 12, 1, 32))
        self._averaged_steps = min(epoch_steps / 2, 1000)
        self._runs_in_a_round = int(np.clip(epoch_steps // (32 * 50), 1, 4))

    @property
    def rows_seen(self) -> int:
        return self.position.rows_seen

    def learn(self, windows: Iterable[pl.DataFrame], stage: str, total: int) -> None:
        for _ in self.learning(windows, stage, total):
            pass

    def learning(self, windows: Iterable[pl.DataFrame], stage: str, total: int) -> Iterator[None]:
        """Stops after each window. The next one is read and encoded while this one is learned."""
        encoded = ((self._data.ids(rows), rows.drop(HASHES)) for rows in windows)
        for ids, rows in one_ahead(encoded):
            self._learn(ids, self._network.labels(rows) if rows.height else {}, stage, total)
            yield

    def has_market_moved(self) -> bool:
        """Whether recent rows teach clearly more about the held-out ones than any rows do."""
        data, optimizer = self._data, self.optimizer
        if (recent := data.recent(with_held_out=False)).height < FEWEST_RECENT_ROWS:
            return False
        earlier = data.sample.filter(pl.col("timestamp") <= recent["timestamp"][-1])
        losses = []
        for rows in (earlier.head(recent.height), recent):
            before = values_of(optimizer.variables), self._rng.bit_generator.state, self.rows_seen
            self.follow(rows)
            optimizer.swap_average()
            losses.append(mean_loss(self._network, data, data.held_out))
            values, self._rng.bit_generator.state, self.position.rows_seen = before
            assign(optimizer.variables, values)
        return losses[0] - losses[1] > CLEAR_GAIN

    def follow(self, recent: pl.DataFrame) -> None:
        own = self._data.workers.part_of(recent)
        self.position.rows_before_epoch = self.rows_seen
        self.learn([own] * RECENT_PASSES, "Recent rows", RECENT_PASSES * own.height)

    def _learn(self, ids: np.ndarray, labels: Labels, stage: str, total: int) -> None:
        """Workers take as many rounds, however many rows each has, and end with the same state."""
        workers, at, steps = self._data.workers, self.position, self._steps_at_once
        order = self._rng.permutation(len(ids))[len(ids) % self._batch :]
        batches = order.reshape(-1, self._batch)
        firsts = np.arange(0, len(batches), steps)
        rounds = max(1, *workers.gather(-(-len(firsts) // self._runs_in_a_round)))
        for runs in np.array_split(firsts, rounds):
            with workers.merging(self.optimizer.stepped(), weight=len(runs)):
                for first in runs:
                    chosen = batches[first : first + steps]
                    self._run(ids[chosen], {name: each[chosen] for name, each in labels.items()})
                    self._progress(stage, at.rows_seen - at.rows_before_epoch, total)
        workers.average(self.optimizer.variables, weight=len(batches))

    def _run(self, ids: np.ndarray, labels: Labels) -> None:
        steps, batch, columns = ids.shape
        dropped = self._rng.random(ids.shape, np.float32) < self._network.options.field_dropout
        ids = np.where(dropped, np.arange(columns, dtype=np.int32), ids)
        # Early on, the average forgets quickly, since the first weights are the worst.
        memory = min(self._averaged_steps, self.position.rows_seen / batch / 3)
        self.optimizer.run(ids, labels, memory / (memory + steps))
        self.position.rows_seen += steps * batch


def mean_loss(network: Network, data: Dataset, rows: pl.DataFrame) -> float:
    """The same figure on every worker, so that all stop together."""
    total = 0.0
    for batch in data.workers.part_of(rows).iter_slices(VALIDATION_BATCH):
        labels = tf.nest.map_structure(tf.constant, network.labels(batch))
        total += float(network.loss(network.embed(data.ids(batch)), labels)) * batch.height
    return float(sum(data.workers.gather(total))) / rows.height
