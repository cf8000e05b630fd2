import shutil
from pathlib import Path

import pytest

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.model_store.manifest import LITERT_FILE, MANIFEST_FILE
from floorcast.model_store.model import load_latest, read_manifest, seal
from floorcast.model_store.pause import pause, paused_traffic, read_brake
from floorcast.model_store.versions import publish, versions
from floorcast.settings import Settings
from floorcast.workflows.rollback import roll_back
from tests.commands import floorcast

FIRST = Auction.FIRST


@pytest.fixture
def models(tmp_path):
    """Three models, which the tests tell apart by their rows: 1, 2 and 3."""
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/v1.tar.xz", tmp_path, filter="data")
    for rows in (1, 2, 3):
        ship(tmp_path / "live", rows=rows)
    return tmp_path / "live"


def ship(models, **differences):
    draft = shutil.copytree(models.parent / "models/first_price/1", models.parent / "draft")
    manifest = read_manifest(draft).model_copy(update=differences)
    (draft / MANIFEST_FILE).unlink()
    seal(draft, manifest)
    publish(draft, models, FIRST)


def live(models):
    model = load_latest(models, FIRST, Settings())
    return int(model.version), model.manifest.rows


def test_one_command_replaces_the_model_and_ends_its_pause_alone(models):
    for auction in Auction:
        pause(models, auction, "it lost")
    said = floorcast("rollback", "--auction", "first", "--models", models).stdout
    assert "from version 3 to version 2" in said and "paused because it lost" in said
    assert live(models) == (4, 2) and paused_traffic(models) == {Auction.SECOND}


def test_another_rollback_goes_further_back_and_never_to_a_model_that_was_replaced(models):
    roll_back(models, FIRST, Settings())
    ship(models, rows=5)
    for expected in ((6, 2), (7, 1)):
        roll_back(models, FIRST, Settings())
        assert live(models) == expected
    with pytest.raises(FloorcastError, match="no model came before"):
        roll_back(models, FIRST, Settings())
    roll_back(models, FIRST, Settings(), version=3)
    assert live(models) == (8, 3)


def test_the_brake_forgets_the_replaced_models_rows_even_if_it_had_not_tripped(models):
    roll_back(models, FIRST, Settings())
    assert read_brake(models, FIRST).since is not None


@pytest.mark.parametrize(
    ("settings", "version", "cause"),
    [
        (Settings(pin={"first": 3}), 1, "pin.first: gateways stay on version 3"),
        (Settings(), 9, "no version 9, only 1, 2, 3, 4, 5"),
        (Settings(), 2, "damaged or only partly copied. Name another version"),
        (Settings(), None, "is in EUR, which has no rate"),
    ],
)
def test_a_rollback_that_gateways_would_not_follow_changes_nothing(
    models, settings, version, cause
):
    ship(models, currency="EUR")
    ship(models, rows=5)
    (models / "first_price/2" / LITERT_FILE).write_bytes(b"")
    pause(models, FIRST, "it lost")
    with pytest.raises(FloorcastError, match=cause):
        roll_back(models, FIRST, settings, version)
    assert versions(models, FIRST) == [5, 4, 3, 2, 1] and paused_traffic(models) == {FIRST}


def test_an_auction_with_no_model_is_named(models):
    with pytest.raises(FloorcastError, match="has no second-price model"):
        roll_back(models, Auction.SECOND, Settings())
