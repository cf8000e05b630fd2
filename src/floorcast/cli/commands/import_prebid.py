"""`floorcast import prebid`."""

import typer

from floorcast.cli.commands.import_ import Files, Out, group
from floorcast.cli.options import ConfigOption
from floorcast.cli.progress import progress_bar


@group.command(epilog="Example: floorcast import prebid events.jsonl --out log.parquet")
def prebid(files: Files, out: Out, config: ConfigOption = None) -> None:
    """Turn Prebid.js events, as JSON Lines, into a log of the header auctions."""
    from floorcast.ingest.prebid.events import import_prebid
    from floorcast.settings import load_settings

    with progress_bar() as show:
        imported = import_prebid(files, load_settings(config), out, show)
    typer.echo("\n".join(imported.lines()))
