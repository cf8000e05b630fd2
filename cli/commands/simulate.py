"""`floorcast simulate`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from floorcast.auctions.kind import Response
from floorcast.auctions.progress import counted
from floorcast.cli.options import AuctionOption, ConfigOption, SeedOption
from floorcast.cli.progress import progress_bar


def register(app: typer.Typer) -> None:
    example = "floorcast simulate --auction second --rows 400000 --out log.parquet"
    app.command(epilog=f"Example: {example}")(simulate)


def _finite(number: float | None) -> float | None:
    if number is not None and math.isnan(number):
        raise typer.BadParameter("must be a number")
    return number


def _number(low: float, high: float, about: str) -> object:
    return typer.Option(min=low, max=high, callback=_finite, help=about)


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
        Response, typer.Option(help="How first-price bidders react to a floor.")
    ] = Response.NONE,
    random_share: Annotated[float, _number(0, 1, "The share of random floors.")] = 0.2,
    static_floor: Annotated[
        float | None, _number(0, 1e6, "One floor for all rows but the random share.")
    ] = None,
    soft_floor: Annotated[float | None, _number(0, 1e6, "A second-price soft floor.")] = None,
    price_level: Annotated[float, _number(0.001, 1000, "Multiplies every bid.")] = 1,
    config: ConfigOption = None,
) -> None:
    """Write the log of a simulated market, with its true bids. The seed fixes the market."""
    from floorcast.auctions.market import Market
    from floorcast.auctions.simulator import USUAL_HABIT, FloorHabit, simulate_chunks
    from floorcast.auctions.writer import write_table
    from floorcast.settings import load_settings

    load_settings(config)
    header_share = USUAL_HABIT.header_share if static_floor is None else 0
    habit = FloorHabit(random_share, header_share, static_floor, soft_floor)
    market = Market(seed, hidden_spread, response)
    with progress_bar() as show:
        chunks = simulate_chunks(market, auction, rows, day, days, habit, price_level)
        write_table(counted(chunks, show, "Simulating", rows), out)
    typer.echo(f"Wrote {rows:,} simulated {auction}-price impressions to {out}")
