"""Simulated days of serve, report, retrain and swap, on default settings, from static floors.

python -m benchmarks.floors.closed_loop --seed 3000 --plot docs/closed-loop.png
"""

import argparse
import tempfile
import time
from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

from floorcast.auction import Auction
from floorcast.settings import Settings
from floorcast.simulation.market import Market
from floorcast.simulation.responses import BidderResponse
from floorcast.workflows.retrain.run import retrain
from floorcast.workflows.retrain.window import Window
from tests.markets.ad_platform import failure_gap, platform_on
from tests.markets.explored_logs import static_floors
from tests.markets.yardsticks import Day
from tests.stores import kept

BATCH = 1000


def run_days(market, auction, days, rows, folder):
    """Each day's figures. Gains are over all arms, against static floors on the same bids."""
    models, outcomes, config = folder / "models", folder / "outcomes", folder / "floorcast.toml"
    config.write_text(f"serve.log_dir = '{outcomes}'")
    published = None
    with platform_on(models, config) as platform:
        for number in range(1, days + 1):
            day = Day.draw(market, auction, rows, number)
            if number > 1:
                with kept([outcomes]) as store:
                    window = Window(store, auction, Settings().retrain)
                    published = retrain(window, auction, models, Settings()).published
            while published and _version(platform, day) != published.version:
                time.sleep(0.1)
            current = static_floors(day)
            auctions = platform.run(day, slice(0, rows), BATCH, current_floor=current)
            yield {
                "day": number,
                "version": int(auctions["model_version"][0] or 0),
                "gain": day.earned(auctions["floor"].to_numpy()).sum() / day.earned(current).sum()
                - 1,
                "gap": failure_gap(auctions.filter(arm="model")) if number > 1 else 0.0,
            }


def _version(platform, day):
    return platform.run(day, slice(0, 1), 1, report=False)["model_version"][0]


def measure(market, auction, days, rows):
    day = Day.draw(market, auction, 100_000, 0)
    best = day.earned(day.best_multiples()).sum() / day.earned(static_floors(day)).sum() - 1
    history = []
    with tempfile.TemporaryDirectory() as folder:
        for figures in run_days(market, auction, days, rows, Path(folder)):
            history.append(figures)
            print(*(f"{name} {value:.3g};" for name, value in figures.items()), flush=True)
    table = pl.DataFrame(history)
    weeks = table["gain"].rolling_mean(min(7, days))
    print(
        f"market {market.seed}, last day: {figures['gain']:+.2%} of {best:+.2%}",
        f"({figures['gain'] / best:.0%}). Worst seven days: {weeks.min():+.2%}.",
        f"Largest gap in failure rate: {table['gap'].abs().max():.3f}",
        flush=True,
    )
    return table, best


def plot(results, path):
    figure = Figure(figsize=(8, 3), layout="constrained")
    axes = figure.add_subplot(xlabel="Simulated day", ylabel="% over the static floors")
    for seed, (table, best) in results.items():
        (line,) = axes.plot(table["day"], 100 * table["gain"], ".-", label=f"Market {seed}")
        axes.axhline(100 * best, color=line.get_color(), linestyle=":")
    axes.axhline(0, color="black", linewidth=0.8)
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=14)
    parser.add_argument("--rows", type=int, default=300_000, help="in a day")
    parser.add_argument("--seed", type=int, default=3000, help="the first market")
    parser.add_argument("--markets", type=int, default=3)
    parser.add_argument("--auction", type=Auction, default=Auction.FIRST)
    parser.add_argument("--response", type=BidderResponse, default=BidderResponse.VARIED)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    results = {
        seed: measure(
            Market(seed, response=options.response), options.auction, options.days, options.rows
        )
        for seed in range(options.seed, options.seed + options.markets)
    }
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
