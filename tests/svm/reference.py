"""Textbook formulas in plain float64, and small data sets."""

import tracemalloc

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification

GAMMA, COEF0 = 0.2, 1.0

KERNELS = {
    "linear": lambda X, Z: X @ Z.T,
    "poly": lambda X, Z: (GAMMA * X @ Z.T + COEF0) ** 3,
    "rbf": lambda X, Z: np.exp(-GAMMA * cdist(X, Z, "sqeuclidean")),
    "laplacian": lambda X, Z: np.exp(-GAMMA * cdist(X, Z)),
    "sigmoid": lambda X, Z: np.tanh(GAMMA * X @ Z.T + COEF0),
}


def labelled(n_rows, n_columns=6, n_classes=2, seed=0, **options):
    options = {"n_informative": min(n_columns, 12), "n_redundant": 0, "flip_y": 0.03, **options}
    X, y = make_classification(n_rows, n_columns, n_classes=n_classes, random_state=seed, **options)
    return (X - X.mean(axis=0)) / X.std(axis=0), y


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def coefficients(model, n_rows):
    """The signed dual variable of every training row."""
    full = np.zeros(n_rows)
    full[model.support_] = model.dual_coef_[0]
    return full


def dual_objective(gram, alpha, targets, epsilon=0.0):
    return targets @ alpha - epsilon * np.abs(alpha).sum() - alpha @ gram @ alpha / 2


def kkt_interval(gram, alpha, targets, lower, upper, epsilon=0.0):
    """(least, greatest) bias that the KKT conditions allow. At an optimum the first does not exceed the second."""
    gradient = targets - gram @ alpha
    margin = 1e-12 * np.where(np.isinf(upper - lower), 0, upper - lower)
    gains = (gradient - np.where(alpha < 0, -epsilon, epsilon))[alpha < upper - margin]
    costs = (gradient - np.where(alpha > 0, epsilon, -epsilon))[alpha > lower + margin]
    return gains.max(), costs.min()


def assert_optimal(model, gram, targets, lower, upper, epsilon=0.0):
    alpha = coefficients(model, len(targets))
    assert model.converged_
    assert (alpha >= lower * (1 + 1e-12)).all() and (alpha <= upper * (1 + 1e-12)).all()
    assert abs(alpha.sum()) <= 1e-9 * np.abs(alpha).sum()
    least, greatest = kkt_interval(gram, alpha, targets, lower, upper, epsilon)
    assert least - greatest <= model.tol
    assert least - model.tol <= model.intercept_[0] <= greatest + model.tol


def assert_classifier_optimal(model, gram, y, costs):
    assert_optimal(model, gram, 2.0 * y - 1, np.where(y, 0, -costs), np.where(y, costs, 0))
