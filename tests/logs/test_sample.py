import polars as pl
import pytest

from floorcast.logs.sample import EvenSample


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
    assert rows.n_unique() == len(rows) == 1000
    for part in (rows, rows.head(500)):
        assert [(part < cut).mean() for cut in (10_000, 50_000)] == pytest.approx(
            [0.1, 0.5], abs=0.06
        )


def test_shares_of_a_log_count_by_their_size():
    samples = [EvenSample(1000, seed) for seed in (0, 1)]
    for sample, share, rows in zip(samples, "ab", (90_000, 10_000), strict=True):
        sample.add(pl.DataFrame({"share": [share] * rows}))
    rows = samples[0].rows(sample.with_tickets() for sample in samples)
    assert rows.height == 1000 and (rows["share"] == "b").mean() == pytest.approx(0.1, abs=0.03)
