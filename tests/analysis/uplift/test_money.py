"""The gain in money, the adjustment, and rows that stand for many."""

import json
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from floorcast.analysis.span import span_of
from floorcast.auction import Auction
from floorcast.reports.uplift_report import report_on_uplift
from floorcast.settings import Settings
from floorcast.simulation.market import FIRST_DAY, Market
from floorcast.simulation.simulator import LoggingPolicy, simulate
from tests.commands import floorcast
from tests.markets.experiments import assign, lose, totals_of, uplift_of
from tests.markets.simulated_logs import earned, with_uneven_prices

LOG = simulate(Market(1, 0.2), Auction.FIRST, 30_000, days=2, logging_policy=LoggingPolicy(0))
UNEVEN = with_uneven_prices(LOG, 1)


def test_money_is_what_each_arm_earned_above_controls_rate_and_the_costs_add_up():
    # Over two days, half of 10,000 requests sell at 2, 2.4 or 1.6 CPM.
    arms = np.resize(["control"] * 4 + ["explore"] * 2 + ["model"] * 14, 10_000)
    log = pl.DataFrame({"arm": arms, "floor": 0.0, "sold": np.resize([True, False], 10_000)})
    price = pl.col("arm").replace_strict({"control": 2.0, "model": 2.4, "explore": 1.6})
    time = FIRST_DAY + pl.int_range(10_000) * timedelta(days=2 / 10_000)
    result = uplift_of(log.with_columns(price=pl.when("sold").then(price), timestamp=time))
    found = result.as_json()
    assert found["arms"]["model"]["money"]["value"] == pytest.approx(3500 * 0.4 / 1000)
    assert found["arms"]["explore"]["money"]["value"] == pytest.approx(-500 * 0.4 / 1000)
    net = found["net"]
    assert net["money"]["low"] < net["money"]["value"] == pytest.approx(1.2)
    assert net["monthly"]["value"] == pytest.approx(1.2 * 15, rel=1e-3)
    assert net["forgone"] == pytest.approx({"control": 0.4, "explore": 0.4})
    verdict = report_on_uplift(result, pl.DataFrame({"period": [None]}), []).verdict
    assert verdict.startswith(
        "No settled verdict. At once, the floors earned 1.20 USD more than control's would have "
        "over 2 days"
    )


def test_an_arm_that_earned_nothing_lost_all_that_control_would_have():
    log = lose(assign(LOG, 0, 0.5), 1)
    result = uplift_of(log)
    due = result.totals["control"].revenue_per_request * result.totals["model"].requests / 1000
    assert result.arms["model"].money.value == pytest.approx(-due)


def test_the_adjustment_narrows_the_interval_around_the_true_loss():
    log = assign(UNEVEN.with_columns(user_id=pl.row_index().cast(pl.String)), 0, 0.3)
    arm = uplift_of(losing := lose(log, 0.2)).arms["model"]
    assert arm.revenue.low < -0.2 < arm.revenue.high
    assert arm.money.low < (earned(losing) - earned(log)) / 1000 < arm.money.high
    widths = [each.high - each.low for each in (arm.revenue, arm.unadjusted)]
    assert (widths[0] / widths[1]) ** 2 < 0.75
    plain = uplift_of(losing, Settings.model_validate({"uplift": {"adjust_for": []}}))
    assert plain.adjustment is None and plain.arms["model"].revenue == arm.unadjusted


def test_a_column_that_names_each_user_does_not_explain_the_effect_away():
    log = assign(UNEVEN, 0, 0.5).with_columns(section="user_id")
    doubled = log.with_columns(pl.col("price", "header_bids") * (1 + (pl.col("arm") == "model")))
    change = uplift_of(doubled).arms["model"].revenue
    assert change.low < 1 < change.high < 1.2


def test_arms_with_different_traffic_are_compared_like_for_like_and_it_is_said():
    log = UNEVEN.drop("user_id")
    dear = pl.col("price").mean().over("placement_id") > pl.col("price").median()
    control = pl.lit(pl.Series(np.random.default_rng(0).random(log.height))) < 0.5 - 0.3 * dear
    result = uplift_of(
        log.with_columns(arm=pl.when(control).then(pl.lit("control")).otherwise(pl.lit("model")))
    )
    arm = result.arms["model"]
    assert arm.unadjusted.low > 0.1 and arm.revenue.low < 0 < arm.revenue.high
    assert result.adjustment.imbalance > 0.1


@pytest.mark.parametrize(
    ("change", "floors", "words"),
    [
        (pl.col("floor"), "current", "Control kept your current floors"),
        (pl.lit(0.0), "none", "Control had no floor"),
        (pl.col("floor") / 2, "other", "does not show them as your current ones"),
    ],
)
def test_it_says_what_control_was(change, floors, words):
    result = uplift_of(log := assign(LOG[:2000], 0, 0.5).with_columns(floor=change))
    assert result.basis.control_floors == floors
    assert words in " ".join(report_on_uplift(result, totals_of(log), []).findings)


def summed(log):
    """A report's rows."""
    keys = "arm", "placement_id", "sold", pl.col("timestamp").dt.truncate("1h")
    return log.group_by(keys).agg(pl.mean("price"), floor=0.0, count=pl.len().cast(pl.Int64))


def test_rows_with_a_count_give_the_totals_of_the_impressions_even_in_a_roll_out():
    late = pl.col("timestamp") >= FIRST_DAY + timedelta(days=1)
    log = assign(LOG.drop("header_bids"), 0, pl.when(late).then(0.2).otherwise(0.8))
    log = log.with_columns(pl.col("price") * (1 + late))
    each, report = uplift_of(log), uplift_of(summed(log))
    for arm in each.totals:
        assert report.totals[arm].requests == each.totals[arm].requests
        assert report.earned(arm) == pytest.approx(each.earned(arm))
    assert report.arms["model"].revenue.low < 0 < report.arms["model"].revenue.high
    assert report.shares.p_value is None


def test_the_brake_leaves_out_a_file_with_counts_and_says_so(tmp_path):
    summed(lose(assign(LOG, 0, 0.5), 0.5)).write_csv(tmp_path / "report.csv")
    done = floorcast("uplift", tmp_path / "report.csv", "--brake", "--models", tmp_path, "--json")
    assert not json.loads(done.stdout)["brake"]["first"]["paused"]
    assert "the brake needs a row for each impression" in done.stderr


@pytest.mark.parametrize(
    ("hours", "days"),
    [
        (range(48), 2),
        ([0, 24, 48, 168], 4),
        ([-(10**5), *range(23)], 1),
        ([0, 1, 2, 8, 9, 10, 11], 0.5),
    ],
)
def test_a_span_counts_quiet_hours_and_not_holes(hours, days):
    assert span_of(pl.Series([FIRST_DAY + timedelta(hours=n) for n in hours])).days == days


def test_a_loss_is_a_loss_by_the_month_too_and_a_wait_names_what_it_assumes():
    def report(log):
        return report_on_uplift(uplift_of(log), pl.DataFrame({"period": [None]}), [])

    log = LOG.drop("header_bids", "user_id").with_columns(floor=0.0)
    copies = [log.with_columns(arm=pl.lit(arm), request_id=None) for arm in ("control", "model")]
    alike = pl.concat(copies).drop("request_id")
    assert "If the true change is 1.0%, a verdict" in report(alike).findings[0]
    halved = pl.col("price") * pl.col("arm").replace_strict({"control": 1.0, "model": 0.5})
    assert report(alike.with_columns(halved)).verdict.endswith("USD less a month.")
