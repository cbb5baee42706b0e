"""The compiled rounds: the scores that they keep are the trees', however the work is cut into calls and threads."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import sparse

import hedgerow as h
from hedgerow.data.training_input import make_dataset
from hedgerow.ensembles.boosting import booster
from hedgerow.progress import Progress
from hedgerow.trees.growth.binning import columns
from hedgerow.trees.growth.binning.ranking import rank_table
from hedgerow.trees.predict.ensemble import TreeEnsemble

OPTIONS = [
    {"subsample": 0.6, "max_features": 0.3},
    {"subsample": 0.8, "max_features_per_tree": 0.5, "max_features": 0.8},
    {"splitter": "random", "subsample": 0.5},
    {"max_leaf_nodes": 2, "subsample": 0.7},
    {"max_leaf_nodes": None, "max_depth": 6, "max_bins": 8},
]


def rows(n_rows, n_classes=0):
    rng = np.random.default_rng(n_rows)
    X = pd.DataFrame(rng.normal(size=(n_rows, 8)), columns=list("abcdefgh"))
    X["b"], X["shop"] = X.b.round(1), rng.integers(60, size=n_rows)
    y = np.sin(3 * X.a) + X.b * X.c + np.sin(X.shop) + rng.normal(size=n_rows)
    X = X.mask(rng.random(X.shape) < 0.05).astype({"shop": "category"})
    return X, pd.qcut(y, n_classes, labels=False) if n_classes else y


def model_for(n_classes, n_rounds, **parameters):
    family = h.GradientBoostingClassifier if n_classes else h.GradientBoostingRegressor
    return family(n_rounds, random_state=0, **parameters)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("options", OPTIONS)
def test_left_out_and_validation_rows_get_the_scores_that_prediction_gives(options, n_classes):
    X, y = rows(2500, n_classes)
    model = model_for(n_classes, 5, n_iter_no_change=9, **options).fit(
        X[:2000], y[:2000], validation=(X[2000:], y[2000:])
    )
    for part, recorded in ((slice(2000), model.train_score_), (slice(2000, None), model.validation_score_)):
        if n_classes:
            losses = -np.log(model.predict_proba(X[part])[np.arange(len(y[part])), y[part]])
        else:
            losses = (model.predict(X[part]) - y[part]) ** 2
        assert recorded[model.n_estimators_ - 1] == approx(losses.mean(), rel=1e-10)


def test_a_table_of_many_blocks_of_rows_gets_the_scores_that_prediction_gives():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150_000, 9)).astype(np.float32)
    y = np.sin(3 * X[:, :4]).sum(axis=1, dtype=np.float64)
    model = model_for(0, 3, subsample=0.7, max_leaf_nodes=100, max_features_per_tree=0.7, early_stopping=True)
    model.fit(X[:100_000], y[:100_000], validation=(X[100_000:], y[100_000:]))
    errors = (model.predict(X) - y) ** 2
    assert (model.train_score_[-1], model.validation_score_[-1]) == approx(
        (errors[:100_000].mean(), errors[100_000:].mean()), rel=1e-10
    )


@pytest.mark.parametrize(
    ("n_classes", "options"),
    [(0, OPTIONS[0]), (2, OPTIONS[1]), (5, OPTIONS[0]), (2, OPTIONS[2]), (0, {"loss": "huber", "subsample": 0.5})],
)
def test_the_model_is_the_same_on_any_number_of_threads(n_classes, options, monkeypatch):
    X, y = rows(9000, n_classes)
    found = []
    for n_threads in (1, 2, 3):
        monkeypatch.setattr(booster, "thread_count", lambda _, count=n_threads: count)
        model = model_for(n_classes, 6, early_stopping=True, **options).fit(X, y)
        found.append([model.predict_encoded(model.encode(X)), model.validation_score_, model.feature_importances_])
    assert all(
        np.array_equal(first, other) for others in found[1:] for first, other in zip(found[0], others, strict=True)
    )


def test_a_fit_can_be_continued_and_cut_in_the_middle_of_a_round(monkeypatch):
    X, y = rows(1500, 3)
    X, y = X.drop(columns="shop").to_numpy(), y.to_numpy()
    model = model_for(3, 12, subsample=0.7, max_features=0.5)
    data = make_dataset(X[:1000], y[:1000], classify=True, validation=(X[1000:], y[1000:]))
    whole = model.fit(X[:1000], y[:1000]).decision_function(X[1000:])
    monkeypatch.setattr(booster, "_CALL_LEAVES", 2 * 31)
    fit = model.booster(data, data.validation)
    for count in (1, 4, 100):
        fit.add_rounds(count)
    trees = TreeEnsemble.of(fit.trees(12), data.schema.category_counts, 3)
    assert fit.n_rounds == len(fit.validation_losses) == 12
    assert np.array_equal(trees.total(X[1000:], 1, fit.baseline[None]), whole)
    assert approx(whole) == fit.validation_scores.T


@pytest.mark.parametrize("share", [1e-9, 0.1, 0.65, 1 - 1e-9])
def test_a_round_draws_its_share_of_the_rows_and_at_least_one(share):
    X, y = rows(3000)
    model = model_for(0, 20, subsample=share, max_leaf_nodes=2).fit(X, y, np.arange(3000) % 3 > 0)
    sizes = [tree.weight[0] for tree in model.tree_ensemble_.trees]
    assert min(sizes) >= 1 and np.mean(sizes) == approx(2000 * share, abs=15)


def test_sparse_and_dense_rows_give_the_same_model():
    X = sparse.random(3000, 80, density=0.05, format="csr", random_state=0)
    y = X @ np.arange(80.0)
    on_sparse, on_dense = (model_for(0, 10, early_stopping=True, subsample=0.8).fit(M, y) for M in (X, X.toarray()))
    assert np.array_equal(on_sparse.predict(X), on_dense.predict(X)) and on_sparse.score(X, y) > 0.2


def rare_columns(n_rows):
    """Enough columns that are nearly always zero to be compressed, some with gaps, beside a dense one."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 150)) * (rng.random((n_rows, 150)) < 0.05)
    X[:, 0], X[:, 10:60], X[:, 149] = rng.normal(size=n_rows), X[:, 10:60] != 0, 0
    y = np.sin(3 * X[:, :20]).sum(axis=1) + rng.normal(size=n_rows)
    X[::150, 1:4] = np.nan
    return sparse.csr_array(X), y


@pytest.mark.parametrize("options", [{}, *OPTIONS[1:3], OPTIONS[4]])
def test_compressed_columns_get_the_scores_that_prediction_gives_on_any_number_of_threads(options, monkeypatch):
    X, y = rare_columns(12_000)
    assert rank_table(X, np.zeros(150, np.int32), 256, 1, Progress(), "compressed").bins.shape == (1, 12_000)
    found = []
    for n_threads in (1, 3):
        monkeypatch.setattr(booster, "thread_count", lambda _, count=n_threads: count)
        model = model_for(0, 4, early_stopping=True, **options).fit(X[:9000], y[:9000], validation=(X[9000:], y[9000:]))
        found.append((model.predict(X) - y) ** 2)
    assert np.array_equal(*found) and model.n_estimators_ == 4
    assert (model.train_score_[-1], model.validation_score_[-1]) == approx(
        (found[0][:9000].mean(), found[0][9000:].mean()), rel=1e-10
    )


def test_compressed_columns_give_the_tree_of_a_plain_search(monkeypatch):
    monkeypatch.setattr(columns, "_BINS_PER_ROOT", 256.0)  # the bins of a plain tree
    X, y = rare_columns(9000)
    plain = h.DecisionTreeRegressor(splitter="binned", max_leaf_nodes=20, min_samples_leaf=20).fit(X, y)
    assert model_for(0, 1, learning_rate=1, max_leaf_nodes=20).fit(X, y).predict(X) == approx(plain.predict(X))


def test_a_sparse_table_may_have_more_cells_than_would_fit_in_memory():
    n_rows, rng = 200_000, np.random.default_rng(0)
    columns = np.where(np.arange(n_rows) % 20, rng.integers(1, 30_000, n_rows), 0)
    X = sparse.csr_array((np.ones(n_rows), columns, np.arange(n_rows + 1)), (n_rows, 30_000))
    model = model_for(0, 1, learning_rate=1, max_leaf_nodes=2).fit(X, columns == 0)
    assert model.predict(X[:40]) == approx(1.0 * (columns[:40] == 0), abs=1e-9)


@pytest.mark.parametrize(
    "as_given",
    [np.asfortranarray, lambda X: X.repeat(2, axis=1)[:, ::2], lambda X: X[::-1].copy()[::-1], sparse.csc_array],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_inside_a_bin_are_read_from_a_matrix_of_any_layout(as_given, dtype):
    X = np.random.default_rng(0).normal(size=(3000, 3)).astype(dtype)
    below, above = np.sort(X[:, 1])[1233:1235].astype(np.float64)
    (tree,) = model_for(0, 1, max_leaf_nodes=2, max_bins=16).fit(as_given(X), X[:, 1] > below).tree_ensemble_.trees
    assert (tree.feature.tolist(), tree.threshold.tolist()) == ([1], [pytest.approx((below + above) / 2, rel=2e-7)])


def test_every_leaf_has_its_least_hessian():
    model = model_for(2, 10, min_samples_leaf=1, min_hessian_leaf=12.0).fit(*rows(1000, 2))
    assert 12.0 - 1e-6 <= min(tree.weight.min() for tree in model.tree_ensemble_.trees) < 13.0


def test_random_thresholds_differ_by_seed_and_still_learn():
    X, y = rows(3000)
    one, other = (
        h.GradientBoostingRegressor(splitter="random", random_state=seed).fit(X[:2000], y[:2000]) for seed in (0, 1)
    )
    assert one.tree_ensemble_.trees[0].threshold.tolist() != other.tree_ensemble_.trees[0].threshold.tolist()
    assert one.score(X[2000:], y[2000:]) > model_for(0, 100).fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) - 0.08
