"""Reads the log once to learn its prices, and again from disk to add up each segment."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Literal

import polars as pl

from floorcast.analysis.audit.auctions import auctions_of
from floorcast.analysis.audit.bidders import BidderSums
from floorcast.analysis.audit.crowding import Crowding
from floorcast.analysis.audit.hidden_bids import CAN_BE_ESTIMATED, HiddenBids
from floorcast.analysis.audit.planning import NoiseSums, Plan, Split, plan_test
from floorcast.analysis.audit.results import Audit
from floorcast.analysis.audit.segments import SegmentSums
from floorcast.analysis.expected_revenue import PREFIX, SAMPLE_ROWS, ExpectedRevenue
from floorcast.analysis.span import Span, minutes_of, span_of
from floorcast.analysis.uplift.large_sales import LargeSales
from floorcast.analysis.uplift.unit_totals import EXPLORE
from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.logs.sample import EvenSample
from floorcast.logs.schema import counts_in, with_absent
from floorcast.logs.spool import Spool
from floorcast.settings import Settings

# Each of these rows becomes one for each bidder.
ROWS_WITH_BIDS = 25_000
# A log shows rejected bids if it has one for this share of the auctions that a floor left unsold.
SHOWS_REJECTED = 0.01
# A price this many times the cap of `LargeSales` is more likely a fault than a test's noise.
FAULTY = 20
# To estimate or plan anything.
FEWEST_SALES = 100


def audit_log(
    chunks: Iterable[pl.DataFrame],
    settings: Settings,
    scratch: Path,
    auction: Auction = Auction.FIRST,
    days: float | None = None,
) -> Audit:
    """`auction` is for rows that name none. `days` is the log's length, if its times do not say."""
    survey = _Survey(Spool(scratch))
    for chunk in chunks:
        for rows in chunk.iter_slices(ROWS_WITH_BIDS) if "bids" in chunk else [chunk]:
            survey.add(rows, auction, settings)
    counts = survey.counts
    if not counts["audited"]:
        raise FloorcastError("every row has an explored floor, so none shows the current floors")

    evidence: Literal["bids", "estimate", "ceiling"] = "ceiling"
    if counts["rejected"] > SHOWS_REJECTED * counts["stopped"]:
        evidence = "bids"
    elif (
        counts["stopped"]
        and counts["sold"] >= FEWEST_SALES
        and not counts["second_price"] + counts["averaged"]
    ):
        evidence = "estimate"
    sums = SegmentSums(
        survey.sales.by_floor(), survey.hidden.lost() if evidence == "estimate" else None
    )
    for part in survey.spool.scan_each():
        sums.add(part.collect())
    span = survey.span(days)
    return Audit(
        settings.currency,
        span,
        counts["all"] / counts["audited"],
        evidence,
        counts["second_price"] / counts["audited"],
        counts["header"] == counts["audited"],
        counts["averaged"] > 0,
        sums.overall(),
        sums.segments(),
        survey.bidders.bidders(),
        _plan(survey, span, settings) if counts["sold"] >= FEWEST_SALES else None,
    )


class _Survey:
    """The first reading."""

    def __init__(self, spool: Spool) -> None:
        self.spool, self.counts = spool, Counter[str]()
        self.hidden, self.sales, self.bidders = HiddenBids(), Crowding(), BidderSums()
        self.sample, self.large_sales = EvenSample(SAMPLE_ROWS), LargeSales()
        self._minutes: list[pl.Series] = []

    def add(self, chunk: pl.DataFrame, auction: Auction, settings: Settings) -> None:
        full = with_absent(chunk, "timestamp", "arm")
        self.counts["all"] += int(counts_in(chunk).sum())
        self._minutes.append(minutes_of(full))
        explored = full["arm"].str.strip_chars().str.to_lowercase().eq_missing(EXPLORE)
        if explored.all():
            return
        auctions, bids = auctions_of(chunk.filter(~explored), auction, settings, self.counts["all"])
        self.spool.add(auctions)
        self.hidden.add(auctions)
        self.sales.add(auctions.filter(CAN_BE_ESTIMATED).with_columns(bidder=pl.lit("")))
        self.bidders.add(bids)
        self.large_sales.add(auctions.with_columns(revenue="earned"))
        codes = pl.selectors.starts_with(PREFIX)
        self.sample.add(auctions.select("timestamp", "requests", "earned", codes, unit=_UNIT))
        kinds = {name: pl.col(name) for name in ("sold", "second_price", "averaged")} | {
            "audited": pl.lit(True),
            "stopped": ~pl.col("sold") & (pl.col("room") > 0),
            "rejected": pl.col("rejected") > 0,
            "header": pl.col("demand") == "header",
            "with_user": pl.col("user").is_not_null(),
        }
        counts = auctions.select(
            **{name: (each * pl.col("requests")).sum() for name, each in kinds.items()}
        )
        self.counts.update(counts.row(0, named=True))

    def span(self, days: float | None) -> Span | None:
        minutes = pl.concat(self._minutes).unique()
        if days is None and self.counts["averaged"] and len(minutes) == 1:
            days = 1  # A report with one date.
        if days is None:
            return span_of(minutes)
        first, last = minutes.to_frame().select(first=pl.all().min(), last=pl.all().max()).row(0)
        return Span(first, last, days)


_UNIT = pl.coalesce("user", "request")


def _plan(survey: _Survey, span: Span | None, settings: Settings) -> Plan | None:
    counts, cap, count = survey.counts, survey.large_sales.cap, pl.col("requests")
    sample = survey.sample.rows()
    model = ExpectedRevenue(sample.with_columns(capped=pl.col("earned").clip(0, cap) * count))
    earned = pl.col("earned").clip(0, FAULTY * cap)
    middle, mean = sample.select(pl.median("timestamp"), (earned * count).sum() / count.sum()).row(
        0
    )
    # The prediction is of capped revenue, so it is brought up to the mean of the whole.
    lift = mean * float(sample["requests"].sum()) / float(model.of(sample).sum())
    late = (pl.col("timestamp") > middle).fill_null(False) if middle else pl.col("line") % 2 == 0
    sums = NoiseSums()
    for part in survey.spool.scan_each():
        rows = part.collect().with_columns(unit=_UNIT)
        adjusted = lift * model.of(rows) / rows["requests"].to_numpy()
        sums.add(rows.with_columns(earned, adjusted=adjusted, plain=mean, late=late))

    # A gateway deals users to arms, and Prebid deals auctions.
    by_user = counts["with_user"] > 0 and not counts["header"]
    splits: list[Split] = ["user", "request"] if by_user else ["request"]
    noises = {split: noise for split in splits if (noise := sums.noise(split))}
    if not noises:
        return None
    days = span.days * counts["audited"] / counts["all"] if span else None
    plan = plan_test(noises, counts["audited"], days, settings.uplift.smallest_effect)
    return (
        replace(plan, learning_days=None) if counts["second_price"] == counts["audited"] else plan
    )
