"""The brake's test for each site and publisher, whose loss the others' gains could hide."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta

import polars as pl

from floorcast.analysis.brake.evidence import is_summed
from floorcast.analysis.brake.rule import LOOK_BACK_DAYS, SCALES
from floorcast.analysis.impressions import CONTROL, EXPLORE
from floorcast.analysis.uplift.totals import ArmRows
from floorcast.auction import Auction
from floorcast.model_store.pause import SITE_COLUMNS, Site
from floorcast.store.sql import Sql, joined

# A site's units are pooled into this many groups in each hour: control's, and the other arms'.
CONTROL_GROUPS, OTHER_GROUPS = 128, 1024
# The full test is slow, so only this many sites get it: those that a rough score of at least this
# makes the likeliest. The false alarm rate is still shared among all of them.
MOST_SUSPECTS, LEAST_SCORE = 5, 2.5


class SiteTotals:
    def __init__(self, arm_rows: ArmRows, auction: Auction, since: datetime | None) -> None:
        store, self._auction = arm_rows.store, auction
        self._database = store.database
        self._rows = t"""(
            FROM {arm_rows.by_hour("sites", _totals)}
            WHERE coalesce(auction, {auction}) = {auction} AND NOT {store.is_held("brake")}
                AND period <= {datetime.now(UTC)} AND ({since is None} OR period >= {since})
        )"""

    def suspects(self) -> tuple[list[Site], int]:
        """Those that may be losing, and how many sites and publishers there are."""
        found, count = [], 0
        for column in SITE_COLUMNS:
            sums = self._database.table(t"""
                SELECT {column:name} AS site, period, arm = {CONTROL} AS control,
                    sum(requests) AS requests, sum(capped) AS capped
                FROM {self._rows} WHERE {column:name} IS NOT NULL GROUP BY ALL
            """)
            if (sites := sums["site"].n_unique()) > 1:
                spans = (*SCALES[1:], timedelta(LOOK_BACK_DAYS))
                scores = pl.concat(_scores(sums, span) for span in spans).group_by("site").max()
                found += [
                    (score, Site(self._auction, column, site)) for site, score in scores.rows()
                ]
                count += sites
        return [site for _, site in sorted(found, reverse=True)[:MOST_SUSPECTS]], count

    def of(self, sites: Collection[Site], inside: bool = True) -> pl.DataFrame:
        """Totals as the brake's rule takes them: of these sites, or else of all other traffic."""
        named = joined(
            (t"{each.column:name} IS NOT DISTINCT FROM {each.value}" for each in sites), t" OR "
        )
        return self._database.table(t"""
            SELECT auction, period, arm, unit,
                sum(COLUMNS(['dealt', 'requests', 'sold', 'revenue', 'capped']))
            FROM {self._rows} WHERE ({named}) = {inside} GROUP BY ALL
        """)


def _totals(rows: Sql) -> Sql:
    return t"""
        SELECT _hour, auction, period, arm, publisher_id, domain,
            unit % if(arm = {CONTROL}, {CONTROL_GROUPS}, {OTHER_GROUPS})::UBIGINT AS unit,
            count(DISTINCT each.unit) AS dealt, sum(requests)::BIGINT AS requests,
            sum(sold::BIGINT * requests)::BIGINT AS sold, sum(COLUMNS(['revenue', 'capped']))
        FROM {rows} AS each
        WHERE arm != {EXPLORE} AND coalesce(publisher_id, domain) IS NOT NULL
            AND NOT {is_summed(rows)}
        GROUP BY ALL
    """


def _scores(sums: pl.DataFrame, span: timedelta) -> pl.DataFrame:
    """Each site's loss in standard errors, were revenue to vary by as much as its mean."""
    control, requests = pl.col("control"), pl.col("requests")
    counts = [requests.filter(side).sum() for side in (control, ~control)]
    rates = [
        pl.col("capped").filter(side).sum() / count
        for side, count in zip((control, ~control), counts, strict=True)
    ]
    score = (1 - rates[1] / rates[0]) / (1 / counts[0] + 1 / counts[1]).sqrt()
    scores = (
        sums.filter(pl.col("period") > pl.max("period") - span).group_by("site").agg(score=score)
    )
    return scores.filter(pl.col("score").fill_nan(0) > LEAST_SCORE)
