"""`floorcast rollback`."""

from typing import Annotated

import typer

from floorcast.cli.app import app
from floorcast.cli.options import AuctionOption, ConfigOption, ModelsOption


@app.command(epilog="Example: floorcast rollback --auction first --models saved_models")
def rollback(
    auction: AuctionOption,
    models: ModelsOption,
    to: Annotated[
        int | None,
        typer.Option(metavar="VERSION", min=1, help="By default, the one before the live model."),
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Go back to an earlier model, and end the brake's pause. Gateways need no restart."""
    from floorcast.settings import load_settings
    from floorcast.workflows.rollback import roll_back

    done = roll_back(models, auction, load_settings(config), to)
    typer.echo(f"Rolled back from version {done.replaced} to version {done.restored}.")
    typer.echo(f"Gateways will serve its copy, {done.copy}, unless their settings pin a version.")
    if done.brake.paused:
        typer.echo(f"The pause has ended. The model was paused because {done.brake.reason}.")
