import pytest

from hedgerow.ensembles.boosting import booster


@pytest.fixture(autouse=True)
def threads_share_small_trees(monkeypatch):
    """The tests' tables are too small for sharing a tree to pay."""
    monkeypatch.setattr(booster, "_LEAST_SPLIT_VALUES", 1500)
