import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from floorcast.auction import Auction, BidFact, Outcomes, facts_from_price, settle

prices = st.integers(1, 6).map(lambda count: count / 10)


@given(st.sampled_from(Auction), prices, prices, prices, prices | st.just(np.nan))
def test_every_fact_is_true_of_the_bids(auction, one, other, floor, soft_floor):
    top, second = max(one, other), min(one, other)
    sold, price = settle(auction, [floor], [top], [second], [soft_floor])
    outcomes = Outcomes(np.array([floor]), sold, price, np.array([soft_floor]), np.array([np.nan]))
    (fact,), (about,) = facts_from_price(auction, outcomes)
    assert {
        BidFact.TOP_BELOW: top < about == floor,
        BidFact.TOP_AT: top == about,
        BidFact.BETWEEN: second <= about <= top,
        BidFact.SECOND_AT: second == about,
    }[fact]
    assert (fact == BidFact.SECOND_AT) == (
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
    assert facts.tolist() == [BidFact.BETWEEN, BidFact.BETWEEN, BidFact.SECOND_AT]
