"""`floorcast import`."""

from pathlib import Path
from typing import Annotated

import typer

from floorcast.cli.app import app
from floorcast.cli.options import ConfigOption
from floorcast.cli.progress import progress_bar

Files = Annotated[list[Path], typer.Argument(metavar="FILE...", help="Files, folders or globs.")]
Out = Annotated[Path, typer.Option(metavar="LOG", help="A .csv, .csv.gz, .parquet or .jsonl.")]

EXAMPLE = "Example: floorcast import gam transfer/ --config floorcast.toml --out log.parquet"

group = typer.Typer(no_args_is_help=True)
app.add_typer(group, name="import", help="Turn an ad platform's files into a log.", epilog=EXAMPLE)


@group.command(epilog=EXAMPLE)
def gam(files: Files, out: Out, config: ConfigOption = None) -> None:
    """Turn Google Ad Manager Data Transfer files into a log of the exchange's auctions."""
    from floorcast.ingest.gam.data_transfer import import_gam
    from floorcast.settings import load_settings

    with progress_bar() as show:
        imported = import_gam(files, load_settings(config), out, show)
    typer.echo("\n".join(imported.lines()))


@group.command(
    "gam-report", epilog="Example: floorcast import gam-report may.csv --floor 0.5 --out log.csv"
)
def gam_report(
    files: Files,
    out: Out,
    floor: Annotated[
        float | None,
        typer.Option(min=0, metavar="CPM", help="The floor, where the report does not give it."),
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Turn Ad Manager's report downloads into a log of fill and mean prices."""
    from floorcast.ingest.gam.report import import_gam_report
    from floorcast.settings import load_settings

    with progress_bar() as show:
        imported = import_gam_report(files, load_settings(config), out, show, floor)
    typer.echo("\n".join(imported.lines()))


@group.command(epilog="Example: floorcast import bids bids.csv --out log.parquet")
def bids(
    tables: Annotated[
        list[Path], typer.Argument(metavar="TABLE...", help="Files, folders or globs.")
    ],
    out: Out,
    config: ConfigOption = None,
) -> None:
    """Turn a table with a row for each bidder asked into a log with a row for each auction."""
    from floorcast.ingest.bids.table import import_bids
    from floorcast.settings import load_settings

    with progress_bar() as show:
        imported = import_bids(tables, load_settings(config), out, show)
    typer.echo("\n".join(imported.lines()))
