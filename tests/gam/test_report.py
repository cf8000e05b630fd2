from datetime import UTC, datetime

import pytest

from floorcast.errors import FloorcastError
from floorcast.ingest.gam.report import import_gam_report
from floorcast.ingest.logs import read_log
from floorcast.progress import no_progress
from floorcast.settings import Settings
from tests.stores import load_log

METRICS = "Ad Exchange ad requests,Ad Exchange impressions,Ad Exchange revenue ($)"


@pytest.fixture
def run(tmp_path):
    def run(text, floor=None, **gam):
        (tmp_path / "report.csv").write_text(text)
        settings, out = Settings(gam=gam, rates={"EUR": 2, "CAD": 0.5}), tmp_path / "log.csv"
        imported = import_gam_report([tmp_path / "report.csv"], settings, out, no_progress, floor)
        log = load_log([out], settings)
        rows = sorted(log["floor", "count", "price"].rows(), key=lambda row: row[:2])
        return rows, log, "\n".join(imported.lines())

    return run


@pytest.mark.parametrize("label", ["Total", ""])
def test_a_download_with_a_title_and_totals_keeps_its_fill_and_money(run, tmp_path, label):
    rows, log, said = run(
        f"Report name,May\nDate range,May\n\nDate,Hour,Ad unit,Country,Device category,{METRICS}\n"
        '1/25/26,9,top,United States,Smartphone,"10,000","4,000","1,200.00"\n'
        "1/25/26,9,side,(Not applicable),Desktop,50,0,0.00\n"
        f'{label},,,,,"10,050","4,000","1,200.00"\n',
        floor=0.5,
        time_zone="America/New_York",
    )
    assert rows == [(0.5, 50, None), (0.5, 4000, 300), (0.5, 6000, None)]
    sold = log.filter("sold")["timestamp", "placement_id", "country", "device", "averaged"]
    assert sold.rows() == [(datetime(2026, 1, 25, 14, tzinfo=UTC), "top", "us", "mobile", True)]
    assert "4,000 sold and 6,050 unsold" in said
    with pytest.raises(FloorcastError, match="prices are averages"):
        list(read_log([tmp_path / "log.csv"], Settings(), singly=True))


@pytest.mark.parametrize(
    "text",
    [
        f"{METRICS}\n5000,2000,4\n",
        "Total impressions,Unfilled impressions,Total CPM and CPC revenue (USD)\n2000,3000,4\n",
        "Ad requests;Ad impressions;Estimated revenue (€)\n5.000;2.000;2,00\n",
        "Ad requests,Ad impressions,Ad eCPM (CA$)\n5000,2000,4\n",
        "Ad requests,Matched requests,Ad impressions,Revenue\n5500,2500,2000,4\n",
        f"Total impressions,Total revenue,Unfilled impressions,{METRICS}\n9,9,9,5000,2000,4\n",
        "Column.AD_EXCHANGE_TOTAL_REQUESTS,Column.AD_EXCHANGE_LINE_ITEM_LEVEL_IMPRESSIONS,"
        "Column.AD_EXCHANGE_LINE_ITEM_LEVEL_REVENUE\n5000,2000,4000000\n",
    ],
)
def test_each_kind_of_report_gives_the_same_rows(run, text):
    assert run(text, floor=0)[0] == [(0, 2000, 2), (0, 3000, None)]


def test_floors_come_from_one_key_or_the_settings_or_the_rules_name(run):
    by_key = f"Key-values,{METRICS}\nfc=1.00,5,5,0.01\nfc=2.00,7,0,0\nsite=a,12,5,0.01\n"
    assert run(by_key, floor_key="fc")[0] == [(1, 5, 2), (2, 7, None)]
    with pytest.raises(FloorcastError, match="once for each of its keys"):
        run(by_key, floor=1)
    by_rule = (
        f"Pricing rule,{METRICS}\n300x250 1.20,1,0,0\nVideo,2,0,0\n(No pricing rule applied),3,0,0"
    )
    floors = run(by_rule, report_floors={"Video": 4})[0]
    assert floors == [(0, 3, None), (1.2, 1, None), (4, 2, None)]
    with pytest.raises(FloorcastError, match="the floor of 'Video'"):
        run(by_rule)


def test_a_small_rows_price_is_its_ecpm_and_a_lack_of_requests_is_noticed(run):
    rows, _, said = run("Impressions,Revenue,eCPM\n3,0.00,1.25\n", floor=1)
    assert rows == [(1, 3, 1.25)]
    assert "counts no requests" in said


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Date,Clicks\n2026-01-05,3\n", "needs impressions and revenue"),
        (f"{METRICS}\n5,many,1\n", "line 2, column Ad Exchange impressions: 'many'"),
        (f"Date,Hour,{METRICS}\n2026-01-05,1,5,1,1\n", "time_zone"),
        ("Impressions,Revenue (¥)\n1,1\n", "set gam.currency"),
        (f"{METRICS}\n5,3,\n", "column revenue: an empty cell"),
        (f"{METRICS}\n12.000,3,1.5\n", "decimal_comma"),
        (f"{METRICS}\n", "no rows"),
    ],
)
def test_bad_reports_are_refused(run, text, cause):
    with pytest.raises(FloorcastError, match=cause):
        run(text, floor=0)
