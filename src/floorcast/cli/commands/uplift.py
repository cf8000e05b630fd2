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
        bool, typer.Option("--brake", help="Pause a model that loses, or walk its floors back.")
    ] = False,
    models: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="The models folder: for --brake, or for the baseline that the brake has kept.",
        ),
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Measure what the floors earn in money: once bidders have settled, and at once."""
    if brake and not models:
        raise typer.BadParameter("--brake needs --models")
    if brake and (by or ad_server or since):
        raise typer.BadParameter(
            "--brake keeps only totals, so it takes no --by, --ad-server or --since"
        )

    from floorcast.ingest.skipped import Skipped
    from floorcast.settings import load_settings

    settings, skipped = load_settings(config), Skipped(tolerant=brake)
    with progress_bar() as show:
        if brake and models:
            from floorcast.workflows.brake import run_brake

            found = run_brake(logs, models, settings, skipped, show)
        else:
            from floorcast.workflows.uplift import run_uplift

            found = run_uplift(
                logs, by or [], ad_server or [], since, models, settings, skipped, show
            )
    warn([*skipped.lines(), *(found.warnings if json else [])])
    present(found.report, report, found.document if json else None)
