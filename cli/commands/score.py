"""`floorcast score`."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from floorcast.cli.options import AuctionOption, ConfigOption, ObjectiveOption, RiskOption
from floorcast.cli.progress import progress_bar
from floorcast.errors import FloorcastError


def register(app: typer.Typer) -> None:
    example = (
        "floorcast score next.csv --auction first --models saved_models --risk 0.2 --out f.csv"
    )
    app.command(epilog=f"Example: {example}")(score)


def score(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The impressions to price.")],
    auction: AuctionOption,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .csv.gz, .parquet or .jsonl.")],
    models: Annotated[Path | None, typer.Option(metavar="DIR", help="The models folder.")] = None,
    server: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="A running gateway to ask instead.")
    ] = None,
    risk: RiskOption = None,
    objective: ObjectiveOption = None,
    config: ConfigOption = None,
) -> None:
    """Write each row of a file with its floor, failure rate, expected revenue and reason."""
    if (models is None) == (server is None):
        raise FloorcastError("give either --models DIR or --server HOST:PORT")

    from floorcast.pricing.table import price_table
    from floorcast.settings import load_settings
    from floorcast.workflows import score as scoring

    settings = load_settings(config)
    with ExitStack() as stack:
        if models is not None:
            pricer = scoring.local_pricer(
                models, settings, auction, lambda fault: typer.echo(f"Skipped {fault}", err=True)
            )
            price = partial(price_table, pricer)
        else:
            from floorcast.workflows.remote import gateway_at, price_remotely

            price = partial(price_remotely, stack.enter_context(gateway_at(str(server), settings)))
        show = stack.enter_context(progress_bar())
        reasons = scoring.score(
            file,
            out,
            lambda rows: price(rows, auction, risk, objective),
            settings,
            lambda rows: show("Scoring", rows, None),
        )
    counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.most_common())
    typer.echo(f"Wrote {reasons.total():,} floors to {out}" + (f" ({counts})" if counts else ""))
    if advice := scoring.fallback_advice(reasons):
        typer.echo(advice, err=True)
