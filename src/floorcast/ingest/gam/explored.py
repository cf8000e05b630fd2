"""Works out what each explored floor was drawn around, as the gateway does for reported ones."""

import polars as pl

from floorcast.auction import Auction
from floorcast.features.table import impressions_of
from floorcast.pricing.pricer import Pricer
from floorcast.settings import Settings


class ExploreCentres:
    """The settings must be those that the gateway had, since its limits shaped the draw."""

    def __init__(self, settings: Settings, currency: str) -> None:
        self._pricer, self._currency = Pricer(settings, {}).by_auction[Auction.FIRST], currency

    def of(self, described: pl.DataFrame, floors: pl.Series, chances: pl.Series) -> pl.Series:
        """Null for the rows that were not explored, or do not give the chance of their floor."""
        rows = (described["arm"].eq_missing("explore") & (chances > 0) & (floors >= 0)).arg_true()
        centres = pl.Series("explore_centre", dtype=pl.Float64).clear(described.height)
        if rows.is_empty():
            return centres
        drawn = floors[rows].to_list(), chances[rows].to_list()
        found = self._pricer.explore_centres(
            impressions_of(described[rows]), *drawn, self._currency
        )
        return centres.scatter(rows, found.round(6)).fill_nan(None)
