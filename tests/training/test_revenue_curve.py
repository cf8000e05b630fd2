import polars as pl

from floorcast.auction import Auction
from floorcast.logs.schema import SCHEMA
from floorcast.training.data.dataset import HASHES
from floorcast.training.revenue_curve import _as_single_floors
from tests.pricing.known_bidders import KnownBidders


def test_a_row_whose_drawn_bidders_were_all_left_out_is_no_trial_of_a_single_floor():
    entry = {"bidder": "meets", "price": 2.0, "centre": 1.0}
    bids = [[entry | {"floor": 0.5}], [], [entry | {"floor": 1.5}]]
    rows = pl.DataFrame({"bids": pl.Series(bids, dtype=SCHEMA["bids"])}).with_columns(
        *(pl.lit(0, pl.UInt64).alias(name) for name in HASHES),
        timestamp=pl.lit(None, SCHEMA["timestamp"]),
        best_header_bid=0.0,
    )
    pricer = KnownBidders(auctions=1).pricer().by_auction[Auction.FIRST]
    rows = rows.with_columns(pl.lit(pricer.model.manifest.media_types[0]).alias("#media_type"))
    rows = rows.cast({"#media_type": pl.UInt64})
    assert _as_single_floors(pricer, pricer.model.bidders, rows)["floor"].to_list() == [0.5, 1.5]
