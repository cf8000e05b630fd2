import json
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from floorcast.analysis.uplift import experiment
from floorcast.analysis.uplift.contrast import Contrast, contrast
from floorcast.analysis.uplift.experiment import UnitSample
from floorcast.analysis.uplift.intervals import relative_change
from floorcast.analysis.uplift.result import check_shares, measure_uplift
from floorcast.errors import FloorcastError
from floorcast.ingest.skipped import Skipped
from floorcast.reports import uplift_report
from floorcast.settings import Settings
from floorcast.simulation.market import FIRST_DAY
from tests.commands import floorcast
from tests.markets.experiments import assign, lose, totals_of, traffic, uplift_of

NO_EXPLORING = Settings.model_validate({"experiment": {"explore": 0}})


@pytest.fixture(scope="module")
def log():
    return traffic(0, 40_000)


def measure(log, settings=NO_EXPLORING):
    totals = totals_of(log)
    return measure_uplift(totals, settings, UnitSample(totals))


def sides(treated, control):
    frames = (
        pl.DataFrame({"revenue": side}).with_columns(requests=1) for side in (treated, control)
    )
    return Contrast(*frames, stages=1)


def test_revenue_counts_unsold_rows_and_header_bids_and_only_control_is_control():
    rows = [
        ("control", True, 2.0, [9.0]),
        ("control", False, None, None),
        ("model", True, 3.0, None),
        ("model", False, None, [0.5, 1.5]),
        ("model", False, None, None),
        ("", True, 50.0, None),
        (None, True, 50.0, None),
    ]
    log = pl.DataFrame(rows, ["arm", "sold", "price", "header_bids"], orient="row")
    result = measure(log.with_columns(floor=0.0)).as_json()
    assert result["control"] == {
        "requests": 2, "units": 2, "revenue_per_request": 1.0, "fill_rate": 0.5,
    }  # fmt: skip
    model = result["arms"].pop("model")
    assert not result["arms"]
    assert (model["uplift"], model["verdict"]) == (0.5, "undecided") and np.isnan(model["low"])
    assert model["fill_change"]["estimate"] == pytest.approx(-1 / 3)


def test_500_aa_tests_cover_zero_93_to_97_percent_of_the_time():
    covered = 0
    for seed in range(10):
        users = contrast(totals_of(assign(traffic(seed, 6000), 0, control=1)), []).control
        rng = np.random.default_rng(seed)
        for _ in range(50):
            held_out = rng.random(users.height) < 0.05
            arms = Contrast(users.filter(~held_out), users.filter(held_out), 1)
            change = relative_change(arms, "revenue")
            covered += change.low <= 0 <= change.high
    assert 0.93 <= covered / 500 <= 0.97


def test_the_intervals_ends_are_where_scipys_permutation_test_begins_to_reject():
    rng = np.random.default_rng(0)
    treated, control = rng.lognormal(0.2, 1, 300), rng.lognormal(0, 1, 60)
    change = relative_change(sides(treated, control), "revenue")
    method = stats.PermutationMethod(4000, rng=rng)
    for end, side in ((change.low, "greater"), (change.high, "less")):
        test = stats.ttest_ind(
            treated / (1 + end), control, equal_var=False, alternative=side, method=method
        )
        assert test.pvalue == pytest.approx(0.025, abs=0.01)


@settings(max_examples=25)
@given(*[st.lists(st.sampled_from([0.0, 0.01, 1.0, 900.0]), min_size=30, max_size=150)] * 2)
def test_the_interval_holds_the_estimate(treated, control):
    change = relative_change(sides(treated, control), "revenue")
    if not any(control):
        assert np.isnan(change.value)
    else:
        assert -1 <= change.low <= change.value + 1e-6
        assert np.isnan(change.high) or change.value <= change.high + 1e-6


def test_repeating_each_users_rows_adds_no_certainty(log):
    log = assign(log, 0)
    once, thrice = (measure(pl.concat([log] * n)).arms["model"].revenue for n in (1, 3))
    assert (thrice.low, thrice.high) == pytest.approx((once.low, once.high))


def test_a_log_that_is_too_large_for_single_units_gives_the_same_result(log, monkeypatch):
    log = lose(assign(log, 0, 0.3), 0.2).with_columns(device=np.resize(["a", "b"], log.height))
    single = uplift_of(log, by=["device"])
    monkeypatch.setattr(experiment, "MOST_SINGLE_UNITS", 20_000)
    pooled = uplift_of(log, by=["device"])
    assert pooled.totals["model"].requests == single.totals["model"].requests
    assert pooled.totals["model"].units == pytest.approx(single.totals["model"].units, rel=0.05)
    for one, other in zip((single, *single.segments), (pooled, *pooled.segments), strict=True):
        expected, found = (vars(each.arms["model"].revenue) for each in (one, other))
        assert found == pytest.approx(expected, abs=0.025)


def test_one_kind_of_unit_holds_for_the_whole_log(log):
    """Its second half has too few returning users to show by itself how arms were drawn."""
    log = log.with_columns(request_id=pl.int_range(pl.len()).cast(pl.String))
    by_request = assign(log.with_columns(user_id="request_id"), 0, 0.5).with_columns(log["user_id"])
    quiet = by_request[:300].with_columns(
        pl.col("request_id") + "later",
        timestamp=FIRST_DAY + pl.duration(hours=pl.row_index() + 24),
        user_id=pl.lit("a regular"),
    )
    assert totals_of(pl.concat([by_request, quiet]))["unit"].n_unique() == log.height + 300


def test_the_unit_is_the_request_when_arms_were_drawn_for_each_request(log):
    log = log.with_columns(request_id=pl.int_range(pl.len()).cast(pl.String))
    by_user = assign(log, 0)
    by_request = assign(log.with_columns(user_id="request_id"), 0).with_columns(log["user_id"])
    for assigned, units in ((by_user, log["user_id"].n_unique()), (by_request, log.height)):
        assert totals_of(pl.concat([assigned] * 2))["unit"].n_unique() == units


def test_a_roll_out_while_prices_rise_is_not_taken_for_a_gain(log):
    late = pl.col("timestamp") >= FIRST_DAY + timedelta(hours=12)
    log = assign(log, 0, control=pl.when(late).then(0.05).otherwise(0.9))
    result = measure(log.with_columns(pl.col("price") * (1 + late)))
    control, model = (arm.revenue_per_request for arm in result.totals.values())
    assert model / control > 1.5
    assert result.arms["model"].stages == 2
    assert result.arms["model"].revenue.low < 0 < result.arms["model"].revenue.high


def test_the_traffic_asked_for_gives_a_verdict_about_four_times_in_five():
    rng = np.random.default_rng(0)

    def experiment(rows, exact):
        arm, price = np.resize(["model", "control"], rows), rng.exponential(1, rows)
        price = np.repeat(price[::2], 2) if exact else price
        price = price * np.where(arm == "model", 1.1, 1)
        log = pl.DataFrame({"arm": arm, "price": price, "floor": 0.0})
        return measure(log.with_columns(sold=pl.int_range(rows) > 1)).arms["model"]

    rows = (1200 + experiment(1200, exact=True).more_requests) // 2 * 2
    wins = [experiment(rows, exact=False).verdict == "wins" for _ in range(60)]
    assert 0.65 < np.mean(wins) < 0.95


def test_the_share_check_is_pearsons_test_on_users(log):
    check = check_shares({"control": 70, "model": 930}, {"control": 0.05, "model": 0.95, "x": 0})
    assert check.p_value == pytest.approx(stats.chisquare([70, 930], [50, 950]).pvalue)
    assert measure(assign(log, 0)).shares.passed
    assert not measure(assign(log, 0, control=0.07)).shares.passed
    assert not check_shares({"control": 5, "other": 5}, {"control": 0.5, "model": 0.5}).passed


def test_shares_may_be_the_whole_percentages_of_a_prebid_file(log):
    settings = Settings(experiment={"control": 0.004, "explore": 0})
    assert measure(assign(log, 0, control=0.01), settings).shares.passed
    assert not measure(assign(log, 0, control=0.02), settings).shares.passed


def test_a_log_of_wins_alone_gets_no_verdict(log):
    log = assign(log, 0).filter("sold")
    result = measure(log.filter((pl.col("arm") == "control") | (pl.col("price") > 3)))
    assert result.arms["model"].revenue.low > 0
    assert result.arms["model"].verdict == "undecided"
    assert "every row is a sale" in uplift_report._immediate(result)


def test_each_auction_is_also_shown_by_itself(log):
    log = log.with_columns(auction=np.resize(["first", "second"], log.height))
    parts = measure(lose(assign(log, 0, 0.5), 0.5, pl.col("auction") == "second")).auctions
    assert parts["second"].arms["model"].verdict == "loses"
    assert abs(parts["first"].arms["model"].revenue.value) < 0.15


def test_logs_without_an_experiment_say_why(log):
    for arm, cause in (("", "no row has an arm"), ("model", "needs an arm named control")):
        with pytest.raises(FloorcastError, match=cause):
            uplift_of(log.with_columns(arm=pl.lit(arm)))


def test_stray_arm_names_do_not_crowd_out_the_experiment(log):
    strays, skipped = log.head(500).with_columns(arm="user_id"), Skipped()
    arms = uplift_of(pl.concat([strays, assign(log, 0)]), skipped=skipped).totals
    assert len(arms) <= 22 and {"control", "model"} <= arms.keys()
    assert "an arm that the settings do not name" in skipped.lines()[0]


def test_a_few_sales_make_no_verdict(log):
    log = assign(log, 0, 0.5)
    huge = (
        log.filter("sold", arm="model")
        .unique("user_id", maintain_order=True)
        .head(20)
        .with_columns(price=900.0)
    )
    arm = measure(pl.concat([log, huge])).arms["model"]
    assert arm.revenue.low > 0 and arm.verdict == "undecided"


def test_the_command_names_the_rows_that_dominate_and_no_others(log, tmp_path):
    log, path = assign(log, 0).drop("header_bids"), tmp_path / "log.csv"
    log.write_csv(path)
    assert json.loads(floorcast("uplift", path, "--json").stdout)["dominant_rows"] == []
    huge = log.filter("sold", arm="model").head(1).with_columns(price=900.0)
    pl.concat([log[:7], huge, log[7:4000]]).write_csv(path)
    printed = " ".join(floorcast("uplift", path).stdout.split())
    assert "No verdict: a few rows dominate" in printed
    assert "line 9: this row earned 900.00 CPM" in printed


def test_the_command_prints_json_and_writes_a_report_without_user_ids(log, tmp_path):
    log = lose(assign(log.with_columns(user_id="secret-" + pl.col("user_id")), 0, 0.3), 0.4)
    log.write_parquet(tmp_path / "log.parquet")
    done = floorcast("uplift", tmp_path / "log.parquet", "--json", "--report", tmp_path / "r.html")

    result = json.loads(done.stdout)
    model = result["arms"]["model"]
    assert model["low"] < model["uplift"] < model["high"] < 0
    assert model["uplift"] == pytest.approx(-0.4, abs=0.07)
    assert not result["shares"]["passed"]
    page = (tmp_path / "r.html").read_text()
    assert f"earns {-model['uplift']:.1%} less per request than control" in page
    assert "secret" not in page + done.stdout
