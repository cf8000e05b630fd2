"""An experiment's rows, reduced to totals for each unit, arm and hour.

A unit is what was randomised: the user, else the request.
"""

from collections.abc import Mapping
from datetime import datetime

import polars as pl

from floorcast.analysis.impressions import impressions
from floorcast.auction import Auction
from floorcast.ingest.skipped import Skipped
from floorcast.settings import Settings
from floorcast.settings.policy import HELD_OUT
from floorcast.store.columns import HOUR_START, hour_of
from floorcast.store.sql import Sql, joined
from floorcast.store.store import Query, Store

KEYS = ("auction", "period", "arm", "unit")
# `capped` is the revenue with each row held to the store's cap on large sales.
TOTALS = ("requests", "sold", "revenue", "capped")
# Pooled totals are for this many groups of units in each arm and hour, which bounds their size.
GROUPS = 8192
# Users who change arms are looked for among about this many rows of an hour.
SAMPLE_ROWS = 50_000
# A few changes can come of a user id that two people share.
FEWEST_CHANGES = 10


def named_arms(settings: Settings) -> list[str]:
    return sorted({name.strip().lower() for name in settings.experiment.shares()})


def arms_to_compare(store: Store, settings: Settings, others: int, skipped: Skipped) -> list[str]:
    """Those that the settings name, and the largest few `others`."""
    named = named_arms(settings)
    sizes = store.counts.group_by("arm").agg(pl.sum("reported")).sort("reported", "arm")
    unnamed = sizes.filter(~pl.col("arm").is_in(["", HELD_OUT, *named])).reverse()
    skipped.left_out["no arm, so outside the experiment"] += int(
        sizes.filter(arm="")["reported"].sum()
    )
    skipped.left_out["an arm that the settings do not name"] += int(
        unnamed["reported"][others:].sum()
    )
    return [*named, *unnamed["arm"][:others]]


class ArmRows:
    """A store's rows in these arms. A period starts on each hour, and at its auction's `cuts`."""

    def __init__(
        self,
        store: Store,
        arms: list[str],
        since: datetime | None = None,
        cuts: Mapping[Auction, datetime] | None = None,
    ) -> None:
        self.store, self._arms, self._since, self.cuts = store, arms, since, cuts or {}
        self.cap, self._absurd = store.prices.cap(), store.prices.absurd_by_hour("highest")
        self._by_request = False
        self._by_request = self._users_change_arms()

    def of(self, stored: Sql) -> Sql:
        """Impressions, with their `period`, `unit`, `revenue` and `capped` revenue."""
        starts = [HOUR_START]
        for auction in Auction:
            cut = t"{self.cuts.get(auction)}::TIMESTAMPTZ"
            starts += [
                t"if(coalesce(auction, {auction}) = {auction} AND timestamp >= {cut}, {cut}, NULL)"
            ]
        return t"""(
            SELECT *, greatest({joined(starts)}) AS period,
                if({self._by_request}, request_key, coalesce(user_key, request_key)) AS unit,
                earned * requests AS revenue, least(earned, {self.cap}) * requests AS capped
            FROM {impressions(self.store.sound_among(stored, "revenue"))}
            WHERE {self._arms}.contains(arm)
                AND ({self._since is None} OR timestamp >= {self._since})
        )"""

    def by_hour(self, name: str, query: Query) -> Sql:
        """As the store's, for a query of these rows. An hour keeps the cap that it first had."""
        by_request = self._by_request

        def terms(hour: int) -> object:
            cuts = {k: v for k, v in self.cuts.items() if hour_of(v) == hour}
            return self._arms, self._since, by_request, cuts, self._absurd.get(hour)

        return self.store.by_hour(name, lambda stored: query(self.of(stored)), terms)

    def _users_change_arms(self) -> bool:
        """Whether arms were drawn anew for each request, as Prebid draws them.

        Then a user's next request is in another arm about as often as a stranger's is. A change of
        shares moves a user only once, and seldom between two requests of one hour.
        """
        if "user_id" not in self.store.columns:
            return False
        largest = self.store.counts.group_by("_hour").agg(pl.sum("reported"))["reported"]
        thinning = 1 + int(largest.to_numpy().max(initial=0)) // SAMPLE_ROWS
        sums = self.by_hour("changes", lambda rows: _arm_changes(rows, thinning))
        arms = self.store.database.table(t"""
            SELECT sum(COLUMNS(['visits', 'returns', 'changes'])) FROM {sums} GROUP BY arm
        """)
        if (changes := float(arms["changes"].sum())) < FEWEST_CHANGES:
            return False
        by_chance = 1 - float(((arms["visits"] / arms["visits"].sum()) ** 2).sum())
        return changes > 0.5 * by_chance * float(arms["returns"].sum())


def _arm_changes(rows: Sql, thinning: int) -> Sql:
    """Of one user in every `thinning`: requests, those after another in the hour, and changes."""
    return t"""
        SELECT _hour, arm, count(*) AS visits, count(before) AS returns,
            count(*) FILTER (before != arm) AS changes
        FROM (
            SELECT _hour, arm, lag(arm) OVER (PARTITION BY _hour, user_key ORDER BY first) AS before
            FROM (
                SELECT _hour, user_key, arg_min(arm, _row) AS arm, min(_row) AS first FROM {rows}
                WHERE user_key % {thinning} = 0 GROUP BY _hour, user_key, request_key
            )
        ) GROUP BY ALL
    """


def totals_query(rows: Sql, keys: Sql, pooled: bool, expected: bool = False) -> Sql:
    """TOTALS for each unit within `keys`, and what it was `expected` to earn.

    Where they are `pooled`, a `unit` is a group, with its count of `units` and the `lowest` one.
    """
    amounts = t"sum(COLUMNS({['revenue', 'capped', *(['expected'] * expected)]}))"
    by_unit = t"""
        SELECT {keys}, unit, sum(requests)::BIGINT AS requests,
            sum(sold::BIGINT * requests)::BIGINT AS sold, {amounts}
        FROM {rows} GROUP BY ALL
    """
    if not pooled:
        return by_unit
    return t"""
        SELECT {keys}, unit % {GROUPS}::UBIGINT AS unit, count(*) AS units,
            min(each.unit) AS lowest, sum(COLUMNS(['requests', 'sold']))::BIGINT, {amounts}
        FROM ({by_unit}) AS each GROUP BY ALL
    """
