"""Finds the columns of a bid table that describe a bid or the winner, and not the auction.

The size of the winning ad is one. A model that was given it would learn the outcome from it.
"""

from collections import Counter

import polars as pl

from floorcast.errors import FloorcastError
from floorcast.ingest.bids.auctions import SHARED
from floorcast.ingest.bids.settling import KEY
from floorcast.ingest.skipped import BROKEN_LIMIT

# It takes this many auctions of each outcome to say that a column is filled for only one of them.
# It must then be filled fifty times less often for the other, which no real field is.
FEWEST_AUCTIONS, FAR_LESS = 20, 0.02


class OutcomeFields:
    def __init__(self) -> None:
        self._disagree = Counter[str]()
        # The auctions on each side of each split by outcome, and those that have each column.
        self._auctions, self._filled = Counter[tuple[str, bool]](), Counter[tuple[str, bool, str]]()

    def add(self, bids: pl.DataFrame, auctions: pl.DataFrame, present: set[str]) -> None:
        """`bids` is sorted by KEY."""
        names = [name for name in SHARED if name in present]
        same_auction = pl.col(KEY) == pl.col(KEY).shift()
        for name in names:
            differs = same_auction & pl.col(name).ne_missing(pl.col(name).shift())
            self._disagree[name] += bids.filter(differs)[KEY].n_unique()
        for split, side in {"sold": pl.col("sold"), "bid": pl.col("top_bid").is_not_null()}.items():
            for (is_so,), rows in auctions.group_by(side.alias("side")):
                self._auctions[split, is_so] += rows.height
                self._filled.update({(split, is_so, name): rows[name].count() for name in names})

    def unusable(self) -> dict[str, str]:
        """Each such column, and how it shows."""
        total = self._auctions["sold", True] + self._auctions["sold", False]
        found = {}
        for name, count in self._disagree.items():
            if count > BROKEN_LIMIT * total:
                found[name] = f"it differs between the rows of {count:,} auctions"
            elif self._follows("sold", name) or self._follows("bid", name):
                found[name] = "it is empty when an auction fails"
        return found

    def notes(self) -> list[str]:
        unusable = self.unusable()
        if "count" in unusable:
            raise FloorcastError(
                f"count must say how many impressions an auction stands for, but "
                f'{unusable["count"]}. If it means something else, set count = "" under '
                "[logs.columns]"
            )
        return [
            f"Left out the column {name}: {why}, so it was not known before the auction"
            for name, why in unusable.items()
        ]

    def _follows(self, split: str, name: str) -> bool:
        if min(self._auctions[split, side] for side in (True, False)) < FEWEST_AUCTIONS:
            return False
        yes, no = (self._filled[split, s, name] / self._auctions[split, s] for s in (True, False))
        return yes > 0.5 and no < FAR_LESS * yes
