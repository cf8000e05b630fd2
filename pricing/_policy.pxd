from floorcast.features._hasher cimport Numbers
from floorcast.pricing._arms cimport Arms
from floorcast.pricing._curves cimport Grid, Landscape
from floorcast.pricing._guardrails cimport Guardrails

# As in floors.proto.
cdef enum:
    ANY_OBJECTIVE = 0
    RISK_OBJECTIVE = 1
    REVENUE_OBJECTIVE = 2


# NaN means absent. Reason and arm are numbers too, so that a batch is one float64 array.
cdef struct Answer:
    double floor
    double failure_rate
    double expected_revenue
    double floor_probability
    double soft_floor
    double shadow_floor
    double failure_rate_at_probe
    double reason
    double arm


# Everything that bears on one impression's floor.
cdef struct Question:
    const Numbers* numbers
    # NULL if there is no model, or the model does not know this kind of traffic.
    const Landscape* landscape
    Guardrails guardrails
    # One of the gateway's currency, in the caller's.
    double unit
    double risk
    int objective
    int arm
    int explore_step


cdef struct Bound:
    double price
    int reason


cdef struct Range:
    Bound low
    Bound high


cdef Range guarded_range(const Question* question) noexcept


cdef class Policy:
    cdef Arms arms
    cdef Grid grid
    cdef bint paused
    cdef bint shadow
    cdef bint supports_revenue
    cdef str model_name
    cdef double lowest_supported
    cdef double highest_supported

    cdef int decide(self, Question* question, Answer* answer) except -1
    cdef int choose(self, const Question* question, double fallback, Answer* answer) except -1
    cdef void explore(self, const Question* question, Answer* answer) noexcept
