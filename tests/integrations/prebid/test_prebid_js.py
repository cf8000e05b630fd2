"""The whole Prebid loop, with the real prebid.js running the page's script from the docs."""

import json
import re
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import polars as pl
import pytest

from floorcast.logs.reader import load_log
from floorcast.settings import Settings
from tests.commands import floorcast
from tests.npm import installed

ROOT = Path(__file__).parents[3]
SOURCES = Path(__file__).with_name("page")
SETTINGS = "[experiment]\ncontrol = 0.25\nexplore = 0.15\n[policy]\nmin_floor = 0.05"


@pytest.fixture(scope="module")
def page_folder():
    return installed(SOURCES)


class Server(ThreadingHTTPServer):
    # When more connections wait than this, which is 5 by default, the kernel may reset one.
    request_queue_size = 1024


class Site(SimpleHTTPRequestHandler):
    def do_POST(self):
        self.server.events.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


def visit(page_folder, site, auctions):
    """Run auctions on a page that fetches site/floors.json, and import their events."""
    script = re.search(r"```js\n(pbjs.*?)```", (ROOT / "docs/prebid.md").read_text(), re.S)
    # However slow the machine, the first auction waits for the floors.
    (site / "setup.js").write_text(script[1].replace("auctionDelay: 200", "auctionDelay: 60000"))
    with Server(("127.0.0.1", 0), partial(Site, directory=site)) as server:
        server.events = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        origin = f"http://127.0.0.1:{server.server_port}"
        command = ["node", "visit.js", origin, str(auctions), site / "setup.js"]
        subprocess.run(command, cwd=page_folder, check=True)
        server.shutdown()
    (site / "events.jsonl").write_bytes(b"".join(server.events))
    floorcast(
        "import",
        "prebid",
        site / "events.jsonl",
        "--out",
        site / "log.parquet",
        "--config",
        site / "floorcast.toml",
    )
    log = load_log([site / "log.parquet"], Settings())
    assert log.height == 3 * auctions
    return log, [json.loads(event) for event in server.events]


def test_the_loop_from_no_floors_to_uplift(page_folder, tmp_path):
    (tmp_path / "floorcast.toml").write_text(SETTINGS)
    config = ["--config", tmp_path / "floorcast.toml"]
    log_file, models = tmp_path / "log.parquet", tmp_path / "models"
    export = ["export", "prebid", log_file, "--auction", "first", *config]
    export += ["--out", tmp_path / "floors.json"]

    log, _ = visit(page_folder, tmp_path, 3)
    assert log.select("floor", "arm").unique().rows() == [(0, None)]
    assert log.select("domain", "media_type", "ad_size", "demand").unique().rows() == [
        ("news.example", "banner", "300x600", "header")
    ]

    assert "There is no model" in floorcast(*export).stdout
    log, events = visit(page_folder, tmp_path, 170)
    assert {e["bidderRequests"][0]["bids"][0]["floorData"]["location"] for e in events} == {"fetch"}
    floors = {arm: set(rows["floor"]) for (arm,), rows in log.group_by("arm")}
    assert floors == {"control": {0}, "model": {0.05}, "explore": {0.1, 0.12, 0.19, 0.25}}
    assert log.filter(arm="explore")["explore_centre"].to_numpy() == pytest.approx(0.15, abs=0.005)
    assert log["explore_centre"].count() == (log["arm"] == "explore").sum()
    assert (log["arm"] == "control").mean() == pytest.approx(0.25, abs=0.08)

    floorcast("train", log_file, "--auction", "first", "--out", models, *config)
    assert "the rules keep" in floorcast(*export, "--models", models, "--risk", 0.3).stdout
    rules = json.loads((tmp_path / "floors.json").read_text())["modelGroups"][0]["values"]
    log, _ = visit(page_folder, tmp_path, 80)
    steered = log.filter(arm="model")
    floors = dict(steered.select("placement_id", "floor").unique().rows())
    assert floors == {code: rules.get(code, rules["*"]) for code in ("top", "side", "footer")}
    assert floors["top"] > floors["footer"]
    assert set(steered["model_version"]) == {"1"}
    assert log.filter(~pl.col("sold"), pl.col("top_bid") > 0).height > 10
    assert (log["sold"] == ((log["top_bid"] >= log["floor"]) & (log["top_bid"] > 0))).all()
    assert 1 - steered["sold"].mean() < 0.3 + 0.1

    uplift = json.loads(floorcast("uplift", log_file, "--json", *config).stdout)
    assert {"model", "explore"} <= set(uplift["arms"])
