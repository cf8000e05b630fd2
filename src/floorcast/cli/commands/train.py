"""`floorcast train`."""

from pathlib import Path
from typing import Annotated

import typer

from floorcast.cli.app import app
from floorcast.cli.options import AuctionOption, ConfigOption, LogsArgument, SeedOption
from floorcast.cli.output import warn
from floorcast.cli.progress import progress_bar


@app.command(epilog="Example: floorcast train log.csv --auction second --out saved_models")
def train(
    logs: LogsArgument,
    auction: AuctionOption,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The models folder.")],
    model: Annotated[
        str, typer.Option(metavar="NAME", help="The model, with any settings: ps:shape=2.")
    ] = "landscape",
    seed: SeedOption = 0,
    warm_start: Annotated[
        bool, typer.Option("--warm-start", help="Start from the model that is live in --out.")
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Learn a model from a log, and add it to the models folder as the next version.

    After a kill, the same command resumes. With TF_CONFIG set, it is one of several workers.
    """
    from floorcast.ingest.logs import read_log
    from floorcast.ingest.skipped import Skipped
    from floorcast.logs.chunks import share_of
    from floorcast.logs.files import find_files
    from floorcast.settings import load_settings

    settings, skipped = load_settings(config), Skipped()
    files = find_files(logs)
    with progress_bar() as show:
        from floorcast.training.distributed.cluster import joined_workers
        from floorcast.training.train import TrainingRun

        with joined_workers() as workers:
            log = read_log(
                files, settings, auction=auction, skipped=skipped, progress=show, singly=True
            )
            log = share_of(log, workers.index, workers.size)
            run = TrainingRun(auction, out, settings, model, seed, show, warm_start, workers)
            if not workers.is_chief:
                run.follow(log)
                return
            trained = run.lead(log)
    warn(skipped.lines())
    typer.echo(f"Wrote {trained.model.folder}")
    for line in trained.summary():
        typer.echo(f"  {line}")
