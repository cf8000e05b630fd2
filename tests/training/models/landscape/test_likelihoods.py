"""Each likelihood against auctions that are drawn from the model's own description and settled."""

import numpy as np
import polars as pl
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit, softmax

from floorcast.auction import Auction
from floorcast.settings.train import TrainSettings
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate
from floorcast.training.calibration import CalibrationMap, fit_calibration
from floorcast.training.catalogue import model_spec
from floorcast.training.data.build import build_dataset
from floorcast.training.models.landscape import lifted_bids
from floorcast.training.models.landscape.second_price import order_curves
from floorcast.training.models.network import FAST_WEIGHT


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_latent_bidders_give_the_curves_of_their_top_two_bids(seed):
    rng, draws = np.random.default_rng(seed), 100_000
    axis, median, precision = np.linspace(-3, 3, 9), rng.normal(size=4), rng.uniform(1, 4, 4)
    join, levels, weights = rng.uniform(size=4), rng.normal(size=3), rng.dirichlet(np.ones(3))
    bids = rng.choice(levels, (draws, 1), p=weights) + rng.logistic(
        median, 1 / precision, (draws, 4)
    )
    bids = np.sort(np.where(rng.random((draws, 4)) < join, bids, -np.inf), axis=1)
    described = (axis, median, precision, join, levels, weights)
    top, second = order_curves(*(tf.constant(each[None], tf.float32) for each in described))
    np.testing.assert_allclose(top[0], (bids[:, -1:] < axis).mean(axis=0), atol=0.007)
    np.testing.assert_allclose(second[0], (bids[:, -2:-1] < axis).mean(axis=0), atol=0.007)


def untrained(auction, tmp_path, log):
    data = build_dataset([log.drop("arm")], TrainSettings(), tmp_path, 0)
    spec = model_spec("landscape", auction, TrainSettings())
    network = spec.network(data, auction, spec.options, np.random.default_rng(0))
    return network, network.embed(data.ids(data.sample[:1]))


def likelihood(network, embedded, floor, price=None, soft_floor=None, top_bid=None):
    row = {"floor": floor, "price": price, "soft_floor": soft_floor, "top_bid": top_bid}
    rows = pl.DataFrame([row], schema=dict.fromkeys(row, pl.Float64)).with_columns(
        sold=price is not None
    )
    labels = tf.nest.map_structure(tf.constant, network.labels(rows))
    return np.exp(-network.loss(embedded, labels).numpy())


@pytest.mark.parametrize("wins_alone", [False, True])
@pytest.mark.parametrize(
    ("auction", "soft_bins"), [(Auction.FIRST, None), (Auction.SECOND, None), (Auction.SECOND, 9)]
)
def test_the_likelihoods_of_all_outcomes_add_up_to_one(tmp_path, auction, soft_bins, wins_alone):
    log = simulate(Market(1), auction, 3000).filter(pl.col("sold") | (not wins_alone))
    network, embedded = untrained(auction, tmp_path, log)
    prices, curves = network.grid.prices, network.predict(embedded)[0].numpy()
    # A floor, and a soft floor, at a price that has a bin to itself.
    alone = np.flatnonzero(np.diff(network.grid.ticks) == 1)
    first = alone[2]
    floor, soft = prices[first], soft_bins and prices[alone[soft_bins]]
    sales = [likelihood(network, embedded, floor, price, soft) for price in prices[first:-1]]
    if wins_alone:
        assert sum(sales) == pytest.approx((1 - curves[0, first]) ** 0.02, abs=1e-3)
    else:
        unsold = likelihood(network, embedded, floor, None, soft)
        assert unsold == pytest.approx(curves[0, first], abs=1e-5)
        assert unsold + sum(sales) == pytest.approx(1, abs=1e-3)
        assert sales[-9] == pytest.approx(np.diff(curves[-1])[-9], abs=1e-5)


def test_a_logged_top_bid_teaches_the_top_curve(tmp_path):
    log = simulate(Market(1), Auction.SECOND, 3000).with_columns(top_bid="true_top_bid")
    network, embedded = untrained(Auction.SECOND, tmp_path, log)
    prices, top = network.grid.prices, network.predict(embedded)[0, 0].numpy()
    with_top, without = (
        likelihood(network, embedded, prices[10], prices[20], top_bid=bid)
        for bid in (prices[40], None)
    )
    assert with_top / without == pytest.approx((top[41] - top[40]) / (1 - top[10]), rel=1e-2)


@pytest.mark.parametrize("auction", Auction)
def test_rejected_bids_share_out_the_chance_of_failing(tmp_path, auction):
    log = simulate(Market(1), auction, 3000).with_columns(top_bid="true_top_bid")
    network, embedded = untrained(auction, tmp_path, log)
    prices, top = network.grid.prices, network.predict(embedded)[0, 0].numpy()
    blank = likelihood(network, embedded, prices[30])
    shown = [likelihood(network, embedded, prices[30], top_bid=max(p, 1e-3)) for p in prices[:30]]
    assert blank + sum(shown) == pytest.approx(top[30], abs=1e-3)
    assert top[0] < blank < top[0] + 0.5 * (top[30] - top[0])


def test_lifted_bids_match_bidders_that_act_them_out(tmp_path):
    data = build_dataset([simulate(Market(1), Auction.FIRST, 3000)], TrainSettings(), tmp_path, 0)
    rng, spec = np.random.default_rng(0), model_spec("landscape", Auction.FIRST, TrainSettings())
    network = spec.network(data, Auction.FIRST, spec.options, rng)
    embedded, ticks = network.embed(data.ids(data.sample[:1])), network.grid.ticks
    masses = network._masses(embedded)[0].numpy().astype(float)
    floor, draws = ticks[at := 50], 400_000

    chosen = rng.choice(len(masses), draws, p=masses / masses.sum())
    low, high = ticks[chosen.clip(1) - 1], ticks[chosen.clip(1)]
    bids = np.where(chosen > 0, rng.integers(low, high), 0)
    odds, reach, steepness, *landings = FAST_WEIGHT * lifted_bids.START
    chance = expit(odds) * expit((reach + np.log((low + high) / 2 / floor)) * np.exp(steepness))
    ends = np.r_[floor - 1, floor, np.floor(floor * lifted_bids.BAND_ENDS)].astype(int)
    band = rng.choice(len(landings), draws, p=softmax(landings))
    lifted = (chosen > 0) & (bids < floor) & (rng.random(draws) < chance)
    bids = np.where(lifted, rng.integers(ends[band], ends[band + 1]) + 1, bids)
    assert lifted.mean() > 0.01
    assert network.predict(embedded).numpy()[0, 0, at] == pytest.approx(
        (bids < floor).mean(), abs=0.003
    )

    asked = np.arange(floor - 1, 3 * floor)  # The first stands for "unsold".
    rows = pl.DataFrame({"price": asked / 100, "sold": asked >= floor}).with_columns(
        floor=floor / 100, explored=True
    )
    chances = np.array(
        [np.exp(-network.loss(embedded, network.labels(row))) for row in rows.iter_slices(1)]
    )
    chances[1:] /= np.diff(ticks)[network.grid.bin_of(asked[1:])]
    np.testing.assert_allclose(
        chances.cumsum(), [(bids <= each).mean() for each in asked], atol=0.003
    )


def test_calibration_recovers_a_known_distortion():
    rng = np.random.default_rng(0)
    promised = rng.uniform(0.02, 0.98, 200_000)
    real = expit(0.8 * logit(promised) + 0.3)
    found = fit_calibration(promised, rng.random(len(real)) < real)
    assert found == pytest.approx(CalibrationMap(0.8, 0.3), abs=0.02)
    np.testing.assert_allclose(found(tf.constant(promised[:50], tf.float32)), real[:50], atol=0.01)
