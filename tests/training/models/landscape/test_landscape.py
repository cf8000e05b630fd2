import numpy as np
import polars as pl
import pytest
import tensorflow as tf

from floorcast.auction import Auction, revenue, settle
from floorcast.errors import FloorcastError
from floorcast.features.table import impressions_of
from floorcast.logs.schema import best_header_bid
from floorcast.model_store.versions import versions
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import price_table, probe_table
from floorcast.settings import Settings
from floorcast.simulation.market import Market
from floorcast.simulation.responses import BidderResponse
from floorcast.simulation.simulator import LoggingPolicy, run_auctions, simulate
from floorcast.training.train import train
from floorcast.workflows.evaluate import evaluate
from tests.markets.explored_logs import explored_log, static_floors
from tests.markets.yardsticks import Day


def priced(model, log, risk=None):
    auction = model.manifest.auction
    return price_table(Pricer(Settings(), {auction: model}), log, auction, risk)


def earned(log, floors):
    sales = settle(Auction.SECOND, floors, log["true_top_bid"], log["true_second_bid"].to_numpy())
    return revenue(*sales, best_header_bid(log)).sum()


@pytest.mark.parametrize("risk", [0.1, 0.3, 0.5])
def test_the_promised_failure_rate_holds_the_next_day(landscape, risk):
    model, tomorrow = landscape
    answers = priced(model, tomorrow, risk)
    sold, _ = settle(Auction.FIRST, answers["recommended_floor"], tomorrow["true_top_bid"])
    assert 1 - sold.mean() == pytest.approx(answers["failure_rate"].mean(), abs=0.025)
    assert answers["failure_rate"].mean() == pytest.approx(risk, abs=0.05)


def test_revenue_floors_beat_the_best_single_floor(landscape):
    model, tomorrow = landscape
    answers, header_bid = priced(model, tomorrow), best_header_bid(tomorrow).to_numpy()
    if model.manifest.auction is Auction.FIRST:
        # Bids are fixed, so the best that a floor can do is to guard the header bid.
        current, chosen, best = (
            revenue(*settle(Auction.FIRST, floors, tomorrow["true_top_bid"]), header_bid).sum()
            for floors in (
                np.maximum(tomorrow["current_floor"], header_bid),
                answers["recommended_floor"],
                header_bid,
            )
        )
        assert chosen - current > 0.8 * (best - current) > 0 and not model.manifest.bidders_respond
    else:
        single = max(
            earned(tomorrow, np.maximum(floor, header_bid)) for floor in np.arange(0, 4, 0.25)
        )
        assert earned(tomorrow, answers["recommended_floor"].to_numpy()) > single


def test_the_saved_model_and_the_embedded_engine_agree(landscape):
    model, tomorrow = landscape
    ids = model.vocabulary.encode(impressions_of(tomorrow[:77]).hashes)
    saved = tf.saved_model.load(str(model.folder)).signatures["serving_default"](ids=ids)["curves"]
    embedded = model.engine.curves(ids)
    np.testing.assert_allclose(embedded, saved, atol=1e-4)
    assert np.diff(embedded).min() > -1e-5 and np.diff(embedded, axis=1).min(initial=0) > -1e-5
    np.testing.assert_allclose(embedded[:, :, -1], 1, atol=1e-4)


def test_an_answer_does_not_depend_on_its_batch(landscape):
    model, tomorrow = landscape
    alone = pl.concat(priced(model, row, 0.3) for row in tomorrow[:63].iter_slices(1))
    assert alone.equals(priced(model, tomorrow[:63], 0.3))


def test_the_same_seed_gives_the_same_model(tmp_path):
    log = simulate(Market(1), Auction.SECOND, 2000)
    first, again, other = (
        train([log], Auction.SECOND, tmp_path, Settings(), "landscape:max_epochs=2", seed).model
        for seed in (3, 3, 4)
    )
    assert priced(first, log)["failure_rate"].equals(priced(again, log)["failure_rate"])
    assert not priced(first, log)["failure_rate"].equals(priced(other, log)["failure_rate"])
    assert versions(tmp_path, Auction.SECOND) == [3, 2, 1]


@pytest.mark.parametrize("floor", [0.0, 0.8])
def test_floors_that_never_varied_stay_where_they_were(tmp_path, floor):
    log = simulate(Market(1), Auction.SECOND, 2000, logging_policy=LoggingPolicy(0, 0, floor)).drop(
        "header_bids"
    )
    log = log.filter(pl.col("sold") | (floor > 0))
    trained = train([log], Auction.SECOND, tmp_path, Settings(), "landscape:max_epochs=2")
    assert set(priced(trained.model, log)["recommended_floor"]) == {floor}
    assert "never varied" in " ".join(trained.summary())


@pytest.mark.parametrize("auction", Auction)
def test_wins_alone_are_not_proof_that_floors_never_fail(tmp_path, auction):
    log = simulate(Market(2, 0.3), auction, 20_000, logging_policy=LoggingPolicy(random_share=1))
    trained = train([log.filter("sold")], auction, tmp_path, Settings())
    pricer = Pricer(Settings(), {auction: trained.model})
    promised, _ = probe_table(pricer, log, auction, log["floor"].to_numpy()[:, None])
    assert trained.wins_only
    assert promised.mean() == pytest.approx(1 - log["sold"].mean(), abs=0.07)


@pytest.mark.parametrize("response", [BidderResponse.MEET, BidderResponse.RESHADE])
def test_first_price_floors_earn_where_bidders_respond(tmp_path, response):
    market, rng = Market(3, 0.1, response), np.random.default_rng(0)
    log = simulate(market, Auction.FIRST, 30_000, logging_policy=LoggingPolicy(random_share=0.5))
    model = train([log], Auction.FIRST, tmp_path, Settings()).model
    traffic = market.traffic(rng, 30_000, 1)
    bids, answers = market.bids(rng, traffic), priced(model, traffic.impressions)
    floored, unfloored = (
        run_auctions(rng, market, Auction.FIRST, bids, floors)
        for floors in (answers["recommended_floor"].to_numpy(), np.zeros(30_000))
    )
    assert model.manifest.bidders_respond
    assert 1 - floored["sold"].mean() == pytest.approx(answers["failure_rate"].mean(), abs=0.03)
    gain = [
        revenue(each["sold"], each["price"], traffic.best_header_bid).sum()
        for each in (floored, unfloored)
    ]
    assert gain[0] > 1.005 * gain[1]


def test_floors_beat_static_ones_among_bidders_that_no_model_was_built_for(tmp_path):
    market = Market(3, response=BidderResponse.VARIED)
    today, tomorrow = (Day.draw(market, Auction.FIRST, 40_000, day) for day in (0, 2))
    model = train([explored_log(today)], Auction.FIRST, tmp_path, Settings()).model
    later = explored_log(tomorrow, share=1)
    floors = priced(model, later)["recommended_floor"].to_numpy()
    gain = tomorrow.earned(floors).sum() / tomorrow.earned(static_floors(tomorrow)).sum() - 1
    found = evaluate(model, later, Settings()).revenue.against_current
    assert gain > 0.04 and 0 < found.low < gain < found.high


def test_with_no_random_floors_the_current_ones_stay(tmp_path):
    day = Day.draw(Market(3, response=BidderResponse.VARIED), Auction.FIRST, 4000, 0)
    # These were drawn around a model's floors, which the log does not give.
    log = explored_log(day).drop("explore_centre").with_columns(model_version=pl.lit("1"))
    trained = train([log], Auction.FIRST, tmp_path, Settings(), "landscape:max_epochs=1")
    assert priced(trained.model, log)["recommended_floor"].equals(log["current_floor"])
    said = " ".join(trained.summary())
    assert "this log cannot tell" in said and "do not say what their floor was drawn around" in said


def test_a_market_that_moved_within_the_log_is_followed(tmp_path):
    market, policy = Market(4, 0.2), LoggingPolicy(random_share=1)
    early = simulate(market, Auction.FIRST, 12_000, 0, 6, policy).drop("arm")
    late, tomorrow = (
        simulate(market, Auction.FIRST, 6000, day, 3, policy, price_level=0.7).drop("arm")
        for day in (6, 9)
    )
    answers = priced(train([early, late], Auction.FIRST, tmp_path, Settings()).model, tomorrow, 0.5)
    failed = (tomorrow["true_top_bid"] < answers["recommended_floor"]).mean()
    assert failed == pytest.approx(answers["failure_rate"].mean(), abs=0.04)


def test_a_small_log_is_refused_and_leaves_nothing(tmp_path):
    with pytest.raises(FloorcastError, match="too small to learn from: it has 200 rows"):
        train([simulate(Market(1), Auction.FIRST, 200)], Auction.FIRST, tmp_path, Settings())
    assert not list(tmp_path.iterdir())


def test_a_log_with_no_features_and_one_price_trains(tmp_path):
    log = pl.DataFrame(
        {"floor": [0.5, 2.0] * 400, "sold": [True, False] * 400, "price": [1.0, None] * 400}
    )
    model = train([log], Auction.FIRST, tmp_path, Settings()).model
    assert set(priced(model, log, 0.3)["recommended_floor"]) == {1.0}
