"""The rows whose floors were drawn at random, and what they show."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from floorcast.arrays import Floats
from floorcast.auction import revenue
from floorcast.logs.schema import with_absent

MOST_ROWS, FEWEST_ROWS = 500_000, 300
# Placements with fewer explored rows are taken together.
FEWEST_PLACEMENT_ROWS = 100
# Rows are compared within cells this wide, in the log of their centre over their price level.
CELL_WIDTH = 0.15
# Revenue is large above this many price levels, and this many times the centre.
LARGE_LEVELS, LARGE_CENTRES = 2.5, 2.2


def explore_centres(log: pl.DataFrame) -> pl.Series:
    """What each explored floor was drawn around. Null for other rows, and where that is unknown."""
    log = with_absent(log, "arm", "explore_centre")
    return log.select(centre=pl.when(arm="explore").then("explore_centre")).to_series()


def explored_rows(
    log: pl.DataFrame, level: Floats, terms: Floats, expected: ArrayLike = 0.0
) -> pl.DataFrame:
    """What `Draws` needs of rows with a `centre`, a `best_header_bid`, a `placement` and a `draw`.

    Rows of one `draw` may have had their floors drawn together. Revenue is counted from `expected`.
    """
    header_bid = log["best_header_bid"].fill_null(0.0)
    rows = log.select(
        "placement",
        "draw",
        "floor",
        "centre",
        header_bid=header_bid,
        level=level,
        expected=np.broadcast_to(expected, log.height),
        revenue=revenue(log["sold"], log["price"], header_bid),
    )
    rows = rows.with_columns(terms=pl.Series(terms.astype(np.float32)))
    return rows.filter(pl.col("level").is_not_nan())


@dataclass(frozen=True)
class Draws:
    """Explored rows, with floors and revenue in price levels."""

    placements: NDArray[np.uint64]
    floors: Floats
    terms: Floats
    revenue: Floats
    # Each less what it would be on average over the floors that the row might have drawn. Only this
    # part is random, so only it can tell a response from a difference between impressions.
    random_terms: Floats
    random_revenue: Floats
    # The variance of one row's revenue, allowing for rows that were drawn together.
    noise: float

    @classmethod
    def of(cls, rows: pl.DataFrame) -> Self | None:
        """From `explored_rows`. None if too few had a choice of floors."""
        level, centre = pl.col("level"), pl.col("centre")
        large = pl.max_horizontal(LARGE_LEVELS * level, LARGE_CENTRES * centre, "header_bid")
        place = ((centre + 0.01) / level).log()
        # The header bid cuts off the lower draws, so rows must be alike in that too.
        cut = (4 * pl.col("header_bid") / (centre + 0.01)).clip(0, 12).round()
        own = pl.when(pl.len().over("placement") >= FEWEST_PLACEMENT_ROWS).then("placement")
        cell = pl.struct(own, (place / CELL_WIDTH).round().alias("place"), cut.alias("cut"))
        rows = rows.with_columns(large=large, place=place, cell=cell.hash())
        rows = rows.filter(pl.col("floor") <= pl.col("large"))
        ratio = (pl.col("floor") + 0.01) / (centre + 0.01)
        rows = rows.filter((ratio.max() > 1.02 * ratio.min()).over("cell"))
        if rows.height < FEWEST_ROWS:
            return None
        cells = np.unique(rows["cell"].to_numpy(), return_inverse=True)[1]
        terms, earned = rows["terms"].to_numpy(), _evened_revenue(rows)
        floors = (rows["floor"] / rows["level"]).to_numpy()
        alike = rows.select("place", level.log(), pl.col("header_bid") / level).to_numpy()
        random = _less_expected(np.column_stack([terms, earned, floors]), cells, alike)
        noise = float(np.square(random[:, -2]).sum()) / max(rows.height - int(cells.max()) - 4, 1)
        noise *= _clumping(rows["draw"], random[:, -2] * random[:, -1])
        return cls(
            rows["placement"].to_numpy(),
            floors,
            terms,
            earned,
            random[:, :-2],
            random[:, -2],
            max(noise, 1e-4),
        )


def _evened_revenue(rows: pl.DataFrame) -> Floats:
    """Large sales count at their mean. Their size is mostly luck, and may be a mistake."""
    earned, large = rows["revenue"].to_numpy(), rows["large"].to_numpy()
    if (is_large := earned > large).any():
        excess = earned[is_large] / large[is_large]
        usual = excess.clip(max=10 * np.median(excess)).mean()
        earned = np.where(is_large, large * usual, earned)
    return np.asarray((earned - rows["expected"].to_numpy()) / rows["level"].to_numpy())


def _less_expected(values: Floats, cells: NDArray[np.intp], alike: Floats) -> Floats:
    """Less their cell's mean, and less what follows from the small differences left in `alike`."""
    both, sizes = np.column_stack([alike, values]), np.bincount(cells)
    for column in both.T:
        column -= (np.bincount(cells, column) / sizes)[cells]
    alike, values = np.hsplit(both, [alike.shape[1]])
    return np.asarray(values - alike @ np.linalg.pinv(alike.T @ alike, 1e-10) @ (alike.T @ values))


def _clumping(draws: pl.Series, luck: Floats) -> float:
    """How much more a slope varies than it would if each row's luck were its own."""
    luck = luck - luck.mean()
    draws = draws.fill_null(pl.int_range(len(draws), dtype=pl.UInt64, eager=True))
    together = np.bincount(np.unique(draws.to_numpy(), return_inverse=True)[1], luck)
    return max(float(together @ together) / max(float(luck @ luck), 1e-12), 1.0)
