"""Arguments that several commands share. Commands import all else inside their function."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from floorcast.auction import Auction


def _check_risk(risk: float | None) -> float | None:
    if risk is not None and not 0 < risk < 1:
        raise typer.BadParameter("must be between 0 and 1, such as 0.2")
    return risk


def _check_report(path: Path | None) -> Path | None:
    # `--report *.csv` would otherwise put the page in place of the first log.
    if path is not None and path.suffix.lower() not in (".html", ".htm"):
        raise typer.BadParameter(f"must end in .html, and {path} does not")
    return path


LogsArgument = Annotated[
    list[Path], typer.Argument(metavar="LOG...", help="Log files, folders or globs.")
]
AuctionOption = Annotated[Auction, typer.Option("--auction", help="The kind of auction.")]
ConfigOption = Annotated[
    Path | None, typer.Option("--config", metavar="FILE.toml", help="The settings file.")
]
ModelsOption = Annotated[Path, typer.Option("--models", metavar="DIR", help="The models folder.")]
RiskOption = Annotated[
    float | None,
    typer.Option("--risk", callback=_check_risk, help="The highest failure rate to accept."),
]
ObjectiveOption = Annotated[
    Literal["risk", "revenue"] | None,
    typer.Option("--objective", help="By default risk if there is a --risk, and else revenue."),
]
SeedOption = Annotated[
    int, typer.Option("--seed", min=0, max=2**31 - 1, help="The same seed gives the same result.")
]
ReportOption = Annotated[
    Path | None,
    typer.Option(
        "--report", metavar="FILE.html", callback=_check_report, help="Write an HTML report."
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")]
