"""A model's results as tables."""

from collections.abc import Sequence

from floorcast.analysis.money import IMPRESSIONS_A_PRICE
from floorcast.auction import Auction
from floorcast.estimate import Estimate
from floorcast.evaluation.calibration import Calibration
from floorcast.evaluation.floor_change import Gain
from floorcast.evaluation.results import Evaluation
from floorcast.evaluation.risks import Coverage, RiskScores
from floorcast.evaluation.sums import Jackknifed
from floorcast.reports.report import Chart, Fold
from floorcast.reports.table import MISSING, Table, cell
from floorcast.reports.wording import money, points

FIXED_BIDS = (
    "First-price figures take the bids as they were. Bidders who respond to floors would bid "
    "otherwise under another floor, and the log cannot show how."
)


def within(figure: Estimate | None, spec: str = ".3f") -> str:
    """A figure and the margin of its 95% interval."""
    if figure is None:
        return MISSING
    return f"{figure.value:{spec}} ± {cell(figure.high - figure.value, spec.lstrip('+'))}"


def gain(figure: Jackknifed | None, base: Jackknifed | None) -> Estimate | None:
    return figure.gain_over(base) if figure and base else None


def real_fill(scores: RiskScores) -> str:
    least, most = scores.failure_bounds
    if rate := scores.failure_rate:
        return f"{1 - rate.value:.1%} ± {points(rate.high - rate.value, '')}"
    return MISSING if (least, most) == (0, 1) else f"{1 - most:.0%} to {1 - least:.0%}"


def against_current_tables(found: Evaluation) -> list[Table]:
    if not (found.revenue and (change := found.revenue.against_current)):
        return []
    named: list[tuple[str, float, Gain]] = [("All", 1, change)]
    named += [(each.placement, each.share, each) for each in change.placements]
    rows = [
        [name, within(gain, "+.1%"), f"{share:.1%}", f"{gain.beyond_tried:.1%}"]
        for name, share, gain in named
    ]
    columns = ["Placement", "Revenue", "Share of impressions", "Floors beyond those tried"]
    how = (
        "Each auction was replayed with its logged bids."
        if change.method == "replay"
        else "It is measured from the explored rows, so it includes how bidders respond."
    )
    note = f"What the floors that your settings give would have earned. {how}"
    return [Table("Against the current floors", columns, rows, note)]


def revenue_tables(found: Evaluation) -> list[Table]:
    if not (revenue := found.revenue):
        return []
    policies = {
        "The model's": revenue.model,
        "The model's where higher than logged": None
        if revenue.model
        else revenue.model_raising_only,
        "As logged": revenue.logged_floors,
        f"The best single floor ({cell(revenue.single_floor, '.2f')})": revenue.best_single_floor,
        "None": revenue.no_floor,
    }
    per_cpm = found.counts.rows / IMPRESSIONS_A_PRICE
    bases = (revenue.logged_floors, revenue.no_floor)
    rows = [
        [name, money(earned.value * per_cpm), within(earned)]
        + ["" if earned is base else within(gain(earned, base), "+.1%") for base in bases]
        for name, earned in policies.items()
        if earned
    ]
    columns = [
        "Floors",
        f"Revenue, {found.currency}",
        "Per 1,000",
        "Against logged",
        "Against none",
    ]
    note = (
        "The same auctions, replayed under each set of floors. An unsold impression earns its best "
        "header bid. The best single floor was chosen with hindsight."
    )
    return [Table("What the floors would have earned", columns, rows, note)] if rows else []


def risk_tables(found: Evaluation) -> list[Table]:
    rows = [
        [
            f"{each.risk:.0%}",
            cell(each.median_floor, ".3g"),
            f"{1 - each.promised:.1%}",
            real_fill(each),
            within(each.revenue),
        ]
        for each in found.risks
    ]
    first = found.auction is Auction.FIRST
    earned = f"{found.currency} per 1,000{' if bids stay' * first}"
    columns = ["Risk", "Median floor", "Promised fill", "Real fill", earned]
    note = (
        "A risk of 20% asks for 80% fill. The promise differs where a limit, such as a header bid, "
        "sets the floor, or where often nobody bids."
    )
    return [Table("Floors at each risk", columns, rows, note)] if rows else []


def segment_table(calibration: Calibration) -> Table:
    named = [("All", "", calibration.overall)] + [
        (f"{segment.capitalize()}:", each.name, each)
        for segment, promises in calibration.segments.items()
        for each in promises
    ]
    rows = [
        [
            f"{kind} {name}".strip(),
            f"{1 - each.promised:.1%}",
            f"{1 - each.real.value:.1%}",
            f"{points(-each.gap.value)} ± {points(each.gap.high - each.gap.value, '')}",
            f"{each.rows:,}",
        ]
        for kind, name, each in named
    ]
    columns = ["Segment", "Promised fill", "Real fill", "Gap, points", "Impressions"]
    note = "A known user is one that the model saw often enough in training to learn about."
    return Table("Fill by placement, device and user", columns, rows, note)


def modellers_fold(models: dict[str, Evaluation], first: Sequence[Table | Chart] = ()) -> Fold:
    parts = [*first, *forecast_tables(models), *pinball_tables(models), *coverage_tables(models)]
    note = "For comparing models with each other and with published results."
    return Fold("Forecast scores and the dissertation's metrics", parts, note)


def pinball_tables(models: dict[str, Evaluation]) -> list[Table]:
    """Several models have theirs in the table that ranks them."""
    found, *others = models.values()
    rows = [[f"{each.risk:.0%}", within(each.pinball_loss, ".4f")] for each in found.risks]
    note = "It measures how far floors are from ideal: lower is better."
    table = Table("Pinball loss at each risk", ["Risk", "Pinball loss"], rows, note)
    return [table] if found.pinball_loss and not others else []


def forecast_tables(models: dict[str, Evaluation]) -> list[Table]:
    rows = [
        [name] * (len(models) > 1)
        + [each.protocol, "by price" if each.price_weighted else "equal"]
        + ["with header bids" if each.header_bid_rows else "all"]
        + [within(each.log_loss, ".4f"), within(each.accuracy), within(each.c_index)]
        for name, found in models.items()
        for each in found.forecasts
        # Among several models, only the plain fair view and the dissertation's own.
        if len(models) == 1 or each.price_weighted == (each.protocol == "dissertation")
    ]
    labels = ["Model"] * (len(models) > 1) + ["Protocol", "Weights", "Rows"]
    rows.sort(key=lambda row: (row[len(labels) - 3] != "fair", row[len(labels) - 1]))
    note = (
        "Lower log loss is better, and higher accuracy and C-index. The fair protocol tests each "
        "impression at the floor that it had. The dissertation's (Kalra, 2021) tests a sale at its "
        "price, which hints at the answer."
    )
    columns = [*labels, "Log loss", "Accuracy", "C-index"]
    return [Table("Forecasts of a sale", columns, rows, note, len(labels))] if rows else []


def coverage_tables(models: dict[str, Evaluation]) -> list[Table]:
    def figures(coverage: Coverage) -> list[str]:
        return [within(each) for each in (coverage.picp, coverage.morp, coverage.er)]

    rows = [
        [name] * (len(models) > 1) + [impressions, f"{each.risk:.0%}", *figures(coverage)]
        for impressions in ("all", "sold")
        for name, found in models.items()
        for each in found.risks
        if (coverage := each.all_impressions if impressions == "all" else each.sold_impressions)
        # Among several models, only the risk at which the dissertation compares them.
        and (len(models) == 1 or each.risk == 0.3)
    ]
    labels = ["Model"] * (len(models) > 1) + ["Impressions"]
    note = (
        "PICP is the share of top bids that reach the floor, MORP the median of those floors, and "
        "ER their product. The dissertation counts sold impressions alone, which flatters a model."
    )
    columns = [*labels, "Risk", "PICP", "MORP", "ER"]
    return [Table("Coverage", columns, rows, note, len(labels))] if rows else []


def missing_tables(missing: dict[str, str]) -> list[Table]:
    rows = [[what, why[0].upper() + why[1:]] for what, why in missing.items()]
    return [Table("What is missing, and why", ["Figure", "Why"], rows, "", 2)] if rows else []
