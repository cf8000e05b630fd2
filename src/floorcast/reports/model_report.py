"""What `evaluate` says of a model: a plain verdict, then the evidence."""

from floorcast.estimate import Estimate
from floorcast.evaluation.bidder_change import BY_BIDDER
from floorcast.evaluation.calibration import Calibration
from floorcast.evaluation.results import AGAINST_CURRENT, Evaluation
from floorcast.reports import model_charts as charts
from floorcast.reports import model_tables as tables
from floorcast.reports.bidder_report import bidder_parts
from floorcast.reports.report import Chart, Fold, KeyFigure, Part, Report, Tone
from floorcast.reports.table import Table
from floorcast.reports.wording import IMMEDIATE, points

# A real failure rate this far from its promise is worth a mention, and this far it breaks it.
NOTABLE, BROKEN = 0.03, 0.05
LEAST_ROWS = 200
# With a wider margin, a gain whose interval holds zero is unknown, and not small.
UNCLEAR = 0.01


def report_on(found: Evaluation) -> Report:
    verdict, tone = _verdict(found)
    parts: list[Part] = [
        *evidence(found),
        *([tables.segment_table(found.calibration)] if found.calibration else []),
        tables.modellers_fold({found.model: found}),
        Fold("What this log cannot tell", tables.missing_tables(found.missing)),
    ]
    title = f"How the {found.auction}-price {found.model} model did (version {found.version})"
    return Report(title, verdict, parts, _findings(found), tone, _key_figures(found))


def _key_figures(found: Evaluation) -> list[KeyFigure]:
    if not found.calibration or found.counts.rows < LEAST_ROWS:
        return []
    overall, error = found.calibration.overall, found.calibration.error
    figures = [
        KeyFigure(
            "Fill at the logged floors",
            f"{1 - overall.real.value:.1%}",
            f"{1 - overall.promised:.1%} promised",
        ),
        KeyFigure("A typical promise is off by", f"{points(error.value, '')} points"),
    ]
    if compared := _gain(found):
        _, base, gain = compared
        label = f"Immediate revenue against {base.replace('ones', 'floors')}"
        figures.insert(
            0, KeyFigure(label, f"{gain.value:+.1%}", f"{gain.low:+.1%} to {gain.high:+.1%}")
        )
    return figures


def evidence(found: Evaluation) -> list[Table | Chart]:
    return [
        *tables.against_current_tables(found),
        *bidder_parts(found.bidders, found.currency),
        *tables.revenue_tables(found),
        *([charts.calibration_chart(found.calibration)] if found.calibration else []),
        *([charts.risk_chart(found)] if found.risks else []),
        *tables.risk_tables(found),
        *([charts.placement_chart(found)] if found.placements else []),
    ]


def _verdict(found: Evaluation) -> tuple[str, Tone]:
    if found.calibration is None:
        return "This log cannot judge the model: it seems to hold wins alone.", "neutral"
    if found.counts.rows < LEAST_ROWS:
        return f"{found.counts.rows:,} impressions are too few to judge the model.", "neutral"
    promises, tone = trust(found, found.calibration.error)
    if not (compared := _gain(found)):
        return promises, tone
    floors, base, gain = compared
    if gain.low > 0:
        amount = f"{gain.value:.1%} more than"
    elif gain.high < 0:
        amount, tone = f"{-gain.value:.1%} less than", "bad"
    else:
        amount, tone = "about the same as", "bad" if tone == "bad" else "neutral"
        if gain.high - gain.low > 2 * UNCLEAR:
            amount = f"from {gain.low:+.1%} to {gain.high:+.1%} against"
    return f"{floors} would at once have earned {amount} {base}. {promises}", tone


def trust(found: Evaluation, error: Estimate) -> tuple[str, Tone]:
    if error.low > BROKEN or _overrun(found, BROKEN):
        return "The model's promises of fill do not hold on this log.", "bad"
    if found.counts.before_training_ended > found.counts.rows / 2:
        return "The model may have been trained on these very rows.", "neutral"
    if error.value > BROKEN:
        return "It takes more impressions to tell whether its promises of fill hold.", "neutral"
    return "Fill is about what the model says.", "good"


def _gain(found: Evaluation) -> tuple[str, str, Estimate] | None:
    """The most telling comparison of revenue that the log supports."""
    if revenue := found.revenue:
        if revenue.against_current:
            by_bidder = revenue.against_current.method == BY_BIDDER
            floors = "A floor for each bidder" if by_bidder else "The model's floors"
            return floors, "the current ones", revenue.against_current
        for floors, earned, base, before in (
            ("The model's floors", revenue.model, "the logged ones", revenue.logged_floors),
            ("The model's floors", revenue.model, "no floor", revenue.no_floor),
            (
                "Raising floors to the model's",
                revenue.model_raising_only,
                "the logged ones",
                revenue.logged_floors,
            ),
        ):
            if gain := tables.gain(earned, before):
                return floors, base, gain
    return None


def _overrun(found: Evaluation, tolerance: float) -> list[str]:
    """The risks at which floors surely failed more often than promised."""
    if found.expects_response:
        return []
    return [
        f"At a risk of {each.risk:.0%}, fill was {tables.real_fill(each)}, where "
        f"{1 - each.promised:.1%} was promised."
        for each in found.risks
        if (each.failure_rate.low if each.failure_rate else each.failure_bounds[0])
        > each.promised + tolerance
    ]


def _findings(found: Evaluation) -> list[str]:
    findings = [IMMEDIATE] if _gain(found) else []
    if revenue := found.revenue:
        if change := revenue.against_current:
            findings.append(
                f"Revenue is {tables.within(change, '+.1%')} against the current floors. "
                f"{change.beyond_tried:.1%} of the floors lie beyond what the log tried."
            )
        over_none, over_single = (
            tables.gain(revenue.model, base)
            for base in (revenue.no_floor, revenue.best_single_floor)
        )
        if over_none and over_single:
            findings.append(
                f"Revenue is {tables.within(over_none, '+.1%')} against no floor, and "
                f"{tables.within(over_single, '+.1%')} against the best single floor."
            )
    if found.calibration:
        findings += _promise_findings(found.calibration) + _overrun(found, NOTABLE)[:1]
    if not _gain(found) and (why := found.missing.get(AGAINST_CURRENT)):
        findings.append(f"There is no verdict on revenue: {why}")
    return findings + caveats(found)


def caveats(found: Evaluation) -> list[str]:
    counts, findings = found.counts, []
    if counts.before_training_ended:
        findings.append(
            f"{counts.before_training_ended:,} rows are older than the end of the training log. If "
            "the model learned from them, these figures flatter it. Use a later log."
        )
    if found.expects_response:
        findings.append(
            "The model expects bidders to raise their bids to meet a floor. Logged bids cannot do "
            "that, so the figures for each risk understate what sells."
        )
    if 0 < counts.with_true_bids < counts.rows:
        findings.append(
            f"Figures for the model's own floors are from the {counts.with_true_bids:,} rows with "
            "true bids."
        )
    if counts.by_bidder:
        findings.append(
            f"{counts.by_bidder:,} more rows had a floor for each bidder, and cannot judge the "
            "fill of a single one."
        )
    if counts.unfamiliar:
        findings.append(f"{counts.unfamiliar:,} rows of other media types were left out.")
    return [*findings, f"Tested on {counts.rows:,} impressions. ± marks a 95% confidence interval."]


def _promise_findings(calibration: Calibration) -> list[str]:
    overall = calibration.overall
    findings = [
        f"It promised {1 - overall.promised:.1%} fill, and {1 - overall.real.value:.1%} "
        f"sold. A typical promise is off by {100 * calibration.error.value:.1f} points."
    ]
    off = [
        (max(each.gap.low, -each.gap.high), kind, each)
        for kind, promises in calibration.segments.items()
        for each in promises
        if each.rows >= LEAST_ROWS and max(each.gap.low, -each.gap.high) > NOTABLE
    ]
    if off:
        _, kind, worst = max(off, key=lambda each: each[0])
        findings.append(
            f"It is furthest off for {kind} “{worst.name}”, where it promised "
            f"{1 - worst.promised:.1%} and {1 - worst.real.value:.1%} sold."
        )
    return findings
