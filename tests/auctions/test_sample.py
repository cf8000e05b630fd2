import polars as pl
import pytest

from floorcast.auctions.sample import EvenSample


def sampled(rows, size):
    sample = EvenSample(size)
    for chunk in pl.DataFrame({"row": range(rows)}).iter_slices(7000):
        sample.add(chunk)
    return sample.rows()["row"]


def test_a_small_log_is_kept_whole_and_shuffled():
    rows = sampled(100, 1000)
    assert rows.sort().to_list() == list(range(100)) != rows.to_list()


def test_a_large_log_is_sampled_evenly():
    rows = sampled(100_000, 1000)
    assert 900 < rows.n_unique() == len(rows) <= 2000
    for part in (rows, rows.head(900)):
        assert [(part < cut).mean() for cut in (10_000, 50_000)] == pytest.approx(
            [0.1, 0.5], abs=0.05
        )
