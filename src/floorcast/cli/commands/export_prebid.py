"""`floorcast export prebid`, and the page's script."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from floorcast.auction import Auction
from floorcast.cli.commands.export import EXAMPLE, OptionalModels, group
from floorcast.cli.options import (
    AuctionOption,
    ConfigOption,
    LogsArgument,
    ReportOption,
    RiskOption,
)
from floorcast.cli.output import present, warn
from floorcast.cli.progress import progress_bar


@group.command(epilog=EXAMPLE)
def prebid(
    logs: LogsArgument,
    auction: AuctionOption = Auction.FIRST,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.json", help="The floors file. Without it, this is a preview."),
    ] = None,
    models: OptionalModels = None,
    risk: RiskOption = None,
    host: Annotated[
        Literal["js", "server"],
        typer.Option("--for", help="What applies the floors: Prebid.js or Prebid Server."),
    ] = "js",
    current: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.json", help="Your floors file, for control. By default, the log's floors."
        ),
    ] = None,
    bidders: Annotated[
        bool, typer.Option("--bidders", help="A floor for each bidder, in first price.")
    ] = False,
    report: ReportOption = None,
    config: ConfigOption = None,
) -> None:
    """Show what a model's floors would change, and write them as a Prebid floors file."""
    from floorcast.export.prebid.lookups import Host
    from floorcast.export.prebid.run import export_prebid
    from floorcast.reports.prebid_report import prebid_report
    from floorcast.settings import load_settings

    settings = load_settings(config)
    warn(settings.policy.overrides(risk, None))
    with progress_bar() as show:
        exported = export_prebid(
            logs,
            settings,
            auction,
            models,
            risk,
            out,
            show,
            host=Host(host),
            current_file=current,
            by_bidder=bidders,
        )
    warn([f"Wrote {out}" if out else "This is a preview. Give --out to write the floors file."])
    present(prebid_report(exported, settings.currency), report)


@group.command(epilog="Example: floorcast export prebid-script --out floorcast.js")
def prebid_script(
    out: Annotated[Path, typer.Option(metavar="FILE.js", help="Where to write it.")],
) -> None:
    """Write the script with which a page reports its Prebid.js auctions."""
    from importlib.resources import files

    from floorcast.logs.writer import writing

    with writing(out) as stream:
        stream.write((files("floorcast.export.prebid") / "templates/floorcast.js").read_bytes())
    typer.echo(f"Wrote {out}. Load it on each page, and call floorcast.report(pbjs, URL).")
