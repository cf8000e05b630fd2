import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from floorcast.auctions.kind import Auction
from floorcast.auctions.rules import settle
from floorcast.pricing.evidence import Fact, Outcomes, facts_from_price

prices = st.integers(1, 6).map(lambda count: count / 10)


@given(st.sampled_from(Auction), prices, prices, prices, prices | st.just(np.nan))
def test_every_fact_is_true_of_the_bids(auction, one, other, floor, soft_floor):
    top, second = max(one, other), min(one, other)
    sold, price = settle(auction, [floor], [top], [second], [soft_floor])
    outcomes = Outcomes(np.array([floor]), sold, price, np.array([soft_floor]), np.array([np.nan]))
    (fact,), (about,) = facts_from_price(auction, outcomes)
    assert {
        Fact.TOP_BELOW: top < about == floor,
        Fact.TOP_AT: top == about,
        Fact.BETWEEN: second <= about <= top,
        Fact.SECOND_AT: second == about,
    }[fact]
    assert (fact == Fact.SECOND_AT) == (
        auction is Auction.SECOND and second > np.fmax(floor, soft_floor)
    )


def test_a_price_that_the_log_rounded_was_still_set_by_its_floor():
    floors, prices, absent = (
        np.full(3, 0.12345),
        np.array([0.1234, 0.12349, 0.124]),
        np.full(3, np.nan),
    )
    facts, _ = facts_from_price(
        Auction.SECOND, Outcomes(floors, prices > 0, prices, absent, absent)
    )
    assert facts.tolist() == [Fact.BETWEEN, Fact.BETWEEN, Fact.SECOND_AT]
