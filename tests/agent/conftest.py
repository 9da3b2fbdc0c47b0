import pytest

from tests.support.agents import new_agent


@pytest.fixture(autouse=True)
def no_certificates(monkeypatch, tmp_path):
    """Loopback needs none, and loading them is most of what a new client costs."""
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "project"
    path.mkdir()
    return path


@pytest.fixture
async def make_agent(store, folder):
    made = []

    def make(session=None, **options):
        made.append(new_agent(store, folder, session, **options))
        return made[-1]

    yield make
    for agent in made:
        await agent.client.close()
