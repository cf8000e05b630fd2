import os
import shutil

import pytest

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.model_store.manifest import LITERT_FILE, MANIFEST_FILE
from floorcast.model_store.model import load_model
from floorcast.model_store.pause import pause, resume
from floorcast.pricing.pricer import Pricer
from floorcast.protos import floors_pb2 as pb
from floorcast.server.reload import pause_watch
from floorcast.server.reload.version_loader import VersionLoader
from floorcast.settings import Settings
from tests.gateway import Gateway, eventually, floors_request, load


def first_floor(gateway):
    return gateway.stub.GetFloors(floors_request()).floors[0]


def serves(gateway, version):
    return eventually(lambda: gateway.metric("model_version", auction="first") == version)


def test_versions_swap_and_roll_back_under_load(trained, models, tmp_path):
    request, expected = floors_request(40), {}
    for version in "12":
        pricer = Pricer(Settings(), {Auction.FIRST: load_model(trained / version, Auction.FIRST)})
        answer = pricer.answer(request.SerializeToString())
        expected[version] = pb.GetFloorsResponse.FromString(answer)
    assert expected["1"].floors != expected["2"].floors
    arriving = models / "first_price/2"
    with Gateway(models, tmp_path, workers=2) as gateway, load(gateway, request) as (seen, errors):
        shutil.copytree(trained / "2", tmp_path / "half")
        whole = (trained / "2" / LITERT_FILE).read_bytes()
        (tmp_path / "half" / LITERT_FILE).write_bytes(whole[: len(whole) // 2])
        (tmp_path / "half").rename(arriving)
        assert LITERT_FILE in eventually(lambda: gateway.events("model_skipped"))[0]["cause"]
        eventually(lambda: gateway.metric("models_skipped", auction="first") == 1)
        assert {response.model_version for response in seen} == {"1"}

        (arriving / LITERT_FILE).write_bytes(whole)
        serves(gateway, 2)
        eventually(lambda: seen[-1].model_version == "2")
        assert gateway.metric("models_skipped") == 0

        gateway.config.write_text("pin.first = 1")
        eventually(
            lambda: [each["version"] for each in gateway.events("model_loaded")][4:] == ["1"] * 2
        )
        eventually(lambda: seen[-1].model_version == "1")
    assert not errors
    assert all(response == expected[response.model_version] for response in seen)


def test_a_folder_that_appears_later_is_picked_up_and_the_brake_obeyed(trained, tmp_path):
    models = tmp_path / "later"
    with Gateway(models, tmp_path) as gateway:
        assert first_floor(gateway).reason == pb.REASON_NO_MODEL
        shutil.copytree(trained / "1", models / "first_price/1")
        serves(gateway, 1)
        assert first_floor(gateway).reason == pb.REASON_RISK

        pause(models, Auction.FIRST, "losing to control")
        eventually(lambda: gateway.metric("paused", auction="first") == 1)
        assert (first_floor(gateway).reason, first_floor(gateway).floor) == (pb.REASON_PAUSED, 0.25)
        assert gateway.metric("paused", auction="second") == 0
    with Gateway(models, tmp_path) as restarted:
        assert first_floor(restarted).reason == pb.REASON_PAUSED
        resume(models, Auction.FIRST)
        eventually(lambda: restarted.metric("paused") == 0)
        assert first_floor(restarted).reason == pb.REASON_RISK


def test_settings_apply_and_invalid_ones_are_refused(models, tmp_path):
    def publish(name, text):
        """As the kubelet updates a ConfigMap."""
        (tmp_path / name).mkdir()
        (tmp_path / name / "floorcast.toml").write_text(text)
        (tmp_path / "..new").symlink_to(name)
        (tmp_path / "..new").replace(tmp_path / "..data")

    publish("one", "policy.max_floor = 0.11")
    (tmp_path / "floorcast.toml").symlink_to("..data/floorcast.toml")
    with Gateway(models, tmp_path) as gateway, load(gateway, floors_request(), 1) as (_, errors):
        assert first_floor(gateway).floor == 0.11
        publish("two", "policy.max_floor = 0.12\nserve.max_streams = 3")
        eventually(lambda: first_floor(gateway).floor == 0.12)
        assert gateway.events("restart_needed")[0]["keys"] == ["serve.max_streams"]

        publish("misspelt", "policy.max_flor = 0.13")
        assert "max_flor" in eventually(lambda: gateway.events("settings_refused"))[0]["cause"]
        publish("no-rate", 'currency = "EUR"')
        assert "USD" in eventually(lambda: gateway.events("settings_refused")[1:])[0]["cause"]
        assert first_floor(gateway).floor == 0.12
        assert gateway.metric("settings_refused") == 1

        publish("three", "policy.off = true")
        eventually(lambda: first_floor(gateway).reason == pb.REASON_OFF)
        assert gateway.metric("settings_refused") == 0
    assert not errors


def test_the_model_in_hand_is_kept_until_a_better_one_loads(trained, models):
    loader, folder = VersionLoader(models, Auction.FIRST), models / "first_price"

    def refreshed(**settings):
        loader.refresh(Settings(**settings), lambda model: None)
        return loader.model

    shutil.copytree(trained / "2", folder / "2")
    newest = refreshed()
    assert newest.version == "2" and refreshed() is newest
    assert refreshed(pin={"first": 9}) is newest and loader.skipped == 1
    (folder / "2" / MANIFEST_FILE).write_text("{")
    assert refreshed() is newest
    shutil.rmtree(folder / "2")
    older = refreshed()
    assert older.version == "1"
    shutil.rmtree(models)
    assert refreshed() is older
    shutil.copytree(trained / "2", folder / "1")
    assert refreshed().fingerprint == newest.fingerprint


def test_a_model_that_is_slow_to_load_stalls_no_call_pause_or_setting(trained, models, tmp_path):
    manifest = tmp_path / "slow" / MANIFEST_FILE
    shutil.copytree(trained / "2", tmp_path / "slow")
    manifest.unlink()
    os.mkfifo(manifest)
    with Gateway(models, tmp_path) as gateway:
        (tmp_path / "slow").rename(models / "first_price/2")
        # This opens once the worker has begun to read, and holds it there.
        with (models / "first_price/2" / MANIFEST_FILE).open("wb"):
            assert gateway.stub.GetFloors(floors_request(), timeout=30).model_version == "1"
            assert gateway.metric("calls_total", code="OK") == 1
            pause(models, Auction.FIRST, "losing to control")
            eventually(lambda: first_floor(gateway).reason == pb.REASON_PAUSED)
            gateway.config.write_text("policy.off = true")
            eventually(lambda: first_floor(gateway).reason == pb.REASON_OFF)


def test_a_pause_ends_only_once_the_model_that_came_with_the_resume_has_loaded(
    trained, models, tmp_path
):
    slow = shutil.copytree(trained / "2", tmp_path / "slow")
    (slow / MANIFEST_FILE).unlink()
    os.mkfifo(slow / MANIFEST_FILE)
    pause(models, Auction.FIRST, "losing to control")
    with Gateway(models, tmp_path) as gateway:
        arrived = slow.rename(models / "first_price/2")
        with (arrived / MANIFEST_FILE).open("wb") as manifest:
            resume(models, Auction.FIRST)
            # Once this has been noticed, so has the resume.
            pause(models, Auction.SECOND, "losing to control")
            eventually(lambda: gateway.metric("paused", auction="second"))
            assert first_floor(gateway).reason == pb.REASON_PAUSED
            shutil.copy(trained / "2" / MANIFEST_FILE, tmp_path / "whole")
            (tmp_path / "whole").replace(arrived / MANIFEST_FILE)
            manifest.write((trained / "2" / MANIFEST_FILE).read_bytes())
        eventually(lambda: first_floor(gateway).reason == pb.REASON_RISK)
        assert gateway.stub.GetFloors(floors_request()).model_version == "2"


def test_a_pause_outlasts_the_models_folder_and_the_worker(models, tmp_path):
    pause(models, Auction.FIRST, "losing to control")
    with Gateway(models, tmp_path) as gateway:
        models.rename(tmp_path / "away")
        # A change of settings takes longer to notice than one of the pause.
        gateway.config.write_text("policy.max_floor = 9")
        eventually(lambda: gateway.events("settings_applied"))
        assert first_floor(gateway).reason == pb.REASON_PAUSED
        gateway.replace_worker()
        assert first_floor(gateway).reason == pb.REASON_PAUSED
        (tmp_path / "away").rename(models)
        resume(models, Auction.FIRST)
        eventually(lambda: first_floor(gateway).reason == pb.REASON_RISK)


def test_a_pause_ends_only_if_its_file_stays_missing_from_among_the_models(models, monkeypatch):
    watch, paused = pause_watch.PauseWatch(models), frozenset(Auction)
    assert watch.poll(paused) == paused
    monkeypatch.setattr(pause_watch, "MISSING_SECONDS", 0)
    assert watch.poll(paused) == {Auction.SECOND}


def test_an_emptied_file_and_a_missing_pin_change_nothing(models, tmp_path):
    with Gateway(models, tmp_path, "policy.max_floor = 0.11") as gateway:
        gateway.config.write_text("# Nothing is left.\n")
        assert "emptied" in eventually(lambda: gateway.events("settings_refused"))[0]["cause"]
        assert first_floor(gateway).floor == 0.11
        gateway.config.write_text("[policy]")
        eventually(lambda: first_floor(gateway).floor > 0.11)

        gateway.config.write_text("pin.first = 9")
        eventually(lambda: gateway.metric("models_skipped"))
        gateway.replace_worker()
        assert gateway.stub.GetFloors(floors_request()).model_version == "1"
        assert gateway.metric("models_skipped") == 1
    with pytest.raises(FloorcastError, match=r"pin\.first: .* no version 9; its newest is 1"):
        Gateway(models, tmp_path)
