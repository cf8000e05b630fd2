"""What an uplift is measured against, and whose revenue it counts."""

from dataclasses import dataclass
from typing import Literal

import polars as pl

from floorcast.analysis.uplift.unit_totals import CONTROL
from floorcast.auction import PRICE_TOLERANCE
from floorcast.logs.cache import Cache
from floorcast.logs.schema import best_header_bid, counts_in, with_absent

NEARLY_ALL = 0.99
SUMS = ("control", "floors", "no_floor", "current", "header", "exchange", "with_header_bid")
NO_SUMS = pl.DataFrame(dict.fromkeys(SUMS, 0.0))


@dataclass(frozen=True)
class Basis:
    # "other" where the log does not show that control's floors were the current ones.
    control_floors: Literal["none", "current", "other"]
    mean_control_floor: float
    # "log" where the log does not say whose bids it holds.
    demand: Literal["header", "exchange", "both", "log"]
    has_header_bids: bool


class BasisCounts:
    def __init__(self, cache: Cache | None = None) -> None:
        self._sums = cache.table("basis", NO_SUMS) if cache else NO_SUMS

    def store(self, cache: Cache) -> None:
        cache.put("basis", self._sums)

    def add(self, chunk: pl.DataFrame) -> pl.DataFrame:
        """Gives the chunk back."""
        log = with_absent(chunk, "arm", "floor", "current_floor", "min_floor", "demand")
        control = pl.col("arm").str.strip_chars().str.to_lowercase() == CONTROL
        header_bid, floor = pl.lit(best_header_bid(log)), pl.col("floor")
        # A caller may lift the current floor to its minimum, or to the header bid.
        highest = pl.max_horizontal("current_floor", "min_floor", header_bid) + PRICE_TOLERANCE
        shares = {
            "control": control,
            "floors": control * floor,
            "no_floor": control & (floor == 0),
            "current": control
            & floor.is_between(pl.col("current_floor") - PRICE_TOLERANCE, highest),
            "header": pl.col("demand") == "header",
            "exchange": pl.col("demand") == "exchange",
            "with_header_bid": header_bid > 0,
        }
        counts = pl.lit(counts_in(log).cast(pl.Float64))
        self._sums += log.select(**{name: (shares[name] * counts).sum() for name in SUMS})
        return chunk

    def basis(self) -> Basis | None:
        """None until there has been a row of control."""
        control, floors, no_floor, current, header, exchange, header_bids = self._sums.row(0)
        if not control:
            return None
        most = NEARLY_ALL * control
        return Basis(
            "none" if no_floor >= most else "current" if current >= most else "other",
            floors / control,
            ("both" if exchange else "header") if header else "exchange" if exchange else "log",
            header_bids > 0,
        )
