"""`floorcast retrain`."""

from contextlib import ExitStack
from typing import Annotated

import typer

from floorcast.auction import Auction
from floorcast.cli.app import app
from floorcast.cli.options import ConfigOption, LogsArgument, ModelsOption, SeedOption
from floorcast.cli.output import warn
from floorcast.cli.progress import progress_bar


@app.command(epilog="Example: floorcast retrain logs/ --auction first --models saved_models")
def retrain(
    logs: LogsArgument,
    auctions: Annotated[
        list[Auction], typer.Option("--auction", help="The kind of auction. Repeat it for both.")
    ],
    models: ModelsOption,
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="By default the live model's, with its settings."),
    ] = None,
    seed: SeedOption = 0,
    config: ConfigOption = None,
) -> None:
    """Train on recent outcomes, publish the model if it is no worse than the live one, prune."""
    from floorcast.ingest.skipped import Skipped
    from floorcast.logs.files import outcome_files
    from floorcast.settings import load_settings

    settings = load_settings(config)
    from floorcast.workflows.retrain.pruning import prune_logs
    from floorcast.workflows.retrain.recent_rows import recent_rows
    from floorcast.workflows.retrain.run import retrain

    files, skipped = outcome_files(logs), Skipped()
    with ExitStack() as stack:
        with progress_bar() as show:
            log = stack.enter_context(recent_rows(files, settings, skipped, show))
        for auction in dict.fromkeys(auctions):
            with progress_bar() as show:
                result = retrain(log, auction, models, settings, model, seed, show)
            typer.echo("\n".join(result.lines()))
        for line in log.lines():
            typer.echo(line)
    warn(skipped.lines())
    if pruned := prune_logs(files, settings):
        days = settings.retrain.keep_log_days
        typer.echo(f"Removed {len(pruned):,} outcome logs that were over {days} days old.")
