"""What `uplift` says of the gain once bidders have settled."""

from floorcast.analysis.span import MONTH_DAYS
from floorcast.analysis.uplift.result import Uplift
from floorcast.reports.report import KeyFigure
from floorcast.reports.table import cell
from floorcast.reports.uplift_tables import between, interval
from floorcast.reports.wording import duration, listed, money

LEADS = {
    "wins": "The floors win",
    "loses": "The floors lose",
    "undecided": "No settled verdict yet",
}
WHY_APART = (
    "Bidders learn from all arms together, so a gain against control may not last, and a loss may "
    "be a raise that has yet to pay."
)


def verdict(uplift: Uplift, header_alone: bool) -> str | None:
    if not (settled := uplift.settled):
        return None
    if settled.needs:
        return f"No settled verdict yet. It needs {settled.needs}."
    gain, currency = settled.gain, uplift.currency
    amount, more = abs(gain.money.value), "less" if gain.money.value < 0 else "more"
    counted = " in header bids" if header_alone or uplift.with_ad_server else ""
    return (
        f"{LEADS[settled.figures.verdict]}: with bidders settled, they earned {money(amount)} "
        f"{currency} {more}{counted} than your own floors would have over the last "
        f"{duration(settled.days)} (95%: {between(gain.money)}). That is "
        f"{gain.uplift.value:+.1%}, or {money(amount * MONTH_DAYS / settled.days)} {currency} "
        f"{more} a month."
    )


def findings(uplift: Uplift) -> list[str]:
    if not (settled := uplift.settled):
        return [
            f"No cells were held out, so every figure here is immediate. {WHY_APART} A model holds "
            "cells out once you retrain it on its own auctions."
        ]
    lines = [
        f"The settled gain compares {settled.held_out} held-out cells with "
        f"{settled.cells - settled.held_out} others, each against its own level before the start. "
        f"Every other figure here is immediate. {WHY_APART}"
    ]
    if paced := [f"“{name}”" for name in settled.gain.paced]:
        lines.append(
            f"It leaves out {money(settled.gain.moved, '+')} {uplift.currency} that only moved "
            f"between cells, from bidders who seem to pace a budget: {listed(paced, 5)}."
        )
    return lines


def key_figures(uplift: Uplift) -> list[KeyFigure]:
    if not uplift.settled or uplift.settled.needs:
        return []
    gain = uplift.settled.gain
    return [
        KeyFigure(
            f"Settled gain, {uplift.currency}", money(gain.money.value, "+"), between(gain.money)
        ),
        KeyFigure("Settled uplift", cell(gain.uplift.value, "+.1%"), interval(gain.uplift)),
    ]
