import pytest

from tests.support.sessions import replayed, turns


@pytest.fixture
def session(store):
    """A finished replay whose DAG is at least two levels deep."""
    return replayed(store, turns(60))
