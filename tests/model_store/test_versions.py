import json
import shutil

import pytest

from floorcast.errors import ModelError
from floorcast.model_store.manifest import LITERT_FILE, MANIFEST_FILE
from floorcast.model_store.model import load_latest
from floorcast.model_store.versions import version_folder
from floorcast.settings import Settings


@pytest.fixture
def two_versions(landscape, tmp_path):
    auction = landscape[0].manifest.auction
    for version in (9, 10):
        shutil.copytree(landscape[0].folder, version_folder(tmp_path, auction, version))
    return auction, version_folder(tmp_path, auction, 10)


def test_the_newest_version_is_served_unless_one_is_pinned(two_versions, tmp_path):
    auction, _ = two_versions
    assert load_latest(tmp_path, auction, Settings()).version == "10"
    assert load_latest(tmp_path, auction, Settings(pin={auction.value: 9})).version == "9"
    assert load_latest(tmp_path / "none", auction, Settings()) is None
    with pytest.raises(ModelError, match="3: cannot read"):
        load_latest(tmp_path, auction, Settings(pin={auction.value: 3}))


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        (LITERT_FILE, lambda old: old[:-9], "partly copied"),
        ("saved_model.pb", lambda old: b"", "partly copied"),
        (MANIFEST_FILE, lambda old: old[:40], "is damaged"),
        (MANIFEST_FILE, lambda old: old.replace(b'unit": 100', b'unit": 10'), "is damaged"),
        (MANIFEST_FILE, lambda old: old.replace(b'"checksum"', b'"checksun"'), "is damaged"),
        (MANIFEST_FILE, lambda old: json.dumps({"format_version": 4}).encode(), "newer floorcast"),
    ],
)
def test_a_damaged_version_is_skipped_and_reported(two_versions, tmp_path, name, damage, message):
    auction, newest = two_versions
    (newest / name).write_bytes(damage((newest / name).read_bytes()))
    skipped = []
    assert load_latest(tmp_path, auction, Settings(), skipped.append).version == "9"
    assert message in str(skipped[0])


def test_a_model_holds_no_raw_user_ids(landscape):
    model, tomorrow = landscape
    frequent = tomorrow.filter(tomorrow["user_id"].str.len_chars() > 3)["user_id"].mode()[0]
    stored = b"".join(path.read_bytes() for path in model.folder.rglob("*") if path.is_file())
    assert frequent.encode() not in stored
