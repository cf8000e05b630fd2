"""The table in docs/evaluation.md: every model, on real logs and on the simulator."""

import argparse
from pathlib import Path

from floorcast.auction import Auction
from floorcast.ingest.logs import read_log
from floorcast.ingest.reader import Needs
from floorcast.reports.model_tables import gain, within
from floorcast.reports.table import MISSING, cell
from floorcast.settings import Settings
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate
from floorcast.training.catalogue import FLOORS_ONLY, NETWORKS
from floorcast.workflows.compare import compare

COLUMNS = (
    "Log", "Model", "Fair log loss", "Behind the best", "Pinball loss",
    "Failed at risks of 10 to 50%", "Dissertation's score", "Revenue",
)  # fmt: skip


def print_rows(label, log, auction, models=None):
    models = models or [name for name in NETWORKS[auction] if name not in FLOORS_ONLY]
    comparison = compare(log, auction, Settings(), models)
    for found in comparison.models:
        loss, pinball, score = (
            figure and figure.value
            for figure in (found.fair_log_loss, found.pinball_loss, dissertation_score(found))
        )
        revenue = found.revenue and gain(found.revenue.model, found.revenue.logged_floors)
        cells = [
            label,
            f"`{found.model}`",
            cell(loss),
            within(comparison.behind.get(found.model)),
            cell(pinball),
            " ".join(f"{100 * each.failure_rate.value:.1f}" for each in found.risks),
            cell(score),
            within(revenue, "+.1%"),
        ]
        print(f"| {' | '.join(cells).replace(MISSING, '')} |", flush=True)
        label = ""


def dissertation_score(found):
    """Second price: price-weighted log loss at the sale price. First price: ER at 30% risk."""
    if found.auction is Auction.SECOND:
        own = (each for each in found.forecasts if each.protocol == "dissertation")
        return next((each.log_loss for each in own if each.price_weighted), None)
    sold = next(each.sold_impressions for each in found.risks if each.risk == 0.3)
    return sold and sold.er


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NAME-train.csv and NAME-test.csv files")
    parser.add_argument("--rows", type=int, default=100_000, help="of each simulated log")
    parser.add_argument("--seed", type=int, default=2, help="of the simulated market")
    options = parser.parse_args()

    print(f"| {' | '.join(COLUMNS)} |\n|{' --- |' * len(COLUMNS)}")
    for train in sorted(options.folder.glob("*-train.csv")):
        name = train.name.removesuffix("-train.csv")
        files = [train, train.with_name(f"{name}-test.csv")]
        log = read_log(files, Settings(), needs=Needs.OUTCOMES_OR_TRUE_BIDS)
        print_rows(name, log, Auction.FIRST)
    for auction in Auction:
        simulated = simulate(Market(options.seed), auction, options.rows)
        print_rows(f"simulated {auction} price", [simulated], auction)
    with_bids = simulated.with_columns(top_bid="true_top_bid", second_bid="true_second_bid")
    print_rows("the same, with both bids", [with_bids], Auction.SECOND, ["landscape", *FLOORS_ONLY])


if __name__ == "__main__":
    main()
