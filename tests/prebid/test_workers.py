"""The worker processes that decode a large file end in good order, whatever happens."""

import os
import subprocess
import sys
from functools import partial
from operator import itemgetter

import pytest

from floorcast.errors import FloorcastError
from floorcast.logs.blocks import Block
from floorcast.logs.workers import BYTES_FOR_WORKERS, decoded, workers_for


def test_only_large_files_get_workers(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)
    (path := tmp_path / "events.jsonl").write_text("{}\n")
    assert workers_for([path]) == 0
    os.truncate(path, BYTES_FOR_WORKERS + 1)
    assert workers_for([path]) == 2


def decoder(function):
    """Makes `function` in a worker, which cannot import this module."""
    return partial(itemgetter(0), [function])


def test_a_workers_error_reaches_the_caller_after_the_earlier_blocks(tmp_path):
    blocks = [Block(tmp_path, b"a\nb\n"), Block(tmp_path / "gone", range(9))]
    with decoded(blocks, decoder(list), workers=2) as results:
        assert next(results) == (tmp_path, [b"a\n", b"b\n"])
        with pytest.raises(FileNotFoundError):
            next(results)


def test_a_worker_that_dies_is_an_error_and_not_a_hang(tmp_path):
    with (
        decoded([Block(tmp_path, b"a\n")] * 3, partial(sys.exit, 3), workers=2) as results,
        pytest.raises(FloorcastError, match="ended with status 3"),
    ):
        list(results)


def test_no_worker_outlives_a_caller_that_stops_early(tmp_path, monkeypatch):
    started, start = [], subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[-1]
    )
    with decoded([Block(tmp_path, b"a\n" * 500_000)] * 5, decoder(list), workers=2) as results:
        next(results)
        assert [each.poll() for each in started] == [None, None]
    assert None not in [each.returncode for each in started]
