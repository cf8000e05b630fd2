"""Runs every floorcast command and Python API example in the manual. See `make test-docs`."""

import json
import shlex
import shutil
import subprocess
import sys
import tomllib
from contextlib import ExitStack

import numpy as np
import polars as pl
import pytest

from floorcast.server.local import LocalGateway, local_gateway
from tests.commands import floorcast
from tests.docs.manual import PAGES, blocks
from tests.gam.transfer_files import write_transfer
from tests.prebid.test_events import FETCHED, bid, event


def commands_on(page):
    # Training on several machines needs a second one. Its own tests start both.
    scripts = [script for script in blocks(page, "sh") if "TF_CONFIG" not in script]
    lines = "\n".join(scripts).replace("\\\n", " ").replace(".venv/bin/", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("floorcast ")]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """The files that the examples name. Logs hold both auctions, as a gateway's do."""
    folder, rng = tmp_path_factory.mktemp("samples"), np.random.default_rng(0)
    logs = []
    for auction in ("first", "second"):
        floorcast("simulate", "--auction", auction, "--rows", 3000, "--out", folder / "log.csv")
        floorcast(
            "train", folder / "log.csv", "--auction", auction, "--out", folder / "saved_models"
        )
        logs.append(pl.read_csv(folder / "log.csv", infer_schema=False))
    log = pl.concat(logs).with_columns(arm=rng.choice(["control", "model"], 6000))
    for name in (
        "log.csv",
        "later.csv",
        "outcomes/log.csv",
        "logs/2030-01-01.csv",
        "archive/log.csv",
    ):
        (folder / name).parent.mkdir(exist_ok=True)
        log.write_csv(folder / name)
    for name, auction in (("history.parquet", "first"), ("today.parquet", "second")):
        floorcast("simulate", "--auction", auction, "--rows", 3000, "--out", folder / name)

    prices = rng.lognormal(0.5, 0.3, 800).round(2).clip(0.6).tolist()
    (folder / "transfer").mkdir()
    wins = [{"EstimatedBackfillRevenue": f"{price / 1000:.6f}"} for price in prices]
    write_transfer(folder / "transfer", "NetworkBackfillImpressions", wins)
    write_transfer(folder / "transfer", "NetworkRequests", [{"IsFilledRequest": "false"}] * 200)
    (folder / "report.csv").write_text("Ad requests,Ad impressions,Revenue\n5000,2000,4\n")
    (folder / "bids.csv").write_text("request_id,bidder,floor,bid\n1,a,0.5,1.2\n1,b,0.8,\n")
    control = FETCHED | {"modelVersion": FETCHED["modelVersion"].replace("model", "control")}
    events = [event([bid(price, 0.5)]) for price in prices] + [event(), event(floors=control)] * 100
    events += [event([bid(price, 0.5)], floors=control) for price in prices[:100]]
    stamped = ({"timestamp": 1767623400000 + n} | each for n, each in enumerate(events))
    (folder / "events.jsonl").write_text("".join(json.dumps(each) + "\n" for each in stamped))
    for name in ("request.json", "requests.jsonl"):
        (folder / name).write_text('{"id": "r", "imp": [{"id": "1", "banner": {}}]}\n')
    return folder


# Each guide has a check of its own, which makes the files that it names.
REFERENCE_PAGES = [page for page in PAGES if not page.match("guide-*.md") and commands_on(page)]


@pytest.mark.parametrize("page", REFERENCE_PAGES, ids=lambda page: page.name)
def test_commands(page, samples, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(samples, tmp_path / "work"))
    config = tmp_path / "work/floorcast.toml"
    config.write_text(next(iter(blocks(page, "toml")), ""))
    for auction, version in tomllib.loads(config.read_text()).get("pin", {}).items():
        shutil.copytree(
            f"saved_models/{auction}_price/1", f"saved_models/{auction}_price/{version}"
        )
    for command in commands_on(page):
        with ExitStack() as stack:
            if "--server" in command:
                gateway = stack.enter_context(local_gateway(config.with_name("saved_models")))
                command[command.index("--server") + 1] = gateway.address
            if command[0] == "serve":
                LocalGateway("unused", tmp_path, [*command[1:], "--port", 0]).stop()
            else:
                assert floorcast(*command).stdout


def test_the_python_api_example(samples, tmp_path):
    (example,) = blocks(next(page for page in PAGES if page.name == "python.md"), "python")
    folder = shutil.copytree(samples, tmp_path / "work")
    assert "risk" in subprocess.check_output([sys.executable, "-c", example], cwd=folder, text=True)
