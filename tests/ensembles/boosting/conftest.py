import pytest
from threadpoolctl import threadpool_limits

from hedgerow.ensembles.boosting import booster


@pytest.fixture(autouse=True)
def threads_share_small_trees(monkeypatch):
    """The tests' tables are too small for sharing a tree to pay."""
    monkeypatch.setattr(booster, "_LEAST_SPLIT_VALUES", 1500)


@pytest.fixture(autouse=True, scope="module")
def peers_take_one_thread():
    """OpenMP's threads spin for one another, which on a busy machine makes a small fit take many seconds."""
    with threadpool_limits(1, "openmp"):
        yield
