"""Chooses the cells from the traffic, and those among them that are held out."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from floorcast.arrays import Flags, Floats, Indices
from floorcast.features.table import impressions_of
from floorcast.model_store.climb import Cells
from floorcast.pricing._held import cell_keys
from floorcast.settings import Settings

# From the coarsest. A bidder that learns by site moves a site's cells together, so the first that
# gives enough cells is taken.
CELL_FIELDS = (
    ("domain",),
    ("placement_id",),
    ("domain", "placement_id"),
    ("placement_id", "country"),
    ("domain", "placement_id", "country"),
)
ENOUGH_CELLS = 10
# A cell needs this many of the sampled rows. Smaller ones share the floors of "all other cells".
FEWEST_ROWS, MOST_CELLS = 100, 1000
# One cell with more of the traffic than this decides every comparison by itself.
LARGEST_SHARE = 0.35
# This share of the revenue is held out, once there are the fewest cells that can be compared.
HELD_OUT_SHARE, FEWEST_HELD_OUT, FEWEST_TO_COMPARE = 0.1, 2, 6
# It lies in this share of the cells, since many small cells drift less than a few large ones.
HELD_OUT_CELLS, DEALS = 1 / 6, 500


def keys_of(rows: pl.DataFrame, fields: NDArray[np.str_] | tuple[str, ...]) -> NDArray[np.uint64]:
    names = [str(name) for name in fields]
    return cell_keys(impressions_of(rows.select(names)).hashes, names)


def cells_of(rows: pl.DataFrame, cells: Cells) -> Indices:
    """Each row's place among the cells."""
    places = pl.Series(keys_of(rows, cells.fields)).replace_strict(
        cells.keys, np.arange(len(cells.keys)), default=len(cells.keys), return_dtype=pl.Int64
    )
    return places.to_numpy()


def mean_by(places: Indices, values: Floats, cells: Cells) -> Floats:
    """The mean of the values in each cell, passing over NaN. NaN for a cell that has none."""
    known = ~np.isnan(values)
    sums, sizes = (
        np.bincount(places[known], each, len(cells.levels)) for each in (values[known], None)
    )
    return np.where(sizes > 0, sums / np.maximum(sizes, 1), np.nan)


def choose_fields(rows: pl.DataFrame, settings: Settings) -> tuple[str, ...]:
    """The coarsest cells that are numerous enough, or else the most that there are."""
    options = [
        fields
        for fields in CELL_FIELDS
        if all(rows[name].count() for name in fields)
        and ("country" not in fields or _can_name_country(rows, settings))
    ]

    def count(fields: tuple[str, ...]) -> int:
        sizes = np.unique(keys_of(rows, fields), return_counts=True)[1]
        most = ENOUGH_CELLS - int(sizes.max() > LARGEST_SHARE * rows.height)
        return min(int((sizes >= FEWEST_ROWS).sum()), most)

    return max(options, key=count, default=("placement_id",))


def _can_name_country(rows: pl.DataFrame, settings: Settings) -> bool:
    """A gateway always can. A floors file can if the pages are known to define that field."""
    from_gateway = rows["arm"].count() and not (rows["demand"] == "header").any()
    usual = (
        rows.group_by(CELL_FIELDS[-1]).agg(pl.median("current_floor")).drop_nulls("current_floor")
    )
    by_country = usual.n_unique(["domain", "placement_id", "current_floor"]) > usual.n_unique(
        ["domain", "placement_id"]
    )
    return bool(from_gateway or by_country or "country" in settings.prebid.fields)


def new_cells(rows: pl.DataFrame, cells: Cells) -> tuple[NDArray[np.uint64], Floats]:
    """The keys and the price levels of the cells that the rows have, and `cells` do not."""
    price = pl.col("price").clip(upper_bound=pl.col("price").quantile(0.98))
    found = (
        rows.with_columns(key=keys_of(rows, cells.fields))
        .filter(~pl.col("key").is_in(pl.Series(cells.keys).implode()))
        .group_by("key")
        # A high floor raises the mean price and lowers the fill, which about cancel in this.
        .agg(pl.len(), level=price.mean() * pl.col("sold").mean().sqrt())
        .filter(pl.col("len") >= FEWEST_ROWS, pl.col("level") > 0)
        .sort("len", "key", descending=True)
        .head(MOST_CELLS - len(cells.keys))
    )
    return found["key"].to_numpy(), found["level"].to_numpy()


def deal_held_out(revenue: Floats, rng: np.random.Generator) -> Flags:
    """Of many random deals, the one whose cells tell most for the revenue that they give up."""
    held_out, live = np.zeros(len(revenue), bool), np.flatnonzero(revenue)
    if len(live) < FEWEST_TO_COMPARE:
        return held_out
    count = max(round(HELD_OUT_CELLS * len(live)), FEWEST_HELD_OUT)
    deals = rng.permuted(np.tile(live, (DEALS, 1)), axis=1)[:, :count]
    shares = revenue[deals] / revenue.sum()
    evenness = shares.sum(axis=1) ** 2 / np.square(shares).sum(axis=1) / count
    held_out[deals[(np.abs(np.log(shares.sum(axis=1) / HELD_OUT_SHARE)) - evenness).argmin()]] = (
        True
    )
    return held_out
