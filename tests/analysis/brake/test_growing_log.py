"""The brake over a log that grows."""

import json
from datetime import timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from floorcast.analysis.brake.evidence import recent_experiment
from floorcast.analysis.uplift import contrast
from floorcast.analysis.uplift.result import measure_experiment
from floorcast.analysis.uplift.totals import GROUPS, ArmRows, arms_to_compare
from floorcast.auction import Auction
from floorcast.ingest.skipped import Skipped
from floorcast.model_store.brake_runs import blind_auctions, last_brake_run
from floorcast.model_store.pause import paused_traffic
from floorcast.settings import Settings
from floorcast.simulation.market import FIRST_DAY
from tests.commands import floorcast
from tests.gateway_logs import with_ids, write_outcomes, write_priced
from tests.markets.experiments import assign, brake_trips, lose, totals_of, traffic, uplift_of
from tests.stores import kept

LOG = with_ids(assign(traffic(0, 30_000, days=0.25), 0, 0.2))
SOLD, TIME = pl.col("sold"), pl.col("timestamp")


def update(folder):
    """The experiment, and how many rows were read for it."""
    skipped = Skipped(tolerant=True)
    with kept([folder / "logs"], skipped=skipped) as store:
        arm_rows = ArmRows(store, arms_to_compare(store, Settings(), 0, skipped))
        return recent_experiment(arm_rows, skipped), skipped.rows_read


def sums(totals):
    by_arm = totals.group_by(pl.col("arm").cast(pl.String))
    return by_arm.agg(pl.sum("requests", "sold", "revenue")).sort("arm")


def brake(folder, *options):
    return floorcast("uplift", folder / "logs", "--brake", "--models", folder, *options)


def test_each_run_reads_only_new_rows_and_they_add_up_to_the_whole(tmp_path):
    retried, won_later = LOG[19_000:20_000], LOG[15_000:16_000].filter("sold")
    write_outcomes(tmp_path / "logs", pl.concat([LOG[:15_000], LOG[16_000:20_000]]))
    write_outcomes(tmp_path / "logs", LOG[15_000:16_000].with_columns(sold=False, price=None))
    with max((tmp_path / "logs").rglob("*.jsonl")).open("ab") as file:
        line = LOG[20_000].write_ndjson().encode()
        file.write(line[:50])
        file.flush()
        assert update(tmp_path)[1] == 20_000
        assert update(tmp_path)[1] == 0
        file.write(line[50:])
    write_outcomes(tmp_path / "logs", LOG[20_001:])
    write_outcomes(tmp_path / "logs", pl.concat([retried, won_later]), writer="1" * 32)
    experiment, read = update(tmp_path)
    assert read == 10_000 + retried.height + won_later.height
    assert_frame_equal(sums(experiment.usable()), sums(totals_of(LOG)))


def test_a_month_takes_few_periods_and_a_roll_out_in_it_is_not_taken_for_an_effect(tmp_path):
    late = FIRST_DAY + timedelta(days=11, hours=5) <= TIME
    log = assign(traffic(0, 60_000, days=30), 0, pl.when(late).then(0.1).otherwise(0.9))
    log = log.with_columns(pl.col("price") * (3 - 2 * late))
    (tmp_path / "logs").mkdir()
    for number, part in enumerate(log.iter_slices(15_000)):
        part.write_parquet(tmp_path / "logs" / f"{number}.parquet")
        experiment, read = update(tmp_path)
        assert read == 15_000 and experiment.totals["period"].n_unique() < 30
    assert_frame_equal(sums(experiment.usable()), sums(totals_of(log)))
    assert not brake_trips(experiment.usable())
    grouped, exact = (
        measure_experiment(experiment, Settings()),
        uplift_of(log, Settings(uplift={"adjust_for": []})),
    )
    assert grouped.arms["model"].revenue.value == pytest.approx(
        exact.arms["model"].revenue.value, abs=0.02
    )
    assert grouped.totals["model"].units == pytest.approx(exact.totals["model"].units, rel=0.04)


@pytest.mark.parametrize("pooled", [False, True])
def test_limiting_busy_users_leaves_both_sides_the_same_mix_of_stages(pooled):
    late = FIRST_DAY + timedelta(days=1) <= TIME
    log = assign(traffic(1, 60_000, days=2), 1, pl.when(late).then(0.1).otherwise(0.9))
    log = log.with_columns(sold=True, price=3.0 - 2 * late)
    sides = contrast.contrast(totals_of(log, pooled), ["model"], limit_busiest=True)
    treated, control = (
        side["revenue"].sum() / side["requests"].sum() for side in (sides.treated, sides.control)
    )
    assert treated == pytest.approx(control, rel=0.03)


def test_groups_of_many_users_trip_for_a_loss_alone_and_count_the_users(tmp_path):
    log = LOG.with_columns(user_id="request_id").pipe(assign, 0, 0.2)
    (tmp_path / "logs").mkdir()
    for loss in (0, 0.3):
        lose(log, loss).write_parquet(tmp_path / "logs/log.parquet")
        experiment, _ = update(tmp_path)
        assert brake_trips(experiment.usable()) == bool(loss)
    units = sum(arm.units for arm in measure_experiment(experiment, Settings()).totals.values())
    assert units == pytest.approx(log.height, rel=0.04) and log.height > 3 * GROUPS


@pytest.mark.parametrize("days", [0, 3])
def test_a_held_hour_counts_once_its_wins_have_come_however_late(tmp_path, days):
    first = LOG.with_columns(
        TIME - timedelta(days + 0.25), request_id="first" + pl.col("request_id")
    )
    write_priced(tmp_path / "logs", pl.concat([first, LOG]))
    write_outcomes(tmp_path / "logs", pl.concat([first.filter(~SOLD), LOG]))
    assert_frame_equal(sums(update(tmp_path)[0].usable()), sums(totals_of(LOG)))
    write_outcomes(tmp_path / "logs", first.filter(SOLD), at=FIRST_DAY + timedelta(hours=6))
    assert_frame_equal(sums(update(tmp_path)[0].usable()), sums(totals_of(pl.concat([first, LOG]))))


@pytest.mark.parametrize("counted", [True, False])
def test_late_wins_do_not_pause_a_model_that_is_winning(tmp_path, counted):
    # Control's unsold requests have a header bid to fall back on, and the model's have none.
    is_model, end = pl.col("arm") == "model", FIRST_DAY + timedelta(hours=2, minutes=10)
    log = assign(traffic(0, 60_000, days=130 / 1440), 0, 0.5)
    log = log.with_columns(
        pl.col("price") * (1 + 0.2 * is_model), pl.when(~is_model).then("header_bids")
    )
    reported = log.filter(~SOLD | (end - timedelta(minutes=10) > TIME))
    assert brake_trips(totals_of(reported))
    write_outcomes(tmp_path / "logs", reported)
    if counted:
        write_priced(tmp_path / "logs", log)
    assert "Left out 1 hour of first-price outcomes" in brake(tmp_path).stdout
    assert not paused_traffic(tmp_path)


def test_the_brake_goes_on_past_all_that_it_cannot_use(tmp_path):
    few, logs = with_ids(LOG.filter(SOLD)[:200], "odd"), tmp_path / "logs"
    write_outcomes(logs, lose(LOG, 0.4).with_columns(pl.col("price") * 0.7))
    changes = (
        pl.lit(2e9).alias("price"),
        pl.lit(2e15).alias("price"),
        pl.col("request_id").alias("arm"),
        pl.lit("1.23E+15").alias("user_id"),
        pl.lit("JPY").alias("currency"),
    )
    for number, change in enumerate(changes):
        write_outcomes(
            logs, with_ids(few[: 200 if number > 1 else 25], f"{number}-").with_columns(change)
        )
    (logs / "notes.csv").write_text("a,b\n1,2\n")
    (logs / "half.parquet").write_text("PAR1")
    done = brake(tmp_path, "--json")
    assert json.loads(done.stdout)["brake"]["first"]["paused"]
    assert paused_traffic(tmp_path) == {Auction.FIRST}
    assert all(
        word in done.stderr for word in ("225 broken", "notes.csv", "half.parquet", "do not name")
    )


def test_a_run_is_noted_even_before_there_is_an_experiment(tmp_path):
    write_priced(tmp_path / "logs", LOG[:10])
    assert last_brake_run(tmp_path) is None
    assert "No verdict" in brake(tmp_path).stdout
    assert last_brake_run(tmp_path)


def with_a_monitor(folder, log):
    """A monitor asks for floors as one user, and so in one arm, and never reports."""
    write_outcomes(folder / "logs", log)
    write_priced(folder / "logs", pl.concat([log, log.filter(arm="model").gather_every(12)]))


def test_a_monitors_unreported_calls_do_not_hide_a_loss(tmp_path):
    with_a_monitor(tmp_path, lose(LOG[:12_000], 0.58))
    assert "first-price model is PAUSED" in brake(tmp_path).stdout


@pytest.mark.parametrize(
    ("report", "cause"),
    [
        (with_a_monitor, "the arms are not reported alike"),
        (lambda folder, log: write_priced(folder / "logs", log), "nothing was reported"),
        (lambda folder, log: write_outcomes(folder / "logs", log.filter(SOLD)), "every row is a"),
    ],
)
def test_a_brake_that_cannot_see_says_so_and_its_run_does_not_count(tmp_path, report, cause):
    report(tmp_path, LOG)
    done = brake(tmp_path, "--json")
    state = json.loads(done.stdout)["brake"]
    assert state["first"]["blind"] and cause in state["first"]["reason"]
    assert not state["first"]["paused"] and not state["second"]["blind"]
    assert "CANNOT SEE" in done.stderr
    assert blind_auctions(tmp_path) == {Auction.FIRST} and last_brake_run(tmp_path) is None

    later = with_ids(LOG.with_columns(TIME + timedelta(hours=6)), "later")
    write_outcomes(tmp_path / "logs", later)
    write_priced(tmp_path / "logs", later)
    assert "not clearly losing" in brake(tmp_path).stdout
    assert not blind_auctions(tmp_path) and last_brake_run(tmp_path)
