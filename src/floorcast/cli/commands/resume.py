"""`floorcast resume`."""

from typing import Annotated

import typer

from floorcast.auction import Auction
from floorcast.cli.app import app
from floorcast.cli.options import ConfigOption, ModelsOption


@app.command(epilog="Example: floorcast resume --models saved_models")
def resume(
    models: ModelsOption,
    auction: Annotated[Auction | None, typer.Option(help="Resume this kind alone.")] = None,
    config: ConfigOption = None,
) -> None:
    """Let the model that the brake paused set floors again. To replace it, use `rollback`."""
    from floorcast.model_store import pause
    from floorcast.settings import load_settings

    load_settings(config)
    for kind, brake in pause.read_brakes(models).items():
        if auction not in (None, kind):
            continue
        if brake.paused:
            pause.resume(models, kind)
            typer.echo(f"Resumed the {kind}-price model. It was paused because {brake.reason}.")
        elif brake.sites:
            pause.resume(models, kind)
            typer.echo(f"Resumed the {kind}-price model for {', '.join(map(str, brake.sites))}.")
        else:
            typer.echo(f"The {kind}-price model is not paused.")
