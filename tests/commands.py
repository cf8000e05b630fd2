"""Runs the installed command as a user would."""

import subprocess
import sys
from pathlib import Path

FLOORCAST = str(Path(sys.executable).with_name("floorcast"))


def floorcast(*arguments, status=0):
    done = subprocess.run([FLOORCAST, *map(str, arguments)], capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done
