from floorcast.features._hasher cimport Numbers
from floorcast.protos._decision cimport Decision
from floorcast.pricing._arms cimport Arms
from floorcast.pricing._curves cimport Grid, BidCurves
from floorcast.pricing._guardrails cimport Guardrails
from floorcast.pricing._ladder cimport Ladder

# As in floors.proto.
cdef enum:
    ANY_OBJECTIVE = 0
    RISK_OBJECTIVE = 1
    REVENUE_OBJECTIVE = 2


# Everything that bears on one impression's floor.
cdef struct PolicyInput:
    const Numbers* numbers
    # NULL if there is no model, or the model does not know this kind of traffic.
    const BidCurves* bid_curves
    Guardrails guardrails
    Ladder ladder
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


# What the model is asked for: the request's terms, else the arm's, else the settings'.
cdef struct Goal:
    int objective
    double risk


# For callers that set one floor on many impressions: what the policy wants of each.
cdef struct Limits:
    double default_floor
    double off
    double risk
    double for_revenue
    # Whether the model chooses the floor.
    double steered
    double lowest
    double highest
    double fallback
    # Within those, what the training log supports. Both are the fallback floor unless steered.
    double lowest_supported
    double highest_supported


cdef Range guarded_range(const PolicyInput* given) noexcept
cdef double on_ladder(const PolicyInput* given, const Range* allowed, double floor) noexcept


cdef class Policy:
    cdef Arms arms
    cdef Grid grid
    cdef bint paused
    cdef bint shadow
    cdef bint supports_revenue
    cdef str model_name
    cdef double lowest_supported
    cdef double highest_supported

    cdef int decide(self, PolicyInput* given, Decision* decision) except -1
    cdef int describe(self, const PolicyInput* given, Limits* limits) except -1
    cdef Goal goal_of(self, const PolicyInput* given) except *
    cdef bint needs_evidence(self, Goal goal) noexcept
    cdef Range allowed_range(self, const PolicyInput* given) noexcept
    cdef double standing_floor(self, const PolicyInput* given) noexcept
    cdef void keep_supported(self, const PolicyInput* given, Range* allowed) noexcept
    cdef Bound choose(self, const PolicyInput* given, double soft_floor) except *
    cdef Bound choose_any_price(self, const PolicyInput* given, double soft_floor) except *
    cdef double best_step(
        self, const PolicyInput* given, Range allowed, double chosen, double soft_floor
    ) noexcept
    cdef Bound follow_evidence(self, const PolicyInput* given, Range allowed, double risk) noexcept
    cdef Bound unreachable(self, const PolicyInput* given, double floor, double risk) noexcept
    cdef void explore(self, const PolicyInput* given, Decision* decision) noexcept
    cdef double least_margin(self, const PolicyInput* given, double lowest) noexcept
