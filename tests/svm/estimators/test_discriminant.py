import numpy as np
import pytest
from scipy import linalg
from sklearn.datasets import load_iris, load_wine, make_circles
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from hedgerow import KernelLDA
from hedgerow.data.training_input import make_dataset
from hedgerow.svm import kernel_ridge
from tests.svm.reference import GAMMA, KERNELS, labelled


def assert_same_axes(ours, theirs, tolerance):
    np.testing.assert_allclose(ours * np.sign((ours * theirs).sum(axis=0)), theirs, atol=tolerance)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(
    "data",
    [
        load_iris(return_X_y=True),
        load_wine(return_X_y=True),
        labelled(300),
        labelled(400, 3, 6, n_clusters_per_class=1),
    ],
    ids=["iris", "wine", "two classes", "more classes than columns"],
)
def test_the_linear_kernel_is_ordinary_lda(data, standardize):
    X, y = data
    ours, theirs = KernelLDA(kernel="linear", standardize=standardize).fit(X, y), LinearDiscriminantAnalysis().fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    np.testing.assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_, atol=1e-6)
    assert_same_axes(ours.transform(X), theirs.transform(X), 1e-6)


def test_a_kernel_gives_fishers_generalised_eigenvectors():
    """The textbook's form: between a = value * (within + ridge K) a, on kernel columns."""
    X, y = labelled(210, n_classes=3)
    gram = KERNELS["laplacian"](X, X)
    means = np.array([gram[y == label].mean(axis=0) for label in range(3)])[y]
    within, between = (gram - means).T @ (gram - means), (means - gram.mean(axis=0)).T @ (means - gram.mean(axis=0))
    ridge = 0.5 * (gram.diagonal().mean() - gram.mean())
    vectors = linalg.eigh(between, (within + ridge * gram) / 210)[1][:, :-3:-1]
    model = KernelLDA(kernel="laplacian", gamma=GAMMA, regularization=0.5, standardize=False).fit(X, y)
    assert_same_axes(model.transform(X), (gram - gram.mean(axis=0)) @ vectors, 1e-4)


def test_every_row_as_a_landmark_gives_the_exact_model():
    X, y = labelled(300, n_classes=4)
    exact, low_rank = (KernelLDA(n_landmarks=n).fit(X[:200], y[:200]) for n in (None, 200))
    np.testing.assert_allclose(low_rank.predict_proba(X), exact.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize(
    "options", [{}, {"n_landmarks": 30}, {"kernel": "poly", "degree": 2}, {"kernel": "sigmoid", "coef0": -1.0}]
)
def test_rings_are_told_apart(options):
    X, y = make_circles(800, noise=0.06, factor=0.5, random_state=0)
    assert KernelLDA(random_state=0, **options).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.98


def test_a_few_stray_rows_do_not_flatten_the_calibration():
    rng = np.random.default_rng(0)
    y = np.arange(2000) % 2
    X = rng.normal(size=(2000, 2)) + 12 * y[:, None]
    y[:4] ^= 1
    model = KernelLDA(probability=True, random_state=0).fit(X[:1000], y[:1000])
    assert model.predict_proba(X[1000:])[np.arange(1000), y[1000:]].mean() > 0.98


def test_n_components_limits_the_projection_only():
    X, y = labelled(200, n_classes=4)
    full, first = KernelLDA().fit(X, y), KernelLDA(n_components=1).fit(X, y)
    np.testing.assert_array_equal(first.transform(X), full.transform(X)[:, :1])
    np.testing.assert_array_equal(first.predict_proba(X), full.predict_proba(X))


@pytest.mark.parametrize("regularization", [3e-6, 1e-12])
def test_a_vanishing_ridge_on_a_kernel_of_low_rank_leaves_the_probabilities_as_they_were(regularization):
    X, y = labelled(400, n_classes=3)
    small, smaller = (
        KernelLDA(kernel="poly", degree=2, regularization=ridge, probability=True, random_state=0).fit(X[:200], y[:200])
        for ridge in (1e-3, regularization)
    )
    assert np.abs(smaller.predict_proba(X) - small.predict_proba(X)).mean() < 0.02


def test_a_vanishing_ridge_interpolates_the_classes():
    X, y = labelled(150, 60, n_classes=3)
    small, smaller = (KernelLDA(regularization=ridge).fit(X[:100], y[:100]) for ridge in (1e-11, 1e-14))
    np.testing.assert_array_equal(smaller.predict(X), small.predict(X))
    np.testing.assert_array_equal(smaller.predict(X[:100]), y[:100])


def calibrating_models(monkeypatch, model, *rows, **rule):
    """Each model whose answers calibrated this one, with the rows that it answered."""
    models, calibrate = [], KernelLDA._calibrate
    monkeypatch.setattr(
        KernelLDA, "_calibrate", lambda self, held, factors: models.extend(held) or calibrate(self, models, factors)
    )
    model.fit(*rows, **rule)
    return models


@pytest.mark.parametrize("kind", ["plain", "groups", "few values", "lone class"])
def test_one_factorisation_gives_the_models_that_each_fold_would_fit(kind, monkeypatch):
    """The ridge is relative to the rows' variance, so a fold's is restated in its own."""
    X, y = labelled(220, n_classes=3)
    weights, groups = np.random.default_rng(0).choice([0.0, 1.0, 2.5], 220), None
    if kind == "groups":
        groups = np.arange(220) // 3
    elif kind == "few values":  # equal rows are no copies here, so that a point has weight in several folds
        X = np.sign(X) + (X > 1)
    elif kind == "lone class":
        y[0], weights[0] = 3, 1.0
    options = {"kernel": "laplacian", "gamma": GAMMA, "standardize": False, "class_weight": {1: 2.0}}
    sizes, factorise = [], kernel_ridge.factorise
    monkeypatch.setattr(kernel_ridge, "factorise", lambda a, *rest: sizes.append(len(a)) or factorise(a, *rest))
    model = KernelLDA(probability=True, random_state=0, **options)
    models = calibrating_models(monkeypatch, model, X, y, weights, groups=groups)
    folds = make_dataset(X, y, classify=True, sample_weight=weights, groups=groups).fold_rows(10, 0)
    assert len(sizes) == 1 and len(models) == len(folds) == 10
    assert kind != "few values" or len(models[0][0].functions_.vectors) > sizes[0] - len(folds[0][1])
    gram = KERNELS["laplacian"](X, X)

    def variance(rows):
        shares = weights[rows] / weights[rows].sum()
        return 1 - shares @ gram[np.ix_(rows, rows)] @ shares

    for (ours, held), (fitted, rows) in zip([(model, None), *models], [(np.arange(220), None), *folds], strict=True):
        ridge = 0.1 * variance(np.arange(220)) / variance(fitted)
        afresh = KernelLDA(regularization=ridge, **options).fit(X[fitted], y[fitted], weights[fitted])
        scores = ours.decision_function(X)[:, ours.fitted_classes_]
        np.testing.assert_allclose(scores, afresh.decision_function(X)[:, afresh.fitted_classes_], rtol=1e-3, atol=0.01)
        assert held is None or np.array_equal(held.X, X[rows])
