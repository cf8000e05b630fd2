"""`floorcast export`."""

from pathlib import Path
from typing import Annotated

import typer

from floorcast.cli.app import app

EXAMPLE = (
    "Example: floorcast export prebid log.parquet "
    "--models saved_models --current my-floors.json --out floors.json"
)

OptionalModels = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The models folder. Without it, the floors only explore."),
]

group = typer.Typer(no_args_is_help=True)
app.add_typer(
    group, name="export", help="Write floors in an ad platform's own format.", epilog=EXAMPLE
)
