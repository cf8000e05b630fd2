import hypothesis
import pytest

from floorcast.auction import Auction
from floorcast.settings import Settings
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", params=Auction)
def landscape(request, tmp_path_factory):
    """A model, and the day after the one that it learned from."""
    from floorcast.training.train import train  # TensorFlow is slow to load.

    auction, market = request.param, Market(5, hidden_spread=0.4)
    log = simulate(market, auction, 40_000)
    trained = train([log], auction, tmp_path_factory.mktemp("models"), Settings())
    return trained.model, simulate(market, auction, 30_000, start_day=1)
