"""The search in small nodes, against brute force and against the search that larger nodes get."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import hedgerow as h
from tests.trees import naive


@pytest.mark.parametrize("n_classes", [0, 2, 5])
@pytest.mark.parametrize("min_samples_leaf", [1, 4])
@pytest.mark.parametrize("n_rows", [9, 63, 64])
def test_a_small_node_gains_as_much_as_the_general_search_does(n_classes, min_samples_leaf, n_rows):
    """Best-first growth never takes the search of small nodes. Twenty columns need several batches."""
    family = h.DecisionTreeClassifier if n_classes else h.DecisionTreeRegressor
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = np.floor(rng.random((n_rows, 20)) * rng.choice([1, 2, 7, 30, 1000], 20))
        X[rng.random(X.shape) < rng.choice([0.0, 0.3], 20)] = np.nan
        y = rng.integers(n_classes, size=n_rows) if n_classes else rng.normal(size=n_rows)
        weights = rng.exponential(size=n_rows)
        small, general = (
            family(min_samples_leaf=min_samples_leaf, **limit).fit(X, y, weights)
            for limit in ({"max_depth": 1}, {"max_leaf_nodes": 2})
        )
        assert sorted(small.impurity_) == approx(sorted(general.impurity_))


@pytest.mark.parametrize("shares", [(0.9, 0.1), (0.05, 0.95), (0.1, 0.8, 0.1)])
def test_the_cuts_beside_the_rarer_classes_include_the_best(shares):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        n_rows = rng.integers(17, 65)
        X, weights = np.floor(rng.random((n_rows, 1)) * rng.choice([20, 1000])), rng.integers(1, 9, n_rows) * 1.0
        X[rng.random(n_rows) < 0.2 * (seed % 2)] = np.nan
        y = np.append(range(len(shares)), rng.choice(len(shares), n_rows - len(shares), p=shares))
        before, *after = h.DecisionTreeClassifier(max_depth=1).fit(X, y, weights).impurity_
        assert before - sum(after) == approx(naive.best_gain(X, y, weights, [0], "gini", False, "learned"))


@pytest.mark.parametrize("family", [h.RandomForestClassifier, h.ExtraTreesClassifier, h.ExtraTreesRegressor])
def test_the_stored_tests_send_each_row_where_growth_sent_it(family):
    X, y = naive.mixed_table(0, 150, 5, missing_share=0.2)
    X["seven"] = pd.Categorical(np.where(y > 1, np.arange(150) % 4, 4 + np.arange(150) % 3))
    forest = family(4, bootstrap=False, random_state=0).fit(X, y)
    for tree in forest.tree_ensemble_.trees:
        assert tree.weight == approx(naive.weights_by_node(tree, forest.encode(X), np.ones(len(y))).sum(axis=1))


def test_categories_of_equal_means_are_still_parted():
    X = pd.DataFrame({"first": list("aaabbbccc"), "second": list("xyzxyzxyz")})
    y = np.array([0.0, 1, 2, 1, 2, 0, 2, 0, 1])
    assert h.DecisionTreeRegressor().fit(X, y).predict(X) == approx(y)
