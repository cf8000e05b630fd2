"""Follows the publisher's guide on a market that shares no code with floorcast."""

import json
import re
import shlex
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal

from floorcast.logs.bids import entries_of
from floorcast.settings import Settings
from tests.commands import floorcast
from tests.docs.manual import ROOT, blocks
from tests.docs.publisher_site import Site
from tests.stores import load_log

GUIDE = ROOT / "docs/guide-publisher.md"
# The audit of this market shows floors that turn bids away. Where they do not, little can be won.
SEED, AUCTIONS_A_DAY = 7000, 8000
# The bid tables that the guide has its reader save, and the days that each covers.
DAYS = {"bids.csv": 7, "explored-bids.csv": 21, "test-bids.csv": 14, "bidder-bids.csv": 14}
VERDICT = re.compile(r"At once, the floors earned (\S+) USD more .*?\(95%: (\S+) to (\S+)\)", re.S)

pytestmark = pytest.mark.timeout(1200)


def follow_guide(site):
    """In the working folder. Gives each table's period, and what `uplift` printed of it."""
    served = Path("my-floors.json")
    served.write_text(json.dumps(site.static_floors()))
    periods, printed = {}, {}
    for line in "".join(blocks(GUIDE, "sh")).replace("\\\n", " ").splitlines():
        program, *arguments = shlex.split(line)
        assert program == "floorcast"
        for name in DAYS.keys() & arguments - periods.keys():
            periods[name] = site.run(DAYS[name], json.loads(served.read_text()))
            periods[name].bid_table().write_csv(name)
        output = floorcast(*arguments).stdout
        if "floors.json" in arguments:
            served = Path("floors.json")
        if arguments[0] == "uplift":
            printed[list(periods)[-1]] = output
    return periods, printed


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("publisher"))
        yield follow_guide(Site(SEED, AUCTIONS_A_DAY))


def test_the_floors_earn_more_and_the_report_agrees(followed):
    periods, printed = followed
    for table, by_bidder in (("test-bids.csv", False), ("bidder-bids.csv", True)):
        period = periods[table]
        assert (period.floors.min(axis=1) < period.floors.max(axis=1)).any() == by_bidder
        gain = period.revenue - period.static_revenue
        _, low, high = map(float, VERDICT.search(printed[table]).groups())
        assert low < gain < high and gain > 0
    explored = periods["explored-bids.csv"]
    assert explored.revenue > 0.98 * explored.static_revenue
    assert "with bidders settled" in printed["test-bids.csv"].partition("\n")[0]


def test_the_pages_events_give_the_same_log_as_the_bid_table(followed, tmp_path):
    period = followed[0]["bidder-bids.csv"].first(10_000)
    period.bid_table().write_csv(tmp_path / "bids")
    period.write_events(tmp_path / "prebid")
    logs = []
    for kind in ("bids", "prebid"):
        floorcast("import", kind, tmp_path / kind, "--out", out := tmp_path / f"{kind}.parquet")
        logs.append(load_log([out], Settings()).sort("request_id"))
    columns = "arm", "model_version", "floor", "current_floor", "explore_centre", "sold", "price"
    assert_frame_equal(*(log.select(columns) for log in logs))
    assert_frame_equal(*(entries_of(log["bids"]).sort("row", "bidder") for log in logs))
    assert logs[0]["explore_centre"].count() > 900
