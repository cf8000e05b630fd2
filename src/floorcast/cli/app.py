"""The application that each command adds itself to."""

from typing import Annotated

import typer

app = typer.Typer(
    help="Floor prices for first- and second-price ad auctions.",
    epilog="Example: floorcast demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"floorcast {version('floorcast')}")
        raise typer.Exit


@app.callback()
def _overall_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass
