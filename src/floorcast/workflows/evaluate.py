"""Scores a trained model on a later log."""

from collections.abc import Callable, Iterable
from pathlib import Path

import polars as pl

from floorcast.auction import Auction
from floorcast.errors import FloorcastError, ModelError
from floorcast.evaluation.results import Evaluation
from floorcast.evaluation.scorecard import Scorecard
from floorcast.model_store.model import Model, load_latest
from floorcast.model_store.versions import require_models_folder
from floorcast.settings import Settings


def model_to_evaluate(
    models: Path, auction: Auction, settings: Settings, on_skip: Callable[[ModelError], None]
) -> Model:
    """The version that a gateway on this folder would serve."""
    require_models_folder(models)
    model = load_latest(models, auction, settings, on_skip)
    if model is None:
        raise FloorcastError(f"{models}: there is no {auction}-price model here; train one first")
    return model


def evaluate(
    model: Model, log: pl.DataFrame | Iterable[pl.DataFrame], settings: Settings
) -> Evaluation:
    """Score a model on a log, or on its chunks, with prices in the currency of the settings."""
    scorecard = Scorecard(model, settings)
    for chunk in [log] if isinstance(log, pl.DataFrame) else log:
        scorecard.add(chunk)
    return scorecard.result()
