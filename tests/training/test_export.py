from types import SimpleNamespace

import pytest
import tensorflow as tf

from floorcast.auction import Auction
from floorcast.errors import ModelError
from floorcast.model_store.engine import EmbeddedEngine
from floorcast.settings import Settings
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate
from floorcast.training.train import train


def wrong_past_one_row(monkeypatch):
    right = EmbeddedEngine.curves
    monkeypatch.setattr(
        EmbeddedEngine, "curves", lambda self, ids: right(self, ids) + 0.01 * (len(ids) > 1)
    )


def unloadable(monkeypatch):
    converter = SimpleNamespace(convert=lambda: b"not a model")
    monkeypatch.setattr(tf.lite.TFLiteConverter, "from_saved_model", lambda *_: converter)


@pytest.mark.parametrize("spoil", [wrong_past_one_row, unloadable])
def test_a_model_that_the_converter_spoils_is_not_published(spoil, monkeypatch, tmp_path):
    spoil(monkeypatch)
    log = simulate(Market(1), Auction.FIRST, 2_000)
    with pytest.raises(ModelError, match="does not agree with the SavedModel"):
        train([log], Auction.FIRST, tmp_path, Settings())
    assert not list(tmp_path.rglob("saved_model.pb"))
