"""Whatever columns and gaps a log has, `uplift` and `audit` give figures that add up."""

import msgspec
import numpy as np
import polars as pl
import pytest

from floorcast.auction import Auction, revenue
from floorcast.logs.schema import best_header_bid, counts_in
from floorcast.reports.audit_report import report_on_audit
from floorcast.reports.uplift_report import report_on_uplift
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import LoggingPolicy, simulate
from tests.markets.experiments import assign, audit_of, totals_of, uplift_of

LOG = simulate(Market(0), Auction.FIRST, 3000, days=5, logging_policy=LoggingPolicy(bids=True))
NEEDED = ("floor", "sold", "price", "arm")


def odd_files(seed):
    rng = np.random.default_rng(seed)
    log = assign(LOG.sample(int(rng.choice([40, 400, 3000])), seed=seed), seed, 0.5)
    day = pl.col("timestamp").dt.day()
    changes = [
        pl.Series("count", rng.integers(1, 50, log.height)),
        pl.Series("auction", rng.choice(["first", "second"], log.height)),
        pl.col("price") * (1 + 9 * (day == 6)),
        pl.col("price") * (day != 7),
        pl.col("floor") * (day == 6),
        pl.when(day != 6).then("bids"),
        pl.lit(0.0).alias("floor"),
    ]
    for change in changes:
        log = log.with_columns(change) if rng.random() < 0.3 else log
    files = []
    for part in log.sort("timestamp").iter_slices(log.height // 2):
        optional = [name for name in part.columns if name not in NEEDED]
        gaps = pl.lit(pl.Series(rng.random(part.height) < rng.choice([0.5, 1])))
        part = part.with_columns(pl.when(~gaps).then(n) for n in optional if rng.random() < 0.15)
        files.append(part.drop(name for name in optional if rng.random() < 0.2))
    return files


@pytest.mark.parametrize("seed", range(10))
def test_the_figures_add_up(seed):
    files = odd_files(seed)
    log = pl.concat(files, how="diagonal")
    earned = revenue(log["sold"], log["price"], best_header_bid(log)) @ counts_in(log).to_numpy()
    by = ["device"] if "device" in log and log["device"].count() else []
    uplift = uplift_of(log, by=by)
    assert sum(map(uplift.earned, uplift.totals)) == pytest.approx(earned / 1000)
    for day in uplift.unusual_days:
        parts = day.mix, day.floors or 0, day.prices, *(each.money for each in day.bidders)
        assert sum(parts) == pytest.approx(day.difference)

    audit = audit_of(log)
    assert audit.overall.revenue == pytest.approx(earned / 1000)
    assert audit.overall.likely_turned_away <= audit.overall.turned_away_at_most
    for report in (report_on_uplift(uplift, totals_of(log), []), report_on_audit(audit, [])):
        assert "nan" not in repr((report.verdict, report.findings, report.tables))
    assert msgspec.json.encode([uplift.as_json(), audit.as_json()])
