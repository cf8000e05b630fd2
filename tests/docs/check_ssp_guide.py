"""Follows the SSP's guide: its own files and commands, in order. Only the port differs."""

import json
import os
import re
import shutil
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import polars as pl
import pytest

from floorcast.settings import Settings
from tests.commands import FLOORCAST
from tests.docs.manual import ROOT, blocks
from tests.npm import installed
from tests.stores import load_log

GUIDE = ROOT / "docs/guide-ssp.md"
# The busier the machine, the more of the good model's rows the brake must outweigh.
PATIENCE = 600
CURRENT_FLOORS = {"alpha": 1, "beta": 1, "gamma": 1}


class Terminal(ExitStack):
    """Takes the guide's commands one by one. Each is named by a word, to show where it belongs."""

    def __init__(self, folder):
        super().__init__()
        self.left = "".join(blocks(GUIDE, "sh")).splitlines()
        path = f"{Path(FLOORCAST).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"PATH": path, "XDG_STATE_HOME": str(folder / "state")}
        self._options = {"cwd": folder, "env": environment, "text": True}

    def take(self, word):
        assert word in self.left[0].split()
        return self.left.pop(0)

    def run(self, command):
        done = subprocess.run(["bash", "-c", command], capture_output=True, **self._options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start(self, command, **options):
        assert command.endswith("&")
        process = subprocess.Popen(
            ["bash", "-c", f"exec {command[:-1]}"], **self._options | options
        )
        self.enter_context(process)
        self.callback(process.terminate)
        return process


def wait_for(check):
    deadline = time.monotonic() + PATIENCE
    while not (value := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.5)
    return value


def whole_lines(path):
    return path.read_text().split("\n")[:-1] if path.exists() else []


def latest_floors(folder, version):
    """Those that the exchange was given last, if that version gave them."""
    last = "".join(whole_lines(folder / "exchange.log")[-1:])
    floors = {bidder: float(floor) for bidder, floor in re.findall(r"(\w+) ([\d.]+)(?:,|$)", last)}
    return floors if last.startswith(f"version {version}:") else None


def outcome_count(folder):
    return sum(path.read_bytes().count(b"\n") for path in folder.glob("outcomes/*/*.jsonl"))


def wait_for_more_outcomes(folder, count):
    wanted = outcome_count(folder) + count
    wait_for(lambda: outcome_count(folder) >= wanted)


@pytest.mark.timeout(2 * PATIENCE)
def test_a_bad_model_is_caught_and_rolled_back_with_no_failed_call(tmp_path):
    packages = installed(Path(__file__).with_name("node"))
    (settings,), (client, exchange) = blocks(GUIDE, "toml"), blocks(GUIDE, "js")
    (tmp_path / "floorcast.toml").write_text(f"{settings}\n[serve]\nport = 0\n")
    with Terminal(tmp_path) as terminal, (tmp_path / "failures").open("w") as failures:
        terminal.start(terminal.take("serve"))
        terminal.run(terminal.take("proto"))
        # These were installed beforehand, at fixed versions.
        wanted = json.loads((packages / "package.json").read_text())["dependencies"]
        assert terminal.take("npm").split()[2:] == list(wanted)
        shutil.copytree(packages / "node_modules", tmp_path / "node_modules", symlinks=True)

        log = tmp_path / "gateway.log"
        (ready,) = wait_for(lambda: [line for line in whole_lines(log) if '"ready"' in line])
        address = json.loads(ready)["address"]
        (tmp_path / "floors.js").write_text(client.replace("localhost:50051", address))
        (tmp_path / "exchange.js").write_text(exchange)
        node = terminal.start(terminal.take("node"), stderr=failures)
        wait_for_more_outcomes(tmp_path, 10_000)
        assert latest_floors(tmp_path, "none") == CURRENT_FLOORS

        summary = terminal.run(terminal.take("train"))
        good = wait_for(lambda: latest_floors(tmp_path, 1))
        assert all(1.1 < good[name] < 4 for name in ("alpha", "beta"))
        assert re.search(r"each gets its own: alpha, beta\b", summary)
        assert good["gamma"] == 0.5 or "unless they learn: gamma" not in summary

        terminal.run(terminal.take("sed"))
        ship_bad_model, brake = terminal.take("train"), terminal.take("--brake")
        assert "PAUSED" not in terminal.run(brake)
        terminal.run(ship_bad_model)
        assert max(wait_for(lambda: latest_floors(tmp_path, 2)).values()) > 50
        wait_for(lambda: "first-price model is PAUSED" in terminal.run(brake))
        wait_for(lambda: latest_floors(tmp_path, 2) == CURRENT_FLOORS)

        assert "from version 2 to version 1" in terminal.run(terminal.take("rollback"))
        wait_for(lambda: latest_floors(tmp_path, 3) not in (None, CURRENT_FLOORS))
        wait_for_more_outcomes(tmp_path, 4000)
        assert "PAUSED" not in terminal.run(brake)
        assert node.poll() is None and not terminal.left
    assert (tmp_path / "failures").read_text() == ""
    assert not [line for line in whole_lines(log) if '"error"' in line]
    assert "outcomes_without_centre" not in log.read_text()

    outcomes = load_log([tmp_path / "outcomes"], Settings())
    assert not outcomes["timestamp"].is_sorted(), "no win came late"
    explored = outcomes.filter(arm="explore", model_version="1")["bids"].explode()
    assert len(explored) > 100 and not explored.struct.field("centre").has_nulls()
    revenue = pl.col("price").fill_null(0).mean()
    control = outcomes.filter(arm="control").select(revenue).item()
    by_version = outcomes.filter(arm="model").group_by("model_version").agg(revenue / control)
    earned = dict(by_version.iter_rows())
    assert earned["1"] > 1.05 and earned["2"] < 0.8 and earned["3"] > 1.05, earned
