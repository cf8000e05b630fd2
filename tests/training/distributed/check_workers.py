"""Two real processes under MultiWorkerMirroredStrategy. Run by `make test-k8s`."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

from floorcast.auction import Auction
from floorcast.model_store.model import load_latest
from floorcast.model_store.versions import versions
from floorcast.settings import Settings
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate
from floorcast.training.train import train
from floorcast.workflows.evaluate import evaluate
from tests.commands import FLOORCAST
from tests.network import loopback_only

AUCTION, MARKET = Auction.SECOND, Market(4)
LOG, TOMORROW = (simulate(MARKET, AUCTION, 30_000, start_day=day) for day in range(2))
CLUSTER = {"worker": ["127.0.0.1:2222", "127.0.0.1:2223"]}

# The chief has a fiftieth of the rows: less than a block, where the other has several windows.
UNEVEN = """
from pathlib import Path
import polars as pl
from floorcast.auction import Auction
from floorcast.settings import Settings
from floorcast.training.data import build, dataset
from floorcast.training.distributed.cluster import joined_workers
from floorcast.training.train import TrainingRun

build.BLOCK_ROWS, dataset.WINDOW_BLOCKS = 1000, 10
with joined_workers() as workers:
    own = (pl.int_range(pl.len()) % 50 == 0) == workers.is_chief
    log = pl.read_parquet("log.parquet").filter(own)
    run = TrainingRun(Auction.SECOND, Path("models"), Settings(), workers=workers)
    (run.lead if workers.is_chief else run.follow)([log])
"""


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return train([LOG], AUCTION, tmp_path_factory.mktemp("alone"), Settings()).model


@contextmanager
def workers(folder, *commands):
    LOG.write_parquet(folder / "log.parquet")
    with loopback_only() as inside, ExitStack() as stack:
        started = []
        for index, command in enumerate(commands):
            config = json.dumps({"cluster": CLUSTER, "task": {"type": "worker", "index": index}})
            process = subprocess.Popen(
                [*inside, *command],
                cwd=folder,
                env=os.environ | {"TF_CONFIG": config, "TMPDIR": folder},
                stdout=subprocess.PIPE,
                text=True,
            )
            started.append(stack.enter_context(process))
            stack.callback(process.kill)
        yield started


def assert_as_good(models, alone):
    together = load_latest(models, AUCTION, Settings())
    assert together.manifest.rows == LOG.height and versions(models, AUCTION) == [1]
    assert together.manifest.latest_row == alone.manifest.latest_row
    np.testing.assert_array_equal(together.vocabulary.keys, alone.vocabulary.keys)
    ours, theirs = (evaluate(model, TOMORROW, Settings()) for model in (together, alone))
    assert ours.fair_log_loss.value < 1.01 * theirs.fair_log_loss.value
    assert ours.pinball_loss.value < 1.02 * theirs.pinball_loss.value


def test_the_job_resumes_after_a_worker_is_killed_and_only_the_chief_exports(tmp_path, alone):
    (tmp_path / "settings.toml").write_text("train.checkpoint_seconds = 0")
    command = [FLOORCAST, "train", "log.parquet", "--auction=second", "--config=settings.toml"]
    commands = [*command, "--out=models"], [*command, "--out=elsewhere"]
    with workers(tmp_path, *commands) as (chief, other):
        while not list(tmp_path.glob("models/.checkpoint-*")):
            assert chief.poll() is None and other.poll() is None
            time.sleep(0.02)
        other.kill()
        assert chief.wait() != 0
    assert versions(tmp_path / "models", AUCTION) == []
    assert list(tmp_path.glob("floorcast-scratch-*"))
    with workers(tmp_path, *commands) as (chief, other):
        assert "resumed" in chief.communicate()[0] and other.communicate()[0] == ""
        assert chief.returncode == other.returncode == 0
    assert not (tmp_path / "elsewhere").exists()
    assert not list(tmp_path.glob("floorcast-scratch-*"))
    assert_as_good(tmp_path / "models", alone)


def test_uneven_shares_do_not_hang(tmp_path, alone):
    with workers(tmp_path, *[[sys.executable, "-c", UNEVEN]] * 2) as both:
        assert [each.wait() for each in both] == [0, 0]
    assert_as_good(tmp_path / "models", alone)
