"""Ten weeks on default settings, in markets whose bidders adapt, with a round every week.

Each market is named as `mix,cells,seed,floors`, where floors is `bidder` or `single`, with the
learners' daily rate after that if it is not 0.4. The best floors are those of a search over a
multiple of the static floors for each kind of bidder, at the prices of the last week.
"""

import argparse
import copy
import json
import tempfile
from pathlib import Path

import numpy as np

from floorcast.analysis.settled.verdict import settled_verdicts
from floorcast.auction import Auction
from floorcast.ingest.logs import store_of
from floorcast.ingest.skipped import Skipped
from floorcast.model_store.model import load_latest, publish_with_climb
from floorcast.settings import Settings
from floorcast.training.train import train
from floorcast.workflows.rehearsal import Rehearsal
from floorcast.workflows.retrain.run import retrain
from floorcast.workflows.retrain.window import Window
from tests.markets.adaptive_market import AdaptiveMarket

WEEKS, FIRST, SETTINGS = 10, Auction.FIRST, Settings()
# Training takes most of the time, so the other weeks keep the network and only end a round.
NEW_NETWORKS = (1, 5)


def held(market, floors_of, days=12, counted=5):
    """What floors earn once settled. Beliefs move quickly here, which changes only the wait."""
    market = copy.deepcopy(market)
    market.rate, earned = 0.6, []
    for _ in range(days):
        day = market.next_day()
        earned.append(market.revenue(day, floors_of(day)))
    return sum(earned[-counted:])


def best_gain(market, by_bidder):
    kinds = np.array(market.kinds)

    def earned(multiples):
        return held(
            market, lambda day: (market.static_floors[day.cells, None] * multiples).round(2)
        )

    multiples = np.where((kinds == "fixed") & (by_bidder or set(kinds) == {"fixed"}), 0.0, 1.0)
    most = earned(multiples)
    for group in (
        [kinds == kind for kind in sorted(set(kinds) - {"fixed"})] if by_bidder else [True]
    ):
        for factor in (1.2, 1 / 1.2):
            start = most
            while (found := earned(tried := np.where(group, factor, 1) * multiples)) > most:
                multiples, most = tried, found
            if most > start:
                break
    return most / earned(1.0) - 1


def one_log(market, by_bidder, folder):
    """What the floors from one week with 30% explored earn, once settled."""
    exploring = Settings.model_validate({"experiment": {"explore": 0.3}})
    rehearsal = Rehearsal(copy.deepcopy(market), exploring, by_bidder)
    model = train([rehearsal.run_day(None) for _ in range(7)], FIRST, folder, SETTINGS).model
    return settled(rehearsal, market, model)


def settled(rehearsal, market, model):
    own, static = (
        held(market, lambda day, m=each: rehearsal.floors(m, day)[0]) for each in (model, None)
    )
    return own / static - 1


def ten_weeks(market, by_bidder, folder, verbose):
    rehearsal, twin, model = (
        Rehearsal(copy.deepcopy(market), SETTINGS, by_bidder),
        copy.deepcopy(market),
        None,
    )
    logs, static = [], []
    for week in range(WEEKS):
        if week not in (0, *NEW_NETWORKS):
            model = publish_with_climb(model, rehearsal.next_model(model, logs[-7:]).climb)
        elif week:
            with store_of(logs[-7:], SETTINGS, Skipped()) as store:
                retrain(Window(store, FIRST, SETTINGS.retrain), FIRST, folder, SETTINGS)
            model = load_latest(folder, FIRST, SETTINGS)
        for _ in range(7):
            logs.append(rehearsal.run_day(model))
            day = twin.next_day()
            static.append(twin.revenue(day, twin.static_floors[day.cells]))
        if verbose and model:
            order = np.argsort(model.climb.parts.names)
            gain = sum(log["price"].sum() for log in logs[-7:]) / sum(static[-7:]) - 1
            print(
                week,
                f"{gain:+.3f}",
                np.median(model.climb.floors.homes, 0)[order].round(2),
                1 * model.climb.parts.modelled[order],
                flush=True,
            )
    earned = [log["price"].sum() for log in logs]
    with store_of((log.drop("request_id") for log in logs), SETTINGS, Skipped()) as store:
        verdict = settled_verdicts(store)[FIRST].figures
    return {
        "best": best_gain(twin, by_bidder),
        "last": settled(rehearsal, twin, model),
        "all_weeks": sum(earned) / sum(static) - 1,
        "last_four_weeks": sum(earned[-28:]) / sum(static[-28:]) - 1,
        "said": verdict.revenue.value,
        "low": verdict.revenue.low,
        "high": verdict.revenue.high,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("markets", nargs="+")
    parser.add_argument(
        "--one-log", action="store_true", help="Only train once, on an explored week."
    )
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    for name in options.markets:
        mix, cells, seed, floors, *rate = name.split(",")
        market, by_bidder = (
            AdaptiveMarket(int(seed), mix, int(cells), *map(float, rate)),
            floors == "bidder",
        )
        with tempfile.TemporaryDirectory() as folder:
            if options.one_log:
                found = {"one_log": one_log(market, by_bidder, Path(folder))}
            else:
                found = ten_weeks(market, by_bidder, Path(folder), options.verbose)
        print(name, json.dumps({key: round(each, 4) for key, each in found.items()}), flush=True)


if __name__ == "__main__":
    main()
