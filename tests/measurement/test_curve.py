"""The measured curve, from logs whose model has the price level right and knows nothing else."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.stats import multivariate_normal

from floorcast.auction import Auction, revenue, settle
from floorcast.evaluation.floor_change import FloorChangeTally
from floorcast.features._hasher import hash_value
from floorcast.measurement.curve import fit_revenue_curve
from floorcast.measurement.explored import Draws, explore_centres, explored_rows
from floorcast.measurement.regression import Prior, Regression, _smooth
from floorcast.model_store.revenue_curve import FIXED_BIDS_TERM, HEADER_BID_TERM, TERMS
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import PredictedRows, price_table
from floorcast.settings import Settings
from floorcast.workflows.evaluate import evaluate
from tests.evaluation.known_market import MEDIANS, SPREAD, known_model

FIRST, (CHEAP, DEAR) = Auction.FIRST, MEDIANS
MODEL = known_model(FIRST)


class Market:
    """The top bidder pays up to `reach` times its bid to meet a floor, by placement."""

    def __init__(self, rows, seed=0, reach=(1, 1), current=0.8, unseen=0.0, auction=FIRST):
        self.rng = rng = np.random.default_rng(seed)
        self.auction, which = auction, rng.integers(0, 2, rows)
        # The publisher's floors follow something that the log does not show.
        level = np.array(list(MEDIANS.values()))[which] * rng.lognormal(0, unseen, rows)
        self.second, self.top = np.sort(level * rng.lognormal(0, SPREAD, (2, rows)), axis=0)
        self.reach, self.current = np.array(reach)[which], np.round(current * level, 2)
        self.placements = pl.Series([CHEAP, DEAR]).gather(which)

    def settle(self, floors):
        top = np.where(self.top * self.reach >= floors, np.maximum(self.top, floors), self.top)
        return settle(self.auction, floors, top, self.second)

    def gain(self, floors):
        return revenue(*self.settle(floors)).sum() / revenue(*self.settle(self.current)).sum() - 1

    def log(self):
        floors = np.round(self.current * 2 ** self.rng.uniform(-1.5, 1.2, len(self.top)), 2)
        sold, price = self.settle(floors)
        columns = {"placement_id": self.placements, "floor": floors, "sold": sold, "price": price}
        return pl.DataFrame(columns).with_columns(
            current_floor=self.current, explore_centre=self.current, arm=pl.lit("explore")
        )


def draws_of(log):
    rows = log.with_columns(
        explore_centres(log),
        placement=pl.col("placement_id").replace_strict(
            {name: hash_value("placement_id", name) for name in MEDIANS}, return_dtype=pl.UInt64
        ),
        draw=pl.col("draw") if "draw" in log else pl.lit(None, pl.UInt64),
        best_header_bid=0.0,
    )
    predicted = PredictedRows(Pricer(Settings(), {FIRST: MODEL}), log, FIRST)
    return Draws.of(explored_rows(rows, *predicted.curve_terms(log["floor"].to_numpy())))


def floors_from(log, impressions, **settings):
    model = replace(MODEL, revenue_curve=fit_revenue_curve(draws_of(log)))
    answers = price_table(Pricer(Settings(**settings), {FIRST: model}), impressions, FIRST)
    return answers["recommended_floor"].to_numpy()


def test_floors_go_up_in_one_placement_and_down_in_another():
    market = Market(100_000, reach=(2, 1), current=0.7)
    floors = floors_from(log := market.log(), log)
    moved, cheap = floors / market.current, (market.placements == CHEAP).to_numpy()
    assert moved[cheap].min() > 1.3 and moved[~cheap].max() < 0.8
    best = max(market.gain(np.where(cheap, each, 0)) for each in np.arange(0.3, 1.5, 0.05))
    assert market.gain(floors) > 0.8 * best > 0.02
    assert floors_from(log, log, policy={"max_step": 0.05}) == pytest.approx(
        market.current, abs=0.0501
    )


def test_floors_that_follow_unseen_value_are_not_taken_for_a_response():
    market = Market(60_000, unseen=0.5)
    log = market.log()
    assert np.corrcoef(log["floor"], log["price"])[0, 1] > 0.1
    floors = floors_from(log, log)
    assert market.gain(floors) > 0.7 * market.gain(0 * floors) > 0


def test_few_rows_seldom_move_the_best_floor_far():
    test = Market(50_000, 99, reach=(2.2, 2.2), current=1.3)
    logs = (Market(1000, seed, reach=(2.2, 2.2), current=1.3).log() for seed in range(12))
    gains = [test.gain(floors_from(log, test.log())) for log in logs]
    assert np.mean(gains) > -0.004 and test.gain(np.zeros(50_000)) < -0.02


def test_absurd_prices_do_not_move_the_floors():
    market = Market(40_000, reach=(2.2, 2.2), current=0.8)
    log = market.log()
    absurd = pl.col("sold") & (pl.col("floor") < 0.4 * pl.col("current_floor"))
    damaged = log.with_columns(
        price=pl.when(absurd & (absurd.cum_sum() <= 5)).then(5e6).otherwise("price")
    )
    gain = market.gain(floors_from(log, log))
    assert gain > 0.01 and market.gain(floors_from(damaged, log)) == pytest.approx(gain, abs=0.003)


def test_floors_that_never_varied_teach_nothing():
    assert draws_of(Market(5000).log().with_columns(floor="current_floor")) is None


def test_rows_that_were_drawn_together_count_as_fewer():
    log = Market(5000).log().with_row_index("draw").cast({"draw": pl.UInt64})
    assert draws_of(pl.concat([log] * 3)).noise == pytest.approx(3 * draws_of(log).noise, rel=0.02)


def test_the_posterior_is_that_of_one_large_gaussian():
    draws, priors = (
        draws_of(Market(600).log()),
        [Prior(0.3, 0.6, 0.8, 0.1), Prior(1, 0.1, 0.2, 0.3)],
    )
    regression, evidence = Regression(draws), []
    design = (np.eye(3)[regression.curves, :, None] * draws.random_terms[:, None]).reshape(
        -1, 3 * TERMS
    )
    for prior in priors:
        shared, mean = _smooth(prior.bend), np.zeros(TERMS)
        shared[-2:, -2:] = prior.spread**2 * np.eye(2)
        mean[[FIXED_BIDS_TERM, HEADER_BID_TERM]] = prior.fixed_bids, 1
        mean = np.tile(mean, 3)
        joint = np.kron(np.ones((3, 3)), shared) + np.kron(np.eye(3), _smooth(prior.own_bend))
        marginal = design @ joint @ design.T + draws.noise * np.eye(len(design))
        step = joint @ design.T @ np.linalg.inv(marginal)
        found = regression.fit(prior)
        np.testing.assert_allclose(
            found.weights.ravel(), mean + step @ (draws.random_revenue - design @ mean), atol=1e-7
        )
        np.testing.assert_allclose(
            found.covariances()[0], (joint - step @ design @ joint)[:TERMS, :TERMS], atol=1e-7
        )
        exact = multivariate_normal(design @ mean, marginal).logpdf(draws.random_revenue)
        evidence.append(found.log_evidence - exact)
    assert evidence[0] == pytest.approx(evidence[1])


@pytest.mark.parametrize(("auction", "reach"), [(FIRST, (2, 1.2)), (Auction.SECOND, (1, 1))])
def test_the_interval_against_current_floors_covers_the_truth_for_a_wrong_model(auction, reach):
    pricer = Pricer(Settings(), {auction: known_model(auction, optimism=1.3)})
    large, found = Market(400_000, 1000, reach, auction=auction), []
    truth = large.gain(1.5 * large.current)
    for seed in range(100):
        market, tally = (
            Market(4000, seed, reach, auction=auction),
            FloorChangeTally(pricer, auction),
        )
        tally.add(log := market.log())
        found.append(tally.result(log, 1.5 * market.current, market.current))
    assert np.mean([each.low < truth < each.high for each in found]) >= 0.93
    values, margins = np.transpose([(each.value, each.high - each.value) for each in found])
    assert margins.mean() < 3.5 * values.std()


def test_evaluate_answers_what_if_and_says_what_was_not_tried():
    market = Market(60_000, reach=(2, 2))
    log = market.log()

    def at(floor):
        settings = Settings(policy={"min_floor": floor, "max_floor": floor})
        return evaluate(MODEL, log, settings).revenue.against_current

    near, far = at(0.8), at(9)
    assert near.low < market.gain(np.full(60_000, 0.8)) < near.high < near.low + 0.06
    assert (near.beyond_tried, far.beyond_tried) == (0, 1) and far.high - far.low > 0.2
    by_name = {each.placement: each for each in near.placements}
    assert by_name[CHEAP].low > 0 > by_name[DEAR].value
    assert evaluate(MODEL, log.drop("current_floor"), Settings()).revenue is None


def test_second_price_bids_that_the_log_shows_are_replayed():
    market = Market(5000, auction=Auction.SECOND)
    log = market.log().with_columns(true_top_bid=market.top, true_second_bid=market.second)
    settings = Settings(policy={"min_floor": 0.8, "max_floor": 0.8})
    found = evaluate(known_model(), log, settings).revenue.against_current
    assert found.method == "replay" and found.value == pytest.approx(
        market.gain(np.full(5000, 0.8))
    )
