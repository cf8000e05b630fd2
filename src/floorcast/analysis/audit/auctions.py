"""What the audit needs of each auction and of each bid."""

from floorcast.analysis.impressions import EXPLORE, impressions
from floorcast.auction import PRICE_TOLERANCE, Auction
from floorcast.store.sql import Sql

# Only a first price of its own shows the top bid.
SHOWS_ITS_BID = t"(NOT second_price AND averaged IS NOT TRUE)"


def auctions_of(rows: Sql, auction: Auction) -> Sql:
    """The impressions that ran under the current floors. `auction` is for rows that name none.

    `asked` lists the bidders, each with its floor. `rejected` is how much more than was earned a
    bid below its floor offered, and `room` the most that a bid which was never made could have.
    """
    asked = t"""[
        {{bidder: b.bidder, floor: coalesce(b.floor, own.floor), price: nullif(b.price, 0)}}
        FOR b IN bids
    ]"""
    # A header bid is turned away too, if a pricing rule blocks it.
    offered = t"nullif(greatest(top_bid, if(best_header_bid > earned, best_header_bid, NULL)), 0)"
    return t"""(
        SELECT *, list_max([b.price FOR b IN asked IF {_is_below(t"b")}]) AS best_rejected,
            greatest(best_rejected, if(sold, NULL, {offered})) AS best_turned_away,
            if(best_turned_away IS NULL, NULL, greatest(best_turned_away - earned, 0)) AS rejected,
            greatest(greatest(floor, list_max([b.floor FOR b IN asked])) - earned, 0) AS room
        FROM (
            SELECT *, {asked} AS asked, coalesce(auction, {auction}) = 'second' AS second_price
            FROM {impressions(rows)} AS own WHERE arm IS DISTINCT FROM {EXPLORE}
        )
    )"""


def bids_of(auctions: Sql) -> Sql:
    """Each bidder that was asked, with what it `won` and had `turned_away`. Equal bids share."""
    below = _is_below(t"b")
    ranked = t"""
        SELECT *, [b.price FOR b IN asked IF sold AND NOT {below}] AS offers,
            list_max(offers) AS best_offer,
            len([offer FOR offer IN offers IF offer = best_offer]) AS winners,
            len([b FOR b IN asked IF {below} AND b.price = best_rejected]) AS losers
        FROM {auctions}
    """
    return t"""(
        SELECT b.bidder, b.floor, b.price, requests, {below} AS below_floor,
            if(NOT below_floor AND b.price = best_offer, earned / winners, 0) AS won,
            if(below_floor AND b.price = best_rejected, greatest(b.price - earned, 0) / losers, 0)
                AS turned_away
        FROM (SELECT *, unnest(asked) AS b FROM ({ranked}))
    )"""


def _is_below(bid: Sql) -> Sql:
    return t"({bid}.price < {bid}.floor - {PRICE_TOLERANCE})"
