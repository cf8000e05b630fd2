import pytest

from floorcast.ingest.bids.table import import_bids
from floorcast.progress import no_progress
from floorcast.settings import Settings
from tests.stores import load_log


@pytest.fixture
def run(tmp_path):
    def run(table, out="log.parquet", **config):
        text = table if isinstance(table, str) else table.write_csv()
        (tmp_path / "bids.csv").write_text(text)
        settings = Settings(**config)
        imported = import_bids([tmp_path / "bids.csv"], settings, tmp_path / out, no_progress)
        return load_log([tmp_path / out], settings), "\n".join(imported.lines())

    return run
