from floorcast.features._hasher cimport Numbers
from floorcast.protos._decision cimport Decision
from floorcast.pricing._arms cimport Arms
from floorcast.pricing._curves cimport Grid, BidCurves
from floorcast.pricing._guardrails cimport Guardrails
from floorcast.pricing._held cimport Hold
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
    # Its place among the climb's cells, and what the climb says of its floor.
    int cell
    Hold hold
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


# What the policy allows of a floor, whatever a model says. NaN means not set.
cdef struct Limits:
    double default_floor
    double risk
    double max_risk
    double lowest
    double highest
    # A key of `AuctionPricer.ladders`.
    double ladder
    # The allowed floors that are nearest to the current one, and to the impression's probe floor.
    double fallback
    double nearest_to_probe


cdef Range guarded_range(const PolicyInput* given) noexcept
cdef double home_floor(const PolicyInput* given) noexcept
cdef void keep_tried(const PolicyInput* given, Range* allowed) noexcept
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
    cdef void describe(self, const PolicyInput* given, Limits* limits) noexcept
    cdef bint is_kept_out(self, const PolicyInput* given) noexcept
    cdef bint is_paused(self, const PolicyInput* given) noexcept
    cdef bint is_held_out(self, const PolicyInput* given) noexcept
    cdef double as_held(self, const PolicyInput* given, double floor) noexcept
    cdef Goal stated_goal(self, const PolicyInput* given) noexcept
    cdef Goal goal_of(self, const PolicyInput* given) except *
    cdef bint needs_evidence(self, Goal goal) noexcept
    cdef Range allowed_range(self, const PolicyInput* given) noexcept
    cdef double standing_floor(self, const PolicyInput* given) noexcept
    cdef void keep_supported(self, const PolicyInput* given, Range* allowed) noexcept
    cdef Bound choose(self, const PolicyInput* given, double soft_floor) except *
    cdef Bound choose_any_price(self, const PolicyInput* given, double soft_floor) except *
    cdef Bound choose_at_once(self, const PolicyInput* given, Range allowed, Goal goal, double soft_floor) noexcept
    cdef double best_step(
        self, const PolicyInput* given, Range allowed, double chosen, double soft_floor
    ) noexcept
    cdef Bound follow_evidence(self, const PolicyInput* given, Range allowed, double risk) noexcept
    cdef Bound unreachable(self, const PolicyInput* given, double floor, double risk) noexcept
    cdef void explore(self, const PolicyInput* given, Decision* decision) noexcept
    cdef double least_margin(self, const PolicyInput* given, double lowest) noexcept
