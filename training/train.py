"""From a log to a published model."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from floorcast.atomic import draft_in
from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.model_store.manifest import Curve
from floorcast.model_store.model import Model, load_model
from floorcast.model_store.versions import publish
from floorcast.progress import Progress, counted, no_progress
from floorcast.settings import Settings
from floorcast.training.catalogue import ModelSpec, model_spec
from floorcast.training.checkpoint import Checkpoint
from floorcast.training.data.build import build_dataset
from floorcast.training.data.dataset import Dataset
from floorcast.training.distributed.worker_group import SINGLE_WORKER, WorkerGroup
from floorcast.training.export import export
from floorcast.training.loop import Fit, fit
from floorcast.training.models.network import Network
from floorcast.training.scratch import remove_abandoned, scratch_folder
from floorcast.training.warm_start import inherit, last_model


@dataclass(frozen=True)
class Trained:
    model: Model
    epochs: int
    # The log had no unsold rows, and was read as cut off at its floors.
    wins_only: bool
    resumed: bool = False
    on_gpu: bool = False

    def summary(self) -> list[str]:
        """What a user should know about the model."""
        manifest = self.model.manifest
        low, high = manifest.supported_range
        lines = [
            f"{manifest.model}, from {manifest.rows:,} rows; best at epoch {self.epochs}, with a "
            f"loss of {manifest.validation_loss:.4f} on the latest rows",
            f"The log supports floors from {low:g} to {high:g} {manifest.currency}.",
        ]
        if self.resumed:
            lines.append("It resumed from the checkpoint of an interrupted run.")
        if self.on_gpu:
            lines.append("It was trained on a GPU.")
        if low == high:
            lines.append(
                "Its floors never varied, so the model cannot move them. Serve with the explore "
                "arm on, report the outcomes and train again."
            )
        if self.wins_only:
            lines.append(
                "It has almost no unsold rows, so it was read as a log of wins alone. Failure "
                "rates near its lowest floors are estimates: log unsold impressions too."
            )
        if manifest.auction is Auction.FIRST and manifest.supports_revenue:
            lines.append(
                "Bidders raise their bids to meet floors, so the revenue objective moves them."
                if Curve.REVENUE in manifest.curves
                else "Bidders show no response to floors, so only a risk will move them."
            )
        return lines


def train(
    log: Iterable[pl.DataFrame],
    auction: Auction,
    models: Path,
    settings: Settings,
    model: str = "landscape",
    seed: int = 0,
    progress: Progress = no_progress,
    warm_start: bool = False,
) -> Trained:
    """Train on the chunks of a log, and publish the model as the next version in `models`."""
    return TrainingRun(auction, models, settings, model, seed, progress, warm_start).lead(log)


@dataclass(frozen=True)
class TrainingRun:
    """A training run, as one worker of a group sees it. Alone, a worker is the chief."""

    auction: Auction
    models: Path
    settings: Settings
    model: str = "landscape"
    seed: int = 0
    progress: Progress = no_progress
    warm_start: bool = False
    workers: WorkerGroup = SINGLE_WORKER

    def lead(self, log: Iterable[pl.DataFrame]) -> Trained:
        """The chief's part: train, export and publish."""
        with self.draft(log) as trained:
            published = self.publish(trained)
        self.workers.gather("done")
        return published

    def follow(self, log: Iterable[pl.DataFrame]) -> None:
        """Any other worker's part. It stays to the end, so that all fail if the chief does."""
        with self._fitted(log):
            self.workers.gather("done")

    @contextmanager
    def draft(self, log: Iterable[pl.DataFrame]) -> Iterator[Trained]:
        """A whole version in a hidden folder, which is removed unless the block publishes it."""
        with self._fitted(log) as (fitted, name, data, checkpoints), draft_in(self.models) as draft:
            self.progress("Exporting", 0, None)
            export(fitted, name, data, self.settings.currency, draft)
            model = load_model(draft, self.auction)  # Nothing is published that would not load.
            resumed = any(each.was_loaded for each in checkpoints)
            on_gpu = "GPU" in fitted.network.table.device
            yield Trained(model, fitted.epochs, data.wins_only, resumed, on_gpu)

    def publish(self, trained: Trained) -> Trained:
        folder = publish(trained.model.folder, self.models, self.auction)
        return replace(trained, model=replace(trained.model, folder=folder))

    @contextmanager
    def _fitted(
        self, log: Iterable[pl.DataFrame]
    ) -> Iterator[tuple[Fit, str, Dataset, list[Checkpoint]]]:
        settings, workers = self.settings.train, self.workers
        spec = model_spec(self.model, self.auction, settings)
        start = (
            last_model(self.models, self.auction, self.settings, spec) if self.warm_start else None
        )
        limits = settings.min_count, settings.max_values
        inputs = [self.auction, spec.name, spec.options.model_dump_json(), self.seed, *limits]
        inputs.append(start and start.fingerprint)
        if any(other != inputs for other in workers.gather(inputs)):
            raise FloorcastError("the workers differ in their options, settings or last model")
        if workers.is_chief:
            self.models.mkdir(parents=True, exist_ok=True)
            remove_abandoned(self.models)
        with scratch_folder(settings.scratch_dir) as scratch:
            familiar = start.vocabulary.keys if start else None
            chunks = counted(log, self.progress, "Reading")
            data = build_dataset(chunks, settings, scratch, self.seed, workers, familiar)
            checkpoints = [
                Checkpoint(
                    self.models, [*inputs, data.digest, n], settings.checkpoint_seconds, workers
                )
                for n in range(2)
            ]
            fitted = fit_model(
                spec, data, self.auction, self.seed, self.progress, checkpoints, start
            )
            yield fitted, spec.name, data, checkpoints
        for each in checkpoints:
            each.remove()


def fit_model(
    spec: ModelSpec,
    data: Dataset,
    auction: Auction,
    seed: int,
    progress: Progress = no_progress,
    checkpoints: Sequence[Checkpoint | None] = (None, None),
    start: Model | None = None,
) -> Fit:
    """There is a checkpoint for the first network, and one for its successor."""
    rng = np.random.default_rng(seed)

    def learn(network: Network, checkpoint: Checkpoint | None) -> Fit:
        if start:
            inherit(network, data.vocabulary, start)
        return fit(network, data, rng, progress, checkpoint, warm=start is not None)

    fitted = learn(spec.network(data, auction, spec.options, rng), checkpoints[0])
    successor = fitted.network.successor(data, rng)
    if not all(data.workers.gather(successor is not None)) or successor is None:
        return fitted
    refitted = learn(successor, checkpoints[1])
    return refitted if successor.is_convincing() else fitted
