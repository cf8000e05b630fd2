"""`floorcast export prebid`."""

from pathlib import Path
from typing import Annotated

import typer

from floorcast.cli.commands.export import EXAMPLE, group
from floorcast.cli.options import AuctionOption, ConfigOption, LogsArgument, RiskOption
from floorcast.cli.output import warn
from floorcast.cli.progress import progress_bar


@group.command(epilog=EXAMPLE)
def prebid(
    logs: LogsArgument,
    auction: AuctionOption,
    out: Annotated[Path, typer.Option(metavar="FILE.json", help="The floors file.")],
    models: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The models folder. Without it, the floors only explore."),
    ] = None,
    risk: RiskOption = None,
    config: ConfigOption = None,
) -> None:
    """Condense a model and recent traffic into a Prebid floors file."""
    from floorcast.integrations.prebid.export import export_prebid
    from floorcast.settings import load_settings

    settings = load_settings(config)
    warn(settings.policy.overrides(risk, None))
    with progress_bar() as show:
        exported = export_prebid(logs, settings, auction, models, risk, out, show)
    typer.echo("\n".join(exported.lines()))
