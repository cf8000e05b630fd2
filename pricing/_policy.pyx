"""From curves to a floor, and the reason for it."""

from floorcast.errors import ModelError, RequestError
from floorcast.protos.floors_pb2 import Reason

from libc.math cimport INFINITY, NAN, isnan

from floorcast.pricing._arms cimport CONTROL_ARM, EXPLORE_ARM, EXPLORE_STEPS, NO_ARM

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


cdef inline double current_floor(const Question* question) noexcept:
    if isnan(question.numbers.current_floor):
        return question.guardrails.default_floor * question.unit
    return question.numbers.current_floor


cdef Range guarded_range(const Question* question) noexcept:
    """The floors that the caller and the settings allow, in their order of precedence."""
    cdef Range allowed = Range(Bound(0, 0), Bound(INFINITY, 0))
    cdef const Guardrails* guardrails = &question.guardrails
    cdef double current = current_floor(question), step = guardrails.max_step * question.unit
    narrow(&allowed, question.numbers.min_floor, NAN, REQUEST_MINIMUM)
    narrow(&allowed, question.numbers.header_bid, NAN, HEADER_BID)
    narrow(&allowed, guardrails.min_floor * question.unit, NAN, MINIMUM)
    narrow(&allowed, NAN, guardrails.max_floor * question.unit, MAXIMUM)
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

    cdef int decide(self, Question* question, Answer* answer) except -1:
        cdef const Landscape* landscape = question.landscape
        cdef double current = current_floor(question), quantile
        cdef double fallback = 0 if isnan(current) else current
        cdef bint off = question.guardrails.off > 0
        if isnan(current) or off or self.paused or self.shadow:
            question.arm = NO_ARM
        answer[0] = Answer(fallback, NAN, NAN, NAN, NAN, NAN, NAN, CONTROL, question.arm)

        if off or self.paused:
            answer.reason = OFF if off else PAUSED
        elif question.arm != CONTROL_ARM:
            quantile = question.guardrails.soft_floor_quantile
            if landscape != NULL and self.grid.second_price and not isnan(quantile):
                answer.soft_floor = self.grid.highest_within(landscape, quantile)
            self.choose(question, fallback, answer)
            if question.arm == EXPLORE_ARM:
                self.explore(question, answer)
            if self.shadow or not answer.soft_floor > answer.floor:
                answer.soft_floor = NAN
            if self.shadow:
                answer.shadow_floor, answer.floor, answer.reason = answer.floor, fallback, SHADOW

        if landscape != NULL:
            answer.failure_rate = self.grid.failure_rate(landscape, answer.floor)
            answer.expected_revenue = self.grid.revenue(
                landscape, answer.floor, question.numbers.header_bid, answer.soft_floor
            )
            if not isnan(question.numbers.probe_floor):
                answer.failure_rate_at_probe = self.grid.failure_rate(
                    landscape, question.numbers.probe_floor
                )
        return 0

    cdef int choose(self, const Question* question, double fallback, Answer* answer) except -1:
        """The best floor that the limits leave."""
        cdef const Landscape* landscape = question.landscape
        cdef Range allowed = guarded_range(question)
        cdef Bound chosen
        cdef double risk = question.risk, safest = INFINITY, best
        cdef int objective = question.objective
        if self.arms.objective[question.arm] != ANY_OBJECTIVE:
            risk, objective = self.arms.risk[question.arm], self.arms.objective[question.arm]
        elif isnan(risk):
            risk = question.guardrails.risk
        if objective == ANY_OBJECTIVE and not isnan(question.guardrails.objective):
            objective = <int>question.guardrails.objective
        if objective == ANY_OBJECTIVE:
            objective = REVENUE_OBJECTIVE if isnan(risk) else RISK_OBJECTIVE
        if objective == RISK_OBJECTIVE and isnan(risk):
            raise RequestError("risk: the risk objective needs one")

        if landscape == NULL:
            chosen = nearest(&allowed, fallback, NO_MODEL if self.grid is None else UNFAMILIAR)
            answer.floor, answer.reason = chosen.price, chosen.reason
            return 0
        if objective == REVENUE_OBJECTIVE and not self.supports_revenue:
            raise ModelError(
                f"objective: the {self.model_name} model cannot tell what a floor earns; "
                "give a risk, or train the landscape model"
            )

        if not isnan(risk):
            safest = self.grid.highest_within(landscape, risk)
        # With fixed bids a first-price floor only loses, so it moves only if bidders respond.
        cdef bint no_evidence = objective == REVENUE_OBJECTIVE and not (
            self.grid.second_price or self.grid.revenue_row
        )
        chosen = nearest(&allowed, fallback, NO_EVIDENCE)
        if not no_evidence or chosen.price > safest:
            narrow(
                &allowed,
                self.lowest_supported / landscape.rate,
                self.highest_supported / landscape.rate,
                SUPPORTED_RANGE,
            )
            if safest < allowed.low.price:
                best = self.grid.failure_rate(landscape, allowed.low.price)
                chosen = Bound(allowed.low.price, RISK_UNREACHABLE if best > risk else RISK)
            elif objective == RISK_OBJECTIVE or no_evidence:
                chosen = nearest(&allowed, safest, RISK)
            else:
                narrow(&allowed, NAN, safest, RISK)
                best = self.grid.best_floor(
                    landscape,
                    allowed.low.price,
                    allowed.high.price,
                    question.numbers.header_bid,
                    answer.soft_floor,
                )
                chosen = Bound(best, REVENUE)
                if best == allowed.low.price and allowed.low.reason:
                    chosen = allowed.low
                elif best == allowed.high.price:
                    chosen = allowed.high
        answer.floor, answer.reason = chosen.price, chosen.reason
        return 0

    cdef void explore(self, const Question* question, Answer* answer) noexcept:
        """Replace the floor by a random one around it. Limits may merge several steps into one."""
        cdef Range allowed = guarded_range(question)
        cdef double floors[EXPLORE_STEPS]
        cdef double drawn
        cdef int step, same = 0
        for step in range(EXPLORE_STEPS):
            drawn = self.arms.explored_floor(step, answer.floor, question.unit)
            floors[step] = nearest(&allowed, drawn, EXPLORE).price
        answer.floor, answer.reason = floors[question.explore_step], EXPLORE
        for step in range(EXPLORE_STEPS):
            same += floors[step] == answer.floor
        answer.floor_probability = <double>same / EXPLORE_STEPS
