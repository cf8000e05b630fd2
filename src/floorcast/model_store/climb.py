"""What has been learned of settled revenue, and which floors are being held to learn more.

Each version of a model carries it on from the one before. A *cell* is a piece of the traffic that
bidders can tell apart, and a *part* is whatever has a floor of its own: the single floor, or one
bidder. Prices are in the model's currency.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from floorcast.arrays import Flags, Floats

# The name of the first part. No bidder has an empty name.
SINGLE = ""
# What each part's slope of settled revenue is known at: floors, over their cell's price level.
SLOPE_KNOTS = np.array([0, 0.2, 0.4, 0.6, 0.8, 1, 1.25, 1.5, 1.8, 2.2, 2.8, 3.6])
# Scores of this many standard errors show that a bidder has learned from past floors.
CLEAR_NOTCH, CLEAR_MEMORY = 3.0, 3.0


class Cells(NamedTuple):
    """An array has an entry for each key, and a last one for all other cells."""

    # The columns whose values make a cell.
    fields: NDArray[np.str_]
    keys: NDArray[np.uint64]
    # These keep the publisher's floors.
    held_out: Flags
    # A typical price, from when the cell was first seen.
    levels: Floats
    # The share of each floor's distance from the current one that the brake still allows.
    kept: Floats
    # The share of revenue that raised floors are expected to cost at once, against control's.
    expected_losses: Floats


class Parts(NamedTuple):
    """An array has an entry for each part."""

    names: NDArray[np.str_]
    # Whether the network chooses its floors. If not, they are the home floors.
    modelled: Flags
    # Whether held steps have found clearly better floors than the network's.
    overruled: Flags
    # The latest `Evidence` of random floors that could tell whether it answers a floor at once.
    responses: NDArray[np.int64]
    # The strongest evidence so far, in standard errors: that its bids avoid the prices just below
    # its usual floor, that held steps change its bids over days, and that it paces a budget.
    notches: Floats
    memory_scores: Floats
    pacing_scores: Floats
    # The share of its bids that is missing from the notch.
    notch_depths: Floats
    # How many rounds have tested a deep cut of its floors, and the size of its next steps.
    probes: Floats
    step_sizes: Floats
    # What the steps have shown of its slopes at SLOPE_KNOTS: a precision, and that times the means
    # for the first days of a round and for the last.
    precisions: Floats
    pulls: Floats

    def remembers(self) -> Flags:
        return (self.notches > CLEAR_NOTCH) | (self.memory_scores > CLEAR_MEMORY)


class Floors(NamedTuple):
    """An array is [cells, parts]. `moved_floor`, in pricing/_held.pyx, turns these into prices."""

    # Where the floor stands when nothing else decides, as a multiple of the current floor.
    homes: Floats
    # The range of multiples that have been tried.
    lowest: Floats
    highest: Floats
    # The share by which the floor is held above its home for this round, or below.
    steps: Floats


class Readings(NamedTuple):
    """The settled days of the last round. An array is [cells, parts], and NaN where it had none."""

    # The floor and the step in it, over the cell's price level.
    floors: Floats
    steps: Floats
    # The log of what the part was worth to the cell, and the variance of that.
    worths: Floats
    variances: Floats


class Round(NamedTuple):
    """These have no axes. Times are seconds since 1970, or NaN."""

    number: Floats
    began: Floats
    days: Floats
    # The largest share of traffic that may get random floors.
    explore_share: Floats
    walked_back: Floats


class Climb(NamedTuple):
    cells: Cells
    parts: Parts
    floors: Floors
    readings: Readings
    round: Round

    def save(self, path: Path) -> None:
        groups = self._asdict().items()
        arrays = {
            f"{group}.{name}": each for group, own in groups for name, each in own._asdict().items()
        }
        np.savez_compressed(path, **arrays)

    @classmethod
    def load(cls, path: Path) -> Climb:
        with np.load(path) as arrays:
            return cls._make(
                kind._make(arrays[f"{group}.{name}"] for name in kind._fields)
                for group, kind in cls.__annotations__.items()
            )
