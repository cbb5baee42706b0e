"""The grower against brute force and against scikit-learn."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import sparse
from sklearn import tree as peer
from sklearn.datasets import make_classification, make_friedman1

import hedgerow as h
from tests.trees import naive

RULES = ["learned", "branch", "fractional", "surrogate"]
CASES = [
    *[(criterion, 2, "subset", rule) for criterion in ("gini", "entropy") for rule in RULES],
    *[(criterion, 3, "multiway", rule) for criterion in ("gini", "entropy", "error") for rule in RULES[:3]],
    *[("squared_error", 0, "subset", rule) for rule in RULES],
    ("squared_error", 0, "multiway", "learned"),
    *[("absolute_error", 0, "numbers", rule) for rule in RULES],
    *[("gini", 7, "numbers", rule) for rule in RULES],
]


@pytest.mark.parametrize(("criterion", "n_classes", "kind", "missing"), CASES)
@settings(max_examples=3, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 10_000), missing_share=st.sampled_from([0.15, 0.0]))
def test_every_split_is_the_best_that_brute_force_finds(criterion, n_classes, kind, missing, seed, missing_share):
    X, y = naive.mixed_table(seed, 40, n_classes, missing_share)
    X = X[["smooth", "steps"]] if kind == "numbers" else X
    weights = np.random.default_rng(seed).integers(1, 4, len(y)).astype(float)
    is_shared_out = missing == "fractional" and X.isna().any(axis=None)
    family = h.DecisionTreeClassifier if n_classes else h.DecisionTreeRegressor
    model = family(
        criterion=criterion,
        missing=missing,
        categorical_split="multiway" if kind == "multiway" else "subset",
        min_weight_fraction_leaf=1e-9 * is_shared_out,
        max_depth=3 if is_shared_out else None,
    ).fit(X, y, weights)
    tree, matrix = model.tree_, model.encode(X)
    reached = naive.weights_by_node(tree, matrix, weights)
    assert tree.weight == approx(reached.sum(axis=1))
    for node in [0] if is_shared_out else np.flatnonzero(tree.weight):
        rows = np.flatnonzero(reached[node])
        here = (y[rows], reached[node, rows])
        best = naive.best_gain(
            matrix[rows], *here, model.schema_.category_counts, criterion, kind == "multiway", missing
        )
        if not naive.children(tree, node):
            assert best is None or len(set(y[rows])) == 1
            continue
        counted = ~np.isnan(matrix[rows, tree.feature[tree.test_start[node]]]) | (missing in RULES[:2])
        groups = [(reached[child, rows] > 0) & counted for child in naive.children(tree, node)]
        assert naive.gain(*here, groups, criterion) == approx(best, abs=1e-5)
    expected = [naive.answer(tree, row, model.n_outputs) for row in matrix]
    assert model.predict_encoded(matrix).reshape(len(y), -1) == approx(np.array(expected))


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


def test_surrogates_are_rparts():
    """The expected values are from R's `rpart(y ~ ., control = rpart.control(maxdepth = 1, minsplit = 2, cp = 0))`."""
    X = pd.read_csv(Path(__file__).with_name("surrogates.csv"))
    y = X.pop("y")
    stump = h.DecisionTreeClassifier(missing="surrogate", max_depth=1).fit(X, y)
    assert stump.export_text().splitlines() == [
        "(if missing, the first branch if a >= -1)",
        "(if missing, the first branch if c = r)",
        "(if missing, the first branch if d >= -1)",
        "b <= 0.5: hi (weight 21, 1 wrong)",
        "b > 0.5: lo (weight 19, 2 wrong)",
    ]
    assert "".join(np.where(stump.predict(X) == "lo", "1", "0")) == "0001001001101110011101001111000110001100"


def test_sparse_and_dense_input_give_the_same_tree():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 30)) * (rng.random((200, 30)) < 0.2)
    y = X[:, :5].sum(axis=1) > 0
    dense, thin = (h.DecisionTreeClassifier().fit(rows, y) for rows in (X, sparse.csc_matrix(X)))
    assert dense.export_text() == thin.export_text()
    assert np.array_equal(thin.predict_proba(sparse.coo_array(X)), dense.predict_proba(X))


@pytest.mark.parametrize("family", [h.DecisionTreeClassifier, h.DecisionTreeRegressor])
def test_an_oblique_tree_needs_a_few_nodes_for_a_diagonal(family):
    rng = np.random.default_rng(0)
    X, fresh = rng.uniform(-1, 1, (2, 2000, 2)) * [1, 1000]
    y, truth = (1.0 * (rows[:, 0] + rows[:, 1] / 1000 > 0.1) for rows in (X, fresh))
    oblique = family(oblique=True).fit(X, y)
    assert oblique.get_n_leaves() <= 4
    assert family().fit(X, y).get_n_leaves() >= 24
    assert np.mean(oblique.predict(fresh) == truth) > 0.995


def test_oblique_splits_help_a_forest_on_a_rotated_boundary():
    X = np.random.default_rng(0).normal(size=(1500, 6))
    y = X.sum(axis=1) > 0
    plain, oblique = (
        h.RandomForestClassifier(20, oblique=flag, max_features=4, random_state=0).fit(X[:500], y[:500])
        for flag in (False, True)
    )
    assert oblique.score(X[500:], y[500:]) > plain.score(X[500:], y[500:]) + 0.03


@pytest.mark.parametrize("algorithm", ["cart", "id3", "c45"])
def test_constant_and_empty_columns_change_nothing(algorithm):
    X, y = naive.mixed_table(3, 100, 2, missing_share=0.0)
    padded = X.assign(seven=7.0, empty=np.nan, word="same")
    plain, other = (h.DecisionTreeClassifier(algorithm).fit(rows, y) for rows in (X, padded))
    assert np.array_equal(plain.predict_proba(X), other.predict_proba(padded))
    assert not other.feature_importances_[4:].any()


def test_growth_ends_where_nothing_separates_the_rows():
    tree = h.DecisionTreeClassifier().fit(pd.DataFrame({"a": [1.0] * 3, "b": ["x"] * 3}), [0, 1, 1])
    assert tree.export_text() == "1 (weight 3, 1 wrong)\n"


def test_a_tree_ten_thousand_levels_deep_fits_prints_saves_and_predicts(tmp_path):
    X, y = np.arange(10_001.0)[:, None], np.arange(10_001) % 2
    tree = h.DecisionTreeClassifier().fit(X, y)
    assert tree.get_depth() == 10_000
    assert len(tree.export_text().splitlines()) == 20_000
    assert len(tree.export_rules().splitlines()) == 10_001
    assert max(map(len, tree.decision_path(X[[0, -1]]))) == 10_000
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
