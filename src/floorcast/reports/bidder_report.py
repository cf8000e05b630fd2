"""A row and a curve for each bidder."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from floorcast.evaluation.bidders import Bidder
from floorcast.model_store.bidders import Evidence
from floorcast.reports.model_charts import is_narrow, panels
from floorcast.reports.report import COLOURS, Chart, short
from floorcast.reports.table import Table, cell

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FINDINGS = {Evidence.RESPONDS: "yes", Evidence.IGNORES: "no", Evidence.TOO_LITTLE: "cannot tell"}
ACROSS, IN_A_CHART = 3, 12
LINES = {
    "bid_rate": "How often it bids",
    "win_rate": "How often it wins",
    "mean_bid": "Its mean bid",
}


def bidder_parts(bidders: Sequence[Bidder], currency: str) -> list[Table | Chart]:
    if not bidders:
        return []
    rows = [
        [
            each.name,
            FINDINGS[Evidence[each.evidence.upper()]],
            cell(each.bid_rate, ".1%"),
            cell(each.win_rate, ".1%"),
            cell(each.mean_bid, ".2f"),
        ]
        for each in bidders
    ]
    columns = ["Bidder", "Follows a floor", "Bids", "Wins", f"Mean bid, {currency} CPM"]
    note = (
        "Shares of the auctions in which it was asked. Only a bidder that raises its bids to "
        "follow a floor gets one of its own; one that does not gets the lowest allowed."
    )
    parts: list[Table | Chart] = [Table("Bidders", columns, rows, note, text_columns=2)]
    curved = [each for each in bidders if len(each.curve) > 1 and each.mean_bid]
    for start in range(0, len(curved), IN_A_CHART):
        shown = curved[start : start + IN_A_CHART]
        parts.append(
            Chart(
                "How each bidder moves with its floor" + (", continued" if start else ""),
                partial(_draw, shown),
                "From the random floors. Across is the floor, as a multiple of the usual one. Up "
                "is each figure, as a share of its own average in the table.",
            )
        )
    return parts


def _draw(bidders: Sequence[Bidder], axes: Axes) -> None:
    across = 1 if is_narrow(axes) else ACROSS
    grid = panels(axes, rows := -(-len(bidders) // across), across).ravel()
    grid[0].figure.set_figheight(0.6 + 1.7 * rows)
    for panel in grid[len(bidders) :]:
        panel.remove()
    for panel, bidder in zip(grid, bidders, strict=False):
        multiples = [point.multiple for point in bidder.curve]
        for colour, (name, label) in zip(COLOURS, LINES.items(), strict=False):
            usual = getattr(bidder, name) or 1
            # With no bids there is no mean bid, and the line has a gap.
            values = np.array([getattr(point, name) for point in bidder.curve], float) / usual
            panel.plot(multiples, values, ".-", color=colour, label=label)
        panel.set_xscale("log", base=2)
        panel.set(title=short(bidder.name), ylim=(0, 2.5))
        panel.xaxis.set_major_formatter("{x:g}")
        panel.yaxis.set_major_formatter("{x:.0%}")
    legend = grid[0].get_legend_handles_labels()
    grid[0].figure.legend(*legend, loc="outside upper center", ncols=across)
