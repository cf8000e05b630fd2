import hashlib
import shutil
import subprocess
from pathlib import Path

import pytest

BUILD = Path(__file__).parents[1] / "build"


def installed(sources):
    """A copy of a folder with a package.json, and its packages. It is kept between runs."""
    if not shutil.which("npm"):
        pytest.skip("needs npm")
    version = subprocess.run(["node", "--version"], capture_output=True, text=True).stdout
    if int(version[1:].partition(".")[0]) < 20:
        pytest.skip("needs Node 20")
    pins = hashlib.sha256((sources / "package.json").read_bytes()).hexdigest()[:8]
    folder = BUILD / f"{sources.name}-{pins}"
    shutil.copytree(sources, folder, dirs_exist_ok=True)
    if not (folder / "installed").exists():
        quietly = ["--ignore-scripts", "--no-package-lock", "--no-audit", "--no-fund"]
        if subprocess.run(["npm", "install", *quietly], cwd=folder).returncode:
            pytest.skip(f"npm could not install the packages of {sources}")
        (folder / "installed").touch()
    return folder
