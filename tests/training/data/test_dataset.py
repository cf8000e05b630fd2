import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.features._hasher import hash_value
from floorcast.settings.train import TrainSettings
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate
from floorcast.training.data import build, dataset
from floorcast.training.data.build import build_dataset
from floorcast.training.models.price_grid import choose_grid

LOG = simulate(Market(1), Auction.FIRST, 6000)


def known(data, column):
    keys = set(data.vocabulary.keys.tolist())
    return {value for value in LOG[column].unique() if hash_value(column, value) in keys}


def test_values_seen_fewer_than_five_times_are_rare(tmp_path):
    data = build_dataset(LOG.iter_slices(700), TrainSettings(), tmp_path, 0)
    counts = LOG["user_id"].value_counts()
    assert known(data, "user_id") == set(counts.filter(pl.col("count") >= 5)["user_id"])
    assert "media_type" not in data.vocabulary.columns
    assert data.media_types == (hash_value("media_type", "banner"),)


def test_a_field_keeps_only_its_commonest_values(tmp_path):
    data = build_dataset(LOG.iter_slices(700), TrainSettings(max_values=3), tmp_path, 0)
    assert known(data, "page_url") == set(LOG["page_url"].value_counts(sort=True)[:3, 0])


def test_the_latest_rows_are_held_out_whatever_the_order(tmp_path, monkeypatch):
    monkeypatch.setattr(build, "MAX_HELD_OUT", 400)
    monkeypatch.setattr(dataset, "WINDOW_BLOCKS", 3)
    data = build_dataset(
        LOG.sample(fraction=1, shuffle=True, seed=0).iter_slices(700), TrainSettings(), tmp_path, 0
    )
    trained_on = pl.concat(data.windows(np.random.default_rng(0)))["timestamp"].sort()
    assert trained_on.equals(LOG["timestamp"][:-400])
    assert data.held_out["timestamp"].equals(LOG["timestamp"][-400:])


def test_two_kinds_of_demand_are_not_mixed(tmp_path):
    chunks = [LOG.with_columns(demand=pl.lit(name)) for name in ("header", "exchange")]
    with pytest.raises(FloorcastError, match="exchange and header"):
        build_dataset(chunks, TrainSettings(), tmp_path, 0)


def test_pile_ups_get_bins_of_their_own():
    bids = np.r_[
        np.random.default_rng(0).lognormal(0, 1, 20_000).round(2), [0.7] * 500, [5.0] * 200
    ]
    grid = choose_grid(bids, np.zeros(10), 64)
    assert grid.ticks_per_unit == 100 and {70, 71, 500, 501} <= set(grid.ticks)
    assert 60 <= len(grid) <= 64


@settings(max_examples=30)
@given(
    st.lists(st.floats(0, 1e5), min_size=1),
    st.lists(st.floats(0, 1e5), min_size=1),
    st.integers(0, 6),
)
def test_any_prices_make_a_rising_grid(bids, floors, digits):
    grid = choose_grid(np.round(bids * 30, digits), np.array(floors), 48)
    assert grid.ticks[0] == 0 and 2 <= len(grid) <= 48
    assert (np.diff(grid.ticks) > 0).all() and (np.diff(grid.smooth_log_prices) > 0).all()
