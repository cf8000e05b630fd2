"""From a log to a published model."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from floorcast.atomic import draft_in
from floorcast.auction import Auction
from floorcast.climbing.carrying import Carrier
from floorcast.climbing.summary import climb_summary
from floorcast.errors import FloorcastError, ModelError
from floorcast.model_store.bidders import BidderModel, Evidence
from floorcast.model_store.model import Model, load_latest, load_model
from floorcast.model_store.versions import publish
from floorcast.progress import Progress, counted, no_progress
from floorcast.scratch import scratch_folder
from floorcast.settings import Settings
from floorcast.training.bidders import fit_bidders
from floorcast.training.catalogue import ModelSpec, model_spec
from floorcast.training.checkpoint import Checkpoint
from floorcast.training.data.build import build_dataset
from floorcast.training.data.dataset import Dataset
from floorcast.training.distributed.worker_group import SINGLE_WORKER, WorkerGroup
from floorcast.training.export import export
from floorcast.training.in_memory import model_in_memory
from floorcast.training.loop import Fit, fit
from floorcast.training.models.bidders import FEWEST_BIDS, BidderNetwork
from floorcast.training.scratch import remove_abandoned
from floorcast.training.warm_start import inherit, last_model


@dataclass(frozen=True)
class Trained:
    model: Model
    epochs: int
    # The log had no unsold rows, and was read as cut off at its floors.
    wins_only: bool
    resumed: bool = False
    on_gpu: bool = False
    # Explored rows that say what their floor was drawn around, and those that do not.
    explored_rows: int = 0
    uncentred_rows: int = 0
    had_bids: bool = False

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
            lines += self._on_revenue()
        if self.model.bidders:
            lines += _on_bidders(self.model.bidders)
        elif self.had_bids and manifest.auction is Auction.FIRST:
            lines.append(
                "It learned no bidder, since it was read as a log of wins alone."
                if self.wins_only
                else f"It learned no bidder. That takes the landscape model, {FEWEST_BIDS} bids "
                "from each, and an entry too for each auction in which it was asked and made none."
            )
        return lines + climb_summary(self.model)

    def _on_revenue(self) -> list[str]:
        if self.model.revenue_curve:
            line = (
                f"What floors earn was measured on {self.explored_rows:,} explored rows. The "
                "revenue objective moves a floor, up or down, as far as they show a gain."
            )
        elif self.model.bidders and self.model.bidders.traits.evidence.any():
            line = (
                "The single floor stays your current one: too few of the bidders could be judged "
                "to tell what one floor for all would earn. More explored rows will settle it."
            )
        else:
            line = (
                "Your current floors stay: this log cannot tell what other floors would earn. "
                "That takes hundreds of rows whose arm is explore and whose floors were "
                "drawn at random, unsold ones included."
            )
        lines = [line]
        if self.uncentred_rows:
            lines.append(
                f"{self.uncentred_rows:,} explored rows do not say what their floor was drawn "
                "around. Copy explore_centre from each answer to its outcome, or for Ad Manager "
                "send it as gam.centre_key."
            )
        return lines


def _on_bidders(bidders: BidderModel) -> list[str]:
    findings = {
        Evidence.RESPONDS: "Raise their bids to follow a floor, so each gets its own",
        Evidence.IGNORES: "Do not, so they get the lowest floor that was tried, unless they learn",
        Evidence.TOO_LITTLE: "This log cannot tell, so they start from the single floor",
    }
    groups = {
        text: bidders.traits.names[bidders.traits.evidence == e] for e, text in findings.items()
    }
    return [
        f"It learned {len(bidders.names)} bidders.",
        *(f"{text}: {', '.join(sorted(names))}." for text, names in groups.items() if len(names)),
    ]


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
        carrier = Carrier(self._live(), self.settings, scheduled=False)
        with self.draft(carrier.trials.noted(log), carrier) as trained:
            published = self.publish(trained)
        self.workers.gather("done")
        return published

    def follow(self, log: Iterable[pl.DataFrame]) -> None:
        """Any other worker's part. It stays to the end, so that all fail if the chief does."""
        with self._fitted(log):
            self.workers.gather("done")

    @contextmanager
    def draft(
        self, log: Iterable[pl.DataFrame], carrier: Carrier | None = None
    ) -> Iterator[Trained]:
        """A whole version in a hidden folder, which is removed unless the block publishes it."""
        with (
            self._fitted(log) as (fitted, bidders, spec, data, checkpoint),
            draft_in(self.models) as draft,
        ):
            self.progress("Exporting", 0, None)
            model = model_in_memory(fitted, spec, data, self.settings.currency, bidders)
            export(fitted, bidders, carrier.climbed(model) if carrier else model, data, draft)
            model = load_model(draft, self.auction)  # Nothing is published that would not load.
            resumed = checkpoint.was_loaded
            on_gpu = "GPU" in fitted.network.table.device
            yield Trained(
                model,
                fitted.epochs,
                data.wins_only,
                resumed,
                on_gpu,
                max(data.explored.height, data.drawn_bids.height),
                data.uncentred_rows,
                data.sample["bids"].count() > 0,
            )

    def publish(self, trained: Trained) -> Trained:
        folder = publish(trained.model.folder, self.models, self.auction)
        return replace(trained, model=replace(trained.model, folder=folder))

    def _live(self) -> Model | None:
        """A folder whose models are all damaged must not keep a sound one from being trained."""
        with suppress(ModelError):
            return load_latest(self.models, self.auction, self.settings)
        return None

    @contextmanager
    def _fitted(
        self, log: Iterable[pl.DataFrame]
    ) -> Iterator[tuple[Fit, BidderNetwork | None, ModelSpec, Dataset, Checkpoint]]:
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
            chunks = counted(log, self.progress, "Preparing")
            data = build_dataset(chunks, settings, scratch, self.seed, workers, familiar)
            # The last input is always 0. It keeps the names of format 1.
            checkpoint = Checkpoint(
                self.models, [*inputs, data.digest, 0], settings.checkpoint_seconds, workers
            )
            fitted = fit_model(
                spec, data, self.auction, self.seed, self.progress, checkpoint, start
            )
            bidders = fit_bidders(fitted.network, data, self.seed, self.progress)
            yield fitted, bidders, spec, data, checkpoint
        checkpoint.remove()


def fit_model(
    spec: ModelSpec,
    data: Dataset,
    auction: Auction,
    seed: int,
    progress: Progress = no_progress,
    checkpoint: Checkpoint | None = None,
    start: Model | None = None,
) -> Fit:
    rng = np.random.default_rng(seed)
    network = spec.network(data, auction, spec.options, rng)
    if start:
        inherit(network, data.vocabulary, start)
    fitted = fit(network, data, rng, progress, checkpoint, warm=start is not None)
    network.finish(data)
    return fitted
