import json

import numpy as np
import pytest
from scipy import sparse

from hedgerow import SVC, InputError, catalogue, save
from hedgerow.kernels import (
    RBF,
    Envelope,
    Laplacian,
    Linear,
    Normalized,
    NormPower,
    Polynomial,
    Rescaled,
    Sigmoid,
    parse,
)
from hedgerow.model_file import dumps, loads
from tests.svm.reference import COEF0, GAMMA, KERNELS, labelled

BASIC = {
    "linear": Linear(),
    "poly": Polynomial(3, GAMMA, COEF0),
    "rbf": RBF(GAMMA),
    "laplacian": Laplacian(GAMMA),
    "sigmoid": Sigmoid(GAMMA, COEF0),
}
COMPOSED = "0.5 * rbf(0.2) + normalized(poly(3, 0.2, 1)) * rescaled(laplacian(gamma=0.2), norm_power(-0.5))"


def composed(X, Z):
    def own(rows):
        return np.sqrt(np.diag(KERNELS["poly"](rows, rows)) * (1 + (rows**2).sum(axis=1)))

    product = KERNELS["poly"](X, Z) * KERNELS["laplacian"](X, Z) / np.outer(own(X), own(Z))
    return 0.5 * KERNELS["rbf"](X, Z) + product


@pytest.mark.parametrize("name", BASIC)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_each_kernel_follows_its_formula(name, container):
    rng = np.random.default_rng(0)
    X, Z = (rng.normal(size=(n, 19)) * (rng.random((n, 19)) < 0.4) for n in (131, 67))
    np.testing.assert_allclose(BASIC[name](container(X), container(Z)), KERNELS[name](X, Z), rtol=1e-12, atol=1e-13)
    np.testing.assert_allclose(BASIC[name](container(X)), KERNELS[name](X, X), atol=1e-7)


def test_the_exponential_keeps_its_digits_over_its_range_and_is_exact_at_both_ends():
    distances = np.arange(17 * 256) / 256
    values = RBF(gamma=1.0)([[0.0]], [*distances[:, None], [1e200]])[0]
    errors = np.abs(values[:-1] / np.exp(-(distances**2)) - 1)
    assert (errors <= np.finfo(float).eps * (2 + distances**2 / 4)).all()
    assert (values[0], values[-1]) == (1, 0)


def test_distances_keep_their_digits_far_from_the_origin():
    X = np.random.default_rng(0).integers(5, size=(40, 3)).astype(float)
    np.testing.assert_allclose(Laplacian(GAMMA)(X + 1e12), KERNELS["laplacian"](X, X), rtol=1e-14)


@pytest.mark.parametrize("n_columns", [32, 1100])
def test_wide_rows_keep_their_digits_in_tight_clusters_far_from_the_origin(n_columns):
    rng = np.random.default_rng(0)
    X = rng.choice([0, 3, 1e8], (77, 1)) + rng.normal(size=(77, n_columns)) / n_columns**0.5
    np.testing.assert_allclose(RBF(GAMMA)(X, X[:70]), KERNELS["rbf"](X, X[:70]), atol=1e-13)
    np.testing.assert_allclose(Linear()(X[:9], X), X[:9] @ X.T, rtol=1e-9)


def test_a_value_has_the_same_bits_whether_or_not_its_neighbours_let_zeros_be_skipped():
    rng = np.random.default_rng(0)
    X, Z = rng.normal(size=(77, 600)) * (rng.random((77, 600)) < 0.05), rng.normal(size=(70, 600))
    alone, among_dense = Linear()(X, Z), Linear()(np.vstack([Z[:1], X[:63], Z[:1], X[63:]]), Z)
    np.testing.assert_allclose(alone, X @ Z.T, atol=1e-12)
    np.testing.assert_array_equal(alone, np.delete(among_dense, [0, 64], axis=0))


def test_a_composed_kernel_follows_its_formula():
    X, _ = labelled(150)
    np.testing.assert_allclose(parse(COMPOSED)(X, X[:70]), composed(X, X[:70]), atol=1e-13)


def test_text_and_operators_build_the_same_kernel():
    built = 2 * RBF(gamma=0.1) + Normalized(Polynomial(degree=2)) * Rescaled(Linear(), Envelope(0.5))
    assert parse(" 2 * RBF(gamma=0.1) + normalized(poly(degree=2)) * rescaled(linear, envelope(0.5))") == built


def test_a_job_names_a_composed_kernel_that_is_stored_and_equals_its_precomputed_matrix():
    X, y = labelled(300, n_classes=3)
    settings = {"standardize": False, "probability": False, "tol": 1e-8, "decision_function_shape": "ovo"}
    parameters = json.loads(json.dumps({"kernel": COMPOSED, **settings}))
    model = loads(dumps(catalogue.build("svm", "classification", parameters).fit(X[:200], y[:200])))
    given = SVC(kernel="precomputed", **settings).fit(composed(X[:200], X[:200]), y[:200])
    expected = loads(dumps(given)).decision_function(composed(X[200:], X[:200]))
    np.testing.assert_allclose(model.decision_function(X[200:]), expected, atol=1e-6)
    np.testing.assert_allclose(model.decision_function(X[200:203]), expected[:3], atol=1e-6)


def test_open_settings_come_from_the_estimator():
    X, y = labelled(60)
    model = SVC(kernel=RBF() + Polynomial(gamma=2.0), gamma=0.3, degree=2, coef0=1.0).fit(X, y)
    assert model.kernel_ == RBF(0.3) + Polynomial(2, 2.0, 1.0)


def test_any_function_can_rescale_but_only_named_ones_are_stored(tmp_path):
    X, y = labelled(80)
    own = SVC(kernel=Rescaled(RBF(), lambda rows: 1 / (1 + (rows**2).sum(axis=1)))).fit(X, y)
    named = SVC(kernel=Rescaled(RBF(), NormPower(-1))).fit(X, y)
    np.testing.assert_allclose(own.decision_function(X), named.decision_function(X), atol=1e-3)
    with pytest.raises(InputError, match="cannot be stored"):
        save(own, tmp_path / "model")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rfb", "did you mean 'rbf'"),
        ("rbf(gama=1)", "did you mean 'gamma'"),
        ("rbf(gamma=-1)", "gamma"),
        ("-2 * rbf", "weight"),
        ("rbf - linear", "not a sum or product"),
        ("rbf + 1", "right"),
        ("rbf(", "not a sum or product"),
        ("3", "not a sum or product"),
        ("rescaled(rbf, linear)", "rescal"),
        ("'a' * 999999999999", "not a sum or product"),
        ("numpy.exp(1)", "not a sum or product"),
        ("+".join(["rbf"] * 100), "at most 64 terms"),
    ],
    ids=lambda value: value[:24],
)
def test_a_wrong_kernel_is_refused_before_any_fit_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        catalogue.build("svm", "classification", {"kernel": text})


def test_a_precomputed_matrix_must_be_a_kernels():
    X, y = labelled(450)
    gram = KERNELS["linear"](X, X)
    assert SVC(kernel="precomputed").fit(gram.astype(np.float32), y).converged_
    for matrix, cause in [
        (KERNELS["sigmoid"](X, X), "not positive semi-definite"),
        (np.triu(gram), "not symmetric"),
        (gram[:, :10], "square"),
        (np.where(gram > 5, np.nan, gram), "NaN"),
    ]:
        with pytest.raises(InputError, match=cause):
            SVC(kernel="precomputed").fit(matrix, y)
