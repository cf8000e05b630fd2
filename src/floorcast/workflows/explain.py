"""One impression's curves, the floor chosen from them, and why."""

import time
from pathlib import Path

import numpy as np
import polars as pl

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.features.table import impressions_of
from floorcast.ingest.reader import read_impressions
from floorcast.ingest.skipped import Skipped
from floorcast.logs.files import find_files
from floorcast.measurement.habits import EXPLANATION, Habits
from floorcast.model_store.bidders import BidderModel, Evidence
from floorcast.model_store.climb import Climb
from floorcast.model_store.model import Model
from floorcast.pricing.bidder_table import asked_in, price_bidders
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import PredictedRows, price_table, probe_table
from floorcast.reports.report import Report
from floorcast.reports.table import Table, cell
from floorcast.settings import Settings
from floorcast.settings.policy import RULE_FIELDS
from floorcast.workflows.score import ADVICE

TITLE = "One impression"
SHOWN_FLOORS, BAR_WIDTH = 14, 18
WHY = ADVICE | {
    "risk": "it is the highest floor within the risk.",
    "revenue": "it has the highest expected revenue.",
    "risk_unreachable": "no floor is within the risk, and this is the lowest one allowed.",
    "request_minimum": "the impression's min_floor allows nothing lower.",
    "header_bid": "the best header bid allows nothing lower.",
    "minimum": "the configured min_floor allows nothing lower.",
    "maximum": "the configured max_floor allows nothing higher.",
    "largest_step": "the configured max_step allows nothing further from the current floor.",
    "supported_range": "the training log supports nothing beyond it.",
    "held_out": "its cell is held out, to show what floors earn once bidders have settled.",
    "settled": "that is where earlier rounds, and any step held in this one, have put it.",
}
# The model's two fields that are worked out from a column, and what stands in for that column.
DERIVED = {
    "hour": ("timestamp", "No timestamp was given, so it took the present hour."),
    "header_bid": ("header_bids", "No header_bids were given, so it took there to be none."),
}


def row_of(file: Path, number: int, settings: Settings) -> pl.DataFrame:
    """A file's row, counting from 1."""
    before = 0
    for chunk in read_impressions(find_files([file]), settings, Skipped()):
        if number <= before + chunk.height:
            return chunk.slice(number - before - 1, 1)
        before += chunk.height
    raise FloorcastError(f"{file}: has {before:,} rows, so there is no row {number:,}")


def explain(
    pricer: Pricer, row: pl.DataFrame, auction: Auction, risk: float | None, objective: str | None
) -> Report:
    answer = price_table(pricer, row, auction, risk, objective).row(0, named=True)
    floor, model = answer["recommended_floor"], pricer.by_auction[auction].model
    currency = row.row(0, named=True).get("currency") or pricer.settings.currency
    verdict = f"The floor is {floor:g} {currency}, because {WHY[answer['reason']]}"
    verdict = " ".join([verdict, *_not_given(pricer, row, auction, currency)])
    if model is None or answer["failure_rate"] is None:
        return Report(TITLE, verdict)

    rates = pricer.settings.all_rates()
    rate = rates[currency] / rates[model.manifest.currency]
    low, high = np.divide(model.manifest.supported_range, rate)
    findings = [
        f"It fails {answer['failure_rate']:.1%} of the time. Its expected revenue is "
        f"{cell(answer['expected_revenue'])}.",
        f"Model {model.manifest.model}, version {model.version}, supports floors from {low:g} to "
        f"{high:g}.",
    ]
    if model.climb and model.climb.parts.remembers()[0]:
        findings.append(
            "The top bids learn from past floors, so a cut that gains at once may not last."
        )
    if rare := _rare_fields(model, row, rate):
        findings.append(f"Too rare in training to have been learned: {', '.join(rare)}.")
    prices = np.divide(model.manifest.ticks, model.manifest.ticks_per_unit * rate)
    tables = [_curves(pricer, row, auction, prices, floor)]
    if model.bidders:
        tables.append(_bidders(pricer, model.bidders, model.climb, row, risk, objective))
    return Report(TITLE, verdict, tables, findings)


def _not_given(pricer: Pricer, row: pl.DataFrame, auction: Auction, currency: str) -> list[str]:
    """A sentence for each input that bears on the floor and is absent, with what took its place."""
    model, sentences = pricer.by_auction[auction].model, []
    if not _is_given(row, "current_floor"):
        (default,) = PredictedRows(pricer, row, auction).limits(None, None)["default_floor"]
        taken = (
            "0" if np.isnan(default) else f"the configured default_floor, {default:g} {currency}"
        )
        sentences.append(
            f"No current_floor was given, so it took {taken}. An exported file starts from your "
            "current floor, so to compare with one, add --set current_floor=PRICE."
        )
    rules = pricer.settings.policy.rules
    for name in RULE_FIELDS:
        if any(getattr(rule, name) for rule in rules) and not _is_given(row, name):
            sentences.append(f"No {name} was given, so no guardrail that names one applies.")
    absent = [name for name in model.manifest.columns if not _is_given(row, name)] if model else []
    if texts := [name for name in absent if name not in DERIVED]:
        sentences.append(
            f"The model also reads these, and took them as unknown: {', '.join(texts)}."
        )
    return sentences + [DERIVED[name][1] for name in absent if name in DERIVED]


def _is_given(row: pl.DataFrame, field: str) -> bool:
    column = DERIVED[field][0] if field in DERIVED else field
    return column in row and row[column].count() > 0


def _bidders(
    pricer: Pricer,
    model: BidderModel,
    climb: Climb | None,
    row: pl.DataFrame,
    risk: float | None,
    objective: str | None,
) -> Table:
    asked = asked_in(row, model.names) if "bids" in row and row["bids"].count() else None
    found = price_bidders(pricer, row, model.names, risk, objective, asked)
    figures = found.floors[0], found.bid_chances[0], found.contributions[0]
    rows = [
        [
            name,
            str(_habits(name, Evidence(evidence), climb)),
            f"{floor:g}",
            cell(chance, ".1%"),
            cell(adds),
        ]
        for name, evidence, floor, chance, adds in zip(
            model.names, model.traits.evidence, *figures, strict=True
        )
        if not np.isnan(floor)
    ]
    note = (
        f"With these floors it fails {cell(found.failure_rate[0], '.1%')} of the time, and its "
        f"expected revenue is {cell(found.expected_revenue[0])}. {EXPLANATION}"
    )
    columns = ["Bidder", "How it treats floors", "Floor", "Chance of a bid", "Adds to revenue"]
    return Table("A floor for each bidder", columns, sorted(rows), note, text_columns=2)


def _habits(name: str, response: Evidence, climb: Climb | None) -> Habits:
    if not climb or name not in climb.parts.names:
        return Habits.of(response, np.nan, np.nan, np.nan)
    parts, own = climb.parts, climb.parts.names.tolist().index(name)
    response = Evidence(parts.responses[own])
    return Habits.of(
        response, parts.notches[own], parts.memory_scores[own], parts.pacing_scores[own]
    )


def _rare_fields(model: Model, row: pl.DataFrame, rate: float) -> list[str]:
    impressions, columns = impressions_of(row), model.vocabulary.columns
    impressions.hash_numbers(rate, time.time())
    (ids,) = model.vocabulary.encode(impressions.hashes)
    return [
        column
        for index, column in enumerate(columns)
        if ids[index] == index and _is_given(row, column)
    ]


def _curves(
    pricer: Pricer, row: pl.DataFrame, auction: Auction, prices: np.ndarray, chosen: float
) -> Table:
    # Floors at even steps of the failure rate, which is where the curves move.
    (failure,), _ = probe_table(pricer, row, auction, prices)
    steps = np.searchsorted(failure, np.linspace(0, 0.95, SHOWN_FLOORS), side="right") - 1
    floors = np.union1d(prices[steps.clip(0)], [chosen])
    (failure,), (revenue,) = probe_table(pricer, row, auction, floors)
    most = np.nan_to_num(revenue).max()

    def bar(value: float, full: float, spec: str) -> str:
        blocks = round(BAR_WIDTH * value / full) if value > 0 else 0
        return f"{cell(value, spec):>6} {'█' * blocks}"

    rows = [
        [
            f"{'>' if floor == chosen else ' '} {floor:7g}",
            bar(fails, 1, ".1%"),
            bar(earns, most, ".3f"),
        ]
        for floor, fails, earns in zip(floors, failure, revenue, strict=True)
    ]
    return Table("Curves", ["Floor", "Failure rate", "Expected revenue"], rows, text_columns=3)
