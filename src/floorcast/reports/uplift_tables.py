"""An experiment's result as tables."""

from itertools import groupby

from floorcast.analysis.impressions import CONTROL, EXPLORE
from floorcast.analysis.uplift.comparison import ArmComparison, RevenueGain
from floorcast.analysis.uplift.daily_bidders import BidderChange
from floorcast.analysis.uplift.result import Uplift
from floorcast.analysis.uplift.unusual_days import UnusualDay
from floorcast.estimate import Estimate, is_known
from floorcast.reports.table import MISSING, Table, cell
from floorcast.reports.wording import duration, listed, money, points, segment_name

YEAR_DAYS = 365


# A gain against control may not last, so it is never called a win.
AT_ONCE = {"wins": "ahead", "loses": "behind", "undecided": "undecided"}


def interval(change: Estimate) -> str:
    if not is_known(change.low):
        return MISSING
    return f"{change.low:+.1%} " + (
        f"to {change.high:+.1%}" if is_known(change.high) else "or more"
    )


def between(amount: Estimate) -> str:
    if not is_known(amount.high):
        return MISSING
    low, high = (money(end, "+", like=amount.value) for end in (amount.low, amount.high))
    return f"{low} to {high}" if is_known(amount.low) else f"{high} or less"


def wait(arm: ArmComparison, uplift: Uplift) -> str:
    """The further traffic that a verdict is likely to need."""
    if not arm.more_requests:
        return MISSING if arm.more_requests is None else ""
    requests = f"{float(f'{arm.more_requests:.2g}'):,.0f} requests"
    if not uplift.span:
        return requests
    days = uplift.span.days * arm.more_requests / sum(t.requests for t in uplift.totals.values())
    return f"{requests} ({'over a year' if days > YEAR_DAYS else duration(days)})"


def money_table(uplift: Uplift) -> Table:
    net, forgone = uplift.net.money, uplift.forgone()
    names = {CONTROL: "Holding out control", EXPLORE: "Exploring"}
    gross = net.value + sum(forgone.values())
    amounts = {
        f"If all traffic had been in the {next(iter(uplift.arms))} arm": gross,
        **{names.get(arm, f"The {arm} arm"): -cost for arm, cost in forgone.items()},
        "Net gain": net.value,
        "95% interval, from": net.low,
        "95% interval, to": net.high,
    }
    columns, factors = [f"In the log, {uplift.currency}"], [1.0]
    if uplift.span:
        columns.append(f"A month, {uplift.currency}")
        factors.append(uplift.span.a_month(1))
    rows = [
        [name, *(money(amount * factor, "+", like=gross * factor) for factor in factors)]
        for name, amount in amounts.items()
    ]
    note = "Against what the same requests would have earned with control's floors."
    return Table("The immediate gain in money", ["", *columns], rows, note)


def comparison_tables(uplift: Uplift) -> list[Table]:
    parts = {"Each arm against control, at once": uplift}
    parts |= {f"In {kind}-price auctions": part for kind, part in uplift.auctions.items()}
    columns = ["Arm", *_gain_columns(uplift), "Fill, points"]
    note = "An arm is ahead or behind once its interval is clear of zero."
    return [
        Table(
            title,
            [*columns, "More requests"],
            [
                [name, *_gain_cells(arm), points(arm.fill_difference.value), _more_requests(arm)]
                for name, arm in part.arms.items()
            ],
            f"{note} The last column is the further traffic, over all arms, that one is likely "
            "to need." * (part is uplift),
            text_columns=2,
        )
        for title, part in parts.items()
    ]


def _more_requests(arm: ArmComparison) -> str:
    return cell(arm.more_requests and float(f"{arm.more_requests:.2g}"), ",.0f")


def _gain_columns(uplift: Uplift) -> list[str]:
    return ["At once", f"Gain, {uplift.currency}", "Revenue uplift", "95% interval"]


def _gain_cells(gain: RevenueGain) -> list[str]:
    change = gain.revenue
    return [
        AT_ONCE[gain.verdict],
        money(gain.money.value, "+"),
        cell(change.value, "+.1%"),
        interval(change),
    ]


def segment_tables(uplift: Uplift) -> list[Table]:
    """Exploring is meant to cost a little everywhere, so only the JSON splits it."""
    arms = [name for name in uplift.arms if name != EXPLORE] or [EXPLORE]
    note = (
        f"The intervals are widened so that all {len(uplift.segments)} of them hold together 95% "
        "of the time. Chance alone seldom gives any of them a verdict."
    )
    if uplift.with_ad_server:
        note += " They count header revenue alone."
    tables: list[Table] = []
    for column, found in groupby(uplift.segments, lambda segment: segment.column):
        segments = list(found)
        for arm in arms:
            rows = [
                [segment_name(each.value), *_gain_cells(each.arms[arm]), f"{each.requests:,}"]
                # Those with a verdict come first, and then the largest.
                for each in sorted(segments, key=lambda s: s.arms[arm].verdict == "undecided")
            ]
            columns = [column, *_gain_columns(uplift), "Requests"]
            tables.append(
                Table(f"The {arm} arm by {column}", columns, rows, note * (not tables), 2)
            )
    return tables


def causes(day: UnusualDay) -> list[tuple[str, float]]:
    rest = [("Floors and prices together", day.prices)]
    if day.floors is not None:
        rest = [("Floors", day.floors), ("Prices", day.prices)]
    return [("Traffic mix", day.mix), *((_bidder(each), each.money) for each in day.bidders), *rest]


def _bidder(change: BidderChange) -> str:
    what = [f"{change.bids - 1:+.0%} bids"] * (change.bids != 1)
    what += [f"{change.prices - 1:+.0%} in price"] * (change.prices != 1)
    return f"Bidder “{change.bidder}”, with {listed(what)}"


def day_tables(uplift: Uplift) -> list[Table]:
    note = (
        "Against as many requests on an ordinary day, over all arms. Traffic mix is the "
        "placements, countries, devices and hours. Prices is what the other parts leave."
    )
    if uplift.with_ad_server:
        note += " These are header revenue alone."
    return [
        Table(
            f"Why {day.day:%a %Y-%m-%d} stands out",
            ["Cause", uplift.currency],
            [
                [name, money(amount, "+", like=day.difference)]
                for name, amount in [*causes(day), ("In all", day.difference)]
            ],
            note * (day is uplift.unusual_days[0]),
        )
        for day in uplift.unusual_days
    ]


def earnings_table(uplift: Uplift) -> Table:
    currency = uplift.currency
    return Table(
        "What each arm earned",
        ["Arm", "Requests", f"Revenue, {currency}", "Per 1,000 requests", "Fill"],
        [
            [
                name,
                f"{arm.requests:,}",
                money(uplift.earned(name), like=max(map(uplift.earned, uplift.totals))),
                cell(arm.revenue_per_request),
                cell(arm.fill_rate, ".1%"),
            ]
            for name, arm in uplift.totals.items()
        ],
        "Fill is the share of the log's requests that sold.",
    )


def shares_table(uplift: Uplift) -> Table:
    check = uplift.shares
    units = {name: arm.units for name, arm in uplift.totals.items()}
    state, note = "not possible", "The rows stand for many requests each. Shares are of requests."
    if check.p_value is not None:
        state = "passed" if check.passed else "failed"
        note = (
            "A unit is what was randomised: a user, or else a request. Chance alone strays this "
            f"far from the expected shares {check.p_value:.1%} of the time."
        )
    rows = [
        [name, f"{units.get(name, 0):,}", f"{check.observed[name]:.2%}", f"{expected:.2%}"]
        for name, expected in check.expected.items()
    ]
    return Table(f"Check of the shares: {state}", ["Arm", "Units", "Share", "Expected"], rows, note)


def methods_table(uplift: Uplift) -> Table:
    rows = []
    for name, arm in uplift.arms.items():
        methods = {
            "As reported": arm.revenue,
            "Not adjusted": uplift.adjustment and arm.unadjusted,
            "Large sales capped": arm.capped,
            "Header revenue alone": arm.header_alone,
        }
        rows += [
            [name, method, cell(change.value, "+.1%"), interval(change)]
            for method, change in methods.items()
            if change
        ]
    note = "A verdict must also hold with large sales capped."
    if made := uplift.adjustment:
        note += (
            f" The uplift is adjusted for each arm's mix of {listed(made.columns)}, which "
            f"removed {made.variance_removed:.0%} of the variance."
        )
    columns = ["Arm", "Method", "Revenue uplift", "95% interval"]
    return Table("The uplift by other methods", columns, rows, note, text_columns=2)
