"""`floorcast retrain`."""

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
    from floorcast.ingest.incremental import kept_store
    from floorcast.ingest.skipped import Skipped
    from floorcast.logs.files import outcome_files
    from floorcast.settings import load_settings
    from floorcast.store.database import opened_database
    from floorcast.workflows.retrain.pruning import prune_logs
    from floorcast.workflows.retrain.window import Window

    settings, skipped = load_settings(config), Skipped()
    from floorcast.workflows.retrain.run import retrain

    # First, so that the store drops its copies of their rows in this same run.
    pruned = prune_logs(outcome_files(logs), settings)
    with opened_database(settings.train.scratch_dir) as database:
        days = settings.retrain.window_days
        with (
            progress_bar() as show,
            kept_store(database, logs, settings, skipped, days, show) as store,
        ):
            windows = {auction: Window(store, auction, settings.retrain) for auction in auctions}
            left_out = store.lines("learning")
        for auction, window in windows.items():
            with progress_bar() as show:
                result = retrain(window, auction, models, settings, model, seed, show)
            typer.echo("\n".join(result.lines()))
    for line in left_out:
        typer.echo(line)
    warn(skipped.lines())
    if pruned:
        days = settings.retrain.keep_log_days or 0
        typer.echo(f"Removed {len(pruned):,} outcome logs that were over {days} days old.")
