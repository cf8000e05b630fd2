"""`floorcast export`."""

import typer

from floorcast.cli.app import app

EXAMPLE = (
    "Example: floorcast export prebid log.parquet --auction first "
    "--models saved_models --risk 0.2 --out floors.json"
)

group = typer.Typer(no_args_is_help=True)
app.add_typer(
    group, name="export", help="Write floors in an ad platform's own format.", epilog=EXAMPLE
)
