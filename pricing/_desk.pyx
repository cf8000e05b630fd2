"""The one path from impressions to floors, for the gateway, `score` and `evaluate` alike."""

import numpy as np

from floorcast.errors import ModelError, RequestError
from floorcast.features.fields import POSITION
from floorcast.pricing.evidence import Fact
from floorcast.protos.floors_pb2 import GetFloorsResponse

cimport numpy as cnp
from cpython.time cimport time
from libc.math cimport NAN, fabs, isnan
from libc.stdint cimport uint64_t

from floorcast.features._hasher cimport Impressions, hash_of_absent
from floorcast.features._request cimport Request
from floorcast.features._vocabulary cimport HashIndex, Vocabulary
from floorcast.online._drift cimport Drift
from floorcast.pricing._arms cimport EXPLORE_ARM, NO_ARM
from floorcast.pricing._curves cimport Grid, Landscape
from floorcast.pricing._guardrails cimport Rulebook
from floorcast.pricing._policy cimport Answer, Policy, Question
from floorcast.pricing._response cimport write_response
from floorcast.pricing._tally cimport Tally

cnp.import_array()

# In the order of the `Answer` struct.
ANSWER_COLUMNS = (
    "floor", "failure_rate", "expected_revenue", "floor_probability", "soft_floor", "shadow_floor",
    "failure_rate_at_probe", "reason", "arm",
)

cdef int PLACEMENT = POSITION["placement_id"], MEDIA_TYPE = POSITION["media_type"]
cdef int TOP_BELOW = Fact.TOP_BELOW, TOP_AT = Fact.TOP_AT, SECOND_AT = Fact.SECOND_AT
# A smaller drift is within the filter's own noise, and not worth the time to apply.
cdef double SMALLEST_SHIFT = 0.02


cdef class Currency:
    cdef double to_model
    # One of the gateway's currency, in this one.
    cdef double unit
    cdef bytes response_ending


cdef class Desk:
    """Prices one auction's impressions with one model, or none, under fixed settings.

    It is safe to share between threads. A new model or new settings make a new desk.
    """

    cdef readonly object auction
    cdef readonly object model
    cdef Vocabulary vocabulary
    cdef HashIndex media_types
    cdef object run_model
    cdef Policy policy
    cdef Grid grid
    cdef Rulebook rulebook
    cdef Drift drift
    cdef Tally tally
    cdef dict currencies

    def __init__(self, auction, settings, model, *, paused=False, drift=None, tally=None):
        cdef Currency currency
        self.auction, self.model, self.drift, self.tally = auction, model, drift, tally
        self.policy = Policy(settings.experiment, model and model.manifest, paused)
        self.grid = self.policy.grid
        self.rulebook = Rulebook(settings.policy)
        rates = settings.all_rates()
        model_currency = model.manifest.currency if model else settings.currency
        if model_currency not in rates:
            raise ModelError(
                f"{model.folder}: its prices are in {model_currency}; in the settings file, set "
                f'currency = "{model_currency}" or give {model_currency} a rate under [rates]'
            )
        if model:
            self.vocabulary, self.run_model = model.vocabulary, model.engine.curves
            if model.manifest.media_types:
                self.media_types = HashIndex(model.manifest.media_types)

        self.currencies = {}
        for name, rate in rates.items():
            self.currencies[name] = currency = Currency()
            currency.to_model, currency.unit = rate / rates[model_currency], 1 / rate
            ending = GetFloorsResponse(model_version=model.version if model else "", currency=name)
            currency.response_ending = ending.SerializeToString()
        self.currencies[""] = self.currencies[settings.currency]

    def answer(self, Request request not None, time_remaining=None):
        """The serialised GetFloorsResponse."""
        cdef Currency currency = self.currency_named(request.currency)
        cdef cnp.ndarray answers = self.decide(
            request.impressions, currency, request.risk, request.objective, request, time_remaining
        )
        return write_response(
            request,
            <Answer*>cnp.PyArray_DATA(answers),
            self.policy.arms.names,
            currency.response_ending,
        )

    def price(self, Impressions impressions not None, str currency, risk, int objective):
        """A row of ANSWER_COLUMNS for each impression, outside the experiment."""
        cdef double asked = NAN if risk is None else risk
        return self.decide(impressions, self.currency_named(currency), asked, objective, None, None)

    def probe(self, Impressions impressions not None, str currency, floors):
        """Failure rate and expected revenue, [2, rows, floors], at each row's own floors."""
        cdef cnp.ndarray asked = np.ascontiguousarray(floors, dtype=np.float64)
        if asked.ndim != 2 or asked.shape[0] != impressions.count:
            raise ValueError("expected a row of floors for each impression")
        cdef cnp.ndarray found = np.full((2, asked.shape[0], asked.shape[1]), np.nan)
        cdef const double* floor = <double*>cnp.PyArray_DATA(asked)
        cdef double* out = <double*>cnp.PyArray_DATA(found)
        cdef double rate = self.currency_named(currency).to_model, now = time(), header_bid
        cdef cnp.ndarray curves = self.predict(impressions, rate, now, None, None)
        cdef Py_ssize_t row, cell, width = asked.shape[1], cells = asked.size
        cdef Landscape landscape
        for row in range(impressions.count):
            if self.survey(impressions, curves, row, rate, now, &landscape):
                header_bid = impressions.numbers_of(row).header_bid
                for cell in range(row * width, (row + 1) * width):
                    if not isnan(floor[cell]):
                        out[cell] = self.grid.failure_rate(&landscape, floor[cell])
                        out[cells + cell] = self.grid.revenue(&landscape, floor[cell], header_bid, NAN)
        return found

    def learn(self, Impressions impressions not None, str currency, floors, facts, prices):
        """Correct for drift from each auction's floor, and the Fact that it showed about a price."""
        cdef double rate = self.currency_named(currency).to_model, now = time()
        if self.drift is None:
            return
        cdef cnp.ndarray curves = self.predict(impressions, rate, now, None, None)
        cdef double floor, price, failure, when, tick, low, high
        cdef Landscape landscape
        cdef const double* lower_curve
        cdef const double* upper_curve
        cdef Py_ssize_t row
        cdef int fact
        # Without these, a sale's price is not a bid on any curve that the model has.
        cdef bint reads_prices = self.grid is not None and (
            self.grid.knows_revenue and not self.grid.revenue_row
        )
        for row, floor, fact, price in zip(
            range(impressions.count), floors, facts, prices, strict=True
        ):
            if not self.survey(impressions, curves, row, rate, now, &landscape):
                continue
            failure = self.grid.failure_rate(&landscape, floor)
            when = impressions.numbers_of(row).timestamp
            if not self.drift.trusts(fact != TOP_BELOW, failure, when if when < now else now):
                continue
            low, high = (0.0, failure) if fact == TOP_BELOW else (failure, 1.0)
            if fact != TOP_BELOW and reads_prices:
                tick = self.grid.tick_of(&landscape, price)
                lower_curve = &landscape.second[0] if fact == SECOND_AT else &landscape.top[0]
                upper_curve = &landscape.top[0] if fact == TOP_AT else &landscape.second[0]
                low, high = self.grid.at(lower_curve, tick), self.grid.at(upper_curve, tick + 1)
                if self.grid.bin_of(tick) == self.grid.size - 2:
                    # The last bin stands for every higher price, so it says nothing finer.
                    low, high = lower_curve[self.grid.size - 2], 1
            self.drift.learn(
                impressions.hashes_of(row)[PLACEMENT], now, low, high, self.grid.log_spread(&landscape)
            )

    cdef Currency currency_named(self, str name):
        currency = self.currencies.get(name) or self.currencies.get(name.strip().upper())
        if currency is None:
            raise RequestError(f"currency: {name[:16]!r} has no rate under [rates] in the settings")
        return currency

    cdef cnp.ndarray decide(
        self,
        Impressions impressions,
        Currency currency,
        double risk,
        int objective,
        Request request,
        time_remaining,
    ):
        cdef double now = time(), rate = currency.to_model
        cdef cnp.ndarray curves = self.predict(impressions, rate, now, time_remaining, self.tally)
        cdef cnp.npy_intp[2] shape = [impressions.count, sizeof(Answer) // sizeof(double)]
        cdef cnp.ndarray answers = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, 0)
        cdef Answer* answer = <Answer*>cnp.PyArray_DATA(answers)
        cdef bint experiments = request is not None and not request.dry_run
        cdef const uint64_t* hashes
        cdef Landscape landscape
        cdef Question question
        cdef Py_ssize_t row
        question.unit, question.risk, question.objective = currency.unit, risk, objective
        for row in range(impressions.count):
            hashes = impressions.hashes_of(row)
            question.numbers = impressions.numbers_of(row)
            question.guardrails = self.rulebook.guardrails_for(hashes)
            question.landscape = NULL
            if self.survey(impressions, curves, row, rate, now, &landscape):
                question.landscape = &landscape
            question.arm = self.policy.arms.assign(hashes, request.id) if experiments else NO_ARM
            if question.arm == EXPLORE_ARM:
                question.explore_step = self.policy.arms.draw_step(
                    hashes, request.id, request.impression_ids[row]
                )
            self.policy.decide(&question, answer + row)
            if self.tally is not None:
                self.tally.count_answer(answer + row, currency.unit)
        return answers

    cdef cnp.ndarray predict(
        self, Impressions impressions, double rate, double now, time_remaining, Tally tally
    ):
        if self.grid is None or impressions.count == 0:
            return None
        impressions.hash_numbers(rate, now)
        cdef cnp.ndarray ids = self.vocabulary.encode(impressions.hashes)
        if tally is not None:
            tally.count_ids(self.vocabulary, ids)
        cdef cnp.ndarray curves = self.run_model(ids, time_remaining)
        if not (
            cnp.PyArray_TYPE(curves) == cnp.NPY_FLOAT32
            and cnp.PyArray_IS_C_CONTIGUOUS(curves)
            and cnp.PyArray_SIZE(curves) == impressions.count * self.grid.width
        ):
            raise ModelError("the engine's curves are not what the model's manifest describes")
        return curves

    cdef bint survey(
        self,
        Impressions impressions,
        cnp.ndarray curves,
        Py_ssize_t row,
        double rate,
        double now,
        Landscape* landscape,
    ) noexcept:
        """Read one impression's curves, corrected for drift. False if the model cannot tell."""
        cdef const uint64_t* hashes = impressions.hashes_of(row)
        if curves is None or (
            self.media_types is not None
            and hashes[MEDIA_TYPE] != hash_of_absent(MEDIA_TYPE)
            and self.media_types.find(hashes[MEDIA_TYPE]) < 0
        ):
            return False
        cdef double shift = 0 if self.drift is None else self.drift.shift(hashes[PLACEMENT], now)
        self.grid.read(
            <float*>cnp.PyArray_DATA(curves) + row * self.grid.width,
            rate,
            shift if fabs(shift) > SMALLEST_SHIFT else 0,
            landscape,
        )
        return True
