"""Measures what floors earn, once a first-price network has given each row its price level."""

import polars as pl

from floorcast.auction import Auction
from floorcast.features._hasher import Impressions
from floorcast.features.table import numbers_of
from floorcast.measurement.curve import fit_revenue_curve
from floorcast.measurement.explored import Draws, explored_rows
from floorcast.model_store.model import Model
from floorcast.model_store.revenue_curve import RevenueCurve
from floorcast.pricing._auction_pricer import AuctionPricer
from floorcast.pricing._curve_terms import curve_terms
from floorcast.pricing.table import BATCH_ROWS
from floorcast.settings import Settings
from floorcast.training.data.dataset import Dataset, hash_matrix


def measure_revenue(model: Model, data: Dataset) -> RevenueCurve | None:
    """None if the model has no use for one, or the log cannot tell."""
    manifest = model.manifest
    useful = manifest.auction is Auction.FIRST and manifest.supports_revenue
    if not useful or data.wins_only or data.explored.is_empty():
        return None
    pricer = AuctionPricer(Settings(currency=manifest.currency), model)

    def described(rows: pl.DataFrame) -> pl.DataFrame:
        impressions = Impressions(rows.height)
        impressions.hashes[:] = hash_matrix(rows)
        header_bids = pl.concat_list("best_header_bid")
        impressions.numbers[:] = numbers_of(rows.select("timestamp", header_bids=header_bids))
        found = curve_terms(pricer.predict(impressions, ""), rows["floor"].to_numpy(writable=True))
        return explored_rows(rows.rename({"#placement_id": "placement"}), found[:, 0], found[:, 1:])

    draws = Draws.of(pl.concat(map(described, data.explored.iter_slices(BATCH_ROWS))))
    return fit_revenue_curve(draws) if draws else None
