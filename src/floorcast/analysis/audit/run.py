"""Puts the audit's queries together."""

from dataclasses import replace
from typing import Literal

import polars as pl

from floorcast.analysis.audit.auctions import auctions_of, bids_of
from floorcast.analysis.audit.bidders import bidders_among
from floorcast.analysis.audit.habits import with_habits
from floorcast.analysis.audit.noise import Split, noises_in
from floorcast.analysis.audit.planning import Plan, plan_test
from floorcast.analysis.audit.results import Audit
from floorcast.analysis.audit.segments import SEGMENT_COLUMNS, segments_of
from floorcast.analysis.span import MINUTE, Span, span_of
from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.logs.schema import FEATURE_COLUMNS
from floorcast.pricing.shared_floors import explored_floors
from floorcast.settings import Settings
from floorcast.store.sql import Sql, joined
from floorcast.store.store import Store

# A log shows rejected bids if it has one for this share of the auctions that a floor left unsold.
SHOWS_REJECTED = 0.01
# Fewer sales than this are too few to estimate or plan anything from.
FEWEST_SALES = 100
# The kinds of impression that are counted, to tell what the log can show.
KINDS = {
    "audited": t"true",
    "sold": t"sold",
    "second_price": t"second_price",
    "averaged": t"averaged",
    "stopped": t"NOT sold AND room > 0",
    "rejected": t"rejected > 0",
    "header": t"demand = 'header'",
    "with_user": t"user_key IS NOT NULL",
}


def audit_store(
    store: Store, settings: Settings, auction: Auction = Auction.FIRST, days: float | None = None
) -> Audit:
    """`auction` is for rows that name none. `days` is the log's length, if its times do not say."""
    database, every = store.database, auctions_of(store.usable("revenue"), auction)
    # Taking the bids apart is slow, so it is done once. Text that no query reads is not kept.
    unread = {*FEATURE_COLUMNS, "bids", "header_bids", "request_id", "impression_id"}
    unread -= {*SEGMENT_COLUMNS, *settings.uplift.adjust_for}
    excluded = joined(t"{name:name}" for name in unread)
    auctions = database.saved(t"SELECT * EXCLUDE ({excluded}) FROM {every}")
    kinds = (t"coalesce(sum(requests) FILTER ({v}), 0) AS {k:name}" for k, v in KINDS.items())
    counts = database.table(t"SELECT {joined(kinds)} FROM {auctions}").row(0, named=True)
    if not counts["audited"]:
        cause = "every row has an explored floor or is left out, so none shows the current floors"
        raise FloorcastError("\n".join([cause, *store.lines("revenue")]))
    minutes = database.table(t"""
        SELECT {MINUTE} AS minute, sum(coalesce(count, 1)) AS requests
        FROM {store.rows} GROUP BY ALL
    """)
    span = _span(minutes["minute"].drop_nulls(), days, counts["averaged"] > 0)
    scale = int(minutes["requests"].sum()) / counts["audited"]

    audited_days = span.days / scale if span else None

    evidence: Literal["bids", "estimate", "ceiling"] = "ceiling"
    enough = counts["sold"] >= FEWEST_SALES
    if counts["rejected"] > SHOWS_REJECTED * counts["stopped"]:
        evidence = "bids"
    elif counts["stopped"] and enough and not counts["second_price"] + counts["averaged"]:
        evidence = "estimate"
    bidders = bidders_among(database, bids_of(auctions)) if "bids" in store.columns else []
    return Audit(
        settings.currency,
        span,
        scale,
        evidence,
        counts["second_price"] / counts["audited"],
        counts["header"] == counts["audited"],
        counts["averaged"] > 0,
        *segments_of(database, auctions, evidence == "estimate"),
        with_habits(bidders, store) if bidders else [],
        _plan(store, auctions, counts, audited_days, settings) if enough else None,
    )


def _span(minutes: pl.Series, days: float | None, averaged: bool) -> Span | None:
    if days is None and averaged and len(minutes) == 1:
        days = 1  # A report with one date.
    if days is None:
        return span_of(minutes)
    first, last = minutes.to_frame().select(first=pl.all().min(), last=pl.all().max()).row(0)
    return Span(first, last, days)


def _exploring_cost(store: Store, auctions: Sql, settings: Settings) -> float:
    """The share of its revenue that an explored request loses at most: if no bid rose to meet its
    floor, and no lower floor won anything back."""
    multiples = explored_floors(settings, 100.0)
    floor = t"greatest(floor, {settings.experiment.explore_from})"
    lost = joined(
        (t"(price < {floor} * {each / 100})::INT" for each in multiples if each > 100), t" + "
    )
    (cost,) = store.database.row(t"""
        SELECT sum(if(sold, greatest(earned - header_bid, 0) * ({lost}), 0) * requests)
            / sum(earned * requests)
        FROM {auctions}
    """)
    return float(cost) / len(multiples)


def _plan(
    store: Store, auctions: Sql, counts: dict[str, int], days: float | None, settings: Settings
) -> Plan | None:
    """`days` is how long the audited impressions would take, were they all the traffic."""
    # A gateway deals users to arms, and Prebid deals auctions.
    by_user = counts["with_user"] > 0 and not counts["header"]
    splits: list[Split] = ["user", "request"] if by_user else ["request"]
    if not (noises := noises_in(store, auctions, splits, settings.uplift.adjust_for)):
        return None
    cost, budget = _exploring_cost(store, auctions, settings), settings.experiment.budget
    plan = plan_test(noises, counts["audited"], days, settings.uplift.smallest_effect, cost, budget)
    second_price = counts["second_price"] == counts["audited"]
    return replace(plan, learning_days=None) if second_price else plan
