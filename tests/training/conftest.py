import pytest

from tests.support.algorithms import register


@pytest.fixture(autouse=True)
def _test_algorithms(monkeypatch):
    register(monkeypatch)
