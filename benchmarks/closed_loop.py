"""Simulated days of serve, report, retrain and swap, on default settings, from one static floor.

python -m benchmarks.closed_loop --plot docs/closed-loop.png
"""

import argparse
import tempfile
import time
from itertools import chain
from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

from benchmarks.ad_platform import failure_gap, platform_on
from benchmarks.models import pricer_from
from benchmarks.yardsticks import Day
from floorcast.auction import Auction
from floorcast.logs.reader import read_log
from floorcast.pricing.table import price_table
from floorcast.settings import Settings
from floorcast.simulation.market import Market
from floorcast.simulation.responses import BidderResponse
from floorcast.simulation.simulator import LoggingPolicy, simulate, simulate_chunks
from floorcast.workflows.retrain.run import retrain

STATIC_FLOOR, BATCH, LAST_DAY_ROWS = 0.5, 500, 200_000


def run_days(market, auction, days, rows, folder):
    """Yields each day: its figures, its bids and its auctions."""
    models, outcomes, config = folder / "models", folder / "outcomes", folder / "floorcast.toml"
    config.write_text(f"serve.log_dir = '{outcomes}'")
    first_log = simulate(market, auction, rows, logging_policy=LoggingPolicy(0, 0, STATIC_FLOOR))
    first_log = first_log.drop("true_top_bid", "true_second_bid")
    with platform_on(models, config) as platform:
        for number in range(1, days + 1):
            own_log = read_log([outcomes], Settings()) if number > 1 else ()
            published = retrain(chain([first_log], own_log), auction, models, Settings()).published
            day = Day.draw(market, auction, LAST_DAY_ROWS if number == days else rows, number)
            while published and _version(platform, day) != published.version:
                time.sleep(0.1)
            auctions = platform.run(day, slice(0, len(day.bids)), BATCH, current_floor=STATIC_FLOOR)
            model_arm = auctions.filter(arm="model")
            figures = {
                "day": number,
                "version": auctions["model_version"][0],
                "median floor": model_arm["floor"].median(),
                "promised": model_arm["promised"].mean(),
                "gap": failure_gap(model_arm),
                "gain": auctions["revenue"].sum() / day.earned(0).sum() - 1,
                "static gain": day.earned(STATIC_FLOOR).sum() / day.earned(0).sum() - 1,
            }
            yield figures, day, auctions


def _version(platform, day):
    return platform.run(day, slice(0, 1), 1, report=False)["model_version"][0]


def measure(auction, days, rows, seed):
    market = Market(
        seed, response=BidderResponse.MIXED if auction is Auction.FIRST else BidderResponse.NONE
    )
    history = []
    with tempfile.TemporaryDirectory() as folder:
        for step in run_days(market, auction, days, rows, Path(folder)):
            figures, day, auctions = step
            history.append(figures)
            print(
                auction,
                *(f"{name} {float(value):.3g};" for name, value in figures.items()),
                flush=True,
            )

    window = round(Settings().retrain.window_days)
    randomised = simulate_chunks(
        market, auction, window * rows, 0, window, LoggingPolicy(random_share=1)
    )
    floors = price_table(pricer_from(randomised, auction), day.traffic.impressions, auction)
    ideal = day.earned(floors["recommended_floor"].to_numpy())
    best, explored = ideal.sum() / day.earned(0).sum() - 1, auctions["arm"] == "explore"
    cost = 1 - auctions.filter(explored)["revenue"].sum() / ideal[explored].sum()
    table = pl.DataFrame(history)
    print(
        f"{auction} price, last day: {figures['gain']:+.1%} over no floor, against {best:+.1%} "
        f"from randomised floors ({figures['gain'] / best:.0%}). Explored rows earn {cost:.1%} "
        f"less than that model's. Largest gap in failure rate: {table['gap'].abs().max():.3f}",
        flush=True,
    )
    return table, best


def plot(results, path):
    figure = Figure(figsize=(11, 2.8 * len(results)), layout="constrained")
    for (auction, (table, best)), axes in zip(
        results.items(), figure.subplots(len(results), 3, squeeze=False), strict=True
    ):
        gain, floor, failure = axes
        gain.plot(table["day"], 100 * table["gain"], label="closed loop")
        gain.plot(table["day"], 100 * table["static gain"], label="static floor")
        gain.axhline(100 * best, color="grey", linestyle=":", label="from randomised floors")
        floor.plot(table["day"], table["median floor"], label="model arm")
        failure.plot(table["day"], table["promised"] + table["gap"], label="real")
        failure.plot(table["day"], table["promised"], "--", label="promised")
        titles = ("% over no floor", "median floor", "failure rate")
        for each, title in zip(axes, titles, strict=True):
            each.set(title=f"{auction.capitalize()} price: {title}", xlabel="Simulated day")
            each.locator_params(axis="x", integer=True)
            each.legend(frameon=False)
        floor.set_ylim(bottom=0)
        failure.set_ylim(bottom=0)
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=20)
    parser.add_argument("--rows", type=int, default=30_000, help="in a day")
    parser.add_argument("--seed", type=int, default=400)
    parser.add_argument("--auction", type=Auction, action="append")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    results = {
        auction: measure(auction, options.days, options.rows, options.seed)
        for auction in options.auction or Auction
    }
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
