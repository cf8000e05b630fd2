import shutil
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from floorcast.auction import Auction
from floorcast.logs.files import outcome_files
from floorcast.model_store.revenue_curve import KNOTS
from floorcast.model_store.versions import versions
from floorcast.settings import Settings
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import LoggingPolicy, simulate
from floorcast.training.catalogue import same_model_as
from floorcast.workflows.retrain import pruning, run
from floorcast.workflows.retrain.acceptance import compare_with_live
from floorcast.workflows.retrain.window import Window
from tests.commands import floorcast
from tests.stores import kept, store_of

FIRST, MARKET = Auction.FIRST, Market(3)
DAYS = [simulate(MARKET, FIRST, 8000, day, 1, LoggingPolicy(0.6)) for day in range(2)]
GATEWAY_FILE = f"09-{'a' * 32}.jsonl"


def retrain(logs, auction, models, settings, *options):
    with store_of(pl.concat(logs)) as store:
        window = Window(store, auction, settings.retrain)
        return run.retrain(window, auction, models, settings, *options)


@pytest.fixture(scope="module")
def first_day(tmp_path_factory):
    models = tmp_path_factory.mktemp("models")
    return models, retrain(DAYS[:1], FIRST, models, Settings())


@pytest.fixture
def models(first_day, tmp_path):
    return shutil.copytree(first_day[0], tmp_path / "models")


def test_with_no_live_model_the_first_is_published(first_day):
    published = first_day[1].published
    assert (published.version, published.manifest.rows) == ("1", 8000)


def test_a_steady_market_gets_a_new_model_judged_on_rows_that_neither_saw(models):
    result = retrain(DAYS, FIRST, models, Settings())
    assert [check.name for check in result.checks] == ["log loss", "calibration error", "revenue"]
    assert result.published.version == "2"
    assert result.published.manifest.latest_row == DAYS[1]["timestamp"].sort()[-1601]


def test_a_worse_model_is_not_published_and_leaves_nothing(models):
    # For most of the day, a fault reported most sales as unsold.
    faulty = (pl.int_range(pl.len()) < 6400) & (pl.int_range(pl.len()) % 4 > 0)
    day = DAYS[1].with_columns(sold=pl.col("sold") & ~faulty, price=pl.when(~faulty).then("price"))
    result = retrain([day], FIRST, models, Settings())
    assert "the new model is worse" in result.verdict
    assert not any(check.passed for check in result.checks[:2])
    assert [path.name for path in models.iterdir()] == ["first_price"]
    assert versions(models, FIRST) == [1]


def test_a_model_that_forecasts_as_well_but_earns_less_is_refused(first_day):
    live, rows = first_day[1].published, simulate(MARKET, FIRST, 40_000, 1, 1, LoggingPolicy(0.6))
    curve = live.revenue_curve
    weights = np.zeros_like(curve.weights)
    weights[:, : len(KNOTS)] = -np.abs(KNOTS - 1.15)
    greedy = replace(
        live, revenue_curve=curve._replace(weights=weights, covariances=0 * curve.covariances)
    )
    for new, old, passed in ((greedy, live, False), (live, greedy, True), (live, live, True)):
        checks = compare_with_live(new, old, rows, Settings())
        assert [check.passed for check in checks] == [True, True, passed]


def test_hyperparameters_given_with_the_model_are_kept(tmp_path):
    model = "landscape:prices=40,hidden_layers=[8],optimizer='adaptive'"
    first = retrain(DAYS[:1], FIRST, tmp_path, Settings(), model).published.manifest
    settings = Settings(train={"models": {"landscape": {"patience": 1, "prices": 50}}})
    same = retrain(DAYS, FIRST, tmp_path, settings).published.manifest.hyperparameters
    assert (same["prices"], same["hidden_layers"], same["patience"]) == (40, [8], 1)
    released = first.model_copy(update={"given_hyperparameters": None})
    assert same_model_as(released, Settings().train) == "landscape:prices=40,hidden_layers=[8]"


def test_rows_that_the_live_model_saw_do_not_count(models):
    result = retrain([DAYS[0], DAYS[1][:300]], FIRST, models, Settings())
    assert "300 rows later than those of version 1" in result.verdict


def test_too_few_rows_is_no_failure(tmp_path):
    (tmp_path / "logs").mkdir()
    auctions = "--auction", "first", "--auction", "second"
    done = floorcast("retrain", tmp_path / "logs", *auctions, "--models", tmp_path / "models")
    assert done.stdout.count("too few rows") == 2


def test_the_window_ends_at_the_newest_row_whose_clock_is_right(tmp_path):
    newest = datetime(2026, 1, 20, tzinfo=UTC)
    times = [newest - timedelta(days) for days in (9, 0, 7.1, 6.9, -40_000)]
    log = pl.DataFrame({"timestamp": [*times, None], "model_version": list("123456")})
    other = log[:1].with_columns(pl.col("timestamp") + timedelta(30), auction=pl.lit("second"))
    log = pl.concat([log, other], how="diagonal").with_columns(floor=0, sold=False)
    with store_of(log) as store:
        window = Window(store, FIRST, Settings().retrain)
        assert window.versions() == {"2", "4"} and window.undated == 2
        assert window.count(t"true") == 2 and window.time_before_latest(1) == times[3]


def test_pruning_spares_the_newest_the_pinned_the_used_and_the_just_replaced(tmp_path, monkeypatch):
    for version in range(1, 9):
        (tmp_path / "first_price" / str(version)).mkdir(parents=True)
    settings = Settings(pin={"first": 2}, retrain={"keep_versions": 3})
    assert pruning.prune_versions(tmp_path, FIRST, settings, {"4"}) == []
    monkeypatch.setattr(pruning, "HANDOVER_SECONDS", -1)
    assert pruning.prune_versions(tmp_path, FIRST, settings, {"4"}) == [5, 3, 1]
    assert versions(tmp_path, FIRST) == [8, 7, 6, 4, 2]
    assert [path.name for path in tmp_path.iterdir()] == ["first_price"]


def test_retraining_spares_the_live_version_and_those_that_outcomes_name(models, monkeypatch):
    monkeypatch.setattr(pruning, "HANDOVER_SECONDS", -1)
    (models / "first_price/1").rename(models / "first_price/3")
    for damaged in (1, 2, 4, 5, 6):
        (models / "first_price" / str(damaged)).mkdir()
    log = DAYS[1][:10].with_columns(model_version=pl.lit("1"))
    retrain([log], FIRST, models, Settings(retrain={"keep_versions": 2}))
    assert versions(models, FIRST) == [6, 5, 3, 1]


def test_only_old_gateway_logs_are_pruned_and_only_on_request(tmp_path):
    names = [f"2026-01-{day}/{GATEWAY_FILE}" for day in ("01", "02", "03", "10")]
    names += ["2026-01-01/imported.jsonl", f"2199-01-01/{GATEWAY_FILE}"]
    for number, name in enumerate(names):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f'{{"floor": {number}, "sold": false}}\n')
    files = outcome_files([tmp_path])
    with kept([tmp_path], days=7) as store:
        assert set(pl.concat(store.chunks(store.rows))["floor"]) == {2, 3, 4, 5}
    assert pruning.prune_logs(files, Settings()) == []
    pruning.prune_logs(files, Settings(retrain={"keep_log_days": 7}))
    assert {str(path.relative_to(tmp_path)) for path in outcome_files([tmp_path])} == {*names[2:]}
    assert not (tmp_path / "2026-01-02").exists()


def test_logs_cannot_be_pruned_inside_the_window():
    with pytest.raises(ValueError, match="at least window_days"):
        Settings(retrain={"keep_log_days": 3})
