import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from floorcast.auction import Auction
from floorcast.evaluation.bids import bids_of

prices = st.integers(0, 6).map(lambda halves: halves / 2)


def by_the_rule(auction, top, second, floor, soft, header):
    if top == 0 or top < floor:
        return False, header
    return True, top if auction is Auction.FIRST else max(second, floor, min(top, soft))


@given(
    st.sampled_from(Auction),
    st.lists(st.tuples(*[prices] * 7), min_size=30, max_size=60),
    st.sets(st.sampled_from(["top_bid", "second_bid"])),
)
def test_whatever_a_censored_log_claims_to_show_is_true(auction, auctions, logged_on_sales):
    rows, truth = [], []
    for a, b, floor, soft, header, new_floor, new_soft in auctions:
        top, second = max(a, b), min(a, b)
        sold, price = by_the_rule(auction, top, second, floor, soft, header)
        shown = {"price": price, "top_bid": top, "second_bid": second}
        rows.append(
            {"floor": floor, "sold": sold, "soft_floor": soft, "header_bids": [header]}
            | {name: shown[name] if sold else None for name in ("price", *logged_on_sales)}
        )
        truth.append(by_the_rule(auction, top, second, new_floor, new_soft, header))
    log = pl.DataFrame(rows).with_columns(pl.col("price", *logged_on_sales).cast(pl.Float64))
    bids = bids_of(log, auction, np.zeros(len(rows), int))
    (sold, earned), (floors, soft_floors) = np.transpose(truth), np.transpose(auctions)[-2:]

    surely, maybe = bids.fails(floors)
    assert (surely <= (sold == 0)).all() and ((sold == 0) <= maybe).all()
    replayed = bids.earnings(auction, floors, soft_floors)
    shown = ~np.isnan(replayed)
    assert (replayed[shown] == earned[shown]).all()
    if "top_bid" in logged_on_sales:
        assert shown[(floors >= bids.floor) & (soft_floors >= bids.soft_floor)].all()
