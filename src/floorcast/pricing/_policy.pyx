"""From curves to a floor, and the reason for it."""

from floorcast.errors import ModelError, RequestError
from floorcast.protos.floors_pb2 import Objective, Reason

from libc.math cimport INFINITY, NAN, fmax, fmin, isnan, round as round_nearest

from floorcast.features._structs cimport field_names, numbered
from floorcast.pricing._arms cimport (
    CONTROL_ARM, EXPLORE_ARM, EXPLORE_STEPS, HELD_OUT_ARM, NO_ARM, centre_among, chance_among,
)
from floorcast.pricing._held cimport moved
from floorcast.pricing._ladder cimport nearest_step, step_at, step_down, step_up, steps_below

assert Objective.values() == [ANY_OBJECTIVE, RISK_OBJECTIVE, REVENUE_OBJECTIVE]

cdef Limits example_limits
LIMIT_COLUMNS = field_names((<Limits*>numbered(&example_limits, sizeof(Limits)))[0])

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
cdef int HELD_OUT = Reason.REASON_HELD_OUT
cdef int SETTLED = Reason.REASON_SETTLED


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


cdef inline double fallback_floor(const PolicyInput* given) noexcept:
    cdef double current = current_floor(given)
    return 0 if isnan(current) else current


cdef inline Bound with_reason(const Range* allowed, double floor, int reason) noexcept:
    """A floor at an end of the range has that limit as its reason."""
    if floor == allowed.low.price and allowed.low.reason:
        return allowed.low
    return allowed.high if floor == allowed.high.price else Bound(floor, reason)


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


cdef double home_floor(const PolicyInput* given) noexcept:
    """Where a first-price floor stands when nothing else decides."""
    return moved(fallback_floor(given), given.hold.home, given.hold.level)


cdef void keep_tried(const PolicyInput* given, Range* allowed) noexcept:
    """No multiple of a current floor of 0 can be tried, so only the model's own range limits that."""
    cdef double current = fallback_floor(given), home = home_floor(given)
    if current > 0:
        narrow(allowed, min(current * given.hold.lowest, home), max(current * given.hold.highest, home), SUPPORTED_RANGE)


cdef double on_ladder(const PolicyInput* given, const Range* allowed, double floor) noexcept:
    """The nearest step within the range. If it has none, the limits give way from the last one up."""
    if not given.ladder.count:
        return floor
    cdef double step = nearest_step(&given.ladder, floor, allowed.low.price, allowed.high.price)
    if not isnan(step):
        return step
    cdef double least = fmax(given.numbers.min_floor, given.numbers.header_bid)
    least = fmax(least, given.guardrails.min_floor * given.unit)
    step = nearest_step(&given.ladder, floor, least, allowed.high.price)
    if isnan(step):
        step = fmin(step_up(&given.ladder, least), step_down(&given.ladder, INFINITY))
    return fmax(step, given.numbers.min_floor)


cdef inline double safest_floor(Grid grid, const BidCurves* bid_curves, double risk) noexcept:
    return INFINITY if isnan(risk) else grid.highest_within(bid_curves, risk)


cdef class Policy:
    def __init__(self, experiment, model, bint paused):
        self.arms = Arms(experiment, model.climb.round.explore_share if model and model.climb else 1)
        self.shadow, self.paused = experiment.shadow, paused
        if model is not None:
            manifest = model.manifest
            self.grid = Grid(manifest, model.revenue_curve)
            self.model_name, self.supports_revenue = manifest.model, manifest.supports_revenue
            self.lowest_supported, self.highest_supported = manifest.supported_range

    cdef int decide(self, PolicyInput* given, Decision* decision) except -1:
        cdef const BidCurves* bid_curves = given.bid_curves
        cdef double quantile = given.guardrails.soft_floor_quantile
        cdef bint off = given.guardrails.off > 0
        cdef Bound chosen
        cdef bint paused = self.is_paused(given)
        if isnan(current_floor(given)) or off or paused or self.shadow:
            given.arm = NO_ARM
        cdef bint held_out = self.is_held_out(given)
        if held_out and given.arm != NO_ARM:
            given.arm = HELD_OUT_ARM
        decision[0] = Decision(NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, CONTROL, given.arm)
        if off or paused or held_out or given.arm == CONTROL_ARM:
            decision.floor = self.standing_floor(given)
            decision.reason = OFF if off else PAUSED if paused else HELD_OUT if held_out else CONTROL
        else:
            if bid_curves != NULL and self.grid.second_price and not isnan(quantile):
                decision.soft_floor = self.grid.highest_within(bid_curves, quantile)
            chosen = self.choose(given, decision.soft_floor)
            decision.floor, decision.reason = chosen.price, chosen.reason
            if given.arm == EXPLORE_ARM:
                self.explore(given, decision)
            if self.shadow or not decision.soft_floor > decision.floor:
                decision.soft_floor = NAN
            if self.shadow:
                decision.shadow_floor, decision.reason = decision.floor, SHADOW
                decision.floor = self.standing_floor(given)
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

    cdef void describe(self, const PolicyInput* given, Limits* limits) noexcept:
        cdef Range allowed = guarded_range(given)
        cdef double probe = given.numbers.probe_floor
        limits.default_floor = given.guardrails.default_floor * given.unit
        if self.is_kept_out(given):
            limits.lowest = limits.highest = limits.fallback = limits.nearest_to_probe = self.standing_floor(given)
            limits.risk = limits.max_risk = limits.ladder = NAN
            return
        limits.risk, limits.max_risk = self.stated_goal(given).risk, given.guardrails.max_risk
        limits.ladder, limits.nearest_to_probe = given.guardrails.ladder, NAN
        limits.fallback = on_ladder(given, &allowed, nearest(&allowed, fallback_floor(given), NO_MODEL).price)
        if not isnan(probe):
            limits.nearest_to_probe = on_ladder(given, &allowed, nearest(&allowed, probe, NO_MODEL).price)
        # A ladder that has no step within the other limits comes before them.
        limits.lowest = min(allowed.low.price, limits.fallback)
        limits.highest = max(allowed.high.price, limits.fallback)

    cdef bint is_kept_out(self, const PolicyInput* given) noexcept:
        """Whether the off switch, the brake, shadow mode or a held-out cell keeps the model out."""
        return given.guardrails.off > 0 or self.is_paused(given) or self.shadow or self.is_held_out(given)

    cdef bint is_paused(self, const PolicyInput* given) noexcept:
        return self.paused or given.guardrails.paused > 0

    cdef bint is_held_out(self, const PolicyInput* given) noexcept:
        """Outside the experiment, a caller that asks for a risk gets the floor for that risk."""
        if not given.hold.held_out or self.shadow:
            return False
        return given.arm != NO_ARM or self.stated_goal(given).objective == REVENUE_OBJECTIVE

    cdef double standing_floor(self, const PolicyInput* given) noexcept:
        """The floor while the model is kept out. A pause is like having no model.

        So is a held-out cell, except that meeting a header bid is a gain that it must not share.
        """
        cdef bint paused = self.is_paused(given)
        if given.guardrails.off > 0 or self.shadow or not (paused or self.is_held_out(given)):
            return fmax(fallback_floor(given), given.numbers.min_floor)
        cdef PolicyInput own = given[0]
        cdef Numbers numbers = given.numbers[0]
        own.numbers, numbers.header_bid = &numbers, numbers.header_bid if paused else 0
        cdef Range allowed = guarded_range(&own)
        return on_ladder(&own, &allowed, nearest(&allowed, fallback_floor(given), PAUSED).price)

    cdef double as_held(self, const PolicyInput* given, double floor) noexcept:
        """As far from the current floor as the brake allows, and then with this round's step."""
        cdef double current = fallback_floor(given), rate = given.bid_curves.rate
        if given.hold.kept == 1 and given.hold.step == 0 and (floor == current or floor != home_floor(given)):
            return floor
        floor = moved(current + given.hold.kept * (floor - current), 1 + given.hold.step, given.hold.level)
        return self.grid.price_of(given.bid_curves, round_nearest(floor * rate * self.grid.ticks_per_unit))

    cdef Goal stated_goal(self, const PolicyInput* given) noexcept:
        cdef Goal goal = Goal(given.objective, given.risk)
        if self.arms.objective[given.arm] != ANY_OBJECTIVE:
            goal = Goal(self.arms.objective[given.arm], self.arms.risk[given.arm])
        elif isnan(goal.risk):
            goal.risk = given.guardrails.risk
        if goal.objective == ANY_OBJECTIVE and not isnan(given.guardrails.objective):
            goal.objective = <int>given.guardrails.objective
        if goal.objective == ANY_OBJECTIVE:
            goal.objective = REVENUE_OBJECTIVE if isnan(goal.risk) else RISK_OBJECTIVE
        goal.risk = fmin(goal.risk, given.guardrails.max_risk)
        return goal

    cdef Goal goal_of(self, const PolicyInput* given) except *:
        """The stated goal, or an error if no floor can be chosen for it."""
        cdef Goal goal = self.stated_goal(given)
        if goal.objective == RISK_OBJECTIVE and isnan(goal.risk):
            raise RequestError("risk: the risk objective needs one")
        if goal.objective == REVENUE_OBJECTIVE and given.bid_curves and not self.supports_revenue:
            raise ModelError(
                f"objective: the {self.model_name} model cannot tell what a floor earns; "
                "give a risk, or train the landscape model"
            )
        return goal

    cdef bint needs_evidence(self, Goal goal) noexcept:
        """What a first-price floor earns depends on how bidders respond, so it must be measured."""
        return goal.objective == REVENUE_OBJECTIVE and not (
            self.grid.second_price or self.grid.revenue_row
        )

    cdef Range allowed_range(self, const PolicyInput* given) noexcept:
        """The guarded range, within `max_risk` where the model can tell."""
        cdef Range allowed = guarded_range(given)
        cdef double most = given.guardrails.max_risk
        if given.bid_curves != NULL and not isnan(most):
            narrow(&allowed, NAN, self.grid.highest_within(given.bid_curves, most), RISK)
        return allowed

    cdef void keep_supported(self, const PolicyInput* given, Range* allowed) noexcept:
        cdef double rate = given.bid_curves.rate
        narrow(allowed, self.lowest_supported / rate, self.highest_supported / rate, SUPPORTED_RANGE)

    cdef Bound choose(self, const PolicyInput* given, double soft_floor) except *:
        """The best floor that the limits leave."""
        cdef Bound chosen = self.choose_any_price(given, soft_floor)
        if not given.ladder.count:
            return chosen
        cdef Range allowed = self.allowed_range(given)
        cdef Goal goal = self.goal_of(given)
        if given.bid_curves == NULL:
            return Bound(on_ladder(given, &allowed, chosen.price), chosen.reason)
        narrow(&allowed, NAN, safest_floor(self.grid, given.bid_curves, goal.risk), RISK)
        cdef double step = on_ladder(given, &allowed, chosen.price)
        if self.grid.failure_rate(given.bid_curves, step) > goal.risk:
            return Bound(step, RISK_UNREACHABLE)
        if goal.objective == REVENUE_OBJECTIVE and not self.needs_evidence(goal) and given.hold.kept == 1:
            step = self.best_step(given, allowed, step, soft_floor)
        return Bound(step, chosen.reason)

    cdef double best_step(
        self, const PolicyInput* given, Range allowed, double chosen, double soft_floor
    ) noexcept:
        """Pile-ups make revenue jagged, so the best step need not be next to the best price."""
        cdef double header_bid = given.numbers.header_bid, step, earned
        cdef double most = self.grid.revenue(given.bid_curves, chosen, header_bid, soft_floor)
        cdef const Ladder* ladder = &given.ladder
        cdef int index
        self.keep_supported(given, &allowed)
        for index in range(steps_below(ladder, allowed.low.price), steps_below(ladder, allowed.high.price + 1e-9)):
            step = step_at(ladder, index)
            earned = self.grid.revenue(given.bid_curves, step, header_bid, soft_floor)
            if earned > most:
                chosen, most = step, earned
        return chosen

    cdef Bound choose_any_price(self, const PolicyInput* given, double soft_floor) except *:
        cdef Range allowed = self.allowed_range(given)
        cdef Goal goal = self.goal_of(given)
        if given.bid_curves == NULL:
            return nearest(
                &allowed, fallback_floor(given), NO_MODEL if self.grid is None else UNFAMILIAR
            )
        cdef Bound chosen = self.choose_at_once(given, allowed, goal, soft_floor)
        cdef bint climbs = self.needs_evidence(goal)
        if not climbs and (given.hold.kept == 1 or goal.objective == RISK_OBJECTIVE):
            return chosen
        # A floor that a limit has moved from its home takes its step from the home.
        cdef double home = home_floor(given)
        cdef bint at_home = climbs and nearest(&allowed, home, 0).price == chosen.price
        cdef double held = self.as_held(given, home if at_home else chosen.price)
        narrow(&allowed, NAN, max(safest_floor(self.grid, given.bid_curves, goal.risk), chosen.price), RISK)
        cdef Bound settled = nearest(&allowed, held, SETTLED)
        return chosen if settled.price == chosen.price else settled

    cdef Bound choose_at_once(self, const PolicyInput* given, Range allowed, Goal goal, double soft_floor) noexcept:
        """By what floors earn at once, before the brake's share and this round's step."""
        cdef const BidCurves* bid_curves = given.bid_curves
        if self.needs_evidence(goal):
            return self.follow_evidence(given, allowed, goal.risk)
        cdef double safest = safest_floor(self.grid, bid_curves, goal.risk)
        self.keep_supported(given, &allowed)
        if safest < allowed.low.price:
            return self.unreachable(given, allowed.low.price, goal.risk)
        if goal.objective == RISK_OBJECTIVE:
            return nearest(&allowed, safest, RISK)
        narrow(&allowed, NAN, safest, RISK)
        cdef double best = self.grid.best_floor(
            bid_curves, allowed.low.price, allowed.high.price, given.numbers.header_bid, soft_floor
        )
        return with_reason(&allowed, best, REVENUE)

    cdef Bound follow_evidence(self, const PolicyInput* given, Range allowed, double risk) noexcept:
        """Stay at the home floor, unless the risk forbids it or another was measured to earn more."""
        cdef double safest = safest_floor(self.grid, given.bid_curves, risk)
        cdef Bound start = nearest(&allowed, home_floor(given), NO_EVIDENCE if given.hold.home == 1 else SETTLED)
        cdef Range tried = allowed
        keep_tried(given, &tried)
        self.keep_supported(given, &allowed)
        if start.price > safest:
            if safest < allowed.low.price:
                return self.unreachable(given, allowed.low.price, risk)
            start = nearest(&allowed, safest, RISK)
        if self.grid.measured is None or not given.hold.modelled:
            return start
        allowed = tried
        self.keep_supported(given, &allowed)
        if safest < allowed.low.price:
            return start
        narrow(&allowed, NAN, safest, RISK)
        cdef double best = self.grid.best_proven_floor(
            given.bid_curves,
            start.price,
            allowed.low.price,
            allowed.high.price,
            given.numbers.header_bid,
        )
        return start if best == start.price else with_reason(&allowed, best, REVENUE)

    cdef Bound unreachable(self, const PolicyInput* given, double floor, double risk) noexcept:
        """The lowest floor allowed, which may be within the risk all the same."""
        cdef bint fails = self.grid.failure_rate(given.bid_curves, floor) > risk
        return Bound(floor, RISK_UNREACHABLE if fails else RISK)

    cdef void explore(self, const PolicyInput* given, Decision* decision) noexcept:
        """Replace the floor by a random one around it."""
        cdef Range allowed = self.allowed_range(given)
        cdef double floors[EXPLORE_STEPS]
        cdef double low = allowed.low.price
        self.arms.draw_around(
            decision.floor, low, allowed.high.price, self.least_margin(given, low), &given.ladder, floors
        )
        decision.floor, decision.reason = floors[given.explore_step], EXPLORE
        decision.floor_probability = chance_among(floors, decision.floor)
        decision.explore_centre = centre_among(floors)

    cdef double least_margin(self, const PolicyInput* given, double lowest) noexcept:
        cdef double level = 0 if given.bid_curves == NULL else self.grid.price_level(given.bid_curves)
        return self.arms.least_margin(lowest, level, given.unit)
