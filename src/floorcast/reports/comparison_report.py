"""What `compare` says of several models."""

from dataclasses import replace

from floorcast.evaluation.comparison import ModelComparison, model_revenue
from floorcast.evaluation.results import Evaluation
from floorcast.reports import model_tables as tables
from floorcast.reports.model_charts import ranking_chart
from floorcast.reports.model_report import caveats, evidence, trust
from floorcast.reports.report import Chart, Report, Tone
from floorcast.reports.table import MISSING, Table, cell

TYPICAL_RISK = 0.2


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
    parts: list[Table | Chart] = [
        _models_table(comparison),
        *([ranking_chart("How the models differ", note, measures)] if measures else []),
        *(replace(part, title=f"{part.title} ({best.model})") for part in evidence(best)),
        *tables.forecast_tables(named),
        *tables.coverage_tables(named),
        *tables.missing_tables(_missing(comparison)),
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


def _models_table(comparison: ModelComparison) -> Table:
    def figures(found: Evaluation) -> dict[str, str]:
        at_risk = [tables.real_failure(each) for each in found.risks if each.risk == TYPICAL_RISK]
        logged = found.revenue.logged_floors if found.revenue else None
        gap = comparison.behind.get(found.model)
        return {
            "Model": found.model,
            "Fair log loss": tables.within(found.fair_log_loss, ".4f"),
            "Behind the best": tables.within(gap, ".4f") if gap else "",
            "Pinball loss": tables.within(found.pinball_loss, ".4f"),
            "Promises off by": cell(
                found.calibration.error.value if found.calibration else None, ".1%"
            ),
            f"Failed at {TYPICAL_RISK:.0%} risk": at_risk[0] if at_risk else MISSING,
            "Against current": tables.within(
                found.revenue.against_current if found.revenue else None, "+.1%"
            ),
            "Revenue against logged": tables.within(
                tables.gain(model_revenue(found), logged), "+.1%"
            ),
        }

    rows = [figures(each) for each in comparison.models]
    columns = [name for name in rows[0] if any(row[name] not in ("", MISSING) for row in rows)]
    note = (
        "Ranked by fair log loss: how well each forecast a sale at the floor that a row really had."
    )
    return Table("The models", columns, [[row[name] for name in columns] for row in rows], note)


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
