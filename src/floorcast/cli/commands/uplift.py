"""`floorcast uplift`."""

from contextlib import ExitStack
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

    from floorcast.analysis.brake.history import updated_history
    from floorcast.analysis.brake.rule import apply_brakes
    from floorcast.analysis.uplift.ad_server import with_ad_server
    from floorcast.analysis.uplift.experiment import opened_experiment
    from floorcast.analysis.uplift.result import is_experiment, measure_experiment
    from floorcast.analysis.uplift.unit_totals import named_arms
    from floorcast.ingest.skipped import Skipped
    from floorcast.logs.files import find_files, outcome_files
    from floorcast.model_store.pause import read_brakes
    from floorcast.reports.report import Report
    from floorcast.reports.uplift_report import describe_brakes, report_on_uplift
    from floorcast.settings import load_settings

    settings, skipped = load_settings(config), Skipped(tolerant=brake)
    brakes = read_brakes(models) if models else {}
    with progress_bar() as show, ExitStack() as stack:
        if models:
            cuts = {auction: state.since for auction, state in brakes.items() if state.since}
            experiment = updated_history(outcome_files(logs), models, settings, cuts, skipped, show)
            rate, arms = settings.uplift.false_alarm_rate, named_arms(settings)
            brakes = apply_brakes(experiment.usable(), models, brakes, rate, arms)
        else:
            files, added = find_files(logs), find_files(ad_server) if ad_server else []
            experiment = stack.enter_context(
                opened_experiment(files, settings, by or [], skipped, show, since)
            )
            if added:
                experiment = with_ad_server(experiment, added, settings, skipped)
        show("Comparing", skipped.rows_read, None)
        findings = [*describe_brakes(brakes), *experiment.held.lines()]
        document: dict[str, object] = {"arms": {}, "held_hours": experiment.held.as_json()}
        if brake and not is_experiment(experiment.totals):
            verdict = "No verdict: there are no rows of both control and another arm."
            page = Report("Uplift against control", verdict, [], findings)
        else:
            result = measure_experiment(experiment, settings)
            page = report_on_uplift(result, experiment.usable(), findings)
            document |= result.as_json()
    warn([*skipped.lines(), *(experiment.held.lines() if json else [])])
    if brake:
        document["brake"] = {k: {"paused": b.paused, "reason": b.reason} for k, b in brakes.items()}
    present(page, report, document if json else None)
