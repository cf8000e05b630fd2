import shutil

import pytest

from floorcast.auction import Auction
from floorcast.settings import Settings
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate_chunks
from tests.gateway import Gateway


@pytest.fixture(scope="session", params=["direct", "grpcio"])
def transport(request):
    return request.param


@pytest.fixture(autouse=True)
def on_each_transport(transport, monkeypatch):
    monkeypatch.setattr(Gateway, "transport", transport)


@pytest.fixture(scope="session")
def market():
    return Market(3)


@pytest.fixture(scope="session")
def trained(market, tmp_path_factory):
    """Two first-price versions, with vocabularies of their own. The second saw doubled prices."""
    from floorcast.training.train import train

    folder = tmp_path_factory.mktemp("trained")
    for rows, level in ((30_000, 1), (3_000, 2)):
        log = simulate_chunks(market, Auction.FIRST, rows, price_level=level)
        train(log, Auction.FIRST, folder, Settings())
    return folder / "first_price"


@pytest.fixture
def models(trained, tmp_path):
    """A folder with version 1, which the test may change."""
    shutil.copytree(trained / "1", tmp_path / "models/first_price/1")
    return tmp_path / "models"


@pytest.fixture(scope="session")
def gateway(trained, transport, tmp_path_factory):
    """Two workers with version 1, for tests that change nothing."""
    settings = "pin.first = 1\nrates.EUR = 1.25\n[serve]\nmax_message_bytes = 1000000"
    folder, options = tmp_path_factory.mktemp("gateway"), ["--transport", transport]
    with Gateway(trained.parent, folder, settings, 2, options) as gateway:
        yield gateway
