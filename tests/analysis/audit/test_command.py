import json
import subprocess
import sys

import pytest

from floorcast.auction import Auction
from floorcast.reports.audit_report import report_on_audit
from floorcast.reports.page import write_page
from floorcast.settings import load_settings
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate
from tests.commands import floorcast
from tests.markets.experiments import audit_of
from tests.stores import load_log

BID_TABLE = """request_id,bidder,floor,bid,placement_id,country
1,a,1,0.8,<b>top</b>,USA
1,b,1,,<b>top</b>,USA
2,a,1,2.0,side,us
2,b,1,0.5,side,us
"""
REPORT = """Date,Ad unit,Ad Exchange ad requests,Ad Exchange impressions,Ad Exchange revenue ($)
2026-01-05,top,"1,000,000","700,000",1400.00
2026-01-05,side,500000,200000,100.00
"""


def test_a_bid_table_is_audited_as_it_is(tmp_path):
    (table := tmp_path / "bids.csv").write_text(BID_TABLE)
    done = floorcast("audit", table, "--days", 3, "--json", "--report", tmp_path / "r.html")
    found = json.loads(done.stdout)
    assert found["overall"]["turned_away"] * found["to_month"] == pytest.approx(0.008)
    assert [each["value"] for each in found["segments"]] == ["<b>top</b>", "side", "us"]
    page = (tmp_path / "r.html").read_text()
    assert "&lt;b&gt;top" in page and "<b>" not in page


def test_a_report_gives_a_ceiling_and_a_settings_file_that_loads(tmp_path):
    (report := tmp_path / "report.csv").write_text(REPORT)
    printed = floorcast("audit", report, "--floor", 0.5, "--out", out := tmp_path / "t.toml").stdout
    # In one day 600,000 requests went unsold at 0.50 CPM.
    assert "at most 9,000 USD a month, or 20.0% of revenue" in printed
    assert out.read_text() in printed and load_settings(out).experiment.explore == 0.1
    refused = floorcast("audit", report, "--config", out, "--out", out, status=2)
    assert "would replace" in refused.stderr


def test_it_loads_no_tensorflow_and_shows_no_user_ids(tmp_path):
    log = simulate(Market(0), Auction.FIRST, 1000)
    log.with_columns(user_id="secret" + log["user_id"]).write_parquet(tmp_path / "log.parquet")
    script = (
        "import sys; sys.modules['tensorflow'] = None; from floorcast.cli.main import main; main()"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, "audit", tmp_path], text=True)
    assert "The test to run" in printed and "secret" not in printed


@pytest.mark.parametrize(
    ("rows", "verdict"),
    [
        ("0,true,1\n0,false,\n", "There are no floors"),
        ("1,true,2\n" * 200, "Every row is a sale"),
        ("1,false,\n" * 200, "turn away bids worth at most 0.20 USD in this log."),
        ("1,true,1\n1,false,\n" * 200, "an estimated"),
        ("0,true,0\n" * 200, "There are no floors"),
    ],
    ids=["no floors", "wins alone", "no sales", "one price", "no revenue"],
)
def test_odd_logs_get_a_page_that_says_what_is_odd(rows, verdict, tmp_path):
    (path := tmp_path / "log.csv").write_text("floor,sold,price\n" + rows)
    found = audit_of(load_log([path]))
    write_page(tmp_path / "r.html", report := report_on_audit(found, []))
    assert verdict in report.verdict and "nan" not in (tmp_path / "r.html").read_text()


def test_a_small_site_explores_a_larger_share_so_as_not_to_wait_for_weeks(tmp_path):
    simulate(Market(0), Auction.FIRST, 5000).drop("arm").write_parquet(log := tmp_path / "l.pq")
    for days, share, wait in ((0.01, 0.1, "2 days"), (0.1, 0.2, "6 days"), (1, 0.37, "33 days")):
        out = tmp_path / "explore.toml"
        printed = floorcast("audit", log, "--days", days, "--explore-out", out).stdout
        assert load_settings(out).experiment.explore == share
        assert out.read_text() in printed and f"for {wait}" in printed
    refused = floorcast("audit", log, "--out", out, "--explore-out", out, status=2)
    assert "two files" in refused.stderr
