"""SVC and SVR against LIBSVM, and against the KKT conditions in float64."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import svm
from sklearn.datasets import make_friedman1
from sklearn.exceptions import ConvergenceWarning

from hedgerow import SVC, SVR, InputError
from hedgerow.kernels.points import DENSE, PRECOMPUTED
from hedgerow.model_file import dumps
from hedgerow.svm.dual import solver
from tests.svm.reference import (
    COEF0,
    GAMMA,
    KERNELS,
    assert_classifier_optimal,
    assert_optimal,
    coefficients,
    dual_objective,
    kkt_interval,
    labelled,
    peak_bytes,
)

KERNEL = {"gamma": GAMMA, "coef0": COEF0}
RAW = {"standardize": False, **KERNEL}
CASES = [(kernel, C, 0.0) for kernel in ("linear", "poly", "rbf") for C in (0.01, 1.0, 1000.0)]
CASES += [("rbf", 10.0, 1e6), ("linear", 10.0, 1e6)]

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize(("kernel", "C", "shift"), CASES)
def test_svc_finds_libsvms_objective_and_labels(kernel, C, shift):
    """LIBSVM gets the rows unshifted, where its own arithmetic is sound; the problem is the same."""
    X, y = labelled(3150)
    X, y, tests = X[:150], y[:150], X[150:]
    ours = SVC(kernel=kernel, C=C, **RAW).fit(X + shift, y)
    theirs = svm.SVC(kernel=kernel, C=C, **KERNEL).fit(X, y)
    objectives = [dual_objective(KERNELS[kernel](X, X), coefficients(m, 150), 2.0 * y - 1) for m in (ours, theirs)]
    assert objectives[0] == pytest.approx(objectives[1], rel=1e-3)
    assert np.mean(ours.predict(tests + shift) == theirs.predict(tests)) >= 0.998


@pytest.mark.parametrize(("kernel", "C", "shift"), CASES)
def test_svr_finds_libsvms_objective_and_predictions(kernel, C, shift):
    X, y = make_friedman1(400, 5, noise=0.5, random_state=0)
    X, y, tests = 2 * X[:150] - 1, y[:150], 2 * X[150:] - 1
    ours = SVR(kernel=kernel, C=C, **RAW).fit(X + shift, y + shift)
    theirs = svm.SVR(kernel=kernel, C=C, **KERNEL).fit(X, y)
    objectives = [dual_objective(KERNELS[kernel](X, X), coefficients(m, 150), y, 0.1) for m in (ours, theirs)]
    assert objectives[0] == pytest.approx(objectives[1], rel=1e-3)
    np.testing.assert_allclose(ours.predict(tests + shift) - shift, theirs.predict(tests), atol=0.02 * y.std())


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    kernel=st.sampled_from(list(KERNELS)),
    n_rows=st.integers(4, 400),
    n_columns=st.sampled_from([1, 3, 20, 70]),
    C=st.sampled_from([0.01, 1.0, 30.0, 1000.0]),
    regression=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_every_fit_ends_at_a_kkt_point(kernel, n_rows, n_columns, C, regression, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)).round(1) * min(1, 3 / n_columns**0.5)
    signal, weights = np.sin(2 * X[:, 0]) + 0.3 * rng.normal(size=n_rows), rng.choice([0.5, 1.0, 3.0], n_rows)
    gram, costs = KERNELS[kernel](X, X), C * weights
    if regression:
        model = SVR(kernel=kernel, C=C, epsilon=0.05, **RAW).fit(X, signal, weights)
        assert_optimal(model, gram, signal, -costs, costs, 0.05)
    else:
        y = (signal > np.median(signal)).astype(int)
        assert_classifier_optimal(SVC(kernel=kernel, C=C, **RAW).fit(X, y, weights), gram, y, costs)


@pytest.fixture(scope="module")
def rows_with_outliers():
    @functools.lru_cache(maxsize=1)
    def with_gram(n_columns):
        X, y = labelled(4500 if n_columns == 6 else 1500, n_columns)
        X *= (6 / n_columns) ** 0.5
        X[:20] *= 30
        return X, y, KERNELS["rbf"](X, X)

    return with_gram


@pytest.mark.parametrize(("n_columns", "C", "cache_size"), [(6, 10, 1024), (6, 1000, 1024), (6, 10, 0.01), (80, 10, 1)])
def test_shrinking_and_any_cache_end_at_a_kkt_point(n_columns, C, cache_size, rows_with_outliers):
    X, y, gram = rows_with_outliers(n_columns)
    model = SVC(C=C, cache_size=cache_size, **RAW).fit(X, y)
    assert_classifier_optimal(model, gram, y, np.full(len(y), C))
    expected = gram @ coefficients(model, len(y)) + model.intercept_
    np.testing.assert_allclose(model.decision_function(X), expected, atol=model.tol / 2)


def test_a_problem_with_many_free_variables_turns_to_the_whole_matrix_and_ends_at_a_kkt_point(monkeypatch):
    X, y = labelled(3000, 24, flip_y=0.4)
    X, posed = X / 2, solver.alphas_by_point
    solved = []
    monkeypatch.setattr(solver, "alphas_by_point", lambda *both: solved.append(both[1]) or posed(*both))
    model = SVC(C=30, **RAW).fit(X, y)
    assert_classifier_optimal(model, KERNELS["rbf"](X, X), y, np.full(len(y), 30.0))
    assert solved[0]["evaluations"].sum() < 1.5 * len(y) ** 2  # row by row, it takes several times as many


@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize("cache_size", [1024.0, 2.0])
def test_noisy_one_hot_rows_end_at_a_kkt_point_on_the_whole_matrix_or_on_its_rows(regression, cache_size):
    """Most rows become support vectors, so the solver computes the whole matrix where the cache can hold it."""
    rng = np.random.default_rng(0)
    levels = np.minimum(rng.geometric(0.2, (1100, 4)) - 1, 36)
    X = np.column_stack([np.eye(37)[levels].reshape(1100, -1) - 0.3, rng.normal(size=1100)])
    signal, costs = X[:, -1] + X[:, 0] + rng.normal(size=1100), np.full(1100, 30.0)
    options, gram = {"C": 30.0, "cache_size": cache_size, **RAW}, KERNELS["rbf"](X, X)
    if regression:
        model = SVR(**options).fit(X, signal)
        assert_optimal(model, gram, signal, -costs, costs, 0.1)
    else:
        model = SVC(**options).fit(X, signal > 0)
        assert_classifier_optimal(model, gram, (signal > 0).astype(int), costs)
    answer = getattr(model, "decision_function", model.predict)
    np.testing.assert_allclose(answer(X), gram @ coefficients(model, 1100) + model.intercept_, atol=model.tol / 2)
    np.testing.assert_allclose(answer(X[:3]), answer(X)[:3], atol=1e-10)


@pytest.mark.parametrize(("n_columns", "distance"), [(20, 4.5), (64, 2.2), (64, 4.4), (600, 4.4), (40, 3000.0)])
def test_tight_clusters_of_wide_rows_end_at_a_kkt_point(n_columns, distance):
    """Inner products of such rows cancel, and float32 must not hide that."""
    rng = np.random.default_rng(0)
    X = (distance * rng.choice([-1, 1], (500, 1)) + 0.5 * rng.normal(size=(500, n_columns))) / n_columns**0.5
    y = rng.integers(2, size=500)
    model, gram = SVC(C=10.0, **RAW).fit(X, y), KERNELS["rbf"](X, X)
    assert_classifier_optimal(model, gram, y, np.full(500, 10.0))
    expected = gram @ coefficients(model, 500) + model.intercept_
    np.testing.assert_allclose(model.decision_function(X), expected, atol=model.tol / 2)
    np.testing.assert_allclose(model.decision_function(X[:3]), expected[:3], atol=model.tol / 2)


def test_a_tolerance_beyond_float32_is_met():
    X, y = labelled(400)
    assert_classifier_optimal(SVC(tol=1e-9, **RAW).fit(X, y), KERNELS["rbf"](X, X), y, np.ones(400))


def test_a_polynomial_kernel_far_from_the_origin_ends_at_a_kkt_point():
    X, y = labelled(150, 3)
    X += 20
    model = SVC(kernel="poly", **RAW).fit(X, y)
    assert_classifier_optimal(model, KERNELS["poly"](X, X), y, np.ones(150))


@pytest.mark.parametrize("C", [0.01, 1.0, 1000.0])
def test_a_polynomial_kernel_far_from_the_origin_gives_libsvms_answer(C):
    X, y = labelled(2200)
    X, options = X + 100, {"kernel": "poly", "C": C, "gamma": 1 / 60_000}
    ours, theirs = (model.fit(X[:200], y[:200]) for model in (SVC(standardize=False, **options), svm.SVC(**options)))
    gram = (X[:200] @ X[:200].T / 60_000) ** 3
    objectives = [dual_objective(gram, coefficients(model, 200), 2.0 * y[:200] - 1) for model in (ours, theirs)]
    assert objectives[0] == pytest.approx(objectives[1], rel=1e-3)
    assert np.mean(ours.predict(X[200:]) == theirs.predict(X[200:])) >= 0.998


@pytest.mark.parametrize(("n_columns", "n_classes"), [(8, 5), (200, 12)])
def test_many_classes_give_libsvms_votes_and_layout(n_columns, n_classes):
    X, y = labelled(2600, n_columns, n_classes)
    options = {"C": 3.0, "tol": 1e-5, "class_weight": {1: 2.0}}
    ours = SVC(standardize=False, **options).fit(X[:600], y[:600])
    theirs = svm.SVC(**options).fit(X[:600], y[:600])
    assert np.mean(ours.predict(X[600:]) == theirs.predict(X[600:])) >= 0.998
    np.testing.assert_array_equal(ours.support_, theirs.support_)
    np.testing.assert_array_equal(ours.n_support_, theirs.n_support_)
    np.testing.assert_array_equal(ours.support_vectors_, theirs.support_vectors_)
    np.testing.assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=5e-3)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4)
    for shape in ({"decision_function_shape": "ovo"}, {"decision_function_shape": "ovr", "break_ties": True}):
        values = (model.set_params(**shape).decision_function(X[300:900]) for model in (ours, theirs))
        assert np.isclose(*values, atol=1e-3).mean() > 0.999


def test_sparse_rows_give_libsvms_answer():
    X = sparse.random_array((500, 3000), density=0.01, format="csr", rng=0)
    y = X @ np.random.default_rng(0).normal(size=3000) > 0
    ours, theirs = (model.fit(X[:300], y[:300]) for model in (SVC(standardize=False, tol=1e-6), svm.SVC(tol=1e-6)))
    assert sparse.issparse(ours.support_vectors_)
    for rows in (X[300:], X[300:301], X[300:].toarray()):
        np.testing.assert_allclose(
            ours.decision_function(rows), theirs.decision_function(sparse.csr_array(rows)), atol=1e-5
        )


@pytest.mark.parametrize(("n_rows", "n_columns", "n_classes"), [(5000, 20, 2), (900, 200, 9), (300, 5000, 2)])
def test_the_model_is_the_same_for_any_threads_and_any_row_order(n_rows, n_columns, n_classes):
    X, y = labelled(n_rows, n_columns, n_classes)
    one, three = (SVC(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3))
    assert dumps(one) == dumps(three.set_params(n_jobs=1))
    np.testing.assert_array_equal(SVC().fit(X[::-1], y[::-1]).decision_function(X), one.decision_function(X))


@pytest.mark.parametrize(("n_rows", "n_classes"), [(1700, 12), (600, 3)])
def test_wide_rows_and_pairs_of_classes_share_one_kernel_matrix_if_it_fits(n_rows, n_classes, monkeypatch):
    layouts = []
    solve = solver._solve_in_parallel
    monkeypatch.setattr(
        solver, "_solve_in_parallel", lambda b, *rest: layouts.append(b.points.layout) or solve(b, *rest)
    )
    X, y = labelled(n_rows, 400, n_classes)
    shared = SVC().fit(X, y)
    assert layouts[-1] == PRECOMPUTED
    apart = SVC(cache_size=1.0).fit(X, y)
    assert layouts[-1] == DENSE
    assert np.array_equal(shared.predict(X), apart.predict(X))


def test_two_hundred_classes_give_libsvms_labels():
    rng = np.random.default_rng(0)
    y = np.arange(2000) % 200
    X = 1.5 * rng.normal(size=(200, 20))[y] + rng.normal(size=(2000, 20))
    ours, theirs = (model.fit(X[:1000], y[:1000]) for model in (SVC(standardize=False), svm.SVC()))
    assert np.mean(ours.predict(X[1000:]) == theirs.predict(X[1000:])) >= 0.998


def test_memory_stays_within_the_cache_and_a_little_for_each_row():
    X, y = labelled(12_000, 100, class_sep=3.0, flip_y=0.005)
    SVC().fit(X[:500], y[:500])
    assert peak_bytes(lambda: SVC(cache_size=16.0).fit(X, y)) < 16 * 2**20 + 48 * X.size  # the matrix takes 576 MB


def test_a_hard_margin_gives_the_textbooks_hyperplane():
    """Li Hang's example: w = (1/2, 1/2), b = -2, and the first and third points are support vectors."""
    X, y = np.array([[3.0, 3], [4, 3], [1, 1]]), [1, 1, -1]
    model = SVC(kernel="linear", C=np.inf, standardize=False).fit(X, y)
    np.testing.assert_allclose([*model.coef_[0], *model.intercept_], [0.5, 0.5, -2])
    np.testing.assert_array_equal(model.support_, [2, 0])
    np.testing.assert_allclose(model.dual_coef_, [[-0.25, 0.25]])
    np.testing.assert_allclose(model.margin_, [8**0.5])
    np.testing.assert_allclose(model.signed_distance([[3, 3], [0, 0]]), [2**0.5, -(8**0.5)])
    np.testing.assert_allclose(model.slack([[4, 3], [2, 2], [1, 1]], [1, 1, 1]), [0, 1, 2], atol=1e-12)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "laplacian"])
def test_a_narrow_hard_margin_is_found(kernel):
    X, _ = labelled(800, 4)
    y = (X @ [1, 2, -1, 0.5] > 0).astype(int)
    model = SVC(kernel=kernel, C=np.inf, **RAW).fit(X, y)
    assert_classifier_optimal(model, KERNELS[kernel](X, X), y, np.full(800, np.inf))
    assert model.slack(X, y).max() <= model.tol


def test_a_hard_margin_beyond_float32_is_not_called_inseparable():
    X, y = np.array([[0.0], [1.0], [1.0001], [3.0]]), [0, 0, 1, 1]
    model = SVC(kernel="linear", C=np.inf, standardize=False).fit(X, y)
    np.testing.assert_allclose(model.margin_, [1e-4], rtol=1e-3)


def test_a_hard_margin_on_inseparable_classes_is_a_clear_error():
    X, y = labelled(2000)
    nearly = X[:, 0] > 0
    nearly[np.argsort(np.abs(X[:, 0]))[200]] ^= True
    cases = [
        ("linear", X, y),
        ("poly", X, y),
        ("linear", X, nearly),
        ("linear", [[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]),
    ]
    cases.append(("rbf", np.vstack([X[:100], X[:1]]), np.append(y[:100], 1 - y[0])))
    for kernel, rows, labels in cases:
        with pytest.raises(InputError, match="cannot be separated"):
            SVC(kernel=kernel, C=np.inf).fit(rows, labels)


def test_the_bias_is_the_mean_over_free_vectors_or_else_the_middle_of_its_interval():
    X, _ = labelled(100)
    y = (X[:, 0] > np.median(X[:, 0])).astype(int)
    gram, signs = KERNELS["rbf"](X, X), 2.0 * y - 1
    model = SVC(C=5.0, tol=0.1, **RAW).fit(X, y)
    alpha = coefficients(model, 100)
    assert model.intercept_[0] == pytest.approx(
        (signs - gram @ alpha)[(alpha != 0) & (abs(alpha) < 5)].mean(), abs=1e-5
    )
    model = SVC(C=0.001, **RAW).fit(X, y)
    np.testing.assert_array_equal(np.abs(model.dual_coef_), np.full((1, 100), 0.001))
    interval = kkt_interval(gram, coefficients(model, 100), signs, np.where(y, 0, -0.001), 0.001 * y)
    assert model.intercept_[0] == pytest.approx(np.mean(interval), abs=1e-7)


@pytest.mark.parametrize("limit", [{"max_iter": 100}, {"max_time": 1e-9}])
def test_a_limit_gives_a_usable_model_marked_as_not_converged(limit):
    X, y = labelled(3000, n_classes=3, class_sep=2.0, flip_y=0)
    with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
        model = SVC(C=100.0, **limit).fit(X, y)
    assert not model.converged_
    assert model.kkt_gap_.max() > model.tol
    assert model.score(X, y) > 0.8


def test_progress_reports_the_gap_and_can_stop_the_fit():
    X, y = labelled(5000, 20)
    reports = []
    SVC(C=10.0, n_jobs=1).fit(X, y, progress=lambda *report: reports.append(report))
    fractions = [fraction for fraction, _ in reports]
    gaps = [float(note.removeprefix("KKT gap ")) for _, note in reports[:-1]]
    assert fractions == sorted(fractions) and fractions[0] < 1 == fractions[-1]
    assert gaps[0] > 1e-3 >= gaps[-1]

    def stop(fraction, note):
        raise KeyboardInterrupt

    model = SVC(C=10.0)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y, progress=stop)
    assert not hasattr(model, "support_")


def test_slack_of_many_classes_and_of_regression_marks_the_bounded_vectors():
    X, y = labelled(300, n_classes=3)
    model = SVC(C=2.0).fit(X, y)
    slack = model.slack(X, y)
    assert (slack[y == 2, 0] == 0).all()
    bounded = model.support_[np.isclose(np.abs(model.dual_coef_), 2).any(axis=0)]
    assert set() < set(np.flatnonzero(slack.max(axis=1) > 0.002)) <= set(bounded)
    target = X[:, 0] ** 2
    model = SVR(epsilon=0.3).fit(X, target)
    bounded = model.support_[np.isclose(np.abs(model.dual_coef_[0]), target.std())]
    assert set() < set(np.flatnonzero(model.slack(X, target) > 0.002)) <= set(bounded)
