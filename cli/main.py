"""The `floorcast` command."""

import atexit
import gc
import importlib
import os
import pkgutil
import signal
import sys
from typing import Annotated

import typer

from floorcast.cli import commands
from floorcast.errors import FloorcastError


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"floorcast {version('floorcast')}")
        raise typer.Exit


def _overall_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Floor prices for first- and second-price ad auctions.",
        epilog="Example: floorcast demo",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.callback()(_overall_options)
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def main() -> None:
    # Unwinding on SIGTERM, as on Ctrl-C, removes whatever was half written.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # A last collection would spend up to a second on memory that is about to be freed anyway.
    atexit.register(gc.freeze)
    # No model uses Keras. This keeps TensorFlow from loading it, which is a quarter of its start.
    os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
    try:
        build_app()()
    except FloorcastError as error:
        sys.exit(f"floorcast: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"floorcast: {place}{error.strerror or error}")
