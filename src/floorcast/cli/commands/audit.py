"""`floorcast audit`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from floorcast.auction import Auction
from floorcast.cli.app import app
from floorcast.cli.options import ConfigOption, JsonOption, ReportOption
from floorcast.cli.output import present, warn
from floorcast.cli.progress import progress_bar


@app.command(epilog="Example: floorcast audit bids.csv --report audit.html --out test.toml")
def audit(
    logs: Annotated[
        list[Path],
        typer.Argument(
            metavar="LOG...",
            help="Logs, bid tables or Ad Manager reports: files, folders or globs.",
        ),
    ],
    auction: Annotated[
        Auction, typer.Option(help="The kind of auction, for rows that name none.")
    ] = Auction.FIRST,
    days: Annotated[
        float | None, typer.Option(help="How many days the files cover, if their times do not say.")
    ] = None,
    floor: Annotated[
        float | None,
        typer.Option(min=0, metavar="CPM", help="The floor, where a report does not give it."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.toml", help="Write the settings of the test to run."),
    ] = None,
    explore_out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.toml", help="Write the settings for exploring, before the test."
        ),
    ] = None,
    report: ReportOption = None,
    json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show what the current floors turn away, and plan a test. It needs no model."""
    if days is not None and not 0 < days < math.inf:
        raise typer.BadParameter("must be above 0", param_hint="--days")
    _check_settings_path("--out", out, config)
    _check_settings_path("--explore-out", explore_out, config)
    if out and explore_out and out.resolve() == explore_out.resolve():
        raise typer.BadParameter("--out and --explore-out must be two files")

    from floorcast.analysis.audit.planning import Plan
    from floorcast.analysis.audit.run import audit_store
    from floorcast.analysis.audit.sources import as_logs
    from floorcast.atomic import replacing
    from floorcast.ingest.logs import temporary_store
    from floorcast.ingest.skipped import Skipped
    from floorcast.logs.files import find_files
    from floorcast.reports.audit_report import report_on_audit
    from floorcast.scratch import scratch_folder
    from floorcast.settings import load_settings

    settings, skipped = load_settings(config), Skipped()
    with progress_bar() as show, scratch_folder(settings.train.scratch_dir) as scratch:
        files, notes = as_logs(find_files(logs), settings, floor, scratch, show)
        with temporary_store(files, settings, skipped, show) as store:
            found = audit_store(store, settings, auction, days)
            skipped.notes += store.lines("revenue")
    warn([*notes, *skipped.lines()])
    for path, text in ((explore_out, Plan.learning_settings_file), (out, Plan.settings_file)):
        if path and found.plan:
            with replacing(path) as draft:
                draft.write_text(text(found.plan), encoding="utf-8")
            warn([f"Wrote {path}"])
        elif path:
            warn([f"Did not write {path}: there are too few sales to plan a test"])
    gaps = [note.removeprefix("Warning: ") for note in notes if note.startswith("Warning: ")]
    present(report_on_audit(found, gaps), report, found.as_json() if json else None)


def _check_settings_path(option: str, path: Path | None, config: Path | None) -> None:
    if path and path.suffix.lower() != ".toml":
        raise typer.BadParameter(f"must end in .toml, and {path} does not", param_hint=option)
    if path and config and path.resolve() == config.resolve():
        raise typer.BadParameter("would replace the --config file", param_hint=option)
