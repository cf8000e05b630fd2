"""`floorcast proto`."""

import typer

from floorcast.cli.app import app


@app.command(epilog="Example: floorcast proto > floors.proto")
def proto() -> None:
    """Print the gateway's gRPC contract, from which a client in any language is made."""
    from importlib.resources import files

    typer.echo((files("floorcast.protos") / "floorcast/v1/floors.proto").read_bytes(), nl=False)
