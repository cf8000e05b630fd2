"""From curves to a floor, and the reason for it."""

from floorcast.errors import ModelError, RequestError
from floorcast.protos.floors_pb2 import Objective, Reason

from libc.math cimport INFINITY, NAN, isnan

from floorcast.features._structs cimport field_names, numbered
from floorcast.pricing._arms cimport CONTROL_ARM, EXPLORE_ARM, EXPLORE_STEPS, NO_ARM, chance_of, step_with

assert Objective.values() == [ANY_OBJECTIVE, RISK_OBJECTIVE, REVENUE_OBJECTIVE]

cdef Limits example_limits
LIMIT_COLUMNS = field_names((<Limits*>numbered(&example_limits, sizeof(Limits)))[0])

# Exploration reaches at least this share of the price level above the lowest allowed floor.
cdef double LEAST_MARGIN = 0.25

cdef int RISK = Reason.REASON_RISK
cdef int REVENUE = Reason.REASON_REVENUE
cdef int RISK_UNREACHABLE = Reason.REASON_RISK_UNREACHABLE
cdef int NO_MODEL = Reason.REASON_NO_MODEL
cdef int NO_EVIDENCE = Reason.REASON_NO_EVIDENCE
cdef int UNFAMILIAR = Reason.REASON_UNFAMILIAR
cdef int OFF = Reason.REASON_OFF
cdef int PAUSED = Reason.REASON_PAUSED
cdef int SHADOW = Reason.REASON_SHADOW
cdef int CONTROL = Reason.REASON_CONTROL
cdef int EXPLORE = Reason.REASON_EXPLORE
cdef int REQUEST_MINIMUM = Reason.REASON_REQUEST_MINIMUM
cdef int HEADER_BID = Reason.REASON_HEADER_BID
cdef int MINIMUM = Reason.REASON_MINIMUM
cdef int MAXIMUM = Reason.REASON_MAXIMUM
cdef int LARGEST_STEP = Reason.REASON_LARGEST_STEP
cdef int SUPPORTED_RANGE = Reason.REASON_SUPPORTED_RANGE


cdef inline void narrow(Range* allowed, double low, double high, int reason) noexcept:
    """Apply a limit as far as the earlier ones let it. An end that is NaN limits nothing."""
    if low > allowed.high.price:
        allowed.low = allowed.high
    elif low > allowed.low.price:
        allowed.low = Bound(low, reason)
    if high < allowed.low.price:
        allowed.high = allowed.low
    elif high < allowed.high.price:
        allowed.high = Bound(high, reason)


cdef inline Bound nearest(const Range* allowed, double floor, int reason) noexcept:
    if floor < allowed.low.price:
        return allowed.low
    return allowed.high if floor > allowed.high.price else Bound(floor, reason)


cdef inline double current_floor(const PolicyInput* given) noexcept:
    if isnan(given.numbers.current_floor):
        return given.guardrails.default_floor * given.unit
    return given.numbers.current_floor


cdef Range guarded_range(const PolicyInput* given) noexcept:
    """The floors that the caller and the settings allow, in their order of precedence."""
    cdef Range allowed = Range(Bound(0, 0), Bound(INFINITY, 0))
    cdef const Guardrails* guardrails = &given.guardrails
    cdef double current = current_floor(given), step = guardrails.max_step * given.unit
    narrow(&allowed, given.numbers.min_floor, NAN, REQUEST_MINIMUM)
    narrow(&allowed, given.numbers.header_bid, NAN, HEADER_BID)
    narrow(&allowed, guardrails.min_floor * given.unit, NAN, MINIMUM)
    narrow(&allowed, NAN, guardrails.max_floor * given.unit, MAXIMUM)
    narrow(&allowed, current - step, current + step, LARGEST_STEP)
    return allowed


cdef class Policy:
    def __init__(self, experiment, manifest, bint paused):
        self.arms = Arms(experiment)
        self.shadow, self.paused = experiment.shadow, paused
        if manifest is not None:
            self.grid = Grid(manifest)
            self.model_name, self.supports_revenue = manifest.model, manifest.supports_revenue
            self.lowest_supported, self.highest_supported = manifest.supported_range

    cdef int decide(self, PolicyInput* given, Decision* decision) except -1:
        cdef const BidCurves* bid_curves = given.bid_curves
        cdef double current = current_floor(given), quantile
        cdef double fallback = 0 if isnan(current) else current
        cdef bint off = given.guardrails.off > 0
        if isnan(current) or off or self.paused or self.shadow:
            given.arm = NO_ARM
        decision[0] = Decision(fallback, NAN, NAN, NAN, NAN, NAN, NAN, CONTROL, given.arm)

        if off or self.paused:
            decision.reason = OFF if off else PAUSED
        elif given.arm != CONTROL_ARM:
            quantile = given.guardrails.soft_floor_quantile
            if bid_curves != NULL and self.grid.second_price and not isnan(quantile):
                decision.soft_floor = self.grid.highest_within(bid_curves, quantile)
            self.choose(given, fallback, decision)
            if given.arm == EXPLORE_ARM:
                self.explore(given, decision)
            if self.shadow or not decision.soft_floor > decision.floor:
                decision.soft_floor = NAN
            if self.shadow:
                decision.shadow_floor, decision.floor, decision.reason = decision.floor, fallback, SHADOW

        if bid_curves != NULL:
            decision.failure_rate = self.grid.failure_rate(bid_curves, decision.floor)
            decision.expected_revenue = self.grid.revenue(
                bid_curves, decision.floor, given.numbers.header_bid, decision.soft_floor
            )
            if not isnan(given.numbers.probe_floor):
                decision.failure_rate_at_probe = self.grid.failure_rate(
                    bid_curves, given.numbers.probe_floor
                )
        return 0

    cdef int describe(self, const PolicyInput* given, Limits* limits) except -1:
        cdef Range allowed = guarded_range(given)
        cdef Goal goal = self.goal_of(given)
        cdef double current = current_floor(given), fallback = 0 if isnan(current) else current
        limits.default_floor = given.guardrails.default_floor * given.unit
        limits.off = given.guardrails.off > 0 or self.paused or self.shadow
        limits.risk, limits.for_revenue = goal.risk, goal.objective == REVENUE_OBJECTIVE
        limits.steered = not (limits.off or given.bid_curves == NULL or self.lacks_evidence(goal))
        if limits.off:
            allowed.low = allowed.high = Bound(fallback, OFF)
        limits.lowest, limits.highest = allowed.low.price, allowed.high.price
        limits.fallback = nearest(&allowed, fallback, NO_MODEL).price
        if limits.steered:
            self.keep_supported(given, &allowed)
        else:
            allowed.low = allowed.high = Bound(limits.fallback, NO_MODEL)
        limits.lowest_supported, limits.highest_supported = allowed.low.price, allowed.high.price
        return 0

    cdef Goal goal_of(self, const PolicyInput* given) except *:
        cdef Goal goal = Goal(given.objective, given.risk)
        if self.arms.objective[given.arm] != ANY_OBJECTIVE:
            goal = Goal(self.arms.objective[given.arm], self.arms.risk[given.arm])
        elif isnan(goal.risk):
            goal.risk = given.guardrails.risk
        if goal.objective == ANY_OBJECTIVE and not isnan(given.guardrails.objective):
            goal.objective = <int>given.guardrails.objective
        if goal.objective == ANY_OBJECTIVE:
            goal.objective = REVENUE_OBJECTIVE if isnan(goal.risk) else RISK_OBJECTIVE
        if goal.objective == RISK_OBJECTIVE and isnan(goal.risk):
            raise RequestError("risk: the risk objective needs one")
        if goal.objective == REVENUE_OBJECTIVE and given.bid_curves and not self.supports_revenue:
            raise ModelError(
                f"objective: the {self.model_name} model cannot tell what a floor earns; "
                "give a risk, or train the landscape model"
            )
        return goal

    cdef bint lacks_evidence(self, Goal goal) noexcept:
        # With fixed bids a first-price floor only loses, so it moves only if bidders respond.
        return goal.objective == REVENUE_OBJECTIVE and not (
            self.grid.second_price or self.grid.revenue_row
        )

    cdef void keep_supported(self, const PolicyInput* given, Range* allowed) noexcept:
        cdef double rate = given.bid_curves.rate
        narrow(allowed, self.lowest_supported / rate, self.highest_supported / rate, SUPPORTED_RANGE)

    cdef int choose(self, const PolicyInput* given, double fallback, Decision* decision) except -1:
        """The best floor that the limits leave."""
        cdef const BidCurves* bid_curves = given.bid_curves
        cdef Range allowed = guarded_range(given)
        cdef Bound chosen
        cdef Goal goal = self.goal_of(given)
        cdef double risk = goal.risk, safest = INFINITY, best
        if bid_curves == NULL:
            chosen = nearest(&allowed, fallback, NO_MODEL if self.grid is None else UNFAMILIAR)
            decision.floor, decision.reason = chosen.price, chosen.reason
            return 0
        if not isnan(risk):
            safest = self.grid.highest_within(bid_curves, risk)
        cdef bint no_evidence = self.lacks_evidence(goal)
        chosen = nearest(&allowed, fallback, NO_EVIDENCE)
        if not no_evidence or chosen.price > safest:
            self.keep_supported(given, &allowed)
            if safest < allowed.low.price:
                best = self.grid.failure_rate(bid_curves, allowed.low.price)
                chosen = Bound(allowed.low.price, RISK_UNREACHABLE if best > risk else RISK)
            elif goal.objective == RISK_OBJECTIVE or no_evidence:
                chosen = nearest(&allowed, safest, RISK)
            else:
                narrow(&allowed, NAN, safest, RISK)
                best = self.grid.best_floor(
                    bid_curves,
                    allowed.low.price,
                    allowed.high.price,
                    given.numbers.header_bid,
                    decision.soft_floor,
                )
                chosen = Bound(best, REVENUE)
                if best == allowed.low.price and allowed.low.reason:
                    chosen = allowed.low
                elif best == allowed.high.price:
                    chosen = allowed.high
        decision.floor, decision.reason = chosen.price, chosen.reason
        return 0

    cdef void explore(self, const PolicyInput* given, Decision* decision) noexcept:
        """Replace the floor by a random one around it."""
        cdef Range allowed = guarded_range(given)
        cdef double floors[EXPLORE_STEPS]
        # Multiples of a floor near zero, or near the lowest allowed, would teach nothing.
        cdef double least = max(self.arms.explore_from * given.unit, LEAST_MARGIN * allowed.low.price)
        cdef int step
        if given.bid_curves != NULL:
            least = max(least, LEAST_MARGIN * self.grid.price_level(given.bid_curves))
        for step in range(EXPLORE_STEPS):
            floors[step] = self.arms.explored_floor(
                step, decision.floor, allowed.low.price, allowed.high.price, least
            )
        decision.floor, decision.reason = floors[given.explore_step], EXPLORE
        decision.floor_probability = 0
        for step in range(EXPLORE_STEPS):
            if floors[step] == decision.floor:
                decision.floor_probability = min(decision.floor_probability + chance_of(step), 1.0)

    cdef double centre_of(self, const PolicyInput* given, double explored, double chance) noexcept:
        """What `explore` drew a floor around. NaN if the chance is not that of one step."""
        cdef int step = step_with(chance)
        if step < 0:
            return NAN
        return self.arms.centre_of(step, explored, guarded_range(given).low.price)
