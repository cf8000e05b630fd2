"""The whole product on a simulated market: learn, serve, call, and count the money."""

from pathlib import Path

import numpy as np
import polars as pl

from floorcast.auction import Auction, revenue
from floorcast.evaluation.results import Evaluation
from floorcast.pricing.bidder_table import price_bidders
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import price_table
from floorcast.progress import Progress, labelled
from floorcast.reports.model_report import report_on
from floorcast.reports.page import write_page
from floorcast.reports.report import Report
from floorcast.reports.table import Table, cell
from floorcast.scratch import scratch_folder
from floorcast.server.local import local_gateway
from floorcast.settings import Settings
from floorcast.simulation.market import Market
from floorcast.simulation.responses import BidderResponse
from floorcast.simulation.simulator import LoggingPolicy, run_auctions, simulate
from floorcast.training.train import train
from floorcast.workflows.demo_weeks import trap_and_way_out
from floorcast.workflows.evaluate import evaluate
from floorcast.workflows.remote import GetFloorsCall, gateway_at, price_remotely

RISKS = (0.1, 0.3, 0.5)
SHOWN_IMPRESSIONS = 4
FEWEST_IN_A_WEEK = 7000
MODELS, PAGE = "models", "report.html"


def run_demo(folder: Path, rows: int, seed: int, settings: Settings, progress: Progress) -> Report:
    """Train on one simulated day and judge on the next. MODELS and PAGE stay in `folder`."""
    market, models = Market(seed, response=BidderResponse.VARIED), folder / MODELS
    trained, tomorrow = {}, {}
    for auction in Auction:
        logging = LoggingPolicy(header_share=1, bids=auction is Auction.FIRST)
        log = simulate(market, auction, rows, logging_policy=logging)
        show = labelled(progress, f"{auction.capitalize()} price")
        trained[auction] = train([log], auction, models, settings, seed=seed, progress=show).model
        tomorrow[auction] = simulate(market, auction, rows // 2, 1, logging_policy=logging)

    progress("Calling the gateway", 0, None)
    with local_gateway(models) as gateway, gateway_at(gateway.address, Settings()) as answer:
        tables = [_floors(answer, tomorrow[auction], auction) for auction in Auction]
    progress("Replaying the next day", 0, None)
    first, second = (evaluate(trained[each], tomorrow[each], settings) for each in Auction)
    write_page(folder / PAGE, report_on(first))
    first_finding, earnings = _first_price(market, Pricer(settings, trained), rows // 2)
    finding, second_earnings = _second_price(second)
    with scratch_folder(settings.train.scratch_dir) as scratch:
        show = labelled(progress, "Learning bidders")
        verdict, lasting = trap_and_way_out(scratch, max(rows // 2, FEWEST_IN_A_WEEK), seed, show)
    parts = [lasting, earnings, *tables, second_earnings]
    return Report("Demo", verdict, parts, [first_finding, finding])


def _first_price(market: Market, pricer: Pricer, rows: int) -> tuple[str, Table]:
    """The same auctions are run under each kind of floor, and the bidders respond to each."""
    rng = np.random.default_rng([market.seed, 2])
    traffic = market.traffic(rng, rows, start_day=1)
    bids, header_bid = market.bids(rng, traffic), traffic.best_header_bid
    static = np.maximum(market.usual_floors[traffic.placement], header_bid)
    log = traffic.impressions.with_columns(current_floor=static)
    kinds = {
        "The publisher's static floors": static,
        "One learned floor": price_table(pricer, log, Auction.FIRST)[
            "recommended_floor"
        ].to_numpy(),
        "A floor for each bidder": price_bidders(pricer, log, market.bidders.names).floors,
    }
    earned, fills = [], []
    for floors in kinds.values():
        day = run_auctions(np.random.default_rng(0), market, Auction.FIRST, bids, floors)
        earned.append(revenue(day["sold"], day["price"], header_bid).mean())
        fills.append(day["sold"].to_numpy().mean())
    gains = np.divide(earned, earned[0]) - 1
    verdict = (
        f"Where first-price bidders have no memory, one learned floor earned {gains[1]:+.1%} "
        f"against the publisher's static floors, and a floor for each bidder {gains[2]:+.1%}."
    )
    cells = [
        [name, cell(fill, ".1%"), cell(value), cell(gain, "+.1%")]
        for name, fill, value, gain in zip(kinds, fills, earned, gains, strict=True)
    ]
    return verdict, Table(
        "First-price revenue on the next day", ["Floors", "Fill", "CPM", "Gain"], cells
    )


def _floors(answer: GetFloorsCall, log: pl.DataFrame, auction: Auction) -> Table:
    shown = log.filter(pl.col("header_bids").is_null()).head(SHOWN_IMPRESSIONS)
    risks: list[float | None] = [*RISKS, None]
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


def _second_price(evaluation: Evaluation) -> tuple[str, Table]:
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
