import pytest

from tests.support.algorithms import register
from tests.support.fleet import started_fleet


@pytest.fixture(autouse=True)
def _test_algorithms(monkeypatch):
    register(monkeypatch)


@pytest.fixture(scope="session")
def _shared_fleet(tmp_path_factory):
    with started_fleet(tmp_path_factory.mktemp("fleet"), shutdown_seconds=0.1) as fleet:
        yield fleet


@pytest.fixture
def fleet(_shared_fleet):
    """A Redis, and whatever workers the last test left. No job outlasts its test."""
    yield _shared_fleet
    _shared_fleet.cancel_all()
