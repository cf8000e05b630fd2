"""Splits a log by time, trains several models on the earlier part and ranks them on the later."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import polars as pl

from floorcast.auction import Auction
from floorcast.errors import FloorcastError, ModelError
from floorcast.evaluation.bids import has_outcome
from floorcast.evaluation.comparison import ModelComparison, rank
from floorcast.evaluation.results import Evaluation
from floorcast.evaluation.scorecard import Scorecard
from floorcast.logs.spool import Spool, scratch_folder
from floorcast.progress import Progress, counted, labelled, no_progress
from floorcast.settings import Settings
from floorcast.training.catalogue import FLOORS_ONLY, NETWORKS, SLOW, model_spec
from floorcast.training.data.build import build_dataset
from floorcast.training.in_memory import model_in_memory
from floorcast.training.train import fit_model

# The time of the split is found among at most this many rows, spread evenly.
TIMED_ROWS = 1_000_000


def compare(
    log: Iterable[pl.DataFrame],
    auction: Auction,
    settings: Settings,
    models: Sequence[str] = (),
    test_share: float = 0.2,
    seed: int = 0,
    progress: Progress = no_progress,
) -> ModelComparison:
    """With no `models`, all but the slow ones are tried, and those that the log cannot train are
    left out."""
    names = models or [name for name in NETWORKS[auction] if name not in SLOW]
    specs = {name: model_spec(name, auction, settings.train, to_serve=False) for name in names}
    evaluations: list[Evaluation] = []
    left_out: dict[str, str] = {}
    with scratch_folder(settings.train.scratch_dir) as scratch:
        split = TimeSplit(counted(log, progress, "Reading"), test_share, scratch)
        data = build_dataset(split.rows(later=False), settings.train, scratch, seed)
        for name, spec in specs.items():
            show = labelled(progress, name)
            try:
                fitted = fit_model(spec, data, auction, seed, show)
            except ModelError as error:
                if models or not evaluations:
                    raise ModelError(f"{name}: {error}") from None
                left_out[name] = str(error)
                continue
            model = model_in_memory(fitted, spec._replace(name=name), data, settings.currency)
            scorecard = Scorecard(model, settings, floors_only=spec.name in FLOORS_ONLY)
            for chunk in counted(split.rows(later=True), show, "Scoring"):
                scorecard.add(chunk)
            evaluations.append(scorecard.result())
    return rank(evaluations, data.rows, left_out)


class TimeSplit:
    """A log kept on disk and cut in time. Rows of one time, or of none, keep the log's order.

    Rows with no outcome cannot be trained on, so they all count as later.
    """

    def __init__(self, log: Iterable[pl.DataFrame], test_share: float, scratch: Path) -> None:
        self._spool = Spool(scratch)
        timed, stride, rows = pl.DataFrame(), 1, 0
        for chunk in log:
            time = pl.col("timestamp").dt.epoch("us") if "timestamp" in chunk else pl.lit(None)
            chunk = chunk.with_columns(
                _time=time.cast(pl.Int64).fill_null(0), _row=pl.int_range(rows, rows + chunk.height)
            )
            self._spool.add(chunk)
            times = chunk.filter(has_outcome(chunk)).select("_time", "_row")
            stride *= 2 if timed.height > TIMED_ROWS else 1
            timed = pl.concat([timed, times], how="diagonal").filter(pl.col("_row") % stride == 0)
            rows += chunk.height
        if timed.is_empty():
            raise FloorcastError(
                "no row has a floor and an outcome, so there is nothing to train on"
            )
        first_later = min(round(timed.height * (1 - test_share)), timed.height - 1)
        self._cut = timed.sort("_time", "_row").row(first_later)

    def rows(self, later: bool) -> Iterator[pl.DataFrame]:
        (time, row), own = self._cut, pl.col("_time")
        after = (own > time) | ((own == time) & (pl.col("_row") >= row))
        for part in self._spool.scan_each():
            chunk = part.collect()
            chunk = chunk.filter((after | ~has_outcome(chunk)) == later)
            if chunk.height:
                yield chunk.drop("_time", "_row")
