"""The whole product on a simulated market: learn, serve, call, and count the money."""

from pathlib import Path

import polars as pl

from floorcast.auction import Auction
from floorcast.evaluation.results import Evaluation
from floorcast.progress import Progress, labelled
from floorcast.reports.model_report import report_on
from floorcast.reports.page import write_page
from floorcast.reports.report import Report
from floorcast.reports.table import Table, cell
from floorcast.server.local import local_gateway
from floorcast.settings import Settings
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate
from floorcast.training.train import train
from floorcast.workflows.evaluate import evaluate
from floorcast.workflows.remote import GetFloorsCall, gateway_at, price_remotely

RISKS = (0.1, 0.3, 0.5)
SHOWN_IMPRESSIONS = 4
MODELS, PAGE = "models", "report.html"


def run_demo(folder: Path, rows: int, seed: int, settings: Settings, progress: Progress) -> Report:
    """Train on one simulated day and judge on the next. MODELS and PAGE stay in `folder`."""
    market, models, report = Market(seed), folder / MODELS, folder / PAGE
    trained, tomorrow = {}, {}
    for auction in Auction:
        log = simulate(market, auction, rows)
        show = labelled(progress, f"{auction.capitalize()} price")
        trained[auction] = train([log], auction, models, settings, seed=seed, progress=show).model
        tomorrow[auction] = simulate(market, auction, rows // 2, start_day=1)

    progress("Calling the gateway", 0, None)
    with local_gateway(models) as gateway, gateway_at(gateway.address, Settings()) as answer:
        tables = [_floors(answer, tomorrow[auction], auction) for auction in Auction]
    progress("Replaying the next day", 0, None)
    evaluation = evaluate(trained[Auction.SECOND], tomorrow[Auction.SECOND], settings)
    write_page(report, report_on(evaluation))
    verdict, earnings = _earnings(evaluation)
    return Report("Demo", verdict, [*tables, earnings])


def _floors(answer: GetFloorsCall, log: pl.DataFrame, auction: Auction) -> Table:
    shown = log.filter(pl.col("header_bids").is_null()).head(SHOWN_IMPRESSIONS)
    risks: list[float | None] = [*RISKS, *([None] if auction is Auction.SECOND else [])]
    floors = [
        price_remotely(answer, shown, auction, risk, None)["recommended_floor"] for risk in risks
    ]
    described = shown.select("placement_id", "country", "device").rows()
    return Table(
        f"{auction.capitalize()}-price floors from the gateway, in USD CPM",
        ["Placement", "Country", "Device", *(f"Risk {r}" if r else "Most revenue" for r in risks)],
        [
            [*fields, *(f"{each[row]:.2f}" for each in floors)]
            for row, fields in enumerate(described)
        ],
        text_columns=3,
    )


def _earnings(evaluation: Evaluation) -> tuple[str, Table]:
    found = evaluation.revenue
    assert found and found.no_floor and found.best_single_floor and found.model  # It has true bids.
    earned = {
        "No floor": found.no_floor.value,
        f"Best single floor ({found.single_floor:.2f})": found.best_single_floor.value,
        "floorcast": found.model.value,
    }
    over_none, over_single, _ = (found.model.value / each - 1 for each in earned.values())
    verdict = (
        f"On a simulated second-price day, floorcast earned {over_none:+.1%} against no floor and "
        f"{over_single:+.1%} against the best single floor."
    )
    rows = [
        [name, cell(value), cell(value / found.no_floor.value - 1, "+.1%")]
        for name, value in earned.items()
    ]
    return verdict, Table("Second-price revenue on the next day", ["Floors", "CPM", "Gain"], rows)
