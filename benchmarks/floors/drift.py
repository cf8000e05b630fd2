"""How well reported outcomes correct a stale model.

python -m benchmarks.floors.drift              # simulated jumps in price, over gRPC
python -m benchmarks.floors.drift --log LOG    # a first-price log, in time order
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.floors.models import pricer_from
from floorcast.auction import Auction
from floorcast.features.table import impressions_of
from floorcast.pricing.drift.adaptation import Adaptation
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import outcomes_of, price_table
from floorcast.settings import Settings
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate_chunks
from floorcast.training.train import train
from tests.markets.ad_platform import failure_gap, platform_on
from tests.markets.yardsticks import Day
from tests.stores import load_log

REPORTED, JUDGED, BATCH, RISK = 2000, 60_000, 100, 0.3


def simulated(market, auction, rows, models):
    stale = train(simulate_chunks(market, auction, rows), auction, models, Settings()).model
    stale = Pricer(Settings(), {auction: stale})
    for level in (0.6, 1.0, 1.4):
        day = Day.draw(market, auction, REPORTED + JUDGED, 1, level)
        later, risk = slice(REPORTED, REPORTED + JUDGED), RISK if auction is Auction.FIRST else None
        with platform_on(models) as platform:
            before = platform.run(day, later, 1000, RISK, report=False)
            platform.run(day, slice(0, REPORTED), BATCH, risk)
            after = platform.run(day, later, 1000, RISK, report=False)
            adapted = platform.run(day, later, 5 * BATCH) if auction is Auction.SECOND else None
        print(
            f"{auction} price, bids x{level}: real minus promised failure rate "
            f"{failure_gap(before):+.3f} at first, {failure_gap(after):+.3f} after {REPORTED}",
            flush=True,
        )
        if adapted is None:
            continue

        def earned(pricer, day=day, later=later):
            floors = price_table(pricer, day.traffic.impressions, auction)["recommended_floor"]
            return day.earned(floors.to_numpy())[later].sum()

        unadapted = earned(stale)
        gain = adapted["revenue"].sum() - unadapted
        print(f"  revenue {gain / unadapted:+.2%} against the stale model", flush=True)
        if level != 1:
            log = simulate_chunks(market, auction, rows, price_level=level)
            lost = earned(pricer_from(log, auction)) - unadapted
            print(f"  a retrained one gains {lost / unadapted:+.2%}: {gain / lost:.0%} recovered")


def replayed(path):
    """Train on the first half. Predict each batch of the rest, and then learn from it."""
    auction, log = Auction.FIRST, load_log([path], Settings()).sort("timestamp")
    stale = pricer_from([log[: log.height // 2]], auction)
    drift = Adaptation(2.0, 3600)
    adapting = Pricer(
        Settings(), {auction: stale.by_auction[auction].model}, drifts={auction: drift}
    )
    later = log[log.height // 2 :]
    for name, pricer in (("stale", stale), ("adapting", adapting)):
        promised = []
        for rows in later.iter_slices(20):
            promised.extend(price_table(pricer, rows, auction)["failure_rate_at_floor"])
            drift.note_priced(rows.height if pricer is adapting else 0, np.inf)
            pricer.learn(auction, impressions_of(rows), outcomes_of(rows))
        chance = np.where(later["sold"], 1 - np.array(promised), promised).clip(1e-6)
        gap = 1 - later["sold"].mean() - np.mean(promised)
        print(f"{name}: log loss {-np.log(chance).mean():.4f}, real minus promised {gap:+.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path)
    parser.add_argument("--rows", type=int, default=400_000)
    parser.add_argument("--seed", type=int, default=300)
    parser.add_argument("--auction", type=Auction, action="append")
    arguments = parser.parse_args()
    if arguments.log:
        return replayed(arguments.log)
    for auction in arguments.auction or Auction:
        with tempfile.TemporaryDirectory() as models:
            simulated(Market(arguments.seed), auction, arguments.rows, Path(models))
    return None


if __name__ == "__main__":
    main()
