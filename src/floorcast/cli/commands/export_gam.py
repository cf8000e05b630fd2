"""`floorcast export gam`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from floorcast.cli.commands.export import OptionalModels, group
from floorcast.cli.options import ConfigOption, LogsArgument, ReportOption, RiskOption
from floorcast.cli.output import present, warn
from floorcast.cli.progress import progress_bar


@group.command(
    epilog="Example: floorcast export gam log.parquet --models saved_models --out rules.csv"
)
def gam(
    logs: LogsArgument,
    out: Annotated[
        Path, typer.Option(metavar="FILE.csv", help="The sheet. The ladder is FILE.ladder.toml.")
    ],
    models: OptionalModels = None,
    risk: RiskOption = None,
    rules: Annotated[
        int, typer.Option(min=2, max=200, help="How many pricing rules the network has room for.")
    ] = 200,
    auction: Annotated[
        Literal["first"], typer.Option(help="Ad Manager's auction is first price.")
    ] = "first",
    report: ReportOption = None,
    config: ConfigOption = None,
) -> None:
    """Write a ladder of prices as settings, and a sheet of the pricing rules that enforce it."""
    from floorcast.export.gam.run import export_gam
    from floorcast.reports.gam_report import gam_report
    from floorcast.settings import load_settings

    settings = load_settings(config)
    warn(settings.policy.overrides(risk, None))
    with progress_bar() as show:
        exported = export_gam(logs, settings, models, risk, out, rules, show)
    present(gam_report(exported, settings.currency), report)
