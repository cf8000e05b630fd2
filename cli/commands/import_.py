"""`floorcast import`."""

from pathlib import Path
from typing import Annotated

import typer

from floorcast.cli.options import ConfigOption
from floorcast.cli.progress import progress_bar

Files = Annotated[list[Path], typer.Argument(metavar="FILE...", help="Files, folders or globs.")]
Out = Annotated[Path, typer.Option(metavar="LOG", help="A .csv, .csv.gz, .parquet or .jsonl.")]


def register(app: typer.Typer) -> None:
    gam_example = (
        "Example: floorcast import gam transfer/ --config floorcast.toml --out log.parquet"
    )
    prebid_example = "Example: floorcast import prebid events.jsonl --out log.parquet"
    group = typer.Typer(no_args_is_help=True)
    group.command(epilog=gam_example)(gam)
    group.command(epilog=prebid_example)(prebid)
    about = "Turn an ad platform's files into a log."
    app.add_typer(group, name="import", help=about, epilog=gam_example)


def gam(files: Files, out: Out, config: ConfigOption = None) -> None:
    """Turn Google Ad Manager Data Transfer files into a log of the exchange's auctions."""
    from floorcast.integrations.gam import import_gam
    from floorcast.settings import load_settings

    with progress_bar() as show:
        imported = import_gam(files, load_settings(config), out, show)
    typer.echo("\n".join(imported.lines()))


def prebid(files: Files, out: Out, config: ConfigOption = None) -> None:
    """Turn Prebid.js auctionEnd events, as JSON Lines, into a log of the header auctions."""
    from floorcast.integrations.prebid_events import import_prebid
    from floorcast.settings import load_settings

    with progress_bar() as show:
        imported = import_prebid(files, load_settings(config), out, show)
    typer.echo("\n".join(imported.lines()))
