"""The one path from impressions to floors, for the gateway, `score` and `evaluate` alike."""

import numpy as np

from floorcast.errors import ModelError, no_rate
from floorcast.pricing._guardrails import KEY_NAMES
from floorcast.protos.floors_pb2 import GetFloorsResponse

cimport numpy as cnp
from cpython.time cimport time
from libc.math cimport NAN
from libc.stdint cimport uint64_t

from floorcast.features._hasher cimport Impressions
from floorcast.features._request cimport Request
from floorcast.features._vocabulary cimport HashIndex, Vocabulary
from floorcast.online._drift cimport Drift
from floorcast.pricing._appraisal cimport Appraisal
from floorcast.pricing._arms cimport EXPLORE_ARM, NO_ARM
from floorcast.pricing._curves cimport Grid, Landscape
from floorcast.pricing._guardrails cimport Guardrails, Rulebook
from floorcast.pricing._policy cimport Answer, Policy, Question, Range, guarded_range
from floorcast.pricing._response cimport write_response
from floorcast.pricing._tally cimport Tally

cnp.import_array()

# In the order of the `Answer` struct.
ANSWER_COLUMNS = (
    "floor", "failure_rate", "expected_revenue", "floor_probability", "soft_floor", "shadow_floor",
    "failure_rate_at_probe", "reason", "arm",
)
# In the order of the `Limits` struct.
LIMIT_COLUMNS = (*KEY_NAMES, "lowest", "highest")


# The settings that apply to an impression, and the floors that they and its own numbers allow.
cdef struct Limits:
    Guardrails guardrails
    double lowest
    double highest


cdef class Currency:
    cdef double to_model
    # One of the gateway's currency, in this one.
    cdef double unit
    cdef bytes response_ending


cdef class Desk:
    """Prices one auction's impressions with one model, or none, under fixed settings.

    It is safe to share between threads. A new model or new settings make a new desk.
    """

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

    def __init__(self, settings, model, *, paused=False, drift=None, tally=None):
        cdef Currency currency
        self.model, self.drift, self.tally = model, drift, tally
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
        cdef Appraisal appraisal = self.run(request.impressions, currency, time_remaining, self.tally)
        cdef cnp.ndarray answers = self.decide(appraisal, request.risk, request.objective, request)
        return write_response(
            request,
            <Answer*>cnp.PyArray_DATA(answers),
            self.policy.arms.names,
            currency.response_ending,
        )

    def appraise(self, Impressions impressions not None, str currency):
        return self.run(impressions, self.currency_named(currency), None, None)

    def price(self, Appraisal appraisal not None, risk, int objective):
        """A row of ANSWER_COLUMNS for each impression, outside the experiment."""
        return self.decide(appraisal, NAN if risk is None else risk, objective, None)

    def limits(self, Impressions impressions not None):
        """A row of LIMIT_COLUMNS for each impression in the gateway's currency."""
        cdef cnp.ndarray found = np.empty((impressions.count, len(LIMIT_COLUMNS)))
        cdef Limits* limits = <Limits*>cnp.PyArray_DATA(found)
        cdef Question question
        cdef Range allowed
        cdef Py_ssize_t row
        question.unit = 1
        for row in range(impressions.count):
            question.numbers = impressions.numbers_of(row)
            question.guardrails = self.rulebook.guardrails_for(impressions.hashes_of(row))
            allowed = guarded_range(&question)
            limits[row] = Limits(question.guardrails, allowed.low.price, allowed.high.price)
        return found

    cdef Currency currency_named(self, str name):
        currency = self.currencies.get(name) or self.currencies.get(name.strip().upper())
        if currency is None:
            raise no_rate(name)
        return currency

    cdef Appraisal run(self, Impressions impressions, Currency currency, time_remaining, Tally tally):
        cdef Appraisal appraisal = Appraisal.__new__(Appraisal)
        appraisal.impressions, appraisal.now = impressions, time()
        appraisal.rate, appraisal.unit = currency.to_model, currency.unit
        if self.grid is None or impressions.count == 0:
            return appraisal
        impressions.hash_numbers(appraisal.rate, appraisal.now)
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
        appraisal.curves, appraisal.grid = curves, self.grid
        appraisal.media_types, appraisal.drift = self.media_types, self.drift
        return appraisal

    cdef cnp.ndarray decide(self, Appraisal appraisal, double risk, int objective, Request request):
        cdef Impressions impressions = appraisal.impressions
        cdef cnp.npy_intp[2] shape = [impressions.count, sizeof(Answer) // sizeof(double)]
        cdef cnp.ndarray answers = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, 0)
        cdef Answer* answer = <Answer*>cnp.PyArray_DATA(answers)
        cdef bint experiments = request is not None and not request.dry_run
        cdef const uint64_t* hashes
        cdef Landscape landscape
        cdef Question question
        cdef Py_ssize_t row
        question.unit, question.risk, question.objective = appraisal.unit, risk, objective
        for row in range(impressions.count):
            hashes = impressions.hashes_of(row)
            question.numbers = impressions.numbers_of(row)
            question.guardrails = self.rulebook.guardrails_for(hashes)
            question.landscape = &landscape if appraisal.survey(row, &landscape) else NULL
            question.arm = self.policy.arms.assign(hashes, request.id) if experiments else NO_ARM
            if question.arm == EXPLORE_ARM:
                question.explore_step = self.policy.arms.draw_step(
                    hashes, request.id, request.impression_ids[row]
                )
            self.policy.decide(&question, answer + row)
            if self.tally is not None:
                self.tally.count_answer(answer + row, appraisal.unit)
        return answers
