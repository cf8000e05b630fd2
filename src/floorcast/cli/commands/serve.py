"""`floorcast serve`."""

from pathlib import Path
from typing import Annotated

import typer

from floorcast.cli.app import app
from floorcast.cli.options import ConfigOption, ModelsOption


@app.command(epilog="Example: floorcast serve --models saved_models --port 50051")
def serve(
    models: ModelsOption,
    port: Annotated[
        int | None, typer.Option(metavar="N", help="50051 by default; 0 picks a free one.")
    ] = None,
    host: Annotated[
        str | None, typer.Option(metavar="H", help="127.0.0.1 by default; 0.0.0.0 is everywhere.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="By default, one for each CPU that it may use.")
    ] = None,
    metrics_port: Annotated[
        int | None, typer.Option(metavar="N", help="For metrics and probes. A free one by default.")
    ] = None,
    log_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Log reported outcomes here, for training.")
    ] = None,
    tf_serving: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="TF Serving's HOST:PORT or unix:PATH.")
    ] = None,
    transport: Annotated[
        str | None, typer.Option(metavar="NAME", help="direct by default; grpcio is slower.")
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Serve floors over gRPC. New models and changed settings apply without a restart."""
    from floorcast.server.process.supervisor import run_gateway

    options = {
        "port": port,
        "host": host,
        "workers": workers,
        "metrics_port": metrics_port,
        "log_dir": log_dir,
        "tf_serving": tf_serving,
        "transport": transport,
    }
    run_gateway(models, config, {key: value for key, value in options.items() if value is not None})
