"""One module for each command. Each adds itself to `floorcast.cli.app`."""
