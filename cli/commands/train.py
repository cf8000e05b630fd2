"""`floorcast train`."""

from pathlib import Path
from typing import Annotated

import typer

from floorcast.cli.options import AuctionOption, ConfigOption, LogsArgument, SeedOption
from floorcast.cli.progress import progress_bar


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: floorcast train log.csv --auction second --out saved_models")(
        train
    )


def train(
    logs: LogsArgument,
    auction: AuctionOption,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The models folder.")],
    model: Annotated[
        str, typer.Option(metavar="NAME", help="The model, with any settings: ps:shape=2.")
    ] = "landscape",
    seed: SeedOption = 0,
    config: ConfigOption = None,
) -> None:
    """Learn a model from a log, and add it to the models folder as the next version."""
    from floorcast.auctions.reader import Skipped, read_log
    from floorcast.settings import load_settings

    settings, skipped = load_settings(config), Skipped()
    log = read_log(logs, settings, auction=auction, skipped=skipped)
    with progress_bar() as show:
        from floorcast.training.train import train

        trained = train(log, auction, out, settings, model, seed, show)
    for line in skipped.lines():
        typer.echo(line, err=True)
    typer.echo(f"Wrote {trained.model.folder}")
    for line in trained.summary():
        typer.echo(f"  {line}")
