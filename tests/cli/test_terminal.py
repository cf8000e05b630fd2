"""What a command does on a terminal, and when it is interrupted."""

import os
import pty
import signal
import subprocess
from contextlib import suppress

import pytest

from tests.commands import FLOORCAST, floorcast
from tests.gateway import eventually

SIMULATE = ["simulate", "--auction", "first", "--rows"]


def test_progress_shows_on_a_terminal_and_not_in_a_pipe(tmp_path):
    arguments = [*SIMULATE, "1000", "--out", tmp_path / "log.csv"]
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen([FLOORCAST, *arguments], stderr=terminal, env=environment):
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # The terminal closes with the command.
            while part := os.read(screen, 4096):
                shown += part
    os.close(screen)
    assert b"Simulating" in shown and b"1,000" in shown
    assert floorcast(*arguments).stderr == ""


def interrupt(arguments, is_under_way, number=signal.SIGINT, **options):
    with subprocess.Popen([FLOORCAST, *arguments], stderr=subprocess.PIPE, **options) as process:
        eventually(is_under_way)
        process.send_signal(number)
        assert process.communicate()[1] == b""
    assert process.returncode == 128 + number


@pytest.mark.parametrize(
    ("name", "number"),
    [("log.csv", signal.SIGINT), ("log.parquet", signal.SIGINT), ("log.csv.gz", signal.SIGTERM)],
)
def test_an_interrupted_file_leaves_the_old_one(tmp_path, name, number):
    (out := tmp_path / name).write_text("old")
    interrupt([*SIMULATE, "500000000", "--out", out], lambda: any(tmp_path.glob(".draft*")), number)
    assert list(tmp_path.iterdir()) == [out] and out.read_text() == "old"


def test_an_interrupted_score_leaves_no_file(tmp_path):
    (log := tmp_path / "log.csv").write_text("country\n" + "us\n" * 20_000_000)
    arguments = ["score", log, "--auction", "first", "--models", tmp_path]
    interrupt([*arguments, "--out", tmp_path / "out.csv"], lambda: any(tmp_path.glob(".draft*")))
    assert list(tmp_path.iterdir()) == [log]


def test_an_interrupted_export_of_a_model_leaves_no_version_and_no_scratch(tmp_path):
    log, models, scratch = tmp_path / "log.csv", tmp_path / "models", tmp_path / "scratch"
    floorcast(*SIMULATE, 1000, "--out", log)
    scratch.mkdir()
    (config := tmp_path / "floorcast.toml").write_text(f"train.scratch_dir = '{scratch}'")
    arguments = ["train", log, "--auction", "first", "--out", models, "--config", config]
    interrupt(arguments, lambda: any(models.glob(".draft*")))
    left = [path for path in models.iterdir() if not path.name.startswith(".checkpoint")]
    assert not left and not any(scratch.iterdir())
