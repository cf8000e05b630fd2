import os
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.features.table import impressions_of
from floorcast.scratch import scratch_folder
from floorcast.settings import Settings
from floorcast.settings.train import TrainSettings
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate
from floorcast.training.catalogue import model_spec
from floorcast.training.data import build, dataset
from floorcast.training.scratch import remove_abandoned
from floorcast.training.train import TrainingRun, train
from floorcast.training.warm_start import inherit
from floorcast.workflows.evaluate import evaluate

FIRST = Auction.FIRST
LOG = simulate(Market(2), FIRST, 6000)
EAGER = Settings(train={"checkpoint_seconds": 0})
MODEL = "landscape:max_epochs=2"


def interrupt_at(wanted, share):
    def progress(stage, done, total):
        if stage == wanted and done > share * (total or 0):
            raise KeyboardInterrupt

    return progress


def test_a_run_resumes_in_mid_epoch_and_gives_the_same_model(tmp_path, monkeypatch):
    monkeypatch.setattr(build, "BLOCK_ROWS", 500)
    monkeypatch.setattr(dataset, "WINDOW_BLOCKS", 3)
    whole = train([LOG], FIRST, tmp_path / "whole", Settings(), MODEL)
    with pytest.raises(KeyboardInterrupt):
        train([LOG], FIRST, tmp_path, EAGER, MODEL, progress=interrupt_at("Epoch 2", 0.6))
    assert len(list(tmp_path.glob(".checkpoint-v1-*"))) == 1

    # Another row, seed or setting starts from the first epoch.
    changed = LOG.with_columns(pl.col("floor").shift(1, fill_value=0))
    for log, model, seed in ((changed, MODEL, 0), (LOG, MODEL, 1), (LOG, f"{MODEL},patience=3", 0)):
        with pytest.raises(KeyboardInterrupt), monkeypatch.context() as patch:
            patch.setattr("floorcast.training.optimizer.Optimizer.run", lambda *_: None)
            train([log], FIRST, tmp_path, EAGER, model, seed, interrupt_at("Epoch 1", 0))

    steps = []
    resumed = train([LOG], FIRST, tmp_path, Settings(), MODEL, 0, lambda *step: steps.append(step))
    stage, done, total = next(step for step in steps if step[0] != "Preparing")
    assert resumed.resumed and stage == "Epoch 2" and done > 0.4 * total
    ids = whole.model.vocabulary.encode(impressions_of(LOG[:100]).hashes)
    np.testing.assert_array_equal(resumed.model.engine.curves(ids), whole.model.engine.curves(ids))
    assert not list(tmp_path.glob(".*"))


def test_a_dead_runs_scratch_is_removed_by_the_next_but_a_live_ones_is_not(tmp_path):
    with scratch_folder(tmp_path) as live:
        # A copy is what a kill leaves: the files, and no lock.
        dead = shutil.copytree(live, f"{live}-dead")
        with scratch_folder(tmp_path):
            assert live.exists() and not Path(dead).exists()
    assert not list(tmp_path.iterdir())


def test_only_week_old_checkpoints_and_drafts_are_removed(tmp_path):
    for name in (".checkpoint-v1-a.npz", ".draft-a/file", "first_price/1/file"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    for path in tmp_path.iterdir():
        os.utime(path, (0, 0))
    (tmp_path / ".checkpoint-v1-b.npz").touch()
    remove_abandoned(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {".checkpoint-v1-b.npz", "first_price"}


def test_inherited_weights_keep_the_curves_on_another_grid_and_vocabulary(landscape, tmp_path):
    last, tomorrow = landscape
    auction, log = last.manifest.auction, tomorrow[:5000].drop("browser")
    data = build.build_dataset([log], TrainSettings(), tmp_path, 0, familiar=last.vocabulary.keys)
    spec = model_spec("landscape:prices=60", auction, TrainSettings())
    network = spec.network(data, auction, spec.options, np.random.default_rng(0))
    assert data.vocabulary.columns != last.vocabulary.columns
    inherit(network, data.vocabulary, last)
    hashes = impressions_of(log).hashes
    curves = network.predict(network.embed(data.vocabulary.encode(hashes))).numpy()[:, 0]
    before = [
        np.interp(network.grid.ticks, last.manifest.ticks, curve)
        for curve in last.engine.curves(last.vocabulary.encode(hashes))[:, 0]
    ]
    assert np.abs(curves - before).mean() < 0.025  # An untrained network is off by over 0.12.


@pytest.mark.parametrize("landscape", [FIRST], indirect=True)
def test_a_warm_start_on_few_rows_beats_a_cold_one(landscape, tmp_path):
    last, tomorrow = landscape
    auction = last.manifest.auction
    (tmp_path / auction.model_name).symlink_to(last.folder.parent)
    losses = []
    for warm in (False, True):
        with TrainingRun(auction, tmp_path, Settings(), warm_start=warm).draft(
            [tomorrow[:2000]]
        ) as made:
            losses.append(evaluate(made.model, tomorrow[-8000:], Settings()).fair_log_loss)
    assert losses[1].minus(losses[0]).high < 0
    with pytest.raises(FloorcastError, match="its embedding_width is 16, not 8"):
        train([], auction, tmp_path, Settings(), "landscape:embedding_width=8", warm_start=True)


def test_a_warm_start_needs_a_model(tmp_path):
    with pytest.raises(FloorcastError, match="no first-price model to start from"):
        train([LOG], FIRST, tmp_path, Settings(), warm_start=True)
