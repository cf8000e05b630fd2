import json
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from tests.commands import floorcast


def test_the_days_before_the_model_can_be_left_out(tmp_path):
    """The model arm earns twice as much from midnight on 3 March, Berlin time."""
    start, hour = datetime(2026, 3, 1, 23, tzinfo=UTC), pl.int_range(4800) // 100
    model = pl.int_range(4800) % 2 == 0
    log = pl.select(
        timestamp=start + hour * timedelta(hours=1),
        arm=pl.when(model).then(pl.lit("model")).otherwise(pl.lit("control")),
        floor=0.5,
        sold=pl.int_range(4800) % 10 < 8,
    )
    log = log.with_columns(price=pl.when("sold").then(1.0 + (model & (hour >= 24))))
    log.write_parquet(path := tmp_path / "log.parquet")
    (config := tmp_path / "c.toml").write_text('[logs]\ntime_zone = "Europe/Berlin"\n')
    done = floorcast("uplift", path, "--since", "2026-03-03", "--config", config, "--json")
    assert json.loads(done.stdout)["arms"]["model"]["uplift"] == pytest.approx(1, abs=0.01)
    assert "Left out 2,400 rows" in done.stderr
    refused = floorcast("uplift", path, "--since", "2026-04-01", status=1)
    assert "no row is from 2026-04-01" in refused.stderr
