"""All that is derived from the model of each bidder, for one auction at a time.

Revenue is the integral, over prices above the header bid, of the chance that some bid reaches the
price. Prices that go in and come out are in the caller's currency. Nothing here gives up the GIL,
so the auction in hand is safe from other threads.
"""

import numpy as np

from floorcast.auction import MOST_BIDDERS
from floorcast.features._hasher import hash_bidder
from floorcast.model_store.bidders import LEVEL_WEIGHTS, Evidence

cimport cython
from libc.math cimport exp, floor as round_down, log

cnp.import_array()

cdef enum:
    # The table of a bidder has a row for each floor, from this many cells below its median bid.
    ROWS_IN_A_CELL = 4
    CELLS_BELOW = 22
    ROWS = 170
    # A row has the chance of any bid CELLS times, and then that of a bid above each cell.
    ROW_CELLS = 3 * CELLS + 2
    LANES = 8

cdef double CELL = 0.16, BELOW_LEVEL = 2.6
# What the bids above the last cell add, as a share of its top, if their tail is a cubic power law.
cdef double TAIL = 0.4
# Products of many chances stay above this, since smaller floats are very slow.
cdef float TINY = 1e-15
cdef float WEIGHTS[LEVEL_COUNT]
WEIGHTS[:] = LEVEL_WEIGHTS
cdef double EDGES[CELLS + 1]
EDGES[:] = np.r_[0, np.exp(CELL * np.arange(1, CELLS + 1))]
assert MOST_BIDDERS == MOST_ENTRANTS and list(Evidence) == [TOO_LITTLE, IGNORES, RESPONDS]


def _table(traits, bidder):
    floors = CELL * (np.arange(ROWS) / <double>ROWS_IN_A_CELL - CELLS_BELOW)
    cells = np.arange(ROW_CELLS - CELLS)
    within = [traits.reach(bidder, floors, CELL * (cells + part)) for part in (1 / 6., 0.5, 5 / 6.)]
    return np.hstack([traits.reach(bidder, floors, np.zeros(CELLS)), np.mean(within, axis=0)])


cdef inline void multiply(float* out, const float* one, const float* other) noexcept:
    cdef int k
    for k in range(LEVEL_COUNT * CELLS):
        out[k] = one[k] * other[k] + TINY


cdef inline void fill(float* out) noexcept:
    cdef int k
    for k in range(LEVEL_COUNT * CELLS):
        out[k] = 1


@cython.final
cdef class BidderCurves:
    def __init__(self, traits):
        self.bidders = len(traits.names)
        self.slots = HashIndex([hash_bidder(str(name)) for name in traits.names])
        tables = np.array([_table(traits, bidder) for bidder in range(self.bidders)])
        tables[:, ROWS - 1] = 0  # It stands for every higher floor.
        self.reach = np.where(tables > 1e-9, tables, 0).astype(np.float32)
        self.evidence, self.tried = traits.evidence, traits.tried / CELL
        self.revenue_factor = traits.revenue_factor

    cdef void begin(self, const float* output, double level, double shift, double header_bid) noexcept:
        """Start on an auction. `shift` turns the output's log prices into the caller's."""
        cdef int k
        self.output, self.count, self.header_bid = output, 0, header_bid
        self.lowest = level * exp(-BELOW_LEVEL)
        self.offset = shift - log(self.lowest)
        for k in range(CELLS):
            self.widths[k] = max(self.lowest * EDGES[k + 1] - max(self.lowest * EDGES[k], header_bid), 0.0)
        self.widths[CELLS - 1] += TAIL * self.lowest * EDGES[CELLS]

    cdef Entrant* enter(self, int slot) noexcept:
        """Each slot may enter once."""
        cdef Entrant* entrant = &self.entrants[self.count]
        cdef int level
        self.count += 1
        entrant.slot = slot
        for level in range(LEVEL_COUNT):
            entrant.median[level] = min(max(
                (self.output[level * self.bidders + slot] + self.offset) / CELL, -1000.0
            ), 1000.0)
            entrant.join[level] = self.output[(LEVEL_COUNT + level) * self.bidders + slot]
        return entrant

    cdef double place_of(self, double price) noexcept:
        return min(log(max(price / self.lowest, 1e-3)) / CELL, 1000.0)

    cdef double median_bid(self, const Entrant* entrant) noexcept:
        return self.lowest * exp(CELL * entrant.median[LEVEL_COUNT // 2])

    cdef const float* row_of(self, int slot, double* place, double median) noexcept:
        """The row for a floor, from the first cell on. `place` is left with its part of a cell."""
        # A floor far below every bid is as good as a higher one.
        cdef int row = <int>((place[0] - median + CELLS_BELOW + 4096) * ROWS_IN_A_CELL + 0.5) - 4096 * ROWS_IN_A_CELL
        cdef int raised = (max(-row, 0) + ROWS_IN_A_CELL - 1) // ROWS_IN_A_CELL
        cdef int cell = <int>(place[0] + 4096) - 4096
        place[0] -= cell
        cell = min(max(cell + raised, -CELLS - 1), CELLS - 1)
        return &self.reach[slot, min(row + raised * ROWS_IN_A_CELL, ROWS - 1), CELLS - cell]

    cdef void set_floor(self, Entrant* entrant, double floor) noexcept:
        cdef double place = self.place_of(floor), part
        cdef const float* row
        cdef float own, earlier
        cdef int level, k
        for level in range(LEVEL_COUNT):
            # The floor moves to the table's nearest row, since to move the bids would cost more.
            part = round_down((place - entrant.median[level]) * ROWS_IN_A_CELL + 0.5) / ROWS_IN_A_CELL
            part += entrant.median[level]
            row = self.row_of(entrant.slot, &part, entrant.median[level])
            earlier = entrant.join[level] * part
            own = entrant.join[level] - earlier
            for k in range(CELLS):
                entrant.below[level][k] = 1 - own * row[k] - earlier * row[k - 1]

    cdef void set_absence(self, Entrant* entrant, double floor) noexcept:
        """All that `failure_rate` needs of a floor."""
        cdef double place = self.place_of(floor) + CELLS_BELOW, row
        cdef const float* start
        cdef int level
        for level in range(LEVEL_COUNT):
            row = min(max((place - entrant.median[level]) * ROWS_IN_A_CELL, 0.0), ROWS - 1.001)
            start = &self.reach[entrant.slot, <int>row, 0]
            row -= <int>row
            entrant.absent[level] = 1 - entrant.join[level] * (start[0] + row * (start[ROW_CELLS] - start[0]))

    cdef double failure_rate(self) noexcept:
        cdef double total = 0, none
        cdef int level, at
        for level in range(LEVEL_COUNT):
            none = WEIGHTS[level]
            for at in range(self.count):
                none *= self.entrants[at].absent[level]
            total += none
        return min(max(total, 0.0), 1.0)

    cdef double revenue(self) noexcept:
        cdef float by_cell[CELLS]
        cdef double total = 0
        cdef int level, k, at
        fill(&self.before[0][0])
        for at in range(self.count):
            self.pass_by(&self.entrants[at])
        for k in range(CELLS):
            by_cell[k] = 0
        for level in range(LEVEL_COUNT):
            for k in range(CELLS):
                by_cell[k] += WEIGHTS[level] * (1 - self.before[level][k])
        for k in range(CELLS):
            total += by_cell[k] * self.widths[k]
        return self.header_bid + self.revenue_factor * max(total, 0.0)

    cdef void begin_sweep(self) noexcept:
        """Then, for each entrant in turn: its `best_response` and `set_floor`, and `pass_by`."""
        cdef Entrant* entrants = &self.entrants[0]
        cdef int at, level, k
        for level in range(LEVEL_COUNT):
            for k in range(CELLS):
                self.before[level][k] = WEIGHTS[level] * self.widths[k]
        fill(&entrants[self.count - 1].after[0][0])
        for at in range(self.count - 1, 0, -1):
            multiply(&entrants[at - 1].after[0][0], &entrants[at].after[0][0], &entrants[at].below[0][0])

    cdef double best_response(self, const Entrant* entrant, double low, double high) noexcept:
        """The floor that earns most against the others', among those that were tried."""
        cdef float worth[LEVEL_COUNT * CELLS]
        cdef double median = entrant.median[LEVEL_COUNT // 2]
        cdef double first = max(median + self.tried[entrant.slot, 0], self.place_of(low))
        cdef double last = min(median + self.tried[entrant.slot, 1], self.place_of(high), CELLS - 2.0)
        if not first < last:
            return min(max(self.lowest * exp(CELL * first), low), high) if first <= median else low
        multiply(worth, &self.before[0][0], &entrant.after[0][0])
        # Climb from its median bid, cell by cell, and end on the top of a parabola.
        cdef int cell = <int>round_down(min(max(median, first), last) + 0.5), way = 1
        cdef float behind = self.added_revenue(entrant, worth, cell - 1)
        cdef float here = self.added_revenue(entrant, worth, cell), ahead
        if behind > here:
            cell, way, behind, here = cell - 1, -1, here, behind
        while (ahead := self.added_revenue(entrant, worth, cell + way)) > here and first < cell < last:
            cell, behind, here = cell + way, here, ahead
        cdef double best = cell + way * (1 if ahead > here else (ahead - behind) / (4 * here - 2 * (ahead + behind) + TINY))
        best = min(max(min(max(best, cell - 1.0), cell + 1.0), first), last)
        return min(max(self.lowest * exp(CELL * best), low), high)

    cdef float added_revenue(self, const Entrant* entrant, const float* worth, int cell) noexcept:
        """What the entrant adds to the auction, with its floor at the foot of a cell."""
        cdef float sums[LANES]
        cdef float join, total = 0
        cdef const float* row
        cdef double place
        cdef int level, block, lane
        for lane in range(LANES):
            sums[lane] = 0
        for level in range(LEVEL_COUNT):
            place, join = cell, entrant.join[level]
            row = self.row_of(entrant.slot, &place, entrant.median[level])
            # In lanes, which the compiler may add side by side.
            for lane in range(LANES):
                total = 0
                for block in range(CELLS // LANES):
                    total += row[block * LANES + lane] * worth[block * LANES + lane]
                sums[lane] += join * total
            worth += CELLS
        total = 0
        for lane in range(LANES):
            total += sums[lane]
        return total

    cdef double contribution(self, const Entrant* entrant) noexcept:
        """In a sweep: how much less the auction would earn without the entrant."""
        cdef double total = 0, of_cell
        cdef int level, k
        # Each cell has a sum of its own, so the processor need not wait for one to start the next.
        for k in range(CELLS):
            of_cell = 0
            for level in range(LEVEL_COUNT):
                of_cell += self.before[level][k] * entrant.after[level][k] * (1 - entrant.below[level][k])
            total += of_cell
        return self.revenue_factor * total

    cdef double bid_chance(self, const Entrant* entrant) noexcept:
        cdef double total = 0
        cdef int level
        for level in range(LEVEL_COUNT):
            total += WEIGHTS[level] * (1 - entrant.absent[level])
        return total

    cdef void pass_by(self, const Entrant* entrant) noexcept:
        multiply(&self.before[0][0], &self.before[0][0], &entrant.below[0][0])
