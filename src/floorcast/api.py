"""The Python API: train, load and price. Each raises FloorcastError for what a caller can fix."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.ingest.plain_rows import PlainRows
from floorcast.ingest.reader import Rows, read_impressions, read_rows
from floorcast.ingest.skipped import Skipped
from floorcast.logs.files import find_files
from floorcast.pricing.batches import Batches
from floorcast.pricing.bidder_table import price_table_by_bidder
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import price_table
from floorcast.settings import load_settings
from floorcast.settings.section import AuctionName, ObjectiveName
from floorcast.workflows.score import local_pricer

__all__ = ["FloorcastError", "Floors", "load", "train"]

File = str | Path


class Floors:
    """One auction's model and settings, as they were when `load` read them."""

    def __init__(self, pricer: Pricer, auction: Auction) -> None:
        self._pricer, self._auction, self._plain = pricer, auction, PlainRows(pricer.settings)

    def price(
        self,
        impressions: Rows | File,
        risk: float | None = None,
        objective: ObjectiveName | None = None,
        *,
        bidders: bool = False,
    ) -> pl.DataFrame:
        """The answer for each impression, in order, with the columns that `floorcast score` adds.

        `impressions` is a log file, a polars frame, or a list of dicts with the log's columns.
        `bidders` adds a floor for each bidder that the model knows.
        """
        if risk is not None and not 0 < risk < 1:
            raise FloorcastError(f"risk: must be above 0 and below 1, not {risk}")
        if objective not in (None, "risk", "revenue"):
            raise FloorcastError(f"objective: must be 'risk' or 'revenue', not {objective!r}")
        settings = self._pricer.settings
        for line in settings.policy.overrides(risk, objective):
            _warn(line)
        log: pl.DataFrame | Batches
        if isinstance(impressions, str | Path):
            chunks = read_impressions(find_files([Path(impressions)]), settings, Skipped())
            log = pl.concat(chunks, how="diagonal")
        elif isinstance(impressions, list) and (plain := self._plain.batches(impressions)):
            log = plain
        else:
            log = read_rows(impressions, settings)
        price = price_table_by_bidder if bidders else price_table
        return price(self._pricer, log, self._auction, risk, objective)


def load(models: File, auction: AuctionName, *, config: File | None = None) -> Floors:
    """The version that a gateway on the models folder would serve. It needs no TensorFlow."""
    settings, kind = load_settings(Path(config) if config else None), _auction(auction)
    pricer = local_pricer(Path(models), settings, kind, lambda fault: _warn(f"Skipped {fault}"))
    return Floors(pricer, kind)


def train(
    logs: File | Sequence[File],
    auction: AuctionName,
    models: File,
    *,
    model: str = "landscape",
    seed: int = 0,
    config: File | None = None,
) -> Path:
    """Learn from log files, folders or globs, and return the new version's folder in `models`."""
    from floorcast.ingest.logs import read_log
    from floorcast.training.train import train

    settings, kind, skipped = (
        load_settings(Path(config) if config else None),
        _auction(auction),
        Skipped(),
    )
    paths = [Path(logs)] if isinstance(logs, str | Path) else [Path(each) for each in logs]
    log = read_log(paths, settings, auction=kind, skipped=skipped, singly=True)
    trained = train(log, kind, Path(models), settings, model, seed)
    if lines := skipped.lines():
        _warn("\n".join(lines))
    return trained.model.folder


def _auction(name: str) -> Auction:
    try:
        return Auction(name)
    except ValueError:
        raise FloorcastError(f"auction: must be 'first' or 'second', not {name!r}") from None


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=3)
