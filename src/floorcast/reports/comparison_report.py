"""What `compare` says of several models."""

from collections.abc import Sequence
from dataclasses import replace

from floorcast.evaluation.comparison import ModelComparison, model_revenue
from floorcast.evaluation.results import Evaluation
from floorcast.reports import model_tables as tables
from floorcast.reports.model_charts import ranking_chart
from floorcast.reports.model_report import caveats, evidence, trust
from floorcast.reports.report import Chart, Fold, Part, Report, Tone
from floorcast.reports.table import MISSING, Table
from floorcast.reports.wording import points

TYPICAL_RISK = 0.2
RESULTS = (
    "Revenue against current",
    "Revenue against logged",
    f"Fill when asked for {1 - TYPICAL_RISK:.0%}",
    "Promises off by, points",
)
RESULTS_NOTE = "Ranked by how well each forecast a sale at the floor that a row really had."
SCORES = ("Fair log loss", "Behind the best", "Pinball loss")
SCORES_NOTE = "Lower is better. The fair log loss decides the ranking."


def report_on_comparison(comparison: ModelComparison) -> Report:
    best, named = comparison.models[0], {each.model: each for each in comparison.models}
    measures = {
        title: figures
        for title, measure in (
            ("Fair log loss (lower is better)", lambda found: found.fair_log_loss),
            ("Pinball loss (lower is better)", lambda found: found.pinball_loss),
            (f"Revenue, {best.currency} CPM", model_revenue),
        )
        if (figures := {name: value for name in named if (value := measure(named[name]))})
    }
    note = (
        "Log loss scores the forecast of a sale, and pinball loss the floors at each risk. Bars "
        "are 95% intervals. The table has those of the differences, which are narrower."
    )
    rows = [_figures(each, comparison) for each in comparison.models]
    scores: list[Table | Chart] = [
        _table("Scores", rows, SCORES, SCORES_NOTE),
        *([ranking_chart("How the models differ", note, measures)] if measures else []),
    ]
    parts: list[Part] = [
        _table("The models", rows, RESULTS, RESULTS_NOTE),
        *(replace(part, title=f"{part.title} ({best.model})") for part in evidence(best)),
        tables.modellers_fold(named, scores),
        Fold("What this log cannot tell", tables.missing_tables(_missing(comparison))),
    ]
    verdict, findings = _verdict(comparison)
    findings += [f"Trained on {comparison.training_rows:,} impressions.", *caveats(best)]
    tone: Tone = "neutral"
    if best.calibration:
        promises, tone = trust(best, best.calibration.error)
        verdict += f" {promises}"
    title = f"Models of {best.auction}-price auctions, compared"
    return Report(title, verdict, parts, findings, tone)


def _verdict(comparison: ModelComparison) -> tuple[str, list[str]]:
    best, *others = models = comparison.models
    if not best.fair_log_loss:
        verdict = "No model has a forecast of sales that this log can score."
    elif not comparison.behind:
        verdict = f"{best.model} is the only model here that forecasts sales."
    elif close := [name for name, gap in comparison.behind.items() if not gap.low > 0]:
        rivals = ", ".join(close)
        verdict = f"{best.model} forecasts sales best, but too narrowly to tell it from {rivals}."
    else:
        verdict = f"{best.model} forecasts sales best, clearly ahead of {others[0].model}."
    findings = []
    if scored := [(each.pinball_loss.value, each.model) for each in models if each.pinball_loss]:
        findings.append(f"{min(scored)[1]} sets the floors nearest to ideal for a given risk.")
    gains = [
        (gain, each.model)
        for each in models
        if each.revenue and (gain := tables.gain(each.revenue.model, each.revenue.logged_floors))
    ]
    if gains:
        gain, name = max(gains, key=lambda each: each[0].value)
        findings.append(
            f"{name} earns most: {tables.within(gain, '+.1%')} against the logged floors."
        )
    return verdict, findings


def _figures(found: Evaluation, comparison: ModelComparison) -> dict[str, str]:
    at_risk = [tables.real_fill(each) for each in found.risks if each.risk == TYPICAL_RISK]
    logged = found.revenue.logged_floors if found.revenue else None
    gap = comparison.behind.get(found.model)
    cells = [
        tables.within(found.revenue.against_current if found.revenue else None, "+.1%"),
        tables.within(tables.gain(model_revenue(found), logged), "+.1%"),
        at_risk[0] if at_risk else MISSING,
        points(found.calibration.error.value if found.calibration else None, ""),
        tables.within(found.fair_log_loss, ".4f"),
        tables.within(gap, ".4f") if gap else "",
        tables.within(found.pinball_loss, ".4f"),
    ]
    return {"Model": found.model} | dict(zip(RESULTS + SCORES, cells, strict=True))


def _table(title: str, rows: list[dict[str, str]], names: Sequence[str], note: str) -> Table:
    """With those of the columns that some model has a figure for."""
    known = [name for name in names if any(row[name] not in ("", MISSING) for row in rows)]
    columns = ["Model", *known]
    return Table(title, columns, [[row[name] for name in columns] for row in rows], note)


def _missing(comparison: ModelComparison) -> dict[str, str]:
    """Each reason once, with the models that it holds for unless that is all of them."""
    models: dict[tuple[str, str], list[str]] = {}
    for found in comparison.models:
        for reason in found.missing.items():
            models.setdefault(reason, []).append(found.model)
    return {
        what if len(names) == len(comparison.models) else f"{what} ({', '.join(names)})": why
        for (what, why), names in models.items()
    } | {name: f"{why}." for name, why in comparison.left_out.items()}
