"""`floorcast demo`."""

from pathlib import Path
from typing import Annotated

import typer

from floorcast.cli.app import app
from floorcast.cli.options import ConfigOption, SeedOption
from floorcast.cli.output import present
from floorcast.cli.progress import progress_bar


@app.command(epilog="Example: floorcast demo")
def demo(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where to leave the models and the report.")
    ] = Path("floorcast-demo"),
    rows: Annotated[
        int, typer.Option(min=1000, max=5_000_000, help="Impressions in each training log.")
    ] = 200_000,
    seed: SeedOption = 1,
    config: ConfigOption = None,
) -> None:
    """Simulate a market, train both auctions' models, serve them and show what they earn."""
    from floorcast.settings import load_settings

    settings = load_settings(config)
    with progress_bar() as show:
        from floorcast.workflows.demo import MODELS, PAGE, run_demo

        result = run_demo(out, rows, seed, settings, show)
    present(result)
    typer.echo(f"\nThe report is {out / PAGE}")
    typer.echo(f"To serve these models: floorcast serve --models {out / MODELS}")
