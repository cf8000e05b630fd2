"""How often each bidder bids and wins in a log, and how that moves with its floor."""

from dataclasses import dataclass

import polars as pl

from floorcast.logs.bids import entries_of
from floorcast.logs.sample import EvenSample
from floorcast.model_store.bidders import BidderModel, Evidence

# Each sample holds about this many entries.
SAMPLED_ENTRIES, MOST_ROWS = 2_400_000, 200_000
# Explored floors are grouped by their multiple of the centre, in this many steps to a doubling.
STEPS_IN_A_DOUBLING, MOST_DOUBLINGS, FEWEST_ASKED = 2, 3, 100


@dataclass
class BidderFigures:
    asked: int
    # Shares of the auctions in which it was asked.
    bid_rate: float
    win_rate: float
    mean_bid: float | None


@dataclass
class AtFloor(BidderFigures):
    # The floor that it was told, over the one that this was drawn around.
    multiple: float


@dataclass
class Bidder(BidderFigures):
    name: str
    # What the training log showed: "responds", "ignores" or "too_little".
    evidence: str
    curve: list[AtFloor]


class BidderSamples:
    """Rows with complete bids: some of all, and some of those whose bidders each drew a floor."""

    def __init__(self, model: BidderModel) -> None:
        self._model, size = model, min(SAMPLED_ENTRIES // len(model.names), MOST_ROWS)
        self._all, self.drawn = EvenSample(size), EvenSample(size)
        # How many more explored rows drew a floor for each bidder than drew one for all.
        self._lead = 0

    def add(self, log: pl.DataFrame) -> None:
        self._all.add(log.drop_nulls("bids"))
        self.drawn.add(drawn := log.filter("drawn", "mixed"))
        self._lead += 2 * drawn.height - int(log["drawn"].sum())

    @property
    def explored_by_bidder(self) -> bool:
        return self._lead > 0

    def bidders(self) -> list[Bidder]:
        if (rows := self._all.rows()).is_empty():
            return []
        price = pl.col("price")
        steps = STEPS_IN_A_DOUBLING * ((pl.col("floor") + 0.01) / (pl.col("centre") + 0.01)).log(2)
        entries = entries_of(rows["bids"]).with_columns(
            won=(price.rank("ordinal", descending=True).over("row") == 1).fill_null(False),
            multiple=2
            ** (steps.round() / STEPS_IN_A_DOUBLING).clip(-MOST_DOUBLINGS, MOST_DOUBLINGS),
        )
        figures = {
            "asked": pl.len(),
            "bid_rate": price.is_not_null().mean(),
            "win_rate": pl.mean("won"),
            "mean_bid": price.mean(),
        }
        curves = entries.drop_nulls("multiple").group_by("bidder", "multiple").agg(**figures)
        curves = curves.filter(pl.col("asked") >= FEWEST_ASKED).sort("multiple")
        overall = entries.filter(pl.col("bidder").is_in(self._model.names))
        overall = overall.group_by(name="bidder").agg(**figures)
        evidence = dict(zip(self._model.names, self._model.traits.evidence, strict=True))
        return [
            Bidder(
                **row,
                evidence=Evidence(evidence[row["name"]]).name.lower(),
                curve=[
                    AtFloor(**point)
                    for point in curves.filter(bidder=row["name"]).drop("bidder").to_dicts()
                ],
            )
            for row in overall.sort("win_rate", "name", descending=[True, False]).to_dicts()
        ]
