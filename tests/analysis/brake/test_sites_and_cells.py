"""The brake for one site, for raises that are meant to cost, and on the held-out cells."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from floorcast.auction import Auction
from floorcast.ingest.skipped import Skipped
from floorcast.model_store.model import load_latest, publish_with_climb
from floorcast.model_store.pause import Site, paused_traffic
from floorcast.progress import no_progress
from floorcast.settings import Settings
from floorcast.workflows.brake import run_brake
from tests.climbs import climb_for
from tests.commands import floorcast
from tests.markets.held_out_logs import held_out_log

FIRST, PLACEMENTS = Auction.FIRST, [f"slot-{each}" for each in range(12)]
ONE_SITE = np.arange(12) % 3 == 0


class Folder:
    def __init__(self, path):
        self.logs, self.models = path / "new-logs", path / "models"
        self.logs.mkdir()
        shutil.unpack_archive(Path(__file__).parents[2] / "stored/v2.tar.xz", path, filter="data")
        for state in self.models.glob("*.brake.json"):
            state.unlink()
        self.publish()

    def publish(self, **cells):
        climb = climb_for(PLACEMENTS)
        climb.cells.held_out[[5, 11]] = True
        for name, value in cells.items():
            getattr(climb.cells, name)[:] = value
        publish_with_climb(self.live(), climb)

    def live(self):
        return load_latest(self.models, FIRST, Settings())

    def brake(self, log, settings=None):
        log.drop("static").write_parquet(self.logs / "log.parquet")
        found = run_brake(
            [self.logs], self.models, settings or Settings(), Skipped(tolerant=True), no_progress
        )
        return found.document


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def test_one_site_that_loses_is_paused_while_the_others_gain(folder):
    log = held_out_log(
        0, 0, days=3, baseline=0, a_day=30_000, at_once=np.where(ONE_SITE, -0.085, 0.06)
    )
    state = folder.brake(log)["brake"][FIRST]
    assert not state["paused"] and [each["domain"] for each in state["sites"]] == ["site0.example"]
    assert paused_traffic(folder.models) == {Site(FIRST, "domain", "site0.example")}
    assert "site0.example" in floorcast("resume", "--models", folder.models).stdout
    assert not paused_traffic(folder.models)


@pytest.mark.parametrize(("losing", "expected"), [(ONE_SITE, "site0.example"), (True, "first")])
def test_a_loss_overall_pauses_only_the_sites_that_have_it(folder, losing, expected):
    folder.brake(held_out_log(1, 0, days=1, baseline=0, a_day=40_000, at_once=-0.3 * losing))
    assert [each.value for each in paused_traffic(folder.models)] == [expected]


@pytest.mark.parametrize(("loss", "paused"), [(0.1, False), (0.3, True)])
def test_a_raise_is_not_undone_for_the_cost_that_was_expected_of_it(folder, loss, paused):
    folder.publish(expected_losses=0.1)
    folder.brake(held_out_log(2, 0, days=1, baseline=0, a_day=60_000, at_once=-loss))
    assert bool(paused_traffic(folder.models)) == paused


def test_floors_that_lose_once_settled_are_walked_back_and_then_paused(folder):
    log = held_out_log(3, -0.2, days=50, a_day=1500, at_once=0.1, hourly=False)
    found = folder.brake(log.head(22 * 1500))
    assert found["brake"][FIRST]["walked_back"] and found["settled"]["verdict"] == "loses"
    version = folder.live().version
    assert folder.live().climb.cells.kept == pytest.approx(1 / 3)
    assert not folder.brake(log.head(24 * 1500))["brake"][FIRST]["walked_back"]
    assert folder.live().version == version
    folder.brake(log.head(34 * 1500))
    assert folder.live().climb.cells.kept == pytest.approx(1 / 9)
    # By now the logs of the baseline have gone.
    assert folder.brake(log.tail(20 * 1500))["brake"][FIRST]["paused"]
    found = floorcast("uplift", folder.logs, "--models", folder.models, "--json")
    assert json.loads(found.stdout)["settled"]["verdict"] == "loses"


def test_only_the_site_that_loses_once_settled_is_walked_back(folder):
    folder.brake(held_out_log(4, np.where(ONE_SITE, -0.3, 0.02), days=20, hourly=False))
    assert (folder.live().climb.cells.kept[:12] < 1).tolist() == ONE_SITE.tolist()


def test_floors_that_gain_once_settled_stay(folder):
    version = folder.live().version
    folder.brake(held_out_log(5, 0.04, days=20, hourly=False))
    assert folder.live().version == version and not paused_traffic(folder.models)


def test_a_pinned_model_cannot_be_walked_back_so_it_is_paused(folder):
    settings = Settings(pin={"first": int(folder.live().version)})
    assert folder.brake(held_out_log(6, -0.2, days=15, hourly=False), settings)["brake"][FIRST][
        "paused"
    ]
