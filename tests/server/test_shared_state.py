"""A full or damaged state folder costs the drift correction, and nothing else."""

import os
import resource
import shutil

import numpy as np
import pytest

from tests.gateway import Gateway, eventually, floors_request
from tests.server.outcomes.test_recorder import outcome, report, run_auctions


def floor_of(gateway):
    return gateway.stub.GetFloors(floors_request()).floors[0].floor


def as_folder(file):
    file.unlink()
    file.mkdir()


def with_one_bit_flipped(file):
    stored = bytearray(file.read_bytes() or b"0")
    stored[min(200, len(stored) - 1)] ^= 1
    file.write_bytes(stored)


DAMAGE = {
    "plausible numbers": lambda file: np.full(file.stat().st_size // 8, 0.5).tofile(file),
    "one bit": with_one_bit_flipped,
    "cut short": lambda file: os.truncate(file, 20),
    "a folder": as_folder,
}


def state_files(folder):
    return [file for file in (folder / "state").rglob("*") if file.is_file()]


def test_a_gateway_starts_on_damaged_state_with_no_correction(market, models, tmp_path):
    rng = np.random.default_rng(0)
    with Gateway(models, tmp_path) as gateway:
        stale = floor_of(gateway)
        run_auctions(gateway.stub, market, rng, 1000, 0.6)
        assert floor_of(gateway) < 0.9 * stale
    shutil.copytree(tmp_path / "state", tmp_path / "sound")
    for name, damage in DAMAGE.items():
        shutil.rmtree(tmp_path / "state")
        shutil.copytree(tmp_path / "sound", tmp_path / "state")
        for file in state_files(tmp_path):
            if file.name != "owner.lock":
                damage(file)
        with Gateway(models, tmp_path) as gateway:
            assert floor_of(gateway) == stale, name
            assert [report(gateway.stub, [outcome(0)]) for _ in range(2)] == [(1, 0), (0, 1)]


def test_damage_to_a_running_gateways_state_fails_no_call(market, models, tmp_path):
    rng = np.random.default_rng(0)
    with Gateway(models, tmp_path) as gateway:
        for damage in DAMAGE.values():
            run_auctions(gateway.stub, market, rng, 500, 1)
            before = floor_of(gateway)
            for file in state_files(tmp_path):
                damage(file)
            assert report(gateway.stub, [outcome(rng.random())]) == (1, 0)
            assert floor_of(gateway) == before
        shutil.rmtree(tmp_path / "state")
        run_auctions(gateway.stub, market, rng, 500, 1)
        assert gateway.metric("worker_restarts_total") == 0


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs prlimit")
def test_reports_are_taken_and_learned_while_the_state_cannot_be_written(market, models, tmp_path):
    with Gateway(models, tmp_path) as gateway:
        stale, worker = floor_of(gateway), gateway.events("model_loaded")[0]["pid"]
        resource.prlimit(worker, resource.RLIMIT_FSIZE, (50, resource.RLIM_INFINITY))
        run_auctions(gateway.stub, market, np.random.default_rng(0), 1000, 0.6)
        assert [report(gateway.stub, [outcome(0)]) for _ in range(2)] == [(1, 0), (0, 1)]
        assert floor_of(gateway) < 0.9 * stale
        eventually(
            lambda: gateway.events("retries_not_shared") and gateway.events("drift_not_shared")
        )
