"""Whole trees against scikit-learn, and against trees that must be the same."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn import tree as peer
from sklearn.datasets import make_classification, make_friedman1

import hedgerow as h
from tests.trees import naive

RULES = ["learned", "branch", "fractional", "surrogate"]


def same_nodes(ours, theirs):
    """The sizes and impurities of the nodes, in any order."""
    mine = sorted(zip(ours.tree_.weight.round(6), ours.impurity_ / ours.tree_.weight, strict=True))
    peers = sorted(zip(theirs.tree_.weighted_n_node_samples.round(6), theirs.tree_.impurity, strict=True))
    assert np.array(mine) == approx(np.array(peers), abs=1e-7)


@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 5, "min_samples_leaf": 10},
        {"max_leaf_nodes": 20},
        {"min_impurity_decrease": 0.004},
        {"min_samples_split": 0.1},
        {"min_weight_fraction_leaf": 0.03},
        {"ccp_alpha": 0.01},
    ],
    ids=str,
)
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_cart_grows_scikit_learns_tree(criterion, limits):
    if criterion == "squared_error":
        X, y = make_friedman1(1500, 6, noise=1.0, random_state=0)
        y, name = y / 5, "DecisionTreeRegressor"
    else:
        X, y = make_classification(1500, 6, n_informative=4, n_classes=3, random_state=0)
        name = "DecisionTreeClassifier"
    X, weights = X.astype(np.float32), np.random.default_rng(0).integers(1000, 2000, len(y))
    limits = {"min_samples_leaf": 8} | limits  # smaller nodes have ties
    ours, theirs = (getattr(module, name)(criterion=criterion, **limits).fit(X, y, weights) for module in (h, peer))
    same_nodes(ours, theirs)
    assert ours.predict(X) == approx(theirs.predict(X))
    assert ours.feature_importances_ == approx(theirs.feature_importances_, abs=1e-7)


@pytest.mark.parametrize("missing", [*RULES, "impute"])
def test_weights_count_as_repeated_rows(missing):
    X, y = naive.mixed_table(1, 120, 3)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    rows = np.repeat(np.arange(len(y)), counts)
    limits = {"missing": missing, "min_weight_fraction_leaf": 0.08}
    weighted = h.DecisionTreeClassifier(**limits).fit(X, y, counts)
    repeated = h.DecisionTreeClassifier(**limits).fit(X.iloc[rows], y[rows])
    assert weighted.predict_proba(X.iloc[rows]) == approx(repeated.predict_proba(X.iloc[rows]))


def test_imputation_grows_the_tree_of_the_filled_table():
    X, y = naive.mixed_table(2, 101)
    filled = X.fillna({name: X[name].median() if name in ("smooth", "steps") else X[name].mode()[0] for name in X})
    imputing = h.DecisionTreeRegressor(missing="impute", max_depth=4).fit(X, y)
    assert imputing.predict(X) == approx(h.DecisionTreeRegressor(max_depth=4).fit(filled, y).predict(filled))


def test_growth_ends_where_nothing_separates_the_rows():
    tree = h.DecisionTreeClassifier().fit(pd.DataFrame({"a": [1.0] * 3, "b": ["x"] * 3}), [0, 1, 1])
    assert tree.export_text() == "1 (weight 3, 1 wrong)\n"


def test_a_tree_three_thousand_levels_deep_fits_prints_saves_and_predicts(tmp_path):
    X, y = np.arange(3001.0)[:, None], np.arange(3001) % 2
    tree = h.DecisionTreeClassifier().fit(X, y)
    assert tree.get_depth() == 3000
    assert len(tree.export_text().splitlines()) == 6000
    assert len(tree.export_rules().splitlines()) == 3001
    assert max(map(len, tree.decision_path(X[[0, -1]]))) == 3000
    h.save(tree, tmp_path / "deep")
    assert np.array_equal(h.load(tmp_path / "deep").predict(X), y)


@pytest.mark.parametrize(
    ("parameters", "advice"),
    [
        ({"algorithm": "c45", "missing": "surrogate"}, "set categorical_split='subset'"),
        ({"oblique": True, "splitter": "random"}, "change splitter"),
        ({"pruning": "cost_complexity", "ccp_alpha": 0.1}, "leave out one"),
        ({"max_depth": 0}, "'max_depth' cannot be 0"),
        ({"criterion": "squared_error"}, "expected 'gini'"),
    ],
)
def test_senseless_settings_say_what_to_change(parameters, advice):
    with pytest.raises(h.InputError, match=advice):
        h.DecisionTreeClassifier(**parameters).fit([[0], [1]], [0, 1])
