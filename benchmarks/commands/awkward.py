"""Simulated traffic made awkward: long URLs, non-ASCII text, every user new, many header bids.

As a program, it writes that traffic to a folder, in each format that a command reads.
"""

import sys
from pathlib import Path

import polars as pl

from benchmarks.commands.gam_import import SETTINGS, as_transfer
from floorcast.auction import Auction
from floorcast.logs.writer import write_table
from floorcast.simulation.market import Market
from floorcast.simulation.responses import BidderResponse
from floorcast.simulation.simulator import LoggingPolicy, simulate

AGENT = "Mozilla/5.0 (Linux; Android 14) AppleWebKit/537.36 Chrome/{}.0.0.0 Mobile Safari/537.36"


def awkward(log):
    row = pl.int_range(pl.len())
    return log.with_columns(
        user_id=pl.format("név-{}", row),
        page_url=pl.col("page_url") + "/новости" * 10 + "?utm=" + "x" * 200,
        section=pl.col("channel") + " 経済",
        header_bids=pl.concat_list(["header_bids"] * 6),
        arm=pl.when(row % 10 == 0).then(pl.lit("control")).otherwise(pl.lit("model")),
        top_bid="true_top_bid",
    )


def _one(item):
    return item.repeat_by(1)


def _visit():
    agent = pl.format(AGENT, pl.int_range(pl.len()) % 200)
    return {
        "site": pl.struct("domain", page="page_url", cat=_one(pl.col("channel"))),
        "device": pl.struct(ua=agent, geo=pl.struct("country")),
        "user": pl.struct(id="user_id"),
    }


def as_bid_requests(log):
    imp = pl.struct(id=pl.lit("1"), tagid="placement_id", banner=pl.struct(w=300, h=250))
    return log.select(id="user_id", imp=_one(imp), **_visit())


def as_prebid_events(log):
    floors = pl.struct(location=pl.lit("fetch"), floorValue="floor", skipped=False)
    media = pl.struct(banner=pl.struct(sizes=pl.lit([[300, 250]])))
    stated = _one(pl.format("banner 300x250 {} USD", "floor").str.split(" "))
    unit = pl.struct(
        adUnitCode=pl.lit("top"), floorData=floors, mediaTypes=media, formatFloors=stated
    )
    bid = pl.struct(adUnitCode=pl.lit("top"), cpm="price", floorData=floors)
    return log.select(
        auctionId="user_id",
        timestamp=pl.col("timestamp").dt.epoch("ms"),
        bidderRequests=pl.struct(bids=_one(unit), ortb2=pl.struct(**_visit())).repeat_by(3),
        bidsReceived=bid.repeat_by(3 * pl.col("sold").cast(pl.UInt32)),
    )


def as_bid_table(log):
    """A row for each bidder asked, shuffled."""
    ids = {"request_id": pl.format("request-{}", pl.int_range(pl.len()))}
    table = log.select("timestamp", "user_id", "placement_id", "country", "bids", **ids)
    table = table.explode("bids").unnest("bids").drop("centre").rename({"price": "bid"})
    return table.sample(fraction=1, shuffle=True, seed=0)


def as_report(log):
    """Each row of the log stands for a segment of a hundred requests."""
    sales = 20 + 60 * pl.col("sold")
    return log.select(
        pl.col("timestamp").dt.date().alias("Date"),
        pl.format("{}-{}", "placement_id", pl.int_range(pl.len()) % 50).alias("Ad unit"),
        pl.col("country").alias("Country"),
        pl.col("device").alias("Device category"),
        pl.lit(100).alias("Ad Exchange ad requests"),
        sales.alias("Ad Exchange impressions"),
        (sales * (pl.col("true_top_bid") + 0.5) / 1000).round(4).alias("Ad Exchange revenue"),
    )


def write_files(folder, rows):
    log = awkward(simulate(Market(7), Auction.SECOND, rows))
    write_table([log], folder / "log.csv")
    write_table([awkward(simulate(Market(7), Auction.FIRST, rows))], folder / "first.csv")
    market = Market(7, response=BidderResponse.VARIED)
    with_bids = simulate(market, Auction.FIRST, rows, logging_policy=LoggingPolicy(bids=True))
    write_table([awkward(with_bids).with_columns(with_bids["arm"])], folder / "bidders.parquet")
    as_bid_table(with_bids).write_csv(folder / "bids.csv")
    as_report(log).write_csv(folder / "report.csv")
    as_bid_requests(log).write_ndjson(folder / "requests.jsonl")
    as_prebid_events(log).write_ndjson(folder / "events.jsonl")
    (folder / "gam.toml").write_text(SETTINGS)
    (folder / "transfer").mkdir()
    for kind, table in as_transfer(log).items():
        table.write_csv(folder / "transfer" / f"{kind}.csv", separator="^")


if __name__ == "__main__":
    write_files(Path(sys.argv[1]), int(sys.argv[2]))
