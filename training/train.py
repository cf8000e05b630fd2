"""From a log to a published model."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from floorcast.auctions.kind import Auction
from floorcast.pricing.manifest import Curve
from floorcast.pricing.store import Model, load_model, publish
from floorcast.settings import Settings
from floorcast.storage.atomic import draft_in
from floorcast.training.catalogue import Recipe, recipe_for
from floorcast.training.dataset import Dataset, gather
from floorcast.training.export import export
from floorcast.training.loop import Fit, Progress, fit


@dataclass(frozen=True)
class Trained:
    model: Model
    epochs: int
    # The log had no unsold rows, and was read as cut off at its floors.
    wins_only: bool

    def summary(self) -> list[str]:
        """What a user should know about the model."""
        manifest = self.model.manifest
        low, high = manifest.supported_range
        lines = [
            f"{manifest.model}, from {manifest.rows:,} rows; best at epoch {self.epochs}, with a "
            f"loss of {manifest.validation_loss:.4f} on the latest rows",
            f"The log supports floors from {low:g} to {high:g} {manifest.currency}.",
        ]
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


def no_progress(stage: str, done: float, total: float | None) -> None:
    pass


def train(
    log: Iterable[pl.DataFrame],
    auction: Auction,
    models: Path,
    settings: Settings,
    model: str = "landscape",
    seed: int = 0,
    progress: Progress = no_progress,
) -> Trained:
    """Train on the chunks of a log, and publish the model as the next version in `models`."""
    recipe = recipe_for(model, auction, settings.train)
    with tempfile.TemporaryDirectory("-floorcast", dir=settings.train.scratch_dir) as scratch:
        data = gather(_counted(log, progress), settings.train, Path(scratch), seed)
        with draft_in(models) as draft:
            fitted = fit_recipe(recipe, data, auction, seed, progress)
            progress("Exporting", 0, None)
            export(fitted, recipe.name, data, settings.currency, draft)
            load_model(draft, auction)  # Nothing is published that would not load.
            folder = publish(draft, models, auction)
    return Trained(load_model(folder, auction), fitted.epochs, data.wins_only)


def fit_recipe(
    recipe: Recipe, data: Dataset, auction: Auction, seed: int, progress: Progress = no_progress
) -> Fit:
    rng = np.random.default_rng(seed)
    fitted = fit(recipe.network(data, auction, recipe.options, rng), data, rng, progress)
    successor = fitted.network.successor(data, rng)
    if successor is None:
        return fitted
    refitted = fit(successor, data, rng, progress)
    return refitted if successor.is_convincing() else fitted


def _counted(log: Iterable[pl.DataFrame], progress: Progress) -> Iterable[pl.DataFrame]:
    rows = 0
    for chunk in log:
        rows += chunk.height
        progress("Reading", rows, None)
        yield chunk
