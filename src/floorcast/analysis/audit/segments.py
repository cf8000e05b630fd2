"""Adds up what the floors did, for all the traffic and for each site, placement and so on."""

import polars as pl

from floorcast.analysis.audit.auctions import SHOWS_ITS_BID
from floorcast.analysis.audit.crowding import NEAR, NEARBY, crowding_by_floor, crowds, step_of
from floorcast.analysis.audit.hidden_bids import hidden_shares
from floorcast.analysis.audit.results import SegmentFigures
from floorcast.analysis.money import IMPRESSIONS_A_PRICE
from floorcast.analysis.segment_values import spelled
from floorcast.auction import PRICE_TOLERANCE
from floorcast.store.database import Database
from floorcast.store.sql import Sql, joined

SEGMENT_COLUMNS = ("domain", "placement_id", "country", "device")


def segments_of(
    database: Database, auctions: Sql, estimates: bool
) -> tuple[SegmentFigures, dict[str, list[SegmentFigures]]]:
    """All the traffic, and the segments of each column that the log fills. Those that turn away
    most come first. With `estimates`, the bids below the floor are estimated."""
    sums = _sums(database, auctions, estimates)
    amounts, segments = pl.exclude("split", "value"), {}
    order = pl.max_horizontal("seen", "estimate"), "room", "revenue", "value"
    for number, name in enumerate(SEGMENT_COLUMNS):
        own = sums.filter(split=number)
        own = own.group_by(spelled(own["value"].alias(name)).alias("value")).agg(amounts.sum())
        if (own["value"] != "").any():
            rows = own.sort(order, descending=True).iter_rows(named=True)
            segments[name] = [_segment(row.pop("value"), row, estimates) for row in rows]
    overall = sums.filter(split=0).select(amounts.sum()).row(0, named=True)
    return _segment("", overall, estimates), segments


def _sums(database: Database, auctions: Sql, estimates: bool) -> pl.DataFrame:
    """For each `value` of each of SEGMENT_COLUMNS, whose number is the `split`."""
    sales = t"(SELECT '' AS bidder, floor, price, requests FROM {auctions} WHERE {SHOWS_ITS_BID})"
    shares = crowding_by_floor(database, sales).select("step", "share")
    hidden, usual = hidden_shares(database, auctions)
    judged = t"{SHOWS_ITS_BID} AND share IS NOT NULL AND floor > 0"
    above = t"{step_of('price')} - step"
    near = t"if({judged} AND {above} BETWEEN 0 AND {NEAR - 1}, 1, 0)"
    expected = t"if({judged} AND {above} BETWEEN 0 AND {NEARBY - 1}, share, 0)"
    # A header bid to fall back on leaves less to lose, as it would for evenly spread bids.
    lost = t"coalesce(hidden, {usual}) * room * room / (room + earned)"
    each = {
        "requests": t"1",
        "sold": t"sold",
        "floors": t"floor",
        "revenue": t"earned",
        "seen": t"rejected",
        "estimate": t"if({estimates} AND NOT sold AND {SHOWS_ITS_BID} AND room > 0, {lost}, 0)",
        "room": t"room",
        "priced_singly": t"sold AND {SHOWS_ITS_BID}",
        "near": near,
        "expected": expected,
        "crowd": t"({near} - {expected}) * floor",
        "floor_priced": t"if(second_price AND price <= floor + {PRICE_TOLERANCE}, price, 0)",
    }
    sums = (t"coalesce(sum(({v})::DOUBLE * requests), 0) AS {k:name}" for k, v in each.items())
    columns = [t"own.{name:name}" for name in SEGMENT_COLUMNS]
    return database.table(t"""
        SELECT list_position([{joined(t"grouping({each})" for each in columns)}], 0) - 1 AS split,
            coalesce({joined(columns)}) AS value, {joined(sums)}
        FROM {auctions} AS own
        LEFT JOIN {shares} ON step = {step_of("floor")}
        LEFT JOIN {hidden} AS large ON own.placement_id IS NOT DISTINCT FROM large.placement_id
        GROUP BY GROUPING SETS ({joined(columns)})
    """)


def _segment(value: str, sums: dict[str, float], estimates: bool) -> SegmentFigures:
    requests, sales = sums["requests"], sums["priced_singly"]
    crowded = crowds(sums["near"], sums["expected"])
    at_floor = sums["floor_priced"] + crowded * max(sums["crowd"], 0)
    return SegmentFigures(
        value,
        round(requests),
        sums["sold"] / requests,
        sums["floors"] / requests,
        sums["revenue"] / IMPRESSIONS_A_PRICE,
        sums["seen"] / IMPRESSIONS_A_PRICE,
        sums["estimate"] / IMPRESSIONS_A_PRICE if estimates else None,
        sums["room"] / IMPRESSIONS_A_PRICE,
        sums["near"] / sales if sales else None,
        sums["expected"] / sales if sales else None,
        crowded,
        at_floor / IMPRESSIONS_A_PRICE,
    )
