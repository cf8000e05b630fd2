"""`floorcast explain`."""

from pathlib import Path
from typing import Annotated

import typer

from floorcast.cli.app import app
from floorcast.cli.options import (
    AuctionOption,
    ConfigOption,
    ModelsOption,
    ObjectiveOption,
    RiskOption,
)
from floorcast.cli.output import present, warn, warn_of_skipped_model
from floorcast.errors import FloorcastError


@app.command(
    epilog="Example: floorcast explain --auction second --models saved_models --set country=us"
)
def explain(
    auction: AuctionOption,
    models: ModelsOption,
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="A log.")] = None,
    row: Annotated[int, typer.Option(min=1, help="Which row of the file, from 1.")] = 1,
    fields: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="COLUMN=VALUE", help="A field, added to the row's own."),
    ] = None,
    risk: RiskOption = None,
    objective: ObjectiveOption = None,
    config: ConfigOption = None,
) -> None:
    """Show one impression's curves, the floor chosen and why."""
    from floorcast.ingest.reader import read_rows
    from floorcast.logs.schema import SCHEMA
    from floorcast.settings import load_settings
    from floorcast.workflows.explain import explain, row_of
    from floorcast.workflows.score import local_pricer

    settings = load_settings(config)
    warn(settings.policy.overrides(risk, objective))
    given = dict(field.partition("=")[::2] for field in fields or ())
    for unknown in given.keys() - SCHEMA.keys():
        raise FloorcastError(f"--set {unknown}: expected a log column, as in --set country=us")
    impression = read_rows([given], settings)
    if file:
        impression = row_of(file, row, settings).with_columns(
            impression.select(name for name in given if name in impression)
        )
    pricer = local_pricer(models, settings, auction, warn_of_skipped_model)
    present(explain(pricer, impression, auction, risk, objective))
