"""What `uplift` says: the gain in money, what it is measured against, and then the evidence."""

from collections.abc import Mapping

import polars as pl

from floorcast.analysis.brake.run import Standing
from floorcast.analysis.uplift.basis import Basis
from floorcast.analysis.uplift.result import Uplift
from floorcast.analysis.uplift.unusual_days import UnusualDay
from floorcast.auction import Auction
from floorcast.estimate import is_known
from floorcast.reports import settled_report
from floorcast.reports import uplift_charts as charts
from floorcast.reports import uplift_tables as tables
from floorcast.reports.report import Fold, KeyFigure, Part, Report, Tone
from floorcast.reports.table import cell
from floorcast.reports.uplift_tables import between, interval
from floorcast.reports.wording import duration, listed, money, month_caveats, points, segment_name

TONES: dict[str, Tone] = {"wins": "good", "loses": "bad", "undecided": "neutral"}
MOST_NAMED = 3


def report_on_uplift(uplift: Uplift, unit_totals: pl.DataFrame, findings: list[str]) -> Report:
    parts: list[Part] = [
        *([tables.money_table(uplift)] if _has_a_figure(uplift) else []),
        *tables.comparison_tables(uplift),
        charts.intervals_chart(uplift),
        *tables.segment_tables(uplift),
        *charts.history_charts(uplift, unit_totals),
        *tables.day_tables(uplift),
        tables.earnings_table(uplift),
        Fold(
            "Checks on the experiment", [tables.shares_table(uplift), tables.methods_table(uplift)]
        ),
    ]
    immediate, verdict = _immediate(uplift), settled_report.verdict(uplift, _header_alone(uplift))
    findings = [
        *([immediate] if verdict else []),
        *findings,
        *_what_was_measured(uplift),
        *settled_report.findings(uplift),
        *_losing_segments(uplift),
        *(_day(day, uplift.currency) for day in uplift.unusual_days),
        *_warnings(uplift),
    ]
    known = uplift.settled and not uplift.settled.needs
    tone = TONES[uplift.settled.figures.verdict if uplift.settled and known else uplift.net.verdict]
    figures = settled_report.key_figures(uplift) + _key_figures(uplift)[:: 2 if known else 1]
    return Report("Uplift against control", verdict or immediate, parts, findings, tone, figures)


def describe_brakes(standings: Mapping[Auction, Standing]) -> list[str]:
    lines, until = [], "until `floorcast rollback` or `floorcast resume`"
    for auction, standing in standings.items():
        model, brake = f"The {auction}-price model", standing.brake
        lines.append(
            f"{model} {f'is PAUSED {until}' if brake.paused else 'is not paused'}: {brake.reason}."
        )
        lines += [
            f"{model} is PAUSED for {site} {until}: {why}." for site, why in brake.sites.items()
        ]
        lines += [f"{model}'s floors were WALKED BACK {why}." for why in standing.walked_back]
    return lines


def _has_a_figure(uplift: Uplift) -> bool:
    return is_known(uplift.net.revenue.low) and not uplift.wins_alone


def _header_alone(uplift: Uplift) -> bool:
    return bool(uplift.basis and uplift.basis.demand == "header" and not uplift.with_ad_server)


def _immediate(uplift: Uplift) -> str:
    (name, arm), net = next(iter(uplift.arms.items())), uplift.net
    if uplift.withheld:
        return "No verdict: the reports are partial, or still arriving."
    if uplift.wins_alone:
        return "No verdict: every row is a sale, so what the floors lost is unknown."
    if not (is_known(net.money.value) and is_known(net.revenue.low)):
        return f"No verdict yet: there is too little to compare the {name} arm with control."
    if uplift.dominant_rows and arm.verdict == "undecided" and is_known(arm.capped.value):
        return (
            f"No verdict: a few rows dominate the figure. With each row capped, the {name} arm's "
            f"uplift is {arm.capped.value:+.1%} (95%: {interval(arm.capped)})."
        )
    gain = f"{money(abs(net.money.value))} {uplift.currency} {_more(net.money.value)}"
    counted = " in header bids" if _header_alone(uplift) else ""
    period = f" over {duration(uplift.span.days)}" if uplift.span else ""
    claim = f"floors earned {gain}{counted} than control's would have{period}"
    claim += f" (95%: {between(net.money)})."
    if is_known(uplift.monthly.value):
        amount = f"{money(abs(uplift.monthly.value))} {uplift.currency}"
        claim += f" That is {amount} {_more(uplift.monthly.value)} a month."
    lead = "At once" if uplift.settled else "No settled verdict. At once"
    return f"{lead}, the {claim}"


def _more(difference: float) -> str:
    return "less" if difference < 0 else "more"


def _key_figures(uplift: Uplift) -> list[KeyFigure]:
    if not _has_a_figure(uplift):
        return []
    name, arm = next(iter(uplift.arms.items()))
    amounts = {"Immediate gain": uplift.net.money, "A month": uplift.monthly}
    return [
        *(
            KeyFigure(f"{label}, {uplift.currency}", money(amount.value, "+"), between(amount))
            for label, amount in amounts.items()
            if is_known(amount.value)
        ),
        KeyFigure(f"Revenue, {name} arm", cell(arm.revenue.value, "+.1%"), interval(arm.revenue)),
        KeyFigure(
            f"Fill, {name} arm",
            f"{points(arm.fill_difference.value)} points",
            f"to {uplift.totals[name].fill_rate:.1%} of requests",
        ),
    ]


def _what_was_measured(uplift: Uplift) -> list[str]:
    lines = []
    name, arm = next(iter(uplift.arms.items()))
    if _has_a_figure(uplift) and is_known(change := arm.revenue.value):
        lines.append(
            f"The {name} arm earns {abs(change):.1%} {_more(change)} per request than control "
            f"(95%: {interval(arm.revenue)})."
        )
        if arm.more_requests:
            lines[-1] += (
                f" If the true change is {arm.assumed_effect:.1%}, a verdict is likely to take "
                f"{tables.wait(arm, uplift)} more."
            )
    if basis := uplift.basis:
        lines += [_control(basis, uplift.currency), _revenue(basis, uplift)]
    return lines


def _control(basis: Basis, currency: str) -> str:
    mean = f"{basis.mean_control_floor:,.2f} {currency} CPM on average"
    return {
        "none": "Control had no floor. If you had floors before, this is not the gain over them.",
        "current": f"Control kept your current floors, {mean}.",
        "other": f"Control had floors of {mean}. The log does not show them as your current ones.",
    }[basis.control_floors]


def _revenue(basis: Basis, uplift: Uplift) -> str:
    name, arm = next(iter(uplift.arms.items()))
    if arm.header_alone:
        alone = cell(arm.header_alone.value, "+.1%")
        return (
            "Revenue is the header bids that won, plus the ad server's. In header revenue alone, "
            f"the {name} arm's uplift is {alone}."
        )
    if basis.demand == "header":
        return (
            "This is header revenue alone. The ad server may fill what the floors turn away, so "
            "total revenue can do better. `floorcast uplift LOG --ad-server FILE` adds its revenue."
        )
    if basis.demand == "both":
        return (
            "The log holds both the header's and the exchange's auctions, so an impression may "
            "count twice. Give the header's log alone, and the exchange's with --ad-server."
        )
    sales = "the exchange's sales" if basis.demand == "exchange" else "the sales in the log"
    if basis.has_header_bids:
        blocked = ", unless the floor blocked it" * (basis.demand == "exchange")
        return f"Revenue is {sales}, plus the best header bid where there was no sale{blocked}."
    return f"Revenue is {sales} alone. An unsold request counts as earning nothing."


def _losing_segments(uplift: Uplift) -> list[str]:
    arm = next(iter(uplift.arms))
    losing = [each for each in uplift.segments if each.arms[arm].verdict == "loses"]
    losing.sort(key=lambda each: each.arms[arm].money.value)
    names = [f"{each.column} “{segment_name(each.value)}”" for each in losing]
    loses = "loses header revenue" if uplift.with_ad_server else "loses"
    return [f"The {arm} arm clearly {loses} in {listed(names, MOST_NAMED)}."] if names else []


def _day(day: UnusualDay, currency: str) -> str:
    line = (
        f"{day.day:%a %Y-%m-%d} stands out: it earned {abs(day.change):.0%} {_more(day.change)} "
        f"per request than an ordinary day ({money(day.difference, '+')} {currency})."
    )
    if stopped := [f"“{each.bidder}”" for each in day.bidders if each.stopped]:
        return f"{line} {listed(stopped)} stopped bidding, or nearly."
    cause, amount = max(tables.causes(day), key=lambda each: each[1] * day.difference)
    return f"{line} The largest part, {money(amount, '+')}, is {cause[0].lower()}{cause[1:]}."


def _warnings(uplift: Uplift) -> list[str]:
    lines = [
        f"{row.place}: this row earned {row.revenue:,.2f} CPM, which is {row.share_of_arm:.1%} of "
        f"the {row.arm} arm's revenue. Check its price."
        for row in uplift.dominant_rows
    ]
    if uplift.wins_alone:
        lines.append("Log the unsold impressions too.")
    if _has_a_figure(uplift) and uplift.span:
        lines += month_caveats(uplift.span.days)
    if not uplift.shares.passed:
        lines.append(
            "The arms' shares are not those in the settings. If the experiment ran with other "
            "shares, pass them with --config. If not, missing rows may bias the result."
        )
    if uplift.shares.p_value is None:
        lines.append(
            "Rows stand for many impressions each, which hides how users vary. The intervals "
            "go by how the rows vary, and a row for each impression would narrow them."
        )
    if uplift.adjustment and (imbalance := uplift.adjustment.imbalance) is not None:
        lines.append(
            f"The other arms' traffic is worth {abs(imbalance):.1%} {_more(imbalance)} than "
            "control's, which chance does not explain. The uplift allows for that, but check that "
            "arms are dealt at random, and that none changes a column in uplift.adjust_for."
        )
    if any(arm.stages > 1 for arm in uplift.arms.values()):
        lines.append(
            "The shares changed within the log, so the uplift compares arms within each stage "
            "of steady shares. It can differ from the ratio of the plain averages. --since leaves "
            "out earlier days, such as those that only explored."
        )
    return lines
