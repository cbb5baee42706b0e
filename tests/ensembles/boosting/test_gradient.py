import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn import ensemble as peer
from sklearn.datasets import load_digits, make_classification, make_friedman1
from sklearn.metrics import log_loss, mean_pinball_loss
from sklearn.tree import DecisionTreeRegressor

import hedgerow as h
from tests.trees import naive


def coarse(X):
    """Few distinct values, so that no tool's bins hide a threshold."""
    return np.round(X * 8) / 8


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_gradient_boosting_grows_the_trees_of_scikit_learns_histogram_booster(n_classes):
    if n_classes:
        X, y = make_classification(2000, 6, n_informative=4, n_classes=n_classes, flip_y=0.2, random_state=0)
    else:
        X, y = make_friedman1(2000, 6, noise=1.0, random_state=0)
    task, method = ("Classifier", "predict_proba") if n_classes else ("Regressor", "predict")
    shared = {"max_leaf_nodes": 8, "l2_regularization": 2.0, "min_samples_leaf": 30}
    weights = np.random.default_rng(0).uniform(1, 2, len(y))
    ours = getattr(h, f"GradientBoosting{task}")(12, **shared).fit(coarse(X), y, weights)
    theirs = getattr(peer, f"HistGradientBoosting{task}")(max_iter=12, **shared).fit(coarse(X), y, weights)
    assert getattr(ours, method)(coarse(X)) == approx(getattr(theirs, method)(coarse(X)), abs=1e-4)


@pytest.mark.parametrize("missing_share", [0.0, 0.2])
def test_threads_that_share_a_tree_grow_the_one_that_a_search_of_every_feature_finds(missing_share):
    X, y = make_friedman1(8000, 19, noise=1.0, random_state=0)
    X[np.random.default_rng(0).random(X.shape) < missing_share] = np.nan
    X = np.round(X * np.arange(5, 195, 10))
    shape = {"max_leaf_nodes": 60, "min_samples_leaf": 15}
    one, two = (h.GradientBoostingRegressor(20, learning_rate=1, n_jobs=n, **shape).fit(X, y) for n in (1, 2))
    assert np.array_equal(one.predict(X), two.predict(X))
    assert next(two.staged_predict(X)) == approx(h.DecisionTreeRegressor(**shape).fit(X, y).predict(X))


def test_threads_agree_when_thousands_of_categories_outgrow_the_growers_memory():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(12_000, 4)), columns=list("abcd")).assign(shop=rng.integers(2500, size=12_000))
    y = 8 * X.a + 4 * X.b + X.c + rng.normal(size=2500)[X.shop]  # the shops matter only once the rest is fitted
    X = X.astype({"shop": "category"})
    one, two = (h.GradientBoostingRegressor(40, n_jobs=n).fit(X, y) for n in (1, 2))
    assert one.feature_importances_[-1] > 0 and np.array_equal(one.predict(X), two.predict(X))


def test_squared_error_stumps_fit_the_residuals_in_turn():
    X, y = make_friedman1(200, 5, random_state=0)
    X, expected = X.astype(np.float32), np.full(len(y), y.mean())
    model = h.GradientBoostingRegressor(10, max_depth=1, min_samples_leaf=1, learning_rate=0.5).fit(X, y)
    for staged, loss in zip(model.staged_predict(X), model.train_score_, strict=True):
        expected += 0.5 * DecisionTreeRegressor(max_depth=1).fit(X, y - expected).predict(X)
        assert staged == approx(expected)
        assert loss == approx(np.mean((y - expected) ** 2))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_recorded_training_loss_is_the_log_loss_round_by_round(n_classes):
    X, y = naive.mixed_table(0, 300, n_classes)
    model = h.GradientBoostingClassifier(8, subsample=0.6, random_state=0).fit(X, y)
    assert model.train_score_ == approx([log_loss(y, chances) for chances in model.staged_predict_proba(X)])


@pytest.mark.parametrize("alpha", [0.1, 0.9])
def test_the_quantile_loss_predicts_the_quantile(alpha):
    X, y = make_friedman1(6000, 5, noise=2.0, random_state=0)
    ours = h.GradientBoostingRegressor(loss="quantile", alpha=alpha, max_leaf_nodes=8).fit(X[:4000], y[:4000])
    theirs = peer.HistGradientBoostingRegressor(loss="quantile", quantile=alpha, max_leaf_nodes=8)
    losses = [
        mean_pinball_loss(y[4000:], model.predict(X[4000:]), alpha=alpha)
        for model in (ours, theirs.fit(X[:4000], y[:4000]))
    ]
    assert np.mean(y[4000:] <= ours.predict(X[4000:])) == approx(alpha, abs=0.03)
    assert losses[0] < 1.05 * losses[1]


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_robust_losses_stay_accurate_despite_outliers(loss):
    X, y = make_friedman1(3000, 5, noise=0.5, random_state=0)
    spoiled = y + 500 * (np.random.default_rng(0).random(len(y)) < 0.03)
    robust, plain = (
        h.GradientBoostingRegressor(loss=name).fit(X[:2000], spoiled[:2000]).score(X[2000:], y[2000:])
        for name in (loss, "squared_error")
    )
    assert robust > 0.85 and plain < 0


def test_early_stopping_keeps_the_round_that_was_best_on_the_given_rows():
    X, y = make_classification(900, flip_y=0.4, random_state=0)
    model = h.GradientBoostingClassifier(500, early_stopping=True).fit(X[:600], y[:600], validation=(X[600:], y[600:]))
    assert len(model.validation_score_) == model.n_estimators_ + 10 < 100
    assert log_loss(y[600:], model.predict_proba(X[600:])) == approx(model.validation_score_.min())


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "quantile"])
def test_every_loss_stops_early_on_noisy_rows(loss):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(2600, 5))
    y = X[:, 0] + rng.normal(size=len(X))
    model = h.GradientBoostingRegressor(300, loss=loss, early_stopping=True)
    assert 5 < model.fit(X[:600], y[:600], validation=(X[600:], y[600:])).n_estimators_ < 100


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("family", [h.GradientBoostingRegressor, h.GradientBoostingClassifier])
def test_monotonic_constraints_hold_everywhere(family, seed):
    X, y = naive.mixed_table(seed, 1500, 2 * (family is h.GradientBoostingClassifier))
    model = family(30, min_samples_leaf=2, monotonic_cst={"smooth": 1, "steps": -1}).fit(X, y)
    score = getattr(model, "decision_function", model.predict)
    rising = np.diff([score(X[:50].assign(smooth=value)) for value in np.linspace(-3, 3, 40)], axis=0)
    falling = np.diff([score(X[:50].assign(steps=value)) for value in range(5)], axis=0)
    assert rising.min() >= -1e-12 and rising.max() > 0 and falling.max() <= 1e-12


def test_a_useless_column_of_many_categories_costs_a_classifier_little():
    X, y = make_classification(6000, 8, n_informative=5, weights=[0.85], flip_y=0.06, random_state=0)
    X = pd.DataFrame(X, columns=list("abcdefgh"))
    with_states = X.assign(state=pd.Categorical(np.random.default_rng(0).integers(51, size=len(y))))
    plain, distracted = (
        log_loss(y[2000:], h.GradientBoostingClassifier().fit(rows[:2000], y[:2000]).predict_proba(rows[2000:]))
        for rows in (X, with_states)
    )
    assert distracted < 1.03 * plain


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_fit_that_diverges_stays_finite(n_classes):
    X, y = make_classification(200, 4, n_redundant=0, n_informative=4, n_classes=n_classes, flip_y=0.5, random_state=0)
    models = [
        h.GradientBoostingClassifier(1000, learning_rate=2, max_leaf_nodes=n_leaves, min_hessian_leaf=1e-12).fit(X, y)
        for n_leaves in (3, 5, 8)
    ]
    assert max(np.abs(model.raw_scores(X)).max() for model in models) > 800  # whose exponential would overflow
    assert all(np.isfinite(model.train_score_).all() and np.isfinite(model.predict_proba(X)).all() for model in models)


def test_boosting_many_classes_is_as_accurate_as_the_peer():
    X, y = load_digits(n_class=6, return_X_y=True)
    ours, theirs = (
        model.fit(X[::2], y[::2]).score(X[1::2], y[1::2])
        for model in (h.GradientBoostingClassifier(30), peer.HistGradientBoostingClassifier(max_iter=30))
    )
    assert ours > theirs - 0.01


@pytest.mark.parametrize("seed", [1, 5])
def test_threads_agree_however_they_bundle_a_column_with_gaps(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(8000, 3))
    X[rng.random(8000) < 0.3, 0], X[:, 1] = np.nan, X[:, 1] > 0
    y = np.sin(9 * np.nan_to_num(X[:, 0])) + rng.normal(size=8000)
    alone, shared = (h.GradientBoostingRegressor(10, n_jobs=count, random_state=0).fit(X, y) for count in (1, 2))
    assert np.array_equal(alone.predict(X), shared.predict(X))
