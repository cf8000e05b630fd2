from datetime import timedelta

import polars as pl
import pytest

from floorcast.errors import FloorcastError
from tests.commands import floorcast
from tests.markets.ad_server import header_test, report_by_arm
from tests.markets.experiments import uplift_of

HEADER, SERVER, TRUTH = header_test(3, 40_000, control=0.5)
REPORT = report_by_arm(SERVER)


def total_with(added, folder, header=HEADER):
    added.write_parquet(folder / "added.parquet")
    return uplift_of(header, ad_server=[folder / "added.parquet"])


@pytest.mark.parametrize(
    "added", [SERVER, REPORT, REPORT.drop("date")], ids=["log", "daily", "sum"]
)
def test_the_total_counts_each_impression_once_and_undoes_a_false_loss(added, tmp_path):
    result = total_with(added, tmp_path)
    paid = pl.max_horizontal(HEADER["price"], SERVER["price"])
    for arm, amount in HEADER.with_columns(paid=paid).group_by("arm").agg(pl.sum("paid")).rows():
        assert result.earned(arm) == pytest.approx(amount / 1000)
    model = result.arms["model"]
    assert model.revenue.low < TRUTH < model.revenue.high
    assert model.header_alone.high < TRUTH


def test_a_few_large_ad_server_sales_widen_the_interval(tmp_path):
    lucky = SERVER.filter("sold", arm="model").head(5).with_columns(price=900.0)
    model = total_with(pl.concat([SERVER, lucky]), tmp_path).arms["model"]
    assert model.revenue.value > 0.03 and model.verdict == "undecided"


def test_revenue_from_other_days_is_left_out(tmp_path):
    earlier = REPORT.with_columns(pl.col("date") - timedelta(7))
    both = total_with(pl.concat([REPORT, earlier]), tmp_path)
    assert both.earned("model") == pytest.approx(total_with(REPORT, tmp_path).earned("model"))


@pytest.mark.parametrize(
    ("header", "added", "cause"),
    [
        (HEADER, REPORT.filter(arm="model"), "no row for the control arm"),
        (HEADER, SERVER[:20_000], r"lacks the times of \d+% of the log"),
        (HEADER[:30_000], REPORT, "the log covers only 1.5 of them"),
        (HEADER, REPORT.sort("arm", "date")[1:], "no row for the control arm on 2026-01-05"),
        (HEADER, REPORT.rename({"revenue": "Revenue (€)"}), "is not in USD"),
        (HEADER, HEADER, "not the header's"),
        (SERVER, REPORT, "already has the exchange's"),
        (HEADER, REPORT.drop("revenue"), "the columns arm and revenue"),
        (HEADER, REPORT.with_columns(revenue=pl.lit("?")), "row 1, column revenue"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_files_that_do_not_fit_the_log_are_refused(header, added, cause, tmp_path):
    with pytest.raises(FloorcastError, match=cause):
        total_with(added, tmp_path, header)


def test_the_command_says_what_it_counts_and_reads_a_report_as_downloaded(tmp_path):
    HEADER.write_parquet(log := tmp_path / "log.parquet")
    assert "This is header revenue alone" in floorcast("uplift", log).stdout
    rows = [f"{day},fc_arm={arm},${amount:.6f}" for arm, day, amount in REPORT.rows()]
    lines = ["Floors test", "", "Date,Key-values,Ad Exchange revenue ($)", *rows, "Total,,$9.99"]
    (report := tmp_path / "report.csv").write_text("\n".join(lines))
    printed = floorcast("uplift", log, "--ad-server", report).stdout
    uplift = total_with(REPORT, tmp_path).arms["model"].revenue.value
    assert "plus the ad server's" in printed and f"{uplift:+.1%}" in printed


def test_a_losing_segment_is_said_to_be_of_header_revenue(tmp_path):
    HEADER.with_columns(country=pl.lit("us")).write_parquet(log := tmp_path / "log.parquet")
    SERVER.write_parquet(added := tmp_path / "added.parquet")
    printed = floorcast("uplift", log, "--by", "country", "--ad-server", added).stdout
    assert "clearly loses header revenue in country “us”" in printed
