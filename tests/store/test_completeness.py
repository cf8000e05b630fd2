from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from floorcast.simulation.market import FIRST_DAY
from floorcast.store.balance import ArmCounts, bias_in
from tests.gateway_logs import write_priced
from tests.markets.experiments import assign, lose, traffic
from tests.stores import store_of

EVEN = assign(traffic(0, 40_000, days=1 / 6), 0, 0.2)
# The model arm fails more often than control.
LOG = lose(EVEN, 0.25)
END, SOLD = FIRST_DAY + timedelta(hours=4), pl.col("sold")
DRAW = pl.lit(pl.Series(np.random.default_rng(1).random(LOG.height)))
BY_USER = (pl.col("user_id") + "sample").hash() / 2.0**64
LAST_MINUTES = pl.col("timestamp") > END - timedelta(minutes=10)


def held(folder, reported, priced=None, for_training=False, **options):
    """The reason for each held hour."""
    for part in priced.iter_slices(15_000) if priced is not None else ():
        write_priced(folder, part, **options)
    with store_of(reported, priced=list(folder.rglob("*.priced"))) as store:
        hours = store.held("learning" if for_training else "revenue")
    return {hour % 24: reason for hour, reason in hours["_hour", "reason"].iter_rows()}


@pytest.mark.parametrize("kept", [DRAW < 1, DRAW < 0.95, DRAW < 0.5, DRAW < 0.05, BY_USER < 0.5])
def test_complete_and_randomly_sampled_hours_are_used(tmp_path, kept):
    assert held(tmp_path, LOG.filter(kept), LOG) == {}


@pytest.mark.parametrize("log", [LOG, EVEN])
@pytest.mark.parametrize(
    ("kept", "reason"),
    [
        (SOLD | (DRAW < 0.5), "losses are missing"),
        (SOLD, "losses are missing"),
        (~SOLD | (DRAW < 0.5), "wins are missing"),
        (~SOLD, "wins are missing"),
        (SOLD & (DRAW < 0.2), "losses are missing"),
    ],
)
def test_hours_that_lack_one_side_are_held(tmp_path, log, kept, reason):
    assert held(tmp_path, log.filter(kept), log, True) == dict.fromkeys(range(4), reason)


def test_a_sample_that_lacks_half_its_losses_shows_in_the_arms(tmp_path):
    log = lose(EVEN, 0.6)
    assert len(held(tmp_path, log.filter(pl.when(SOLD).then(0.6).otherwise(0.3) > DRAW), log)) == 4


def test_with_no_model_the_arms_tell(tmp_path):
    log = lose(EVEN, 0.5)
    assert len(held(tmp_path, log.filter(SOLD | (DRAW < 0.5)), log, forecast=False)) == 4
    assert held(tmp_path, log.filter(DRAW < 0.5)) == {}


def test_a_sample_of_a_market_that_has_moved_is_not_taken_for_missing_wins(tmp_path):
    log = lose(EVEN, 0.6)
    moved = log.with_columns(sold=SOLD & (DRAW > 0.4))
    share = (~log["sold"]).mean() / (~moved["sold"]).mean()
    assert held(tmp_path, moved.sample(fraction=share, seed=0), log) == {}


def test_quiet_hours_are_judged_by_their_day(tmp_path):
    quiet = assign(traffic(0, 1500), 0)
    reported = quiet.filter(SOLD | (pl.int_range(pl.len()) % 2 == 0))
    assert len(held(tmp_path, reported, quiet)) >= 22


@pytest.mark.parametrize("share", [1, 0.3])
def test_only_the_hour_whose_wins_are_late_waits(tmp_path, share):
    assert held(tmp_path, LOG.filter(share > DRAW, ~(SOLD & LAST_MINUTES)), LOG).keys() == {3}


def test_a_log_with_no_counts_is_used_but_for_a_last_hour_of_losses(tmp_path):
    assert held(tmp_path, LOG) == {}
    late = SOLD & (pl.col("timestamp") > END - timedelta(minutes=30))
    assert held(tmp_path, LOG.filter(~late)) == {3: "reports are still arriving"}
    assert held(tmp_path, lose(LOG, 1, pl.col("timestamp").dt.hour() == 3)) == {}


def test_dry_runs_count_only_where_they_are_reported(tmp_path):
    write_priced(tmp_path / "a", LOG.with_columns(arm=None))
    assert held(tmp_path / "a", LOG, LOG) == {}
    reported = LOG.filter(SOLD | (DRAW < 0.5)).with_columns(arm=pl.lit(None, pl.String))
    assert len(held(tmp_path / "b", reported, LOG.with_columns(arm=None))) == 4


def test_net_prices_hold_an_hour_from_training_alone(tmp_path):
    net = LOG.with_columns(pl.col("price") * pl.when(LAST_MINUTES).then(0.1).otherwise(1))
    assert held(tmp_path, net) == {}
    assert held(tmp_path, net, for_training=True) == {3: "prices are below their floors"}


@pytest.mark.parametrize("share", [0.98, 0.1])
def test_a_model_that_fails_far_more_than_it_expects_is_not_taken_for_missing_wins(share):
    """Else the worst models would hide from the brake wherever a few reports are lost."""
    priced, expected = np.array([[90_000, 5000, 5000], [0.25, 0.02, 0.3]])
    unsold, sold = share * priced * np.array([[0.7, 0.3, 1], [0.3, 0.7, 0]])

    def bias(sold):
        counts = ArmCounts(priced, priced, expected * priced, unsold + sold, sold, np.ones(3))
        return bias_in(counts)

    assert bias(sold) is None
    assert bias(sold / 10) == "wins are missing"
