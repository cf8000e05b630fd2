"""`floorcast uplift`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from floorcast.cli.app import app
from floorcast.cli.options import ConfigOption, JsonOption, LogsArgument, ReportOption
from floorcast.cli.output import present, warn
from floorcast.cli.progress import progress_bar


@app.command(epilog="Example: floorcast uplift logs/ --report uplift.html")
def uplift(
    logs: LogsArgument,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Split by a column, or by day or hour. Repeatable."),
    ] = None,
    ad_server: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="Add the ad server's revenue to a log of header bids: an Ad Manager log, or a "
            "report by arm. Repeatable.",
        ),
    ] = None,
    since: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d", "%Y-%m-%dT%H:%M"],
            metavar="DATE",
            help="Leave out earlier rows, such as those before the model. In logs.time_zone.",
        ),
    ] = None,
    report: ReportOption = None,
    json: JsonOption = False,
    brake: Annotated[
        bool, typer.Option("--brake", help="Pause a model that is losing to control.")
    ] = False,
    models: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The models folder, for --brake.")
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Measure what the floors earned against control, in money."""
    if brake != (models is not None):
        raise typer.BadParameter("--brake and --models go together")
    if brake and (by or ad_server or since):
        raise typer.BadParameter(
            "--brake keeps only totals, so it takes no --by, --ad-server or --since"
        )

    from floorcast.ingest.skipped import Skipped
    from floorcast.settings import load_settings

    settings, skipped = load_settings(config), Skipped(tolerant=brake)
    with progress_bar() as show:
        if models:
            from floorcast.workflows.brake import run_brake

            found = run_brake(logs, models, settings, skipped, show)
        else:
            from floorcast.workflows.uplift import run_uplift

            found = run_uplift(logs, by or [], ad_server or [], since, settings, skipped, show)
    warn([*skipped.lines(), *(found.warnings if json else [])])
    present(found.report, report, found.document if json else None)
