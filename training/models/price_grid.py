"""The prices at which a model gives its curves, chosen from the log."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import gaussian_filter1d, median_filter

from floorcast.arrays import Floats
from floorcast.model_store.manifest import TICK_TOLERANCE

TICKS_PER_UNIT = (100, 1_000, 10_000)
# A price is a pile-up if it has this share of the bids, and several times its neighbours' count.
PILE_UP_SHARE, PILE_UP_RATIO = 0.002, 2.5
BLUR = 0.2


@dataclass(frozen=True)
class PriceGrid:
    """Bin `k` holds the bids from `ticks[k]` up to, but not including, `ticks[k + 1]`."""

    ticks: NDArray[np.int64]
    ticks_per_unit: int
    smooth_log_prices: Floats

    def __len__(self) -> int:
        return len(self.ticks)

    @cached_property
    def prices(self) -> Floats:
        return self.ticks / self.ticks_per_unit

    def tick_up(self, price: ArrayLike) -> Floats:
        return _tick_up(price, self.ticks_per_unit)

    def tick_down(self, price: ArrayLike) -> Floats:
        return _tick_down(price, self.ticks_per_unit)

    def place(self, tick: ArrayLike) -> NDArray[np.float32]:
        """Where a tick is on the grid: its bin, plus the share of the bin that is below it."""
        return np.asarray(np.interp(tick, self.ticks, np.arange(len(self))), dtype=np.float32)  # type: ignore[arg-type]

    def bin_of(self, tick: ArrayLike) -> NDArray[np.int32]:
        found = np.searchsorted(self.ticks, tick, side="right") - 1
        return np.asarray(np.clip(found, 0, len(self) - 2), dtype=np.int32)


def choose_grid(bids: Floats, floors: Floats, size: int) -> PriceGrid:
    """A grid of at most `size` prices for a sample of the bids and floors in a log."""
    ticks_per_unit = next(
        (count for count in TICKS_PER_UNIT if _share_on_ticks(bids, count) > 0.98),
        TICKS_PER_UNIT[-1],
    )
    bid_ticks = _tick_down(bids, ticks_per_unit).clip(1)
    floor_ticks = _tick_up(floors[floors > 0], ticks_per_unit)

    # The last bin ends where its uniform bids have the mean of the real ones.
    tail_start = np.quantile(bid_ticks, 1 - max(5e-4, min(10 / len(bids), 0.1)), method="lower")
    end = max(np.round(2 * bid_ticks[bid_ticks >= tail_start].mean() - tail_start), tail_start) + 1
    piles = _pile_ups(bid_ticks[bid_ticks < tail_start], size * 3 // 10)
    values, counts = np.unique(floor_ticks, return_counts=True)
    usual_floors = values[(counts > 0.1 * len(floors)) & (values < tail_start)]
    fixed = np.concatenate([[0, tail_start, end], piles, piles + 1, usual_floors])

    # The other prices follow the other bids and the floors, and cover the range on a log scale.
    spread_out = bid_ticks[~np.isin(bid_ticks, piles)]
    lowest = min(np.quantile(ticks, 0.002) for ticks in (bid_ticks, floor_ticks) if len(ticks))
    guides = [np.geomspace(max(lowest, 1), tail_start, 400), _quantiles(spread_out, 450)]
    guide = np.concatenate([*guides, _quantiles(floor_ticks, 150)]).clip(1, tail_start)
    ticks = np.unique(fixed)
    for count in range(2, 2 * size):
        more = np.union1d(fixed, np.round(_quantiles(guide, count)))
        ticks = more if len(ticks) < len(more) <= size else ticks
    return PriceGrid(
        ticks.astype(np.int64), ticks_per_unit, _smoothed(ticks, bid_ticks) - np.log(ticks_per_unit)
    )


def _tick_up(price: ArrayLike, ticks_per_unit: int) -> Floats:
    """The lowest bid that meets a floor."""
    return np.ceil(np.multiply(price, ticks_per_unit) - TICK_TOLERANCE)


def _tick_down(price: ArrayLike, ticks_per_unit: int) -> Floats:
    return np.floor(np.multiply(price, ticks_per_unit) + TICK_TOLERANCE)


def _share_on_ticks(prices: Floats, ticks_per_unit: int) -> float:
    ticks = prices * ticks_per_unit
    return float(np.mean(np.abs(ticks - np.round(ticks)) < TICK_TOLERANCE))


def _quantiles(values: Floats, count: int) -> Floats:
    return np.quantile(values, np.linspace(0, 1, count)) if len(values) else values


def _pile_ups(ticks: Floats, most: int) -> Floats:
    """The prices where bids pile up and that put most revenue at stake."""
    values, counts = np.unique(ticks, return_counts=True)
    neighbours = median_filter(counts, size=9, mode="nearest")
    # Where the nearby ticks have no bids at all, a price stands out whatever the next ones hold.
    gaps = np.diff(values, prepend=-np.inf, append=np.inf)
    alone = np.minimum(gaps[:-1], gaps[1:]) > 1
    often = counts >= max(PILE_UP_SHARE * len(ticks), 8)
    piled = often & (alone | (counts >= PILE_UP_RATIO * neighbours) | (counts > 0.05 * len(ticks)))
    stake = counts[piled] * np.sqrt(values[piled])
    return np.asarray(values[piled][np.argsort(-stake, kind="stable")[:most]])


def _smoothed(ticks: Floats, bid_ticks: Floats) -> Floats:
    """The log price at which each tick's rank would fall if the bids were blurred a little.

    That widens a pile-up's bin to the range that its bids were rounded from.
    """
    log_ticks = np.log(np.maximum(ticks, ticks[1] / 2))
    # A thin even layer of bids keeps empty stretches of the grid where they are.
    widths = np.diff(log_ticks)
    mass = np.histogram(bid_ticks, ticks)[0] / len(bid_ticks) + 0.1 * widths / widths.sum()
    ranks = np.concatenate([[0], np.cumsum(mass)])
    fine = np.linspace(log_ticks[0] - 4 * BLUR, log_ticks[-1] + 4 * BLUR, 4000)
    blurred = gaussian_filter1d(np.interp(fine, log_ticks, ranks), BLUR / (fine[1] - fine[0]))
    return np.asarray(np.interp(ranks, blurred, fine))
