import json

import numpy as np
import polars as pl
import pytest
from scipy import stats

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.ingest.skipped import Skipped
from floorcast.replay.forecasts import Normal
from floorcast.replay.scoring import log_likelihood, replay, top_bids
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate
from tests.commands import floorcast


@pytest.fixture(scope="module")
def log():
    return simulate(Market(1), Auction.FIRST, 6000, days=0.25)


def run(log, auction=Auction.FIRST):
    return replay(top_bids([log], auction, Skipped()), "USD")


def test_the_command_reports_each_estimator_by_hour(log, tmp_path):
    log.write_parquet(tmp_path / "log.parquet")
    command = ["replay", tmp_path / "log.parquet", "--auction", "first"]
    result = json.loads(floorcast(*command, "--json", "--report", tmp_path / "r.html").stdout)

    assert result["metric"] == "mean_absolute_error"
    assert [len(hour["estimators"]) for hour in result["hours"]] == [7] * 6
    errors = {name: row["mean_absolute_error"] for name, row in result["estimators"].items()}
    assert errors["censored_kalman"] < min(errors["kalman"], errors["truncated_gaussian"])
    page = (tmp_path / "r.html").read_text()
    assert "<svg" in page
    assert f"{errors['tobit']:.3f}" in page
    assert log["user_id"].str.len_chars().max() > 10
    assert not any(user in page for user in log["user_id"] if len(user) > 10)


def test_rows_run_in_time_order_whatever_the_order_of_the_log(log):
    log = log.unique("timestamp", maintain_order=True)
    assert run(log.reverse()).totals.equals(run(log).totals)


def test_true_bids_score_but_never_teach(log):
    blind, sighted = run(log.drop("true_top_bid")), run(log)
    assert blind.metric == "log_likelihood"
    assert blind.totals["log_likelihood"].equals(sighted.totals["log_likelihood"])
    assert blind.ranking()["estimator"][0] in ("censored_kalman", "tobit")


def test_the_error_is_in_price_against_the_true_bid(log):
    steady = log.select("timestamp", floor=1.0, sold=True, price=2.0, true_top_bid=2.5)
    assert run(steady).scores()["mean_absolute_error"].to_numpy() == pytest.approx(0.5, abs=0.01)


def test_the_likelihood_is_the_chance_of_the_band_or_of_lying_below_the_floor():
    forecast, values = Normal(np.full(2, 0.2), np.full(2, 0.8)), np.full(2, 1.0)
    chances = np.exp(log_likelihood(forecast, values, np.array([False, True])))
    oracle = stats.norm(0.2, 0.8)
    assert chances == pytest.approx([0.1 * oracle.pdf(1), oracle.cdf(1)], rel=1e-3)


def test_second_price_needs_the_top_bid_and_ignores_the_price(log):
    with pytest.raises(FloorcastError, match="needs that column"):
        run(log, Auction.SECOND)
    second = log.with_columns(top_bid="price", price=pl.when("sold").then("floor"))
    assert run(second, Auction.SECOND).totals.equals(run(log).totals)


def test_no_floor_no_bid_and_no_ids_still_give_finite_scores(log):
    bid = pl.when(pl.col("true_top_bid") > 0).then("true_top_bid")
    bare = log.select("timestamp", floor=0.0, sold=bid.is_not_null(), price=bid)
    assert not bare["sold"].all()
    assert run(bare).totals["log_likelihood"].is_finite().all()


def test_logs_that_cannot_be_replayed_say_why(log):
    with pytest.raises(FloorcastError, match="no row has a timestamp"):
        run(log.drop("timestamp"))
    with pytest.raises(FloorcastError, match="needs more than 100"):
        run(log.head(50))
