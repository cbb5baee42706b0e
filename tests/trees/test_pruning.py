import numpy as np
import pytest
from pytest import approx
from sklearn import tree as peer
from sklearn.datasets import make_friedman1

import hedgerow as h
from tests.trees import naive


def noisy(seed, n_rows):
    """The truth is a tree of three leaves, and a fifth of the labels are wrong."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 4))
    return X, ((X[:, 0] > 0.4) & (X[:, 1] > 0.3)) ^ (rng.random(n_rows) < 0.2)


def test_the_pruning_path_is_scikit_learns():
    X, y = make_friedman1(400, 5, noise=1.0, random_state=0)
    ours, theirs = (
        module.DecisionTreeRegressor(min_samples_leaf=5).cost_complexity_pruning_path(X.astype(np.float32), y)
        for module in (h, peer)
    )
    assert ours.ccp_alphas == approx(theirs.ccp_alphas)
    assert ours.impurities == approx(theirs.impurities)


@pytest.mark.parametrize("pruning", ["pre", "reduced_error", "error_based", "cost_complexity"])
def test_pruning_removes_the_noise(pruning):
    whole, pruned = (
        h.DecisionTreeClassifier(pruning=mode, confidence=0.01, random_state=0).fit(*noisy(0, 2000))
        for mode in ("none", pruning)
    )
    assert pruned.get_n_leaves() < whole.get_n_leaves() / 3
    assert pruned.score(*noisy(1, 4000)) > whole.score(*noisy(1, 4000)) + 0.05


@pytest.mark.parametrize("seed", range(4))
def test_pruning_against_given_rows_equals_the_recursive_definition(seed):
    (X, y), (X_valid, y_valid) = noisy(seed, 200), noisy(seed + 10, 200)
    tree = h.DecisionTreeClassifier().fit(X, y).tree_
    fitted, held = (naive.weights_by_node(tree, rows, 1.0) for rows in (X, X_valid))
    errors = [held[node] @ (y_valid != (fitted[node] @ y > fitted[node] @ ~y)) for node in range(len(held))]

    def bottom_up(node):
        below = np.sum([bottom_up(child) for child in naive.children(tree, node)] or [(np.inf, 0)], axis=0)
        return tuple(below) if below[0] < errors[node] else (errors[node], 1)

    def top_down(node):
        children = naive.children(tree, node)
        helps = children and sum(errors[child] for child in children) < errors[node]
        return tuple(np.sum([top_down(child) for child in children], axis=0)) if helps else (errors[node], 1)

    for pruning, definition in (("reduced_error", bottom_up), ("pre", top_down)):
        pruned = h.DecisionTreeClassifier(pruning=pruning).fit(X, y, validation=(X_valid, y_valid))
        assert ((pruned.predict(X_valid) != y_valid).sum(), pruned.get_n_leaves()) == definition(0)


def test_error_based_pruning_follows_quinlans_example():
    """Leaves of 6, 9 and 1 rows without error are expected to make 3.273 errors, and one leaf of all only 2.512."""
    X, y = [["n"]] * 6 + [["y"]] * 9 + [["u"]], [0] * 15 + [1]
    assert h.DecisionTreeClassifier("c45", pruning="none").fit(X, y).get_n_leaves() == 3
    assert h.DecisionTreeClassifier("c45").fit(X, y).get_n_leaves() == 1


def test_the_error_curve_is_that_of_the_pruned_trees():
    training, validation = noisy(0, 300), noisy(1, 300)
    curve = h.DecisionTreeClassifier().fit(*training).error_by_size(*training, *validation)
    assert curve.n_leaves[0] == 1 and curve.training_error[-1] == approx(0.0)
    for n_leaves, alpha, training_error, validation_error in zip(*curve, strict=True):
        pruned = h.DecisionTreeClassifier(ccp_alpha=float(alpha)).fit(*training)
        assert pruned.get_n_leaves() == n_leaves
        assert (1 - pruned.score(*training), 1 - pruned.score(*validation)) == approx(
            (training_error, validation_error)
        )
