"""The model and the traffic that an export works from. Both must be of the bids that it floors."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import polars as pl

from floorcast.auction import Auction
from floorcast.errors import FloorcastError, ModelError
from floorcast.logs.sample import EvenSample
from floorcast.logs.schema import counts_in, with_absent
from floorcast.model_store.model import Model, load_latest
from floorcast.model_store.versions import require_models_folder
from floorcast.settings import Settings

Demand = Literal["header", "exchange"]

# This gives each of some hundreds of rules many rows to be judged on, and bounds time and memory.
SAMPLE_ROWS = 50_000
# What is wrong with the other demand's log or model, and where to get the right log.
MISMATCH: dict[Demand, tuple[str, str]] = {
    "header": (
        "the exchange's bids, and Prebid floors apply to header bidders",
        "a log from `floorcast import prebid`",
    ),
    "exchange": (
        "header bidders, and the ladder is for the exchange's bids",
        "a log from `floorcast import gam`",
    ),
}
OTHER: dict[Demand, Demand] = {"header": "exchange", "exchange": "header"}


class Traffic(NamedTuple):
    rows: pl.DataFrame
    # How many impressions the logs hold, of which the rows are a sample.
    impressions: int


def model_of(
    demand: Demand, models: Path, auction: Auction, settings: Settings, notes: list[str]
) -> Model | None:
    require_models_folder(models)
    model = load_latest(models, auction, settings, lambda fault: notes.append(f"Skipped {fault}"))
    if model is not None and model.manifest.demand == OTHER[demand]:
        fault, right_log = MISMATCH[demand]
        raise ModelError(f"{model.folder}: this is a model of {fault}; train one on {right_log}")
    return model


def sample_of(demand: Demand, log: Iterable[pl.DataFrame], columns: Sequence[str]) -> Traffic:
    sample, impressions = EvenSample(SAMPLE_ROWS), 0
    for chunk in log:
        if "demand" in chunk and (chunk["demand"] == OTHER[demand]).any():
            fault, right_log = MISMATCH[demand]
            raise FloorcastError(f"the log describes {fault}; use {right_log}")
        impressions += int(counts_in(chunk).sum())
        sample.add(with_absent(chunk, *columns).select(columns))
    return Traffic(sample.rows(), impressions)
