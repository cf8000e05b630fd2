import json
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from floorcast.analysis.brake.evidence import recent_experiment
from floorcast.analysis.brake.rule import clearest_loss
from floorcast.analysis.brake.run import BrakeRun
from floorcast.analysis.uplift.totals import ArmRows, arms_to_compare
from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.ingest.skipped import Skipped
from floorcast.model_store.pause import pause, paused_traffic, read_brake, read_brakes, resume
from floorcast.simulation.market import FIRST_DAY
from tests.commands import floorcast
from tests.markets.experiments import assign, brake_trips, lose, totals_of, traffic
from tests.stores import DEFAULTS, store_of

ARMS = ("control", "model", "explore")


@pytest.fixture(scope="module")
def log():
    return assign(traffic(0, 30_000), 0)


def check(log, models, before=None):
    before = before or read_brakes(models)
    cuts = {auction: brake.since for auction, brake in before.items() if brake.since}
    with store_of(log) as store:
        arm_rows = ArmRows(store, arms_to_compare(store, DEFAULTS, 0, Skipped()), cuts=cuts)
        totals = recent_experiment(arm_rows, Skipped()).totals
        for auction, state in before.items():
            BrakeRun(auction, arm_rows, totals, state, models, DEFAULTS).apply()
    return paused_traffic(models)


@pytest.mark.parametrize("control", [0.05, 0.95])
def test_repeated_checks_of_a_harmless_model_do_not_trip(log, control):
    for salt in range(4):
        unit_totals = totals_of(assign(log, salt, control))
        for hour in range(2, 25, 2):
            now = FIRST_DAY + timedelta(hours=hour)
            assert not brake_trips(unit_totals.filter(pl.col("period") < now))


def test_a_long_winning_history_does_not_hide_a_loss_now(log):
    history = log.with_columns(pl.col("price") * (1 + (pl.col("arm") == "model")))
    days = [history.with_columns(pl.col("timestamp") - timedelta(days=n)) for n in range(1, 9)]
    assert not brake_trips(totals_of(pl.concat([*days, log])))
    assert brake_trips(totals_of(pl.concat([*days, lose(log, 0.4)])))


def test_only_the_losing_auction_is_paused_and_an_unnamed_one_pauses_both(log, tmp_path):
    losing = lose(log, 0.4)
    both = pl.concat([log, losing.with_columns(auction=pl.lit("second"))])
    assert check(both, tmp_path) == {Auction.SECOND}
    assert check(losing.drop("auction"), tmp_path) == set(Auction)


def test_only_arms_that_the_settings_name_count_as_the_model_and_exploring_does_not(log):
    losing = lose(log, 0.4)
    bold = losing.with_columns(pl.col("arm").replace("model", "bold")).filter(arm="bold")
    totals = totals_of(pl.concat([log, bold, bold, bold]))
    assert (
        clearest_loss(totals, 0.05, [*ARMS, "bold"]).margin
        > 0
        > clearest_loss(totals, 0.05, ARMS).margin
    )
    exploring = losing.with_columns(pl.col("arm").replace("model", "explore"))
    assert not brake_trips(totals_of(pl.concat([log, exploring.filter(arm="explore")])))


def test_a_model_that_keeps_the_current_floors_but_explores_ruinously_is_paused(log, tmp_path):
    """As one does that learned from a log in cents: it explores around its own idea of prices."""
    ruined = (
        lose(log, 0.9).filter(arm="model").with_columns(arm=pl.lit("explore")).sample(3000, seed=0)
    )
    ruined = ruined.with_columns(pl.col("user_id") + " explores")
    assert check(pl.concat([log, ruined]), tmp_path) == {Auction.FIRST}
    assert "its explored floors earned" in read_brake(tmp_path, Auction.FIRST).reason


@pytest.mark.parametrize("arm", ["model", "control"])
@pytest.mark.parametrize(("count", "price"), [(1, 900), (1, 5e9), (10, 900)])
def test_a_handful_of_huge_sales_neither_hide_a_loss_nor_make_one(arm, count, price):
    log = assign(traffic(1, 60_000), 0, 0.3)
    huge = log.filter("sold", arm=arm).tail(count).with_columns(price=float(price))
    assert brake_trips(totals_of(pl.concat([lose(log, 0.17), huge])))
    assert not brake_trips(totals_of(pl.concat([log, huge])))


def test_after_a_resume_only_new_rows_count_even_within_the_hour(log, tmp_path):
    losing = lose(log, 0.4)
    resume(tmp_path, Auction.FIRST)
    since = read_brake(tmp_path, Auction.FIRST).since
    old = losing.with_columns(timestamp=since - timedelta(microseconds=1))
    assert not check(old, tmp_path)
    new = losing.with_columns(timestamp=datetime.now(UTC))
    assert check(pl.concat([old, new]), tmp_path) == {Auction.FIRST}


def test_a_resume_during_a_check_stands(log, tmp_path):
    before = read_brakes(tmp_path)
    pause(tmp_path, Auction.FIRST, "another check was quicker")
    resume(tmp_path, Auction.FIRST)
    assert not check(lose(log, 0.4), tmp_path, before)


def test_a_row_from_the_future_does_not_blind_it_and_no_times_is_an_error(log, tmp_path):
    with pytest.raises(FloorcastError, match="no row has a timestamp"):
        check(log.drop("timestamp"), tmp_path)
    stray = log.head(1).with_columns(timestamp=datetime(2999, 1, 1, tzinfo=UTC))
    assert check(pl.concat([lose(log, 0.4), stray]), tmp_path) == {Auction.FIRST}


def test_the_commands_pause_and_resume(log, tmp_path):
    lose(log, 0.4).write_parquet(tmp_path / "log.parquet")
    brake = ["uplift", tmp_path / "log.parquet", "--brake", "--models", tmp_path]
    assert "first-price model is PAUSED" in floorcast(*brake).stdout
    assert paused_traffic(tmp_path) == {Auction.FIRST}

    assert "Resumed the first-price" in floorcast("resume", "--models", tmp_path).stdout
    assert not json.loads(floorcast(*brake, "--json").stdout)["brake"]["first"]["paused"]
    assert not paused_traffic(tmp_path)

    assert "no such" in floorcast("resume", "--models", tmp_path / "typo", status=1).stderr
    assert "needs --models" in floorcast(*brake[:3], status=2).stderr
