"""How much revenue varies by chance, which decides how long a test takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

from floorcast.analysis.expected_revenue import SAMPLE_ROWS, ExpectedRevenue
from floorcast.store.sampling import drawn
from floorcast.store.sql import Sql
from floorcast.store.store import Store

# What a test deals to its arms.
Split = Literal["request", "user"]

# A price this many times the cap on large sales is more likely a fault than a test's noise.
FAULTY = 20
# Units are pooled at random, which keeps memory flat and the expected sum of squares as it is.
GROUPS = 2**16
# An average hides its impressions' prices. They are taken to vary by this multiple of it.
AVERAGED_SPREAD = 1.0


@dataclass(frozen=True)
class Noise:
    """The relative variance of revenue per request, in as much traffic as the log has."""

    passing: float
    # The part that comes of the same busy users returning, which more days do not shrink.
    lasting: float = 0.0


def noises_in(
    store: Store, auctions: Sql, splits: Sequence[Split], adjust_for: Sequence[str]
) -> dict[Split, Noise]:
    """Around expected revenue or around the mean, whichever leaves less, as `uplift` chooses."""
    cap, database = store.prices.cap(), store.database
    rows = t"""(
        SELECT *, coalesce(user_key, request_key) AS unit,
            least(earned, {cap}) * requests AS capped, least(earned, {FAULTY * cap}) AS sound
        FROM {auctions}
    )"""
    rows = database.saved(t"""
        SELECT _row, timestamp, unit, request_key, requests, averaged, sound, expected
        FROM {ExpectedRevenue(store, rows, adjust_for).added_to(rows)}
    """)
    # The prediction is of capped revenue, so it is brought up to the mean of the whole.
    middle, mean, lift = database.row(t"""
        SELECT median(timestamp), sum(sound * requests) / sum(requests),
            sum(sound * requests) / sum(expected)
        FROM {rows} WHERE {drawn(SAMPLE_ROWS / store.count)}
    """)
    if not mean:
        return {}
    late = t"_row % 2 = 0" if middle is None else t"(timestamp > {middle}) IS TRUE"
    hidden = t"if(averaged, pow({AVERAGED_SPREAD} * sound, 2), 0)"
    groups = database.table(t"""
        SELECT grouping(user_group) = 0 AS by_user, method, sum(revenue) AS revenue,
            sum(if(requests = 1 AND NOT late, gap, 0)) AS early,
            sum(if(requests = 1 AND late, gap, 0)) AS late,
            sum(if(requests > 1, requests * (gap * gap + hidden), 0)) AS squares
        FROM (
            SELECT unit % {GROUPS} AS user_group, request_key % {GROUPS} AS request_group, requests,
                {late} AS late, {hidden} AS hidden, sound * requests AS revenue,
                sound - {lift} * expected / requests AS adjusted, sound - {mean} AS plain
            FROM {rows}
        ) UNPIVOT (gap FOR method IN (adjusted, plain))
        GROUP BY GROUPING SETS ((user_group, method), (request_group, method))
    """)
    return {
        split: min(
            (
                _noise(own, split)
                for own in groups.filter(by_user=split == "user").partition_by("method")
            ),
            key=lambda noise: noise.passing + noise.lasting,
        )
        for split in splits
    }


def _noise(groups: pl.DataFrame, split: Split) -> Noise:
    early, late, scale = groups["early"], groups["late"], float(groups["revenue"].sum()) ** 2
    whole = float(((early + late) ** 2 + groups["squares"]).sum())
    # What a user's two halves of the log have in common stays with that user.
    shared = 4 * float((early * late).sum()) * (split == "user")
    lasting = min(max(shared, 0), whole)
    return Noise((whole - lasting) / scale, lasting / scale)
