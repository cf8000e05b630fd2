"""`floorcast score`."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from floorcast.cli.app import app
from floorcast.cli.options import (
    AuctionOption,
    ConfigOption,
    ObjectiveOption,
    RiskOption,
)
from floorcast.cli.output import warn, warn_of_skipped_model
from floorcast.cli.progress import progress_bar
from floorcast.errors import FloorcastError


@app.command(
    epilog="Example: floorcast score next.csv --auction first --models saved_models "
    "--risk 0.2 --out f.csv"
)
def score(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A log, or OpenRTB bid requests, to price.")
    ],
    auction: AuctionOption,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .csv.gz, .parquet or .jsonl.")],
    models: Annotated[Path | None, typer.Option(metavar="DIR", help="The models folder.")] = None,
    server: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="A running gateway to ask instead.")
    ] = None,
    risk: RiskOption = None,
    objective: ObjectiveOption = None,
    write_back: Annotated[
        bool,
        typer.Option("--write-back", help="Write OpenRTB requests back with their floors set."),
    ] = False,
    bidders: Annotated[
        bool, typer.Option("--bidders", help="Add a floor for each bidder that the model knows.")
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Write each row of a file with its floor, failure rate, expected revenue and reason."""
    if (models is None) == (server is None):
        raise FloorcastError("give either --models DIR or --server HOST:PORT")

    from floorcast.ingest.bid_requests import holds_bid_requests
    from floorcast.ingest.skipped import Skipped
    from floorcast.logs.files import find_files
    from floorcast.pricing.bidder_table import price_table_by_bidder
    from floorcast.pricing.table import price_table
    from floorcast.settings import load_settings
    from floorcast.workflows import score as scoring

    settings = load_settings(config)
    warn(settings.policy.overrides(risk, objective))
    openrtb = holds_bid_requests(find_files([file])[0])
    if write_back and not openrtb:
        raise FloorcastError(f"{file}: --write-back needs OpenRTB bid requests")
    if bidders and (openrtb or server):
        raise FloorcastError("--bidders needs a log and --models")
    with ExitStack() as stack:
        if models is not None:
            pricer = scoring.local_pricer(models, settings, auction, warn_of_skipped_model)
            pricing = partial(price_table_by_bidder if bidders else price_table, pricer)
        else:
            from floorcast.workflows.remote import gateway_at, price_remotely

            answer = stack.enter_context(gateway_at(str(server), settings))
            pricing = partial(price_remotely, answer)
        price = partial(pricing, auction=auction, risk=risk, objective=objective)
        show, skipped = stack.enter_context(progress_bar()), Skipped()
        if openrtb:
            from floorcast.workflows.score_openrtb import score_openrtb

            reasons = score_openrtb(file, out, price, settings, write_back, show)
        else:
            reasons = scoring.score(file, out, price, settings, show, skipped)
        warn(skipped.lines())
    counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.most_common())
    typer.echo(f"Wrote {reasons.total():,} floors to {out}" + (f" ({counts})" if counts else ""))
    if advice := scoring.fallback_advice(reasons):
        warn([advice])
