"""What commands print: results on standard output, and all else on standard error."""

from collections.abc import Iterable
from pathlib import Path

import typer

from floorcast.reports.report import Report


def warn(lines: Iterable[str]) -> None:
    for line in lines:
        typer.echo(line, err=True)


def warn_of_skipped_model(fault: Exception) -> None:
    warn([f"Skipped {fault}"])


def present(report: Report, page: Path | None = None, json: object = None) -> None:
    """Write the page if there is one. Then print `json`, or the report if that is None."""
    # Each of these takes a while to load.
    if page:
        from floorcast.reports.page import write_page

        write_page(page, report)
        warn([f"Wrote {page}"])
    if json is None:
        from floorcast.cli.tables import print_report

        print_report(report)
    else:
        import msgspec

        typer.echo(msgspec.json.format(msgspec.json.encode(json)))
