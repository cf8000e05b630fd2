"""The manual's Node client, against a gateway that gets a new model and is then rolled back."""

import shutil
import subprocess
from pathlib import Path

from floorcast import protos
from floorcast.logs.reader import load_log
from floorcast.settings import Settings
from tests.commands import floorcast
from tests.docs.manual import ROOT, blocks
from tests.gateway import Gateway, eventually
from tests.npm import installed


def test_it_calls_and_reports_through_a_release_and_a_rollback(tmp_path):
    folder = installed(Path(__file__).with_name("node"))
    shutil.copy(Path(*protos.__path__, "floorcast/v1/floors.proto"), folder)
    (script,) = blocks(ROOT / "docs/api.md", "js")
    log, models, outcomes = tmp_path / "log.csv", tmp_path / "models", tmp_path / "outcomes"
    floorcast("simulate", "--auction", "second", "--rows", 3000, "--out", log)
    train = ["train", log, "--auction", "second", "--out", models]
    floorcast(*train)

    with Gateway(models, tmp_path, options=["--log-dir", outcomes]) as gateway:

        def version_served():
            command = ["node", "--eval", script.replace("localhost:50051", gateway.address)]
            return subprocess.check_output(command, cwd=folder, text=True).split()[1]

        eventually(lambda: version_served() == "1")
        floorcast(*train)
        eventually(lambda: version_served() == "2")
        gateway.config.write_text("pin.second = 1")
        eventually(lambda: version_served() == "1")
    # Every report had the same ids, so all but the first were retries.
    (reported,) = load_log([outcomes], Settings()).to_dicts()
    assert (reported["placement_id"], reported["sold"]) == ("/1234/news/top", False)
