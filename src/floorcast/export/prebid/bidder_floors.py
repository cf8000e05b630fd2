"""Which bidders get rules of their own, and what the floors of all bidders do together."""

import numpy as np
import polars as pl

from floorcast.arrays import Floats
from floorcast.auction import Auction
from floorcast.export.prebid.lookups import as_rule_value
from floorcast.export.prebid.rule_table import BIDDER, Key, RuleTable, column, number_keys
from floorcast.ingest.prebid.ad_unit_column import ANY
from floorcast.model_store.bidders import Evidence
from floorcast.pricing.bidder_table import asked_or_all, known_bidders, probe_bidders
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.shared_floors import limits_table
from floorcast.pricing.table import price_table

# A file of some hundreds of rules has too few for each if more bidders share them.
MOST_JUDGED = 30


def judged_bidders(pricer: Pricer, rows: pl.DataFrame) -> list[str]:
    """The bidders that the model has evidence on, with those that are asked most often first."""
    model = pricer.by_auction[Auction.FIRST].model
    if not (model and model.bidders):
        return []
    names, evidence = model.bidders.names, model.bidders.traits.evidence
    held = list[str]()
    if model.climb:
        parts = model.climb.parts
        held = parts.names[~parts.modelled | parts.remembers()].tolist()
    counts = asked_or_all(rows, names).sum(axis=0) * (
        (evidence != Evidence.TOO_LITTLE) | np.isin(names, held)
    )
    return [
        names[at]
        for at in np.argsort(-counts, kind="stable")[:MOST_JUDGED]
        if counts[at] and as_rule_value(names[at]) != ANY
    ]


class BidderOutlook:
    """What the model expects of the rows when each bidder gets its floor from a table of rules."""

    def __init__(
        self, rows: pl.DataFrame, lookups: pl.DataFrame, pricer: Pricer, risk: float | None
    ) -> None:
        """Each of the real `lookups` is for one bidder, or has `*` and is for all the others."""
        self._rows, self._lookups, self._pricer = rows.drop("bids"), lookups, pricer
        self._names, self._risk = known_bidders(pricer), risk
        self._named, self._bidder_of = number_keys(lookups.select(column(BIDDER)).rows())
        self._row_of = lookups["row"].to_numpy()
        self._asked = asked_or_all(rows, self._names)
        self.risks = limits_table(pricer, self._rows, Auction.FIRST, risk=risk)["risk"].to_numpy()
        self.max_risks = rows["max_risk"].to_numpy()

    def figures(self, table: RuleTable) -> tuple[Floats, Floats]:
        """Each row's failure rate and revenue under these rules. NaN if the model cannot tell."""
        lowest = np.full((self._rows.height, len(self._named)), np.inf)
        np.minimum.at(lowest, (self._row_of, self._bidder_of), table.floors_for(self._lookups))
        places = [
            self._named.index((name,) if (name,) in self._named else (ANY,)) for name in self._names
        ]
        floors = np.where(self._asked, lowest[:, places], np.nan)
        found = probe_bidders(self._pricer, self._rows, self._names, floors)
        return found.failure_rate, found.expected_revenue

    def single_floor_revenue(self) -> Floats:
        """Each row's revenue if all its bidders got the single floor, or NaN if that is unknown."""
        single = price_table(self._pricer, self._rows, Auction.FIRST, self._risk)
        floors = np.where(self._asked, single.select("recommended_floor").to_numpy(), np.nan)
        return probe_bidders(self._pricer, self._rows, self._names, floors).expected_revenue

    def too_risky(self, table: RuleTable, risks: Floats) -> set[Key]:
        """The rules of the traffic that fails more often than its `risks` allow.

        An auction fails by all its bidders' floors together, so traffic is judged by the values of
        the other fields.
        """
        excess = np.nan_to_num(self.figures(table)[0] - risks) * self._rows["weight"].to_numpy()
        others = ["real", *(column(field) for field in table.fields if field != BIDDER)]
        lookups = self._lookups.with_columns(excess=excess[self._row_of])
        return set(table.rules_for(lookups.filter(pl.col("excess").sum().over(others) > 1e-9))[0])
