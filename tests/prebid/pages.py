"""Runs auctions in the real prebid.js, and imports what the page sends."""

import json
import subprocess
from importlib.resources import files
from pathlib import Path

from floorcast.ingest.prebid.events import import_prebid
from floorcast.settings import Settings
from tests.docs.manual import ROOT, blocks
from tests.npm import installed
from tests.stores import load_log

SOURCES = Path(__file__).with_name("page")
SCRIPT = (files("floorcast.export.prebid") / "templates/floorcast.js").read_text()
ADAPTER = (SOURCES / "adapter.js").read_text()
BANNER = {"banner": {"sizes": [[300, 250]]}}
VIDEO = {"video": {"context": "instream", "playerSize": [[640, 360]], "mimes": ["video/mp4"]}}
DEFAULTS = {
    "url": "https://www.news.example/story?from=home", "floors": None, "seed": 1, "bidRate": 0.6,
    "worth": {}, "currencies": {}, "meet": [], "countries": ["USA"],
    "bidders": ["a", "b", "c", "meets", "shades", "ignores", "unjudged"],
}  # fmt: skip


def ad_unit(code, media=BANNER, bidders="ab", **more):
    bids = [{"bidder": name, "params": {}} for name in bidders]
    return {"code": code, "mediaTypes": media, "bids": bids} | more


def set_up():
    """The manual's lines. However slow the machine, the first auction waits for the floors."""
    (lines,) = blocks(ROOT / "docs/prebid.md", "js")
    return [SCRIPT, lines.replace("auctionDelay: 200", "auctionDelay: 60000")]


def visit(*visits):
    """For each visit, the `events` that it sent and the bids `made` in each auction."""
    asked = json.dumps([DEFAULTS | {"scripts": set_up()} | each for each in visits])
    folder = installed(SOURCES)
    return json.loads(
        subprocess.check_output(["node", "visit.js"], input=asked.encode(), cwd=folder)
    )


def imported(folder, events, **config):
    """The log, which is also left in log.parquet, and what the import printed."""
    (folder / "events.jsonl").write_text("".join(events))
    settings, out = Settings(**config), folder / "log.parquet"
    lines = import_prebid([folder / "events.jsonl"], settings, out, lambda *_: None).lines()
    return load_log([out], settings), lines
