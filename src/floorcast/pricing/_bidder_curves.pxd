cimport cython
cimport numpy as cnp

from floorcast.features._vocabulary cimport HashIndex

cdef enum:
    LEVEL_COUNT = 5
    # Prices are cut into this many cells, even in logs, around the impression's price level.
    CELLS = 32
    MOST_ENTRANTS = 200
    # As Evidence, in model_store/bidders.py.
    TOO_LITTLE = 0
    IGNORES = 1
    RESPONDS = 2

ctypedef float Cells[LEVEL_COUNT][CELLS]


# A bidder that the model knows, in one auction. Places are log prices, in cells from the lowest.
cdef struct Entrant:
    int slot
    float median[LEVEL_COUNT]
    float join[LEVEL_COUNT]
    # At its floor: the chance that it makes no bid, and that it makes none above each cell.
    float absent[LEVEL_COUNT]
    Cells below
    # The product of `below` over the entrants that follow it.
    Cells after


@cython.final
cdef class BidderCurves:
    cdef int bidders
    cdef HashIndex slots
    cdef const float[:, :, ::1] reach
    cdef const cnp.int64_t[::1] evidence
    cdef const double[:, ::1] tried
    cdef double revenue_factor

    # The auction in hand.
    cdef const float* output
    cdef double lowest, offset, header_bid
    cdef float widths[CELLS]
    cdef int count
    cdef Entrant entrants[MOST_ENTRANTS]
    cdef Cells before

    cdef void begin(self, const float* output, double level, double shift, double header_bid) noexcept
    cdef Entrant* enter(self, int slot) noexcept
    cdef double place_of(self, double price) noexcept
    cdef double median_bid(self, const Entrant* entrant) noexcept
    cdef const float* row_of(self, int slot, double* place, double median) noexcept
    cdef void set_floor(self, Entrant* entrant, double floor) noexcept
    cdef void set_absence(self, Entrant* entrant, double floor) noexcept
    cdef double failure_rate(self) noexcept
    cdef double revenue(self) noexcept
    cdef void begin_sweep(self) noexcept
    cdef double best_response(self, const Entrant* entrant, double low, double high) noexcept
    cdef float added_revenue(self, const Entrant* entrant, const float* worth, int cell) noexcept
    cdef double contribution(self, const Entrant* entrant) noexcept
    cdef double bid_chance(self, const Entrant* entrant) noexcept
    cdef void pass_by(self, const Entrant* entrant) noexcept
