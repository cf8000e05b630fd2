"""The audit's figures against what the simulator knows, and against sums made by hand."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from floorcast.analysis.audit.planning import ALLOWANCE, Noise, plan_test
from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.logs.schema import SCHEMA
from floorcast.reports.audit_report import report_on_audit
from floorcast.simulation.market import Market
from floorcast.simulation.responses import BidderResponse
from floorcast.simulation.simulator import LoggingPolicy, simulate
from floorcast.simulation.varied_bidders import Behaviour
from tests.markets.experiments import audit_of
from tests.markets.simulated_logs import STATIC, truly_turned_away

LOG = simulate(Market(50), Auction.FIRST, 20_000, days=3, logging_policy=STATIC)
TRUTH = dict(truly_turned_away(LOG).rows())


def test_logged_bids_below_the_floor_are_counted_exactly_in_every_split():
    found = audit_of(LOG.with_columns(top_bid="true_top_bid"))
    assert found.evidence == "bids" and found.to_month == pytest.approx(10, rel=1e-3)
    placements = found.segments["placement_id"]
    assert {each.value: each.turned_away for each in placements} == pytest.approx(TRUTH)
    assert placements[0].value == max(TRUTH, key=TRUTH.get)
    for segments in found.segments.values():
        assert sum(each.turned_away for each in segments) == pytest.approx(sum(TRUTH.values()))
        assert sum(each.requests for each in segments) == LOG.height


def test_hidden_bids_are_estimated_near_the_truth_and_under_a_true_ceiling():
    found = audit_of(LOG)
    assert found.evidence == "estimate" and found.overall.turned_away == 0
    assert found.overall.turned_away_estimate == pytest.approx(sum(TRUTH.values()), rel=0.25)
    placements = found.segments["placement_id"]
    assert all(TRUTH[each.value] <= each.turned_away_at_most + 1e-9 for each in placements)
    pairs = [(each.turned_away_estimate, TRUTH[each.value]) for each in placements]
    assert stats.spearmanr(pairs).statistic > 0.85
    assert not found.overall.crowded
    assert "an estimated" in report_on_audit(found, []).verdict


def test_auctions_with_no_bid_are_not_taken_for_bids_turned_away():
    rng = np.random.default_rng(0)
    top = rng.lognormal(1.5, 0.5, 20_000) * (rng.random(20_000) < 0.5)
    log = pl.DataFrame({"floor": 0.5, "sold": top >= 0.5, "price": pl.Series(top).replace(0, None)})
    overall = audit_of(log).overall
    assert overall.turned_away_estimate < 0.05 * overall.turned_away_at_most


def test_each_bidder_is_judged_against_its_own_floor():
    def bids(*entries):
        return [dict(zip(("bidder", "floor", "price"), each, strict=True)) for each in entries]

    rows = [
        (True, 1.5, 10, bids(("a", 3.0, 2.5), ("b", None, 1.5))),
        (False, None, 1, bids(("a", None, 0.4), ("b", None, 0.9))),
        (False, None, 1, bids(("a", None, None), ("b", None, None))),
        (True, 2.0, 1, bids(("a", None, 2.0), ("b", None, 2.0))),
    ]
    schema = {name: SCHEMA[name] for name in ("sold", "price", "count", "bids")}
    found = audit_of(pl.DataFrame(rows, schema, orient="row").with_columns(floor=1.0))
    assert found.overall.turned_away == pytest.approx(10.9 / 1000)
    b, a = found.bidders
    assert (a.name, a.asked, a.bids, a.below_floor) == ("a", 13, 12, 11)
    amounts = a.revenue, a.turned_away, b.revenue, b.turned_away
    assert amounts == pytest.approx(np.array([1, 10, 16, 0.9]) / 1000)
    assert found.plan is None and a.follows_floor == "cannot tell"


@pytest.mark.parametrize("floor", [None, 0.5])
def test_bidders_that_meet_the_floor_are_named_and_those_with_round_prices_are_not(floor):
    said = {behaviour: [] for behaviour in Behaviour}
    for seed in (50, 51, 52):
        market, policy = (
            Market(seed, None, BidderResponse.VARIED),
            LoggingPolicy(0, 0, floor, bids=True),
        )
        behaviours = dict(zip(market.bidders.names, market.bidders.behaviours, strict=True))
        for each in audit_of(
            simulate(market, Auction.FIRST, 15_000, logging_policy=policy)
        ).bidders:
            said[behaviours[each.name]].append(each.follows_floor == "seems to")
    assert np.mean(said[Behaviour.CONSTANT_SHADING]) > 0.6
    ignoring = said[Behaviour.ROUND_PRICE] + said[Behaviour.FIXED_PRICE] + said[Behaviour.DEPARTING]
    assert len(ignoring) > 5 and not any(ignoring)


def test_the_crowd_at_the_floor_is_worth_the_sales_that_were_lifted_to_it():
    met = simulate(Market(50, None, BidderResponse.MEET), Auction.FIRST, 20_000, 0, 3, STATIC)
    lifted = met.filter(pl.col("sold") & ~LOG["sold"])["price"].sum() / 1000
    overall = audit_of(met).overall
    assert overall.crowded and overall.revenue_at_floor == pytest.approx(lifted, rel=0.3)


def test_second_price_has_a_ceiling_and_the_sales_that_the_floor_priced():
    log = simulate(Market(50), Auction.SECOND, 5000, logging_policy=STATIC)
    found = audit_of(log.drop("auction"), auction=Auction.SECOND)
    at_floor = log.filter("sold", pl.col("true_second_bid") <= pl.col("floor"))["price"].sum()
    assert found.overall.revenue_at_floor == pytest.approx(at_floor / 1000)
    assert found.evidence == "ceiling" and found.overall.near_floor is None


def test_explored_rows_are_left_out_and_the_month_is_for_all_traffic():
    explored = LOG.with_columns(arm=pl.lit("explore"), floor=99.0, sold=False, price=None)
    alone, both = audit_of(LOG), audit_of(pl.concat([LOG, explored], how="vertical_relaxed"))
    assert both.overall.revenue == pytest.approx(alone.overall.revenue)
    assert both.to_month == pytest.approx(2 * alone.to_month)
    with pytest.raises(FloorcastError, match="every row has an explored floor"):
        audit_of(explored)


def test_the_planned_traffic_is_the_textbook_sample_size():
    price = np.random.default_rng(0).exponential(1, 50_000)  # Its spread equals its mean.
    plan = audit_of(pl.DataFrame({"floor": 0.0, "sold": True, "price": price}), days=0.1).plan
    errors = stats.norm.ppf(0.975) + stats.norm.ppf(0.8)
    shares = 1 / plan.control + 1 / (1 - plan.control - plan.explore)
    needed = ALLOWANCE * errors**2 * shares / np.log1p(plan.wait.effect) ** 2
    assert plan.wait.requests == pytest.approx(needed, rel=0.05)
    assert (plan.wait.effect, plan.control, plan.wait.days) == (0.01, 0.05, 7)


def test_a_few_busy_users_put_a_small_gain_out_of_reach_when_split_by_user():
    waits = {(w.effect, w.split): w.requests for w in audit_of(LOG).plan.alternatives}
    assert waits[0.01, "user"] is None and waits[0.01, "request"] > LOG.height


def test_less_traffic_gets_a_larger_control_and_then_a_larger_effect():
    plans = [
        plan_test({"request": Noise(4 / n)}, n, 1, 0.01, 0.1, 0.02)
        for n in (10**7, 3 * 10**5, 10**4)
    ]
    assert [(p.control, p.wait.effect) for p in plans] == [(0.05, 0.01), (0.2, 0.01), (0.45, 0.03)]
    assert all(7 <= plan.wait.days <= 28 for plan in plans)
