"""Adds up what the floors did, for all the traffic and for each site, placement and so on."""

import polars as pl

from floorcast.analysis.audit.auctions import SEGMENT_COLUMNS
from floorcast.analysis.audit.crowding import NEAR, NEARBY, crowds, is_within, step_of
from floorcast.analysis.audit.hidden_bids import CAN_BE_ESTIMATED
from floorcast.analysis.audit.results import Segment
from floorcast.analysis.money import IMPRESSIONS_A_PRICE
from floorcast.analysis.uplift.unit_totals import add_up
from floorcast.auction import PRICE_TOLERANCE


class SegmentSums:
    def __init__(self, sales_by_floor: pl.DataFrame, lost: pl.Expr | None) -> None:
        """These come from `Crowding` and, if bids are to be estimated, from `HiddenBids`."""
        share = step_of("floor").replace_strict(
            sales_by_floor["step"], sales_by_floor["share"], default=None, return_dtype=pl.Float64
        )
        judged = CAN_BE_ESTIMATED & share.is_not_null()
        near, expected = is_within(NEAR) & judged, (is_within(NEARBY) & judged) * share
        set_by_floor = pl.col("price") <= pl.col("floor") + PRICE_TOLERANCE
        self._estimates = lost is not None
        self._each = {
            "requests": pl.lit(1),
            "sold": pl.col("sold"),
            "floors": pl.col("floor"),
            "revenue": pl.col("earned"),
            "seen": pl.col("rejected"),
            "estimate": pl.lit(0) if lost is None else lost,
            "room": pl.col("room"),
            "priced_singly": pl.col("sold") & CAN_BE_ESTIMATED,
            "near": near,
            "expected": expected,
            "crowd": (near - expected) * pl.col("floor"),
            "floor_priced": (pl.col("second_price") & set_by_floor) * pl.col("price"),
        }
        empty = pl.DataFrame(schema={"value": pl.String} | dict.fromkeys(self._each, pl.Float64))
        self._sums = dict.fromkeys(SEGMENT_COLUMNS, empty)

    def add(self, auctions: pl.DataFrame) -> None:
        sums = auctions.select(
            (each.cast(pl.Float64).fill_null(0) * pl.col("requests")).alias(name)
            for name, each in self._each.items()
        )
        for column, before in self._sums.items():
            named = auctions.select(value=column).hstack(sums)
            self._sums[column] = add_up([named], before, ["value"])

    def overall(self) -> Segment:
        sums = self._sums[SEGMENT_COLUMNS[0]].drop("value").sum()
        return self._segment("", sums.row(0, named=True))

    def segments(self) -> dict[str, list[Segment]]:
        """For the columns that the log fills. Those that turn away most come first."""
        order = pl.max_horizontal("seen", "estimate"), "room", "revenue", "value"
        return {
            column: [
                self._segment(row.pop("value"), row)
                for row in sums.sort(order, descending=True).iter_rows(named=True)
            ]
            for column, sums in self._sums.items()
            if (sums["value"] != "").any()
        }

    def _segment(self, value: str, sums: dict[str, float]) -> Segment:
        requests, sales = sums["requests"], sums["priced_singly"]
        crowded = crowds(sums["near"], sums["expected"])
        at_floor = sums["floor_priced"] + crowded * max(sums["crowd"], 0)
        return Segment(
            value,
            round(requests),
            sums["sold"] / requests,
            sums["floors"] / requests,
            sums["revenue"] / IMPRESSIONS_A_PRICE,
            sums["seen"] / IMPRESSIONS_A_PRICE,
            sums["estimate"] / IMPRESSIONS_A_PRICE if self._estimates else None,
            sums["room"] / IMPRESSIONS_A_PRICE,
            sums["near"] / sales if sales else None,
            sums["expected"] / sales if sales else None,
            crowded,
            at_floor / IMPRESSIONS_A_PRICE,
        )
