import pickle

import msgspec
import numpy as np
import polars as pl
import pytest
from scipy.stats import mannwhitneyu

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.evaluation import calibration
from floorcast.evaluation.comparison import rank
from floorcast.evaluation.sums import GROUPS, Mean
from floorcast.logs.sample import EvenSample
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import price_table, probe_table
from floorcast.reports.comparison_report import report_on_comparison
from floorcast.reports.model_report import report_on
from floorcast.reports.page import write_page
from floorcast.settings import Settings
from floorcast.workflows.evaluate import evaluate
from tests.evaluation.known_market import TRAINED_TO, TRUE_BIDS, known_log, known_model

SECOND, SETTINGS, LOG, MODEL = Auction.SECOND, Settings(), known_log(), known_model()
PRICER = Pricer(SETTINGS, {SECOND: MODEL})


@pytest.fixture(scope="module")
def found():
    return evaluate(MODEL, LOG, SETTINGS)


def mean_revenue(log, floors, soft=None):
    top, second = (log[name].to_numpy() for name in TRUE_BIDS)
    header = log["header_bids"].list.max().fill_null(0).to_numpy()
    soft = log["soft_floor"].to_numpy() if soft is None else soft
    price = np.maximum(np.maximum(second, floors), np.minimum(top, soft))
    return np.where(top >= floors, price, header).mean()


def served(log, risk=None, pricer=PRICER):
    return price_table(pricer, log, SECOND, risk)["recommended_floor"].to_numpy()


def test_forecast_scores_match_their_definitions_in_every_view(found):
    assert len(found.forecasts) == 8
    for view in found.forecasts:
        log = LOG.drop_nulls("header_bids") if view.header_bid_rows else LOG
        tested = log["floor"] if view.protocol == "fair" else log["price"].fill_null(log["floor"])
        promised = probe_table(PRICER, log, SECOND, tested.to_numpy()[:, None])[0][:, 0]
        promised, failed = promised.clip(1e-6, 1 - 1e-6), ~log["sold"].to_numpy()
        weights = tested.to_numpy() if view.price_weighted else np.ones(log.height)
        losses = -np.log(np.where(failed, promised, 1 - promised))
        assert view.log_loss.value == pytest.approx(np.average(losses, weights=weights))
        right = (promised > 0.5) == failed
        assert view.accuracy.value == pytest.approx(np.average(right, weights=weights))
        ahead = (1 + np.sign(promised[failed, None] - promised[~failed])) / 2
        c_index = np.average(ahead, weights=np.outer(weights[failed], weights[~failed]))
        assert view.c_index.value == pytest.approx(c_index, abs=2e-4)
        if not view.price_weighted:
            wins = mannwhitneyu(promised[failed], promised[~failed]).statistic
            assert view.c_index.value == pytest.approx(wins / ahead.size, abs=2e-4)


def test_risk_scores_match_their_definitions_at_the_floors_that_are_served(found):
    top, sold = LOG["true_top_bid"].to_numpy(), LOG["sold"].to_numpy()
    for scores in found.risks:
        floors, risk = served(LOG, scores.risk), scores.risk
        pinball = np.maximum(risk * (top - floors), (risk - 1) * (top - floors)).mean()
        assert scores.pinball_loss.value == pytest.approx(pinball)
        assert scores.failure_rate.value == pytest.approx(np.mean(top < floors))
        assert scores.failure_rate.value == pytest.approx(risk, abs=0.025)
        assert scores.revenue.value == pytest.approx(mean_revenue(LOG, floors))
        for coverage, rows in ((scores.all_impressions, top > -1), (scores.sold_impressions, sold)):
            covered = rows & (top >= floors)
            picp, morp = covered.sum() / rows.sum(), np.median(floors[covered])
            figures = [coverage.picp.value, coverage.morp.value, coverage.er.value]
            assert figures == pytest.approx([picp, morp, picp * morp])


@pytest.mark.parametrize("soft_floor", [0.0, 0.9])
def test_revenue_counts_header_bids_and_soft_floors(soft_floor):
    log = known_log(soft_floor=soft_floor)
    revenue = evaluate(MODEL, log, SETTINGS).revenue
    assert revenue.model.value == pytest.approx(mean_revenue(log, served(log)))
    assert revenue.no_floor.value == pytest.approx(mean_revenue(log, 0))
    assert revenue.logged_floors.value == pytest.approx(mean_revenue(log, log["floor"].to_numpy()))
    best = max(mean_revenue(log, cents / 100) for cents in range(300))
    assert revenue.best_single_floor.value == pytest.approx(best)
    assert mean_revenue(log, revenue.single_floor) == pytest.approx(best)


def test_a_configured_soft_floor_is_replayed_with_the_models_floors():
    settings = Settings(policy={"soft_floor_quantile": 0.7})
    answers = price_table(Pricer(settings, {SECOND: MODEL}), LOG, SECOND)
    floors, soft = answers["recommended_floor"], answers["recommended_soft_floor"]
    expected = mean_revenue(LOG, floors.to_numpy(), soft.to_numpy())
    assert evaluate(MODEL, LOG, settings).revenue.model.value == pytest.approx(expected)


def test_calibration_is_split_by_placement_device_and_user(found):
    rows = LOG.with_columns(
        promised=price_table(PRICER, LOG, SECOND)["failure_rate_at_floor"],
        placement="placement_id",
        user=pl.when(pl.col("user_id").str.len_chars() < 8)
        .then(pl.lit("known"))
        .otherwise(pl.lit("new")),
    )
    for segment in ("placement", "device", "user"):
        assert len(found.calibration.segments[segment]) == 2
        for promise in found.calibration.segments[segment]:
            own = rows.filter(pl.col(segment) == promise.name)
            assert promise.rows == own.height
            assert promise.promised == pytest.approx(own["promised"].mean())
            assert promise.real.value == pytest.approx(1 - own["sold"].mean())


def test_a_log_without_true_bids_gets_bounds_and_reasons_in_place_of_figures(found):
    censored = evaluate(MODEL, LOG.drop(TRUE_BIDS), SETTINGS)
    assert censored.fair_log_loss == found.fair_log_loss
    assert censored.revenue.logged_floors == found.revenue.logged_floors
    assert not (censored.pinball_loss or censored.revenue.model or censored.revenue.no_floor)
    assert not (censored.revenue.best_single_floor or censored.revenue.model_raising_only)
    for hidden, shown in zip(censored.risks, found.risks, strict=True):
        assert not (hidden.failure_rate or hidden.all_impressions or hidden.sold_impressions)
        assert hidden.failure_bounds[0] < shown.failure_rate.value < hidden.failure_bounds[1]
    assert "top and the second bid" in censored.missing["Revenue of the model's floors"]
    assert list(found.missing) == ["Revenue against the current floors"]


def test_top_bids_of_sales_show_what_raising_floors_earns_and_no_more():
    log = LOG.with_columns(top_bid=pl.when("sold").then("true_top_bid")).drop(TRUE_BIDS)
    revenue = evaluate(MODEL, log, SETTINGS).revenue
    raised = np.maximum(served(LOG), LOG["floor"].to_numpy())
    assert revenue.model_raising_only.value == pytest.approx(mean_revenue(LOG, raised))
    assert revenue.model is None


def test_true_bids_alone_give_calibration_but_no_log_loss(found):
    bare = evaluate(MODEL, LOG.drop("floor", "sold", "price"), SETTINGS)
    assert bare.fair_log_loss is None and bare.revenue.logged_floors is None
    assert bare.pinball_loss == found.pinball_loss
    assert bare.calibration.overall.real.value == pytest.approx(0.3, abs=0.03)
    assert "more than no floor" in report_on(bare).verdict


def test_a_log_of_wins_alone_judges_nothing_but_the_sales():
    log = known_log(Auction.FIRST).filter("sold").drop(TRUE_BIDS)
    wins = evaluate(known_model(Auction.FIRST), log, SETTINGS)
    assert not (wins.fair_log_loss or wins.calibration or wins.pinball_loss or wins.placements)
    assert wins.risks[0].sold_impressions and not wins.risks[0].failure_rate
    assert "wins alone" in report_on(wins).verdict


def test_first_price_says_that_it_cannot_tell_without_random_floors():
    first = evaluate(known_model(Auction.FIRST), known_log(Auction.FIRST), SETTINGS)
    assert first.revenue is None
    assert any("this log cannot tell" in line for line in report_on(first).findings)


def test_a_chunk_that_happens_to_show_every_bid_does_not_stand_for_the_log():
    log = known_log(Auction.FIRST).drop(TRUE_BIDS)
    unfloored = log.filter("sold").head(3).with_columns(floor=0.0)
    assert evaluate(known_model(Auction.FIRST), [log, unfloored], SETTINGS).pinball_loss is None
    assert evaluate(known_model(Auction.FIRST), unfloored, SETTINGS).pinball_loss


def test_replayed_bids_do_not_convict_a_model_that_expects_bidders_to_respond():
    first = evaluate(known_model(Auction.FIRST), known_log(Auction.FIRST), SETTINGS)
    first.risks[0].promised = 0.0
    assert report_on(first).tone == "bad"
    first.expects_response = True
    assert report_on(first).tone == "good"


def test_each_figure_of_a_mixed_log_comes_from_the_rows_that_identify_it():
    model, log = known_model(Auction.FIRST), known_log(Auction.FIRST)
    parts = [log.head(2000).drop(TRUE_BIDS), log.tail(2000).drop("floor", "sold", "price")]
    mixed, outcomes, true_bids = (evaluate(model, each, SETTINGS) for each in (parts, *parts))
    assert mixed.fair_log_loss == outcomes.fair_log_loss
    assert mixed.risks[0].sold_impressions == outcomes.risks[0].sold_impressions
    assert mixed.pinball_loss == true_bids.pinball_loss


def test_chunks_and_switches_change_nothing(found):
    switched_off = Settings(policy={"off": True}, experiment={"shadow": True})
    again = evaluate(MODEL, LOG.iter_slices(1500), switched_off)
    for figure in ("fair_log_loss", "pinball_loss"):
        assert getattr(again, figure).high == pytest.approx(getattr(found, figure).high)
    assert again.revenue.model.value == pytest.approx(found.revenue.model.value)


def test_what_is_kept_does_not_grow_with_the_log(monkeypatch):
    monkeypatch.setattr(calibration, "MAX_VALUES", 50)
    tally, sample, sizes = calibration.CalibrationTally(), EvenSample(100), []
    for part in range(40):
        names = [f"{part}-{n}" for n in range(200)] + ["large"] * 50
        log = pl.DataFrame({"placement": names, "device": "mobile", "user": "new"})
        tally.add(log, np.arange(250) % GROUPS, np.full(250, 0.5), np.ones(250, bool))
        sample.add(log)
        sizes.append(len(pickle.dumps((tally, sample))))
    assert max(sizes[20:]) < 1.3 * max(sizes[:5])
    assert tally.result().segments["placement"][0].rows == 40 * 50


def test_intervals_cover_the_truth_when_a_users_rows_are_alike():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(400):
        users, mean = rng.integers(0, 300, 3000), Mean()
        mean.add(users % GROUPS, rng.normal(size=300)[users] + rng.normal(size=3000))
        covered += mean.result().low < 0 < mean.result().high
    assert 0.92 < covered / 400 < 0.98


def test_other_media_types_are_left_out_and_counted():
    log = LOG.with_columns(media_type=pl.Series(["video"] * 100 + ["banner"] * 3900))
    counts = evaluate(MODEL, log, SETTINGS).counts
    assert (counts.rows, counts.unfamiliar) == (3900, 100)
    with pytest.raises(FloorcastError, match="media type"):
        evaluate(MODEL, log.head(100), SETTINGS)


def test_the_verdict_tells_a_good_model_from_a_bad_one(found):
    assert report_on(found).tone == "good"
    assert "more than the logged ones" in report_on(found).verdict
    bad = report_on(evaluate(known_model(optimism=2), LOG, SETTINGS))
    assert bad.tone == "bad" and "less than" in bad.verdict and "do not hold" in bad.verdict
    seen = LOG.with_columns(timestamp=TRAINED_TO.replace(year=2025))
    assert "trained on these very rows" in report_on(evaluate(MODEL, seen, SETTINGS)).verdict


def test_the_report_is_one_file_with_no_user_ids_or_markup_from_the_log(found, tmp_path):
    write_page(tmp_path / "report.html", report_on(found))
    page = (tmp_path / "report.html").read_text()
    order = ["would have earned", "Is fill what the model says?", "More risk", "largest place"]
    assert sorted(order, key=page.index) == order and page.count('class="wide"') == 3
    assert "&lt;b&gt;dear" in page and "<b>" not in page and "user-" not in page
    assert " src=" not in page and "<link" not in page
    assert b"_replicates" not in msgspec.json.encode(found)


@pytest.mark.parametrize("rows", [1, 40])
def test_a_tiny_log_gets_a_report_and_no_verdict(rows, tmp_path):
    tiny = evaluate(MODEL, LOG.head(rows).select("floor", "sold", "price"), SETTINGS)
    write_page(tmp_path / "report.html", report_on(tiny))
    assert "too few" in (tmp_path / "report.html").read_text()


def test_models_are_ranked_by_their_difference_on_the_same_rows(found):
    worse, twin = (
        evaluate(known_model(optimism=optimism, name=name), LOG, SETTINGS)
        for name, optimism in (("worse", 1.15), ("twin", 1.001))
    )
    comparison = rank([worse, found], 1000, {})
    assert [each.model for each in comparison.models] == ["known", "worse"]
    assert worse.fair_log_loss.low < found.fair_log_loss.high
    assert "clearly ahead of worse" in report_on_comparison(comparison).verdict
    assert "too narrowly" in report_on_comparison(rank([twin, found], 1000, {})).verdict
