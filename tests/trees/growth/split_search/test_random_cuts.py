"""Trees of random thresholds, against sums over the rows that reach each node."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import kstest

import hedgerow as h


def impurity(y, weights, n_classes):
    if n_classes:
        return weights.sum() - (np.bincount(y, weights) ** 2).sum() / weights.sum()
    return weights @ (y - np.average(y, weights=weights)) ** 2


@pytest.mark.parametrize("n_classes", [0, 2, 11])
@pytest.mark.parametrize("weighted", [False, True])
@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 10_000), n_rows=st.sampled_from([15, 64, 65, 700]))
def test_each_node_holds_the_rows_that_its_tests_send_there(n_classes, weighted, seed, n_rows):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=n_rows), rng.integers(5, size=n_rows), rng.integers(256, size=n_rows)])
    y = rng.integers(n_classes, size=n_rows) if n_classes else rng.normal(size=n_rows)
    weights = rng.integers(1, 4, n_rows).astype(float) if weighted else np.ones(n_rows)
    kind = h.DecisionTreeClassifier if n_classes else h.DecisionTreeRegressor
    model = kind(splitter="random", random_state=seed).fit(X, y, weights)
    tree, reaching, gains = model.tree_, {0: np.arange(n_rows)}, np.zeros(3)
    for node, (first, end) in enumerate(zip(tree.child_start[:-1], tree.child_start[1:], strict=True)):
        rows = reaching[node]
        assert tree.weight[node] == weights[rows].sum()
        assert model.impurity_[node] == pytest.approx(impurity(y[rows], weights[rows], n_classes), abs=1e-9)
        if first < end:
            feature, threshold = tree.feature[tree.test_start[node]], tree.threshold[tree.test_start[node]]
            reaching[first], reaching[first + 1] = (
                rows[X[rows, feature] <= threshold],
                rows[X[rows, feature] > threshold],
            )
            gains[feature] += model.impurity_[node] - model.impurity_[first] - model.impurity_[first + 1]
    assert model.feature_importances_ == pytest.approx(gains / gains.sum())


def test_thresholds_are_spread_evenly_over_a_columns_range():
    X = np.arange(100.0)[:, None] ** 2
    forest = h.ExtraTreesRegressor(300, max_depth=1, random_state=0).fit(X, X[:, 0])
    thresholds = [tree.threshold[0] for tree in forest.tree_ensemble_.trees]
    assert kstest(thresholds, "uniform", (0, X.max())).pvalue > 0.01


def test_categories_are_cut_in_the_order_of_their_means():
    levels = np.random.default_rng(0).permutation(7)[np.arange(700) % 7]
    X, y = pd.DataFrame({"level": pd.Categorical(np.arange(700) % 7)}), levels.astype(float)
    for stump in h.ExtraTreesRegressor(20, max_depth=1, random_state=0).fit(X, y).estimators_:
        steps = np.diff(stump.predict(X)[np.argsort(y)])
        assert steps.min() == 0 < steps.max()


def test_forty_classes_are_told_apart_by_a_column_of_categories_among_noise():
    rng = np.random.default_rng(0)
    X, level = pd.DataFrame(rng.normal(size=(3000, 8))).rename(columns=str), rng.integers(60, size=3000)
    X["level"], y = pd.Categorical(level), np.where(rng.random(3000) < 0.85, level % 40, rng.integers(40, size=3000))
    forest = h.ExtraTreesClassifier(30, random_state=0).fit(X[:2000], y[:2000])
    assert np.mean(forest.predict(X[2000:]) == level[2000:] % 40) > 0.9
