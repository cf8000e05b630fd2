"""Installs floorcast as users do, with nothing pinned, and runs the demo outside the checkout.

See `make test-installs`. The git URL gives the last commit, and the archives the working tree.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCES = {
    "wheel": lambda folder: next(folder.glob("*.whl")),
    "source archive": lambda _: next((ROOT / "build/wheel").glob("*.tar.gz")),
    "git URL": lambda _: f"git+{ROOT.as_uri()}",
}


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("source", SOURCES)
def test_the_demo_runs(source, tmp_path):
    def run(*command, **options):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        return done

    run(sys.executable, "-m", "venv", "environment")
    programs = tmp_path / "environment/bin"
    if source == "wheel":
        run(programs / "pip", "wheel", "--no-deps", SOURCES["source archive"](tmp_path))
    run(programs / "pip", "install", SOURCES[source](tmp_path))
    done = run(programs / "floorcast", "demo", env={})
    assert "floorcast earned +" in done.stdout and done.stderr == ""
    assert "<svg" in (tmp_path / "floorcast-demo/report.html").read_text()
    shutil.rmtree(programs.parent)  # It is over 2 GB.
