import numpy as np
import polars as pl
import pytest

from floorcast.logs.schema import SCHEMA
from floorcast.measurement.bidder_response import complete_bids, response_evidence
from floorcast.model_store.bidders import Evidence


def findings(behaviour, bidders=1, asked=200_000):
    """Centres follow a value that only they show, so that floors and bids rise together."""
    rng, count = np.random.default_rng(0), bidders * asked
    value = rng.lognormal(0, 0.7, count)
    centre = value.round(1) + 0.1
    floor = (centre * 2 ** rng.uniform(-1, 1, count)).round(2)
    bid = behaviour(value * rng.lognormal(0, 0.4, count), floor, rng.random(count))
    made = (rng.random(count) < 0.3) & (bid >= floor)
    entries = pl.DataFrame({"floor": floor, "centre": centre}).with_columns(
        bidder=pl.Series(np.arange(count) % bidders).cast(pl.String),
        price=pl.when(pl.Series(made)).then(pl.Series(bid)),
        header_bid=0.0,
    )
    return response_evidence(entries)


@pytest.mark.parametrize(
    ("behaviour", "evidence", "withdraws"),
    [
        (lambda bid, floor, _: bid, Evidence.IGNORES, False),
        (lambda bid, floor, _: np.floor(2 * bid) / 2, Evidence.IGNORES, False),
        (lambda bid, floor, _: np.where(bid > 0.7, 1.0, 0), Evidence.IGNORES, False),
        (lambda bid, floor, luck: bid * (luck > floor / (floor + bid)), Evidence.IGNORES, True),
        (
            lambda bid, floor, _: np.maximum(bid, floor * (bid > 0.9 * floor)),
            Evidence.RESPONDS,
            True,
        ),
        (lambda bid, floor, _: bid + 0.3 * floor, Evidence.RESPONDS, True),
    ],
)
def test_each_kind_of_bidder_is_told(behaviour, evidence, withdraws):
    assert findings(behaviour).row(0)[1:] == (evidence, withdraws)


def test_few_rows_cannot_tell_and_chance_shows_no_response():
    found = findings(lambda bid, floor, _: bid, bidders=200, asked=400)["evidence"]
    assert (found == Evidence.RESPONDS).sum() == 0
    assert (found == Evidence.TOO_LITTLE).mean() > 0.8


def test_a_bidder_that_is_listed_only_when_it_bids_is_left_out():
    rows = [[{"bidder": "always listed", "floor": 0.5, "price": 0.4}]] * 10
    rows += [[{"bidder": "always listed"}, {"bidder": "other", "floor": 2, "price": 3}]] * 30
    log = pl.DataFrame({"bids": pl.Series([*rows, None], dtype=SCHEMA["bids"]), "floor": 0.5})
    found = complete_bids(log)
    entry = {"bidder": "always listed", "floor": 0.5, "price": None, "centre": None}
    assert found["bids"].to_list() == [[entry]] * 40 + [None]
    assert found["mixed"].to_list() == [False] * 10 + [True] * 30 + [False]
