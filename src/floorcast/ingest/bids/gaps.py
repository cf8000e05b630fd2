"""Notices the rows that a bid table lacks, and says what that costs."""

import math
from collections import Counter

import polars as pl

from floorcast.errors import FloorcastError
from floorcast.ingest.bids.settling import KEY

# A bidder that was asked this often, and always bid, has probably lost its rows for no bid.
OFTEN_ASKED = 200
# Bids go together, so even more auctions are empty than independent bidders would leave. A table
# with under a quarter of those has lost them, unless so few are expected that chance explains it.
FEWEST_EXPECTED_EMPTY, MOSTLY_MISSING = 5, 0.25
# Bidders time out long before this, so a longer auction is several. Bad clocks explain up to 1%.
LONGEST_AUCTION_SECONDS, NOTICEABLE = 20, 0.01
# With this many rows for no bid, it is no accident that none of them has a floor.
ENOUGH_NO_BIDS = 20
# Where the floors of an auction's absent bidders are looked for.
PLACE = ("placement_id", "arm")


class Gaps:
    def __init__(self) -> None:
        self._asked, self._bid = Counter[str](), Counter[str]()
        self._counts = Counter[str]()
        self._lowest: pl.DataFrame | None = None

    def add(self, bids: pl.DataFrame, auctions: pl.DataFrame) -> None:
        named, has_bid = bids.drop_nulls("bidder"), pl.col("bid").is_not_null()
        for bidder, asked, bid in named.group_by("bidder").agg(pl.len(), pl.count("bid")).rows():
            self._asked[bidder] += asked
            self._bid[bidder] += bid
        floored, time, floor = pl.col("floor") > 0, pl.col("timestamp"), pl.col("floor")
        each = bids.group_by(KEY).agg(
            own_floors=floor.min() < floor.max(),
            long=(time.max() - time.min()).dt.total_seconds() > LONGEST_AUCTION_SECONDS,
            empty=~has_bid.any(),
        )
        of_rows = bids.select(
            bids=has_bid, no_bids=~has_bid, floored=has_bid & floored, unmet=~has_bid & floored
        )
        for flags in (each.drop(KEY), of_rows):
            self._counts.update(flags.sum().row(0, named=True))
        self._counts["auctions"] += auctions.height
        lowest = auctions.select(*PLACE, "floor")
        lowest = lowest if self._lowest is None else pl.concat([self._lowest, lowest])
        self._lowest = lowest.group_by(PLACE).min()

    def check(self) -> None:
        """Some systems learn the floor from the bid, and write 0 where there was none."""
        counts = self._counts
        if (
            counts["no_bids"] >= ENOUGH_NO_BIDS
            and not counts["unmet"]
            and counts["floored"] > counts["bids"] / 2
        ):
            raise FloorcastError(
                f"the floor is 0 in all {counts['no_bids']:,} rows with no bid, but in few of the "
                "others. It must be what the bidder was told, whether it bid or not"
            )

    def with_independent_floors(self, log: pl.DataFrame) -> pl.DataFrame:
        """The lowest floor among those who happened to bid would depend on the outcome."""
        if self._lowest is None or not self._lowest_is_unknown():
            return log
        known = log.select(PLACE).join(
            self._lowest, on=PLACE, how="left", nulls_equal=True, maintain_order="left"
        )
        return log.with_columns(known["floor"])

    def notes(self) -> list[str]:
        notes = [self._on_no_bids(), self._on_empty_auctions()]
        if self._lowest_is_unknown():
            notes.append(
                "Warning: bidders had their own floors, and those of the bidders who did not bid "
                "are unknown. So each row's floor is the lowest of its whole placement and arm."
            )
        if (long := self._counts["long"]) > NOTICEABLE * self._counts["auctions"]:
            notes.append(
                f"Warning: the rows of {long:,} auctions span over {LONGEST_AUCTION_SECONDS} "
                "seconds. If refreshes share a request_id, they were taken for one auction, and "
                "fill and prices are too high: give each its own impression_id."
            )
        return [note for note in notes if note]

    def _lacks_no_bids(self) -> bool:
        return self._asked.total() == self._bid.total() > 0

    def _lowest_is_unknown(self) -> bool:
        return self._lacks_no_bids() and self._counts["own_floors"] > 0 and self._some_are_absent()

    def _some_are_absent(self) -> bool:
        return self._asked.total() < len(self._asked) * self._counts["auctions"]

    def _on_no_bids(self) -> str | None:
        cost = (
            "A bidder that a floor drove away then looks as if it was never asked, so what a floor "
            "costs cannot be learned, and floors for each bidder would be set too high. Export a "
            "row with an empty bid for each bidder that was asked and did not bid."
        )
        if self._lacks_no_bids():
            return f"Warning: the table has no rows for no bid. {cost}"
        always = [name for name, n in self._asked.items() if OFTEN_ASKED <= n == self._bid[name]]
        always = sorted(name for name in always if self._asked[name] < self._counts["auctions"])
        if always:
            return f"Warning: there are no rows for no bid from {', '.join(always[:10])}. {cost}"
        return None

    def _on_empty_auctions(self) -> str | None:
        auctions, empty = self._counts["auctions"], self._counts["empty"]
        cost = (
            "Fill then looks higher than it is, and the auctions that a floor emptied are hidden, "
            "so higher floors look free. Export the auctions that had no bid too."
        )
        if self._lacks_no_bids() or (chance := self._chance_of_no_bid()) == 1:
            found = f"Warning: all {auctions:,} auctions have a bid, so the empty ones are missing."
            return None if empty or not auctions else f"{found} {cost}"
        expected = (auctions - empty) * chance / (1 - chance)
        if expected < FEWEST_EXPECTED_EMPTY or empty > MOSTLY_MISSING * expected:
            return None
        return (
            f"Warning: {empty:,} of {auctions:,} auctions have no bid, but these bidders' rates of "
            f"bidding would leave {expected:,.0f} or more empty, so they seem to be missing. {cost}"
        )

    def _chance_of_no_bid(self) -> float:
        """In one auction, if the bidders bid independently of each other."""
        return math.prod(
            (1 - self._bid[bidder] / asked) ** (asked / self._counts["auctions"])
            for bidder, asked in self._asked.items()
        )
