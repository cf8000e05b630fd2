import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

BUILD = Path(__file__).parents[1] / "build"
NODE = 26


def missing(reason):
    """A contributor may have no Node. CI must, or the checks of the real Prebid.js would vanish."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def installed(sources):
    """A copy of a folder with a package.json, and its packages. It is kept between runs."""
    if not shutil.which("npm"):
        missing("needs npm")
    version = subprocess.run(["node", "--version"], capture_output=True, text=True).stdout
    if int(version[1:].partition(".")[0]) < NODE:
        missing(f"needs Node {NODE}")
    pins = hashlib.sha256((sources / "package.json").read_bytes()).hexdigest()[:8]
    folder = BUILD / f"{sources.name}-{pins}"
    shutil.copytree(sources, folder, dirs_exist_ok=True)
    if not (folder / "installed").exists():
        quietly = ["--ignore-scripts", "--no-package-lock", "--no-audit", "--no-fund"]
        if subprocess.run(["npm", "install", *quietly], cwd=folder).returncode:
            pytest.fail(f"npm could not install the packages of {sources}")
        (folder / "installed").touch()
    return folder
