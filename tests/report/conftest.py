import pytest

from lcm_tui.analysis import prices
from tests.support.commands import Cli


@pytest.fixture
def cli(store):
    return Cli(store)


@pytest.fixture(autouse=True)
def no_prices_left_over():
    yield
    prices.set_overrides({})
