import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

from floorcast.auction import Auction
from floorcast.settings.train import TrainSettings
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate
from floorcast.training.data.build import build_dataset
from floorcast.training.distributed.worker_group import WorkerGroup

ROW = pl.int_range(pl.len())
# Pages are referrers too. One field, and one media type, have values that are just too rare.
LOG = simulate(Market(1), Auction.FIRST, 4000).with_columns(
    referrer=pl.when(ROW % 3 == 0).then(pl.col("page_url").shift(1)),
    region=(ROW // 8 * 2 + ROW % 2).cast(pl.String),
    media_type=pl.when(ROW.is_in([0, 2, 4])).then(pl.lit("video")).otherwise("media_type"),
)


class ThreadWorker(WorkerGroup):
    size = 2

    def __init__(self, index, board, barrier):
        self.index, self._board, self._barrier = index, board, barrier

    def gather(self, value):
        self._board[self.index] = value
        self._barrier.wait()
        values = list(self._board)
        self._barrier.wait()
        return values

    gather_frames = gather

    def sum(self, array):
        return np.sum(self.gather(array), axis=0)


def described(data):
    vocabulary = data.vocabulary
    return vocabulary.columns, vocabulary.keys.tolist(), data.counts.tolist(), data.media_types


@pytest.mark.parametrize("settings", [TrainSettings(), TrainSettings(max_values=10)])
def test_two_workers_build_the_vocabulary_that_one_does(tmp_path, settings):
    board, barrier = [None, None], threading.Barrier(2, timeout=60)

    def work(index):
        worker = ThreadWorker(index, board, barrier)
        return described(build_dataset([worker.part_of(LOG)], settings, tmp_path, 0, worker))

    alone = build_dataset([LOG], settings, tmp_path, 0)
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(work, range(2))) == [described(alone)] * 2
    assert "region" not in alone.vocabulary.columns and len(alone.media_types) == 1
    assert {"page_url", "referrer"} <= set(alone.vocabulary.columns)
    rows = pl.concat([alone.held_out, *alone.windows(np.random.default_rng(0))])
    ids, fields = alone.ids(rows).ravel(), len(alone.vocabulary.columns)
    assert np.bincount(ids)[:fields].tolist() == alone.counts[:fields].tolist()
