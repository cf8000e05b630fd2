"""Learns each bidder of a first-price log, and what random floors show of it."""

import numpy as np
import polars as pl

from floorcast.auction import Auction
from floorcast.logs.bids import entries_of
from floorcast.measurement.bidder_response import response_evidence
from floorcast.model_store.bidders import BAND_EDGES, BidderTraits, Evidence
from floorcast.progress import Progress
from floorcast.training.data.dataset import Dataset
from floorcast.training.loop import fit
from floorcast.training.models.bidders import BidderNetwork, frequent_bidders
from floorcast.training.models.network import Network

# Each row teaches as much as it has bidders, so fewer passes do.
ROW_BUDGET, MAX_EPOCHS = 1_200_000, 12
TRIED_SHARE, TRIED_ROWS = 0.02, 30_000


def fit_bidders(
    single: Network, data: Dataset, seed: int, progress: Progress
) -> BidderNetwork | None:
    """None unless the log has bids, and the model of the single floor can tell revenue."""
    wanted = single.auction is Auction.FIRST and single.supports_revenue and not data.wins_only
    if not (wanted and (names := frequent_bidders(data.sample))):
        return None
    epochs = single.options.max_epochs or int(np.clip(ROW_BUDGET // data.rows, 1, MAX_EPOCHS))
    options = single.options.model_copy(update={"max_epochs": epochs, "patience": 1})
    rng = np.random.default_rng(seed)

    def show(stage: str, done: float, total: float | None) -> None:
        progress(f"Bidders: {stage.lower()}", done, total)

    network = BidderNetwork(data, _findings(names, data.drawn_bids), options, rng)
    fit(network, data, rng, show)
    return network


def _findings(names: list[str], drawn: pl.DataFrame) -> pl.DataFrame:
    entries = entries_of(drawn["bids"])
    header_bid = drawn["best_header_bid"].fill_null(0.0).gather(entries["row"])
    found = response_evidence(entries.with_columns(header_bid=header_bid).drop_nulls("centre"))
    every = pl.DataFrame({"bidder": names}).join(found, "bidder", "left", maintain_order="left")
    return every.with_columns(
        pl.col("evidence").fill_null(Evidence.TOO_LITTLE.value).cast(pl.Int64),
        pl.col("withdraws").fill_null(False),
    )


def traits_of(network: BidderNetwork, data: Dataset) -> BidderTraits:
    scales, skews = (each.numpy().astype(float) for each in network.spreads())
    extra, kept = (each.numpy().astype(float) for each in network.response())
    lifts = np.cumsum(np.pad(extra, [(0, 0), (0, 1)])[:, ::-1], axis=1)[:, ::-1]
    return BidderTraits(
        names=np.array(network.names.to_list()),
        evidence=network.evidence,
        scales=scales,
        skews=skews,
        sources=BAND_EDGES - lifts,
        kept=kept,
        tried=_tried_floors(network, data, data.drawn_bids.head(TRIED_ROWS)),
        revenue_factor=np.array(1.0),
    )


def _tried_floors(network: BidderNetwork, data: Dataset, rows: pl.DataFrame) -> np.ndarray:
    tried = np.zeros((len(network.names), 2))
    if rows.is_empty():
        return tried
    entries = network.entries(rows).drop_nulls("centre")
    medians = network.median_log_bids(network.embed(data.ids(rows))).numpy()
    medians = medians[entries["row"].to_numpy(), entries["slot"].to_numpy()]
    place = pl.col("floor").clip(1e-6).log() - pl.Series(medians)
    ends = (
        entries.with_columns(place=place)
        .group_by("slot")
        .agg(
            low=pl.col("place").quantile(TRIED_SHARE),
            high=pl.col("place").quantile(1 - TRIED_SHARE),
        )
    )
    tried[ends["slot"].to_numpy()] = ends.drop("slot").to_numpy()
    return tried
