"""Splits a log by time, trains several models on the earlier part and ranks them on the later."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from floorcast.auction import Auction
from floorcast.errors import FloorcastError, ModelError
from floorcast.evaluation.bids import has_outcome
from floorcast.evaluation.comparison import ModelComparison, rank
from floorcast.evaluation.results import Evaluation
from floorcast.evaluation.scorecard import Scorecard
from floorcast.logs.schema import SCHEMA, with_absent
from floorcast.progress import Progress, counted, labelled, no_progress
from floorcast.settings import Settings
from floorcast.store.database import Database, opened_database
from floorcast.store.sql import joined, parquet
from floorcast.store.staging import StagedRows
from floorcast.training.catalogue import FLOORS_ONLY, NETWORKS, SLOW, model_spec
from floorcast.training.data.build import build_dataset
from floorcast.training.in_memory import model_in_memory
from floorcast.training.train import fit_model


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
    with opened_database(settings.train.scratch_dir) as database:
        split = TimeSplit(counted(log, progress, "Reading"), test_share, database)
        data = build_dataset(split.rows(later=False), settings.train, database.scratch, seed)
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

    def __init__(self, log: Iterable[pl.DataFrame], test_share: float, database: Database) -> None:
        def placed(chunk: pl.DataFrame) -> pl.DataFrame:
            time = with_absent(chunk, "timestamp")["timestamp"].dt.epoch("us").fill_null(0)
            return chunk.with_columns(_time=time, _known=has_outcome(chunk))

        self._database, staged = database, StagedRows(database, log, placed)
        self._rows, self._columns = (
            parquet(staged.files),
            [name for name in staged.columns if name in SCHEMA],
        )
        (count,) = database.row(t"SELECT count(*) FILTER (_known) FROM {self._rows}")
        if not count:
            raise FloorcastError(
                "no row has a floor and an outcome, so there is nothing to train on"
            )
        self._cut = database.row(t"""
            SELECT _time, _row FROM {self._rows} WHERE _known ORDER BY _time, _row
            LIMIT 1 OFFSET {min(round(count * (1 - test_share)), count - 1)}
        """)

    def rows(self, later: bool) -> Iterator[pl.DataFrame]:
        (time, row), columns = self._cut, joined(t"{name:name}" for name in self._columns)
        after = t"(_time, _row) >= ({time}, {row}) OR NOT _known"
        return self._database.chunks(
            t"SELECT {columns} FROM {self._rows} WHERE ({after}) = {later}"
        )
