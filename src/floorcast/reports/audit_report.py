"""What `audit` says: first what the log measures, then what only a test can tell, and that test."""

from typing import TYPE_CHECKING

from floorcast.analysis.audit.planning import Plan, Wait
from floorcast.analysis.audit.results import Audit, SegmentFigures
from floorcast.measurement.habits import EXPLANATION
from floorcast.reports.report import COLOURS, Chart, KeyFigure, Listing, Part, Report, short
from floorcast.reports.table import MISSING, Table, cell
from floorcast.reports.wording import duration, listed, money, month_caveats, segment_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLUMN_NAMES = {
    "domain": "site",
    "placement_id": "placement",
    "country": "country",
    "device": "device",
}
LARGE_PART = 0.05
MOST_ROWS, MOST_BARS, MOST_NAMED = 25, 10, 5


def report_on_audit(audit: Audit, gaps: list[str]) -> Report:
    """`gaps` are what the imports found lacking in the files."""
    words = _Words(audit)
    parts: list[Part] = [
        *words.charts(),
        *(words.segment_table(column) for column in audit.segments),
        *words.bidder_tables(),
        words.open_questions(),
        *(_test(audit.plan) if audit.plan else []),
    ]
    findings = [*words.findings(), *(gap[0].upper() + gap[1:] for gap in gaps)]
    return Report(
        "Audit of the current floors",
        words.verdict(),
        parts,
        findings,
        "neutral",
        words.key_figures(),
    )


class _Words:
    """Every amount is for a month, if the log's length is known."""

    def __init__(self, audit: Audit) -> None:
        self._audit, self._all = audit, audit.overall
        self._factor = audit.to_month or audit.scale
        self._unit = f"{audit.currency} {'a month' if audit.span else 'in this log'}"
        self._known = {"bids": "measured", "estimate": "estimated", "ceiling": "at most"}[
            audit.evidence
        ]

    def verdict(self) -> str:
        if not self._all.mean_floor:
            return "There are no floors in this log. Only a test can tell what floors would earn."
        if self._all.fill_rate == 1 and not self._all.turned_away:
            return "Every row is a sale, so this log cannot show what the floors turn away."
        lost = self._lost(self._all)
        amount = {"measured": "", "estimated": "an estimated ", "at most": "at most "}[self._known]
        share = f", or {lost / self._all.revenue:.1%} of revenue" if self._all.revenue else ""
        return (
            f"The current floors turn away bids worth {amount}{self._money(lost)} {self._unit}"
            f"{share}. Only a test can tell whether other floors would earn more."
        )

    def key_figures(self) -> list[KeyFigure]:
        overall, plan = self._all, self._audit.plan
        figures = [
            KeyFigure("Revenue", self._money(overall.revenue), self._unit),
            KeyFigure(f"Turned away, {self._known}", self._money(self._lost(overall)), self._unit),
            KeyFigure(
                "Fill", f"{overall.fill_rate:.1%}", f"at a mean floor of {overall.mean_floor:.2f}"
            ),
        ]
        if plan and plan.wait.days:
            effect = f"to prove a gain of {_percent(plan.wait.effect)}"
            figures.append(KeyFigure("The test", duration(plan.wait.days), effect))
        return figures

    def findings(self) -> list[str]:
        audit, overall = self._audit, self._all
        period = f" over {duration(audit.span.days)}" if audit.span else ""
        lines = [
            f"Measured: {overall.requests:,} requests{period}, of which {overall.fill_rate:.1%} "
            f"sold. Revenue is {self._money(overall.revenue)} {self._unit}.",
            *([self._how_known(), *self._worst()] if overall.turned_away_at_most else []),
            *self._crowding(),
        ]
        if audit.header_alone:
            lines.append(
                "This is header revenue alone. The ad server may fill what is turned away."
            )
        if audit.scale > 1:
            lines.append(
                f"The {1 - 1 / audit.scale:.0%} of requests with explored floors are left out, and "
                "amounts are scaled up as if they had had the current ones."
            )
        if not audit.span:
            lines.append(
                "The log's times do not show its length. Give --days for amounts by the month."
            )
        else:
            lines += month_caveats(audit.span.days)
        if not audit.plan:
            lines.append("There are too few sales to plan a test.")
        return lines

    def _how_known(self) -> str:
        most = f"{self._money(self._all.turned_away_at_most)} {self._unit}"
        ceiling = f"If every auction had had a bid just under its floor, it would be {most}."
        if self._audit.evidence == "bids":
            paid = " In second price they would have paid less." * bool(
                self._audit.second_price_share
            )
            return (
                "Measured: the amount turned away is that of the bids logged below their floors. "
                f"Bidders who see a floor may withhold others.{paid} {ceiling}"
            )
        if self._audit.evidence == "estimate":
            return (
                "Estimated: the log has no bids below the floor, so they are inferred from the "
                f"prices above it. That can be off by half or more. {ceiling}"
            )
        return (
            "Not measured: these prices do not show how bids are spread. The amount is a ceiling, "
            "as if every unsold request had had a bid just under its floor. Many had no bid."
        )

    def _worst(self) -> list[str]:
        placements = self._audit.segments.get("placement_id", [])
        if len(placements) < 2 or not self._lost(self._all):
            return []
        worst, share = placements[0], self._lost(placements[0]) / self._lost(self._all)
        if share < LARGE_PART:
            return [f"It is spread thin: no placement has more than {share:.1%} of it."]
        return [
            f"The largest part, {share:.0%}, is in placement "
            f"“{segment_name(worst.value)}”, which fills {worst.fill_rate:.1%} at a mean floor of "
            f"{worst.mean_floor:.2f}."
        ]

    def _crowding(self) -> list[str]:
        audit, overall, lines = self._audit, self._all, []
        at_floor = f"{self._money(overall.revenue_at_floor)} {self._unit}"
        if overall.near_floor:
            lines.append(
                f"Measured: {overall.near_floor:.1%} of sales are within 10% of the floor, where "
                f"{overall.near_floor_expected:.1%} would be if bidders ignored it. "
                + (
                    f"The excess earns {at_floor}."
                    if overall.crowded
                    else "That is no clear crowd."
                )
            )
        if audit.second_price_share and overall.revenue_at_floor:
            lines.append(f"Measured: sales that the floor priced earn {at_floor}.")
        if names := [
            f"“{each.name}”" for each in audit.bidders if each.follows_floor == "seems to"
        ]:
            lines.append(
                f"The bids of {listed(names, MOST_NAMED)} crowd just above the floor, "
                "and so seem to follow it."
            )
        return lines

    def charts(self) -> list[Chart]:
        column = next(
            (name for name in ("placement_id", *COLUMN_NAMES) if name in self._audit.segments), ""
        )
        shown = self._audit.segments.get(column, [])[:MOST_BARS]

        def draw(axes: Axes) -> None:
            rows = range(len(shown))
            axes.barh(rows, [self._lost(each) * self._factor for each in shown], color=COLOURS[1])
            axes.set_yticks(rows, [short(segment_name(each.value), 20) for each in shown])
            axes.set(xlabel=self._unit, ylim=(len(shown) - 0.5, -0.5))
            axes.locator_params(axis="x", nbins=4)
            axes.xaxis.set_major_formatter("{x:,.10g}")
            axes.grid(False, axis="y")

        if len(shown) < 2 or not self._lost(self._all):
            return []
        title = f"Where floors turn away most ({self._known})"
        return [Chart(title, draw, height_inches=0.8 + 0.28 * len(shown))]

    def segment_table(self, column: str) -> Table:
        segments, name = self._audit.segments[column], COLUMN_NAMES[column]
        revenue, lost = self._all.revenue / 10, self._lost(self._all)

        def cells(each: SegmentFigures) -> dict[str, str]:
            near = f"{each.near_floor or 0:.1%} ({each.near_floor_expected or 0:.1%})"
            return {
                name.capitalize(): segment_name(each.value),
                f"Turned away, {self._known}": self._money(self._lost(each), lost),
                "Revenue": self._money(each.revenue, revenue),
                "Fill": f"{each.fill_rate:.1%}",
                "Mean floor": f"{each.mean_floor:,.2f}",
                "Sales near the floor (expected)": near if each.near_floor else "",
                "Revenue at the floor": self._money(each.revenue_at_floor, lost)
                * bool(each.revenue_at_floor),
                "Requests": f"{each.requests:,}",
            }

        # The largest crowds are shown too, however little is turned away there.
        rest = sorted(segments[MOST_ROWS:], key=lambda each: -each.revenue_at_floor)
        crowds = [each for each in rest[:MOST_NAMED] if each.revenue_at_floor]
        rows, rest = [cells(each) for each in segments[:MOST_ROWS] + crowds], rest[len(crowds) :]
        columns = [heading for heading in rows[0] if any(row[heading] for row in rows)]
        note = ""
        if column == next(iter(self._audit.segments)):
            note = f"Amounts are {self._unit}. "
            if self._all.near_floor:
                note += "Near is within 10% above. Revenue at the floor is a clear crowd's excess. "
        if rest:
            amount = self._money(sum(map(self._lost, rest)), lost)
            note += f"The {len(rest):,} others turn away {amount} between them. --json lists all."
        return Table(
            f"By {name}", columns, [[row[each] for each in columns] for row in rows], note.strip()
        )

    def bidder_tables(self) -> list[Table]:
        seen = self._audit.evidence == "bids"
        columns = [
            "Bidder",
            "Follows the floor",
            "Bids near the floor (expected)",
            "Revenue",
            "Bid rate",
        ]
        rows = [
            [
                each.name,
                each.follows_floor,
                MISSING
                if each.near_floor is None
                else f"{each.near_floor:.1%} ({each.near_floor_expected:.1%})",
                self._money(each.revenue, self._all.revenue / 10),
                f"{each.bids / each.asked:.1%}",
                *[
                    cell(each.below_floor / max(each.bids, 1), ".1%"),
                    self._money(each.turned_away, self._all.turned_away),
                ]
                * seen,
            ]
            for each in self._audit.bidders
        ]
        note = (
            f"Amounts are {self._unit}. A bidder seems to follow the floor if its bids crowd "
            "within 10% above it. One that raises all its bids with the floor leaves no crowd."
        )
        columns += ["Bids below the floor", "Turned away"] * seen
        habits = [[each.name, str(each.habits)] for each in self._audit.bidders]
        tables = [
            Table("By bidder", columns, rows, note, text_columns=2),
            Table(
                "How bidders treat floors",
                ["Bidder", "What the log shows"],
                habits,
                f"{EXPLANATION} The first two take random floors, and the third a week of days.",
                text_columns=2,
            ),
        ]
        return tables if rows else []

    def open_questions(self) -> Table:
        rows = [
            [
                "Would lower floors earn more?",
                "They would win back what is turned away, but bids and prices that the floor holds "
                "up would fall.",
            ],
            [
                "Would higher floors earn more?",
                "Some buyers would pay more and others would leave. The log shows neither.",
            ],
            [
                "Does the floor cause the crowd?",
                "Floors were not set at random, so they may just lie where bids already were.",
            ],
        ]
        return Table("What only a test can tell", ["Question", "Why"], rows, text_columns=2)

    def _lost(self, segment: SegmentFigures) -> float:
        if self._audit.evidence == "ceiling":
            return segment.turned_away_at_most
        return segment.likely_turned_away

    def _money(self, amount: float, like: float = 0) -> str:
        return money(amount * self._factor, like=like * self._factor)


def _test(plan: Plan) -> list[Part]:
    splits = list(dict.fromkeys(each.split for each in plan.alternatives))
    rows: dict[float, list[str]] = {}
    for each in plan.alternatives:
        rows.setdefault(each.effect, [_percent(each.effect)]).append(_length(each))
    note = (
        f"For a verdict four times in five, with {plan.control:.0%} in control. A test runs for at "
        "least a week, to take in every kind of day."
    )
    if "user" in splits:
        note += " A gateway splits by user where it has an id, and Prebid splits by request."
    if any(each.requests is None for each in plan.alternatives):
        note += " A few busy users make so much of the revenue that a small gain stays hidden."
    columns = ["True gain", *(f"Split by {split}" for split in splits)]
    wait = f"after {_length(plan.wait)}" if plan.wait.requests else "after splitting by request"
    test = (
        "Train a model, and serve or export its floors with these settings, which --out writes. "
        f"Run floorcast uplift {wait}. If the model gains {_percent(plan.wait.effect)}, that gives "
        "an immediate verdict four times in five. The settled one takes at least two weeks."
    )
    parts: list[Part] = [Table("How long a test takes", columns, list(rows.values()), note)]
    if plan.learning_days:
        explore = (
            "A model learns from floors that were drawn at random around yours. Serve or export "
            f"floors with no model and these settings for {duration(plan.learning_days)}. "
            f"That costs at most {plan.learning_cost:.1%} of their revenue. "
            "--explore-out writes them."
        )
        parts.append(Listing("First, explore", plan.learning_settings_file(), explore))
    return [*parts, Listing("The test to run", plan.settings_file(), test)]


def _length(wait: Wait) -> str:
    if wait.requests is None:
        return "out of reach"
    return duration(wait.days) if wait.days else f"{float(f'{wait.requests:.2g}'):,.0f} requests"


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
