"""Measures what floors earn, once the first-price networks have described each row."""

import numpy as np
import polars as pl

from floorcast.arrays import Floats
from floorcast.auction import Auction
from floorcast.features._hasher import Impressions, hash_bidder
from floorcast.features.table import numbers_of
from floorcast.logs.bids import entries_of
from floorcast.measurement.curve import fit_revenue_curve
from floorcast.measurement.explored import Draws, explored_rows
from floorcast.model_store.bidders import BidderModel, Evidence
from floorcast.model_store.model import Model
from floorcast.model_store.revenue_curve import RevenueCurve
from floorcast.pricing._auction_pricer import AuctionPricer
from floorcast.pricing._curve_terms import curve_terms
from floorcast.pricing.batches import BATCH_ROWS
from floorcast.pricing.bidder_table import FIGURES, asked_in, by_bidder
from floorcast.settings import Settings
from floorcast.training.data.dataset import Dataset, hash_matrix

# The bidder model's figures have no noise, so this many rows are plenty.
MODELLED_ROWS = 30_000
# It stands in for trials of a single floor once the bidders of this share of bids have been judged.
JUDGED_SHARE = 0.8
LARGEST_FACTOR = 1.25


def measure_revenue(model: Model, data: Dataset) -> RevenueCurve | None:
    """None if the model has no use for one, or the log cannot tell."""
    manifest = model.manifest
    if manifest.auction is not Auction.FIRST or not manifest.supports_revenue or data.wins_only:
        return None
    pricer, explored = _pricer(model), data.explored
    if model.bidders and data.drawn_bids["mixed"].sum() > explored.height:
        modelled = _as_single_floors(pricer, model.bidders, data.drawn_bids.head(MODELLED_ROWS))
        explored = explored if modelled.is_empty() else modelled
    if explored.is_empty():
        return None

    def described(rows: pl.DataFrame) -> pl.DataFrame:
        predictions = pricer.predict(_impressions(rows), "")
        found = curve_terms(predictions, rows["floor"].to_numpy(writable=True))
        return explored_rows(rows.rename({"#placement_id": "placement"}), found[:, 0], found[:, 1:])

    draws = Draws.of(pl.concat(map(described, explored.iter_slices(BATCH_ROWS))))
    return fit_revenue_curve(draws) if draws else None


def revenue_factor(model: Model, bidders: BidderModel, data: Dataset) -> float:
    """What bids earned above the header bid, over what the bidder model expects of them."""
    rows = data.sample.drop_nulls("bids").head(2 * MODELLED_ROWS)
    floors = by_bidder(entries_of(rows["bids"]), "floor", rows.height, bidders.names)
    header_bid = rows["best_header_bid"].fill_null(0.0).to_numpy()
    expected = _expected_revenue(_pricer(model), bidders, rows, floors) - header_bid
    earned = (rows["price"].fill_null(0.0).to_numpy() - header_bid).clip(0)
    known = ~np.isnan(expected)
    # One price in the wrong unit must not scale every promise.
    earned = earned[known].clip(max=100 * expected[known].mean())
    return float(np.clip(earned.sum() / expected[known].sum(), 1 / LARGEST_FACTOR, LARGEST_FACTOR))


def _as_single_floors(
    pricer: AuctionPricer, bidders: BidderModel, rows: pl.DataFrame
) -> pl.DataFrame:
    """Each row as if one of its bidders' floors had been set for all. Empty if that is a guess."""
    entries = entries_of(rows["bids"])
    judged = bidders.traits.names[bidders.traits.evidence != Evidence.TOO_LITTLE].tolist()
    if not entries.drop_nulls("price")["bidder"].is_in(judged).to_numpy().mean() >= JUDGED_SHARE:
        return rows.clear()
    one = entries.drop_nulls("centre").sample(fraction=1, shuffle=True, seed=0)
    one = one.unique("row", keep="first").sort("row")
    rows = rows[one["row"]].with_columns(one.select("floor", "centre"))
    floors = np.where(asked_in(rows, bidders.names), rows[["floor"]].to_numpy(), np.nan)
    earned = _expected_revenue(pricer, bidders, rows, floors)
    return rows.with_columns(sold=True, price=earned).filter(~np.isnan(earned))


def _expected_revenue(
    pricer: AuctionPricer, bidders: BidderModel, rows: pl.DataFrame, floors: Floats
) -> Floats:
    names, parts = np.array([hash_bidder(name) for name in bidders.names], np.uint64), []
    for start in range(0, rows.height, BATCH_ROWS):
        predictions = pricer.predict(_impressions(rows.slice(start, BATCH_ROWS)), "", bidders=True)
        parts.append(pricer.for_bidders(predictions, names, floors[start:][:BATCH_ROWS], None)[0])
    return np.concatenate(parts)[:, FIGURES[1]]


def _pricer(model: Model) -> AuctionPricer:
    return AuctionPricer(Settings(currency=model.manifest.currency), model, Auction.FIRST)


def _impressions(rows: pl.DataFrame) -> Impressions:
    impressions = Impressions(rows.height)
    impressions.hashes[:] = hash_matrix(rows)
    header_bids = pl.concat_list("best_header_bid")
    impressions.numbers[:] = numbers_of(rows.select("timestamp", header_bids=header_bids))
    return impressions
