"""Compressed trees are the same trees, in a fraction of the room."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import hedgerow as h
from hedgerow.model_file import dumps, loads
from hedgerow.storage.narrowing import narrowest
from hedgerow.trees.model import compression
from hedgerow.trees.model.storage import Columns
from tests.trees import naive

MODELS = [
    h.RandomForestClassifier(5),
    h.RandomForestClassifier(5, min_samples_leaf=9, missing="surrogate"),
    h.RandomForestClassifier(5, missing="fractional"),
    h.RandomForestRegressor(5, oblique=True, missing="impute"),
    h.ExtraTreesClassifier(5, max_depth=4),
    h.ExtraTreesRegressor(5),
    h.BaggingClassifier(h.DecisionTreeClassifier("c45"), voting="hard"),
    h.GradientBoostingClassifier(4),
    h.DecisionTreeClassifier("id3"),
    h.DecisionTreeRegressor(min_samples_leaf=1000),
]


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_every_array_comes_back_exactly(model, is_weighted, monkeypatch):
    monkeypatch.setattr(compression, "_GROUP_NODES", 200)
    X, y = naive.mixed_table(0, 300, 3 * hasattr(model, "predict_proba"))
    weights = np.random.default_rng(0).exponential(size=len(y)) if is_weighted else None
    trees = clone(model).set_params(random_state=0).fit(X, y, weights).tree_ensemble_.trees
    for restored, tree in zip(compression.CompressedTrees.of(trees), trees, strict=True):
        for found, expected in zip(restored, tree, strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("group_nodes", [4, 500])
@pytest.mark.parametrize("model", MODELS[:7], ids=repr)
def test_trees_that_were_compressed_in_parts_give_the_same_bytes(model, group_nodes, monkeypatch):
    monkeypatch.setattr(compression, "_GROUP_NODES", group_nodes)
    X, y = naive.mixed_table(0, 300, 3 * hasattr(model, "predict_proba"))
    forest = clone(model).set_params(random_state=0, n_estimators=20).fit(X, y)
    expected, trees = dumps(forest), forest.tree_ensemble_.trees
    parts = [compression.CompressedTrees.of(part) for part in (trees[:1], trees[1:3], trees[3:])]
    forest.tree_ensemble_.compressed_parts = parts
    if group_nodes == 4:  # each tree is a group, so none is compressed again
        monkeypatch.delattr(compression, "_residuals")
    assert dumps(forest) == expected


def table(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(4000, 4)), columns=list("abcd"))
    y = X["a"] + X["b"] * X["c"] + rng.normal(size=len(X))
    if kind == "categories and gaps":
        X = X.mask(rng.random(X.shape) < 0.2).assign(e=pd.Categorical(rng.integers(100, size=len(X))))
    return (X.round() if kind == "whole numbers" else X), y.to_numpy()


@pytest.mark.parametrize("kind", ["numbers", "whole numbers", "categories and gaps"])
@pytest.mark.parametrize("n_classes", [0, 2, 30])
@pytest.mark.parametrize("leaf_size", [1, 5])
def test_a_forest_is_stored_in_half_and_loaded_in_one_and_a_half_times_its_plain_arrays(kind, n_classes, leaf_size):
    X, y = table(kind)
    y = y.argsort().argsort() * n_classes // len(y) if n_classes else y
    forest = (h.RandomForestClassifier if n_classes else h.RandomForestRegressor)(40, random_state=0, n_jobs=1)
    forest.set_params(min_samples_leaf=leaf_size).fit(X, y)
    columns = dict(Columns(forest.tree_ensemble_.trees))
    plain = 0 if kind == "whole numbers" else columns.pop("threshold").nbytes  # format 1 kept whole midpoints
    plain += sum(narrowest(column).nbytes for column in columns.values())
    content, expected = dumps(forest), forest.explain(X[:2]).values
    answers = forest.predict_encoded(matrix := forest.encode(X[:50]))
    loads(content).predict_encoded(matrix)  # whatever is imported or compiled on the way
    tracemalloc.start()
    try:
        loaded = loads(content)
        assert np.array_equal(loaded.predict_encoded(matrix), answers)
        assert np.array_equal(loaded.explain(X[:2]).values, expected)
        held = tracemalloc.take_snapshot().filter_traces([tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)])
    finally:
        tracemalloc.stop()
    assert len(content) < plain / 2 and sum(trace.size for trace in held.traces) < 1.5 * plain
    assert dumps(loaded) == dumps(pickle.loads(pickle.dumps(loaded))) == content
