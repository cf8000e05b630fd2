"""The `floorcast` command."""

import atexit
import gc
import importlib
import os
import pkgutil
import signal
import sys

from floorcast.cli import commands
from floorcast.cli.app import app
from floorcast.errors import FloorcastError

for module in pkgutil.iter_modules(commands.__path__):
    importlib.import_module(f"{commands.__name__}.{module.name}")


def main() -> None:
    # Unwinding on SIGTERM, as on Ctrl-C, removes whatever was half written.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # A last collection would spend up to a second on memory that is about to be freed anyway.
    atexit.register(gc.freeze)
    # Events and bid requests make many small objects and no cycles. A gateway sets its own.
    gc.set_threshold(200_000)
    # No model uses Keras. This keeps TensorFlow from loading it, which is a quarter of its start.
    os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
    try:
        app()
    except FloorcastError as error:
        sys.exit(f"floorcast: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"floorcast: {place}{error.strerror or error}")
