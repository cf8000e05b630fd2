"""Starts a climb, and adds the cells and the bidders that have appeared since."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from floorcast.climbing.cells import choose_fields, new_cells
from floorcast.climbing.findings import MOST_PARTS, frequent_bidders
from floorcast.model_store.bidders import Evidence
from floorcast.model_store.climb import (
    SINGLE,
    SLOPE_KNOTS,
    Cells,
    Climb,
    Floors,
    Parts,
    Readings,
    Round,
)
from floorcast.settings import Settings

# A step is this share of the floor, and is held this long, until the climb finds cause to differ.
FULL_STEP, SHORTEST_HOLD = 0.2, 7.0


def first_climb(rows: pl.DataFrame, settings: Settings) -> Climb:
    """It has no cell but "all other cells", no part but SINGLE, and moves no floor."""
    cells = Cells(
        np.array(choose_fields(rows, settings)),
        keys=np.zeros(0, np.uint64),
        held_out=np.zeros(1, bool),
        levels=np.zeros(1),
        kept=np.ones(1),
        expected_losses=np.zeros(1),
    )
    floors = Floors._make(np.full((1, 1), each) for each in (1.0, 1.0, 1.0, 0.0))
    never = np.array(np.nan)
    first = Round(np.array(0.0), never, np.array(SHORTEST_HOLD), np.array(1.0), never)
    return Climb(cells, _new_parts([SINGLE]), floors, Readings(*np.full((4, 1, 1), np.nan)), first)


def grown(climb: Climb, rows: pl.DataFrame, by_bidder: bool) -> Climb:
    """A new cell starts as "all other cells" stand, and a new bidder as the single floor does."""
    keys, levels = new_cells(rows, climb.cells)
    names = [name for name in frequent_bidders(rows) * by_bidder if name not in climb.parts.names]
    names = names[: MOST_PARTS + 1 - len(climb.parts.names)]
    old_cells, old_parts = np.subtract(climb.floors.homes.shape, (1, 0))
    cell = np.minimum(np.arange(old_cells + len(keys) + 1), old_cells)
    part = np.r_[np.arange(old_parts), np.zeros(len(names), int)]

    def spread(table: NDArray[np.float64]) -> NDArray[np.float64]:
        return table[np.ix_(cell, part)]

    readings = Readings._make(map(spread, climb.readings))
    readings.worths[:, old_parts:] = readings.worths[old_cells:] = np.nan
    cells = Cells(
        climb.cells.fields,
        np.r_[climb.cells.keys, keys],
        *(each[cell] for each in climb.cells[2:]),
    )
    cells.levels[old_cells:-1] = levels
    parts = Parts._make(map(np.concatenate, zip(climb.parts, _new_parts(names), strict=True)))
    return Climb(cells, parts, Floors._make(map(spread, climb.floors)), readings, climb.round)


def _new_parts(names: list[str]) -> Parts:
    count, knots = len(names), len(SLOPE_KNOTS)
    return Parts(
        np.array(names, np.str_),
        modelled=np.ones(count, bool),
        overruled=np.zeros(count, bool),
        responses=np.full(count, Evidence.TOO_LITTLE.value),
        notches=np.full(count, np.nan),
        notch_depths=np.zeros(count),
        memory_scores=np.full(count, np.nan),
        pacing_scores=np.full(count, np.nan),
        probes=np.zeros(count),
        step_sizes=np.full(count, FULL_STEP),
        precisions=np.zeros((count, knots, knots)),
        pulls=np.zeros((count, knots, 2)),
    )
