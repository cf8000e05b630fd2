"""`floorcast simulate`."""

import math
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from floorcast.auction import Auction
from floorcast.cli.app import app
from floorcast.cli.options import AuctionOption, ConfigOption, SeedOption
from floorcast.cli.progress import progress_bar
from floorcast.progress import counted
from floorcast.simulation.responses import BidderKind, BidderResponse

# Learning bidders need some auctions each day, and a day's are held in memory.
FEWEST_A_DAY, MOST_A_DAY = 100, 2_000_000


def _finite(number: float | None) -> float | None:
    if number is not None and math.isnan(number):
        raise typer.BadParameter("must be a number")
    return number


def _number(low: float, high: float, about: str) -> object:
    return typer.Option(min=low, max=high, callback=_finite, help=about)


@app.command(epilog="Example: floorcast simulate --auction second --rows 400000 --out log.parquet")
def simulate(
    auction: AuctionOption,
    rows: Annotated[int, typer.Option(min=1, help="How many impressions.")],
    out: Annotated[Path, typer.Option(metavar="LOG", help="A .csv, .csv.gz, .parquet or .jsonl.")],
    seed: SeedOption = 0,
    day: Annotated[int, typer.Option(min=0, max=10_000, help="The market's first day.")] = 0,
    days: Annotated[float, _number(0.001, 1000, "How many days the log spans.")] = 1,
    hidden_spread: Annotated[
        float | None, _number(0, 3, "The log spread of the value that no field shows.")
    ] = None,
    response: Annotated[
        BidderResponse, typer.Option(help="How first-price bidders react to a floor.")
    ] = BidderResponse.NONE,
    random_share: Annotated[float, _number(0, 1, "The share of random floors.")] = 0.2,
    static_floor: Annotated[
        float | None, _number(0, 1e6, "One floor for all rows but the random share.")
    ] = None,
    soft_floor: Annotated[float | None, _number(0, 1e6, "A second-price soft floor.")] = None,
    price_level: Annotated[float, _number(0.001, 1000, "Multiplies every bid.")] = 1,
    bids: Annotated[
        bool, typer.Option("--bids", help="Log each bidder's floor and bid, and explore for each.")
    ] = False,
    kinds: Annotated[
        list[BidderKind] | None,
        typer.Option(
            "--kind", help="A learning market's bidder. Repeat it; by default one of each."
        ),
    ] = None,
    slow: Annotated[float, _number(0, 1, "The chance that a learner is slow.")] = 0.25,
    by_site: Annotated[
        float, _number(0, 1, "The chance that it learns by site, not by cell.")
    ] = 0.25,
    config: ConfigOption = None,
) -> None:
    """Write the log of a simulated market, with its true bids. The seed fixes the market."""
    from floorcast.logs.writer import write_table
    from floorcast.settings import load_settings
    from floorcast.simulation.learning.logs import logged_days
    from floorcast.simulation.learning.market import LearningMarket, MarketShape
    from floorcast.simulation.market import Market
    from floorcast.simulation.simulator import DEFAULT_LOGGING, LoggingPolicy, simulate_chunks

    load_settings(config)
    if learns := bool(kinds or response is BidderResponse.LEARNING):
        others = hidden_spread, static_floor, soft_floor
        if auction is not Auction.FIRST or price_level != 1 or others != (None, None, None):
            raise typer.BadParameter(
                "a learning market is first price, and takes no --hidden-spread, --static-floor, "
                "--soft-floor or --price-level"
            )
        if (
            days % 1
            or not FEWEST_A_DAY <= rows / days <= MOST_A_DAY
            or len(kinds or BidderKind) < 2
        ):
            raise typer.BadParameter(
                f"a learning market needs two bidders, whole --days, and from {FEWEST_A_DAY} to "
                f"{MOST_A_DAY:,} rows for each day"
            )
        shape = MarketShape(
            kinds or list(BidderKind), auctions=round(rows / days), slow=slow, by_site=by_site
        )
        chunks = logged_days(LearningMarket(seed, shape), day + int(days), random_share, bids)
        chunks = islice(chunks, day, None)
    else:
        header_share = DEFAULT_LOGGING.header_share if static_floor is None else 0
        logging_policy = LoggingPolicy(random_share, header_share, static_floor, soft_floor, bids)
        market = Market(seed, hidden_spread, response)
        chunks = simulate_chunks(market, auction, rows, day, days, logging_policy, price_level)
    with progress_bar() as show:
        write_table(counted(chunks, show, "Simulating", rows), out)
    # Weekdays are busier than weekends in a learning market.
    typer.echo(f"Wrote {'about ' * learns}{rows:,} simulated {auction}-price impressions to {out}")
