"""What all five estimators promise: scikit-learn's protocol, sound defaults, and storage."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss, recall_score
from sklearn.utils.estimator_checks import check_estimator

from hedgerow import SVC, SVR, InputError, KernelLDA, LinearSVC, LinearSVR, catalogue, memory
from hedgerow.memory import UsableMemory
from hedgerow.model_file import dumps, loads
from tests.svm.reference import KERNELS, labelled

CLASSIFIERS = [SVC, LinearSVC, KernelLDA]
ALL = [*CLASSIFIERS, SVR, LinearSVR]


def outputs(model, X):
    return model.predict_encoded(model.encode(X))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [*(cls() for cls in ALL), LinearSVC(kernel="rbf", n_landmarks=50)], ids=repr)
def test_scikit_learns_checks_pass_with_none_excused(model):
    check_estimator(model)


@pytest.mark.filterwarnings("ignore")
def test_with_probabilities_only_weight_equivalence_is_excused():
    resampling = {f"check_sample_weight_equivalence_on_{kind}_data": "folds are drawn" for kind in ("dense", "sparse")}
    check_estimator(SVC(probability=True), expected_failed_checks=resampling)


def test_with_probabilities_weights_are_nearly_repeated_rows():
    X, y = labelled(1500)
    repeats = np.where(X[:, 0] > 0, 2, 1)
    weighted = SVC(probability=True, random_state=0).fit(X, y, repeats)
    repeated = SVC(probability=True, random_state=0).fit(X.repeat(repeats, axis=0), y.repeat(repeats))
    np.testing.assert_array_equal(weighted.decision_function(X), repeated.decision_function(X))
    assert np.abs(weighted.predict_proba(X) - repeated.predict_proba(X)).mean() < 0.02


@pytest.mark.parametrize("gamma", ["scale", 1.0])
def test_a_quadratic_kernel_fits_unscaled_rows_or_stops_and_warns(gamma):
    X, y = [[1, 99999], [2, 99999]], [0, 1]
    assert SVC(kernel="poly", degree=2, gamma=gamma).fit(X, y).predict(X).tolist() == y
    with pytest.warns(ConvergenceWarning, match="standardize=True"):
        SVC(kernel="poly", degree=2, gamma=gamma, standardize=False).fit(X, y)


@pytest.mark.parametrize("cls", CLASSIFIERS)
@pytest.mark.parametrize("values", [(20180130, 20180131), (0, 1e-7), (1e200, 2e200)])
def test_close_or_huge_values_are_separated(cls, values):
    X = np.array(values, float)[:, None]
    assert loads(dumps(cls().fit(X, [0, 1]))).predict(X).tolist() == [0, 1]


@pytest.mark.parametrize("cls", CLASSIFIERS)
def test_the_label_follows_from_the_probabilities(cls):
    X, y = load_iris(return_X_y=True)
    rows = np.r_[:4, 50:58, 100:118]
    model = cls(probability=True, class_weight="balanced", random_state=0).fit(X[rows], y[rows])
    np.testing.assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))
    assert model.score(X, y) > 0.75


@pytest.mark.parametrize("cls", CLASSIFIERS)
@pytest.mark.parametrize("probability", [True, False])
@pytest.mark.parametrize("absent", [[0], [1], [0, 2]])
def test_classes_of_no_weight_keep_their_columns(cls, probability, absent):
    X, y = load_iris(return_X_y=True)
    counted = ~np.isin(y, absent)
    model = loads(dumps(cls(probability=probability, random_state=0).fit(X, y, counted * 1.0)))
    assert outputs(model, X).shape == model.decision_function(X).shape == (150, 3)
    assert not np.isin(model.predict(X), absent).any()
    assert model.score(X[counted], y[counted]) > 0.9
    if probability:
        assert (model.predict_proba(X)[:, absent] == 0).all()


@pytest.mark.parametrize("cls", CLASSIFIERS)
@pytest.mark.parametrize("y", [[0] * 20 + [1] * 19 + [2], [0] * 39 + [1], [0, 1]], ids=["three", "two", "two rows"])
def test_a_row_alone_in_its_class_can_be_calibrated(cls, y):
    X = np.random.default_rng(0).normal(size=(len(y), 3)) + 3 * np.array(y)[:, None]
    probabilities = cls(probability=True, random_state=0).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert np.mean(probabilities.argmax(axis=1) == y) > 0.9


@pytest.mark.parametrize("cls", ALL)
def test_a_constant_column_has_no_effect(cls):
    X, y = labelled(200)
    plain = outputs(cls(random_state=0).fit(X, y), X)
    padded = cls(random_state=0).fit(np.column_stack([X, np.full(200, 7.0)]), y)
    np.testing.assert_allclose(outputs(padded, np.column_stack([X, np.arange(200.0)])), plain, atol=5e-3)


@pytest.mark.parametrize("cls", CLASSIFIERS)
def test_missing_values_can_be_the_signal(cls):
    X, y = np.array([np.nan] * 4 + [1, 2, 3, 4])[:, None], [0] * 4 + [1] * 4
    assert cls().fit(X, y).predict(X).tolist() == y


@pytest.mark.parametrize("cls", ALL)
@pytest.mark.parametrize("n_levels", [4, 150, 1500])
def test_categories_are_encoded_inside_and_an_unseen_one_is_missing_or_among_many_any_other(cls, n_levels):
    rng = np.random.default_rng(0)
    level = np.append(rng.integers(min(n_levels, 150), size=900), np.arange(150, n_levels))
    table = pd.DataFrame({"shop": [f"s{n}" for n in level], "noise": rng.normal(size=len(level)) * 1e6})
    table.loc[:5, "shop"] = None
    model = loads(dumps(cls(random_state=0).fit(table, level % 2)))
    assert model.score(table[:900], level[:900] % 2) > 0.8
    like_unseen = None if n_levels == 4 else "also new"
    unseen, other = outputs(model, pd.DataFrame({"shop": ["new", like_unseen], "noise": [1.0, 1.0]}))
    assert np.isfinite(unseen).all()
    np.testing.assert_array_equal(unseen, other)


@pytest.mark.parametrize("cls", [SVR, LinearSVR])
def test_targets_of_any_scale_give_the_same_fit(cls):
    X, _ = labelled(400)
    y = X[:, 0] + 0.2 * np.sin(3 * X[:, 1])
    plain = cls(random_state=0).fit(X, y).predict(X)
    for unit, offset in [(80_000, 200_000), (1e-9, 0)]:
        model = cls(random_state=0).fit(X, unit * y + offset)
        assert model.score(X, unit * y + offset) > 0.9
        np.testing.assert_allclose((model.predict(X) - offset) / unit, plain, atol=0.01)
    np.testing.assert_allclose(cls().fit(X, np.full(400, 5.0)).predict(X), 5)


@pytest.mark.parametrize("cls", CLASSIFIERS)
def test_probabilities_match_frequencies_on_new_rows(cls):
    X, y = labelled(9000, weights=[0.8], class_sep=0.7)
    chance = cls(probability=True, random_state=0).fit(X[:1500], y[:1500]).predict_proba(X[1500:])[:, 1]
    for band in np.array_split(np.argsort(chance), 5):
        assert chance[band].mean() == pytest.approx(y[1500:][band].mean(), abs=0.06)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_probabilities_of_many_classes_are_as_good_as_libsvms():
    X, y = load_digits(return_X_y=True)
    models = SVC(probability=True, standardize=False, random_state=0), svm.SVC(probability=True, random_state=0)
    ours, theirs = (log_loss(y[1::2], model.fit(X[::2], y[::2]).predict_proba(X[1::2])) for model in models)
    assert ours <= theirs


@pytest.mark.parametrize("cls", CLASSIFIERS)
def test_class_weights_raise_recall_despite_calibration(cls):
    X, y = labelled(5000, weights=[0.95], class_sep=0.5, flip_y=0)
    models = (cls(probability=True, class_weight=weight, random_state=0) for weight in (None, "balanced"))
    plain, balanced = (recall_score(y[1500:], model.fit(X[:1500], y[:1500]).predict(X[1500:])) for model in models)
    assert balanced > plain + 0.1


@pytest.mark.parametrize("cls", CLASSIFIERS)
def test_class_weights_find_a_class_of_eight_rows_among_a_thousand(cls):
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 2, 2], [500, 500, 8, 500])
    X = rng.normal(size=(len(y), 5)) + np.array([[0, 0], [2, 0], [0, 2.5]])[y] @ np.eye(2, 5)
    plain, model = (
        cls(probability=True, class_weight=weight, random_state=0).fit(X[:1008], y[:1008])
        for weight in (None, "balanced")
    )
    assert model.score(X[1008:], y[1008:]) > plain.score(X[1008:], y[1008:]) + 0.1
    assert model.score(X[:1000], y[:1000]) > 0.6


@pytest.mark.parametrize("cls", CLASSIFIERS)
def test_two_hundred_rows_of_five_thousand_columns_are_learned(cls):
    y = np.arange(300) % 2
    X = np.random.default_rng(0).normal(size=(300, 5000)) + 0.12 * y[:, None]
    assert cls(random_state=0).fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.95


@pytest.mark.parametrize(
    "model",
    [*(cls() for cls in ALL), SVC(probability=True), LinearSVC(kernel="rbf", n_landmarks=20, penalty="l1")],
    ids=repr,
)
def test_a_fit_stopped_at_any_report_leaves_the_last_model(model):
    X, y = labelled(300, n_classes=3)
    reports = []
    before = dumps(model.fit(X, y, progress=lambda fraction, note: reports.append(fraction)))
    assert len(reports) > 1 and reports[-1] == 1

    def stop_after(remaining):
        def hook(fraction, note):
            if not next(remaining):
                raise KeyboardInterrupt

        return hook

    for n_reports in (0, len(reports) // 3):
        with pytest.raises(KeyboardInterrupt):
            model.fit(X[1:], y[1:], progress=stop_after(itertools.count(n_reports, -1)))
        assert dumps(model) == before


@pytest.mark.parametrize("model", [SVC(C=100.0), KernelLDA()], ids=repr)
def test_groups_and_validation_rows_govern_calibration(model):
    rng = np.random.default_rng(0)
    groups = np.arange(600) // 6
    X, y = rng.normal(size=(100, 10))[groups] + 0.01 * rng.normal(size=(600, 10)), rng.integers(2, size=100)[groups]
    fresh = rng.normal(size=(500, 10)), rng.integers(2, size=500)

    def confidence(**rule):
        fitted = clone(model).set_params(probability=True, random_state=0).fit(X, y, **rule)
        return fitted.predict_proba(fresh[0]).max(axis=1).mean()

    assert confidence() > 0.8
    assert confidence(groups=groups) < 0.65 and confidence(validation=fresh) < 0.65 and confidence(time=groups) < 0.65


def test_a_precomputed_kernel_is_calibrated_like_its_formula():
    X, y = labelled(200, n_classes=3)
    options = {"probability": True, "random_state": 0}
    given = SVC(kernel="precomputed", **options).fit(KERNELS["rbf"](X, X), y).predict_proba(KERNELS["rbf"](X, X))
    np.testing.assert_allclose(
        given, SVC(gamma=0.2, standardize=False, **options).fit(X, y).predict_proba(X), atol=5e-3
    )


@pytest.mark.parametrize("cls", [SVC, SVR, KernelLDA])
def test_an_exact_fit_beyond_memory_is_refused_and_names_the_low_rank_setting(cls, monkeypatch):
    monkeypatch.setattr(memory, "usable_memory", lambda: UsableMemory(2**30, 2**28))
    X, y = labelled(30_000)
    with pytest.raises(InputError, match="n_landmarks"):
        cls().fit(X, y)
    assert KernelLDA(n_landmarks=60, random_state=0).fit(X, y).score(X, y) > 0.8


JOBS = [(name, "classification") for name in ("svm", "linear-svm", "klda")]
JOBS += [(name, "regression") for name in ("svm", "linear-svm")]


@pytest.mark.parametrize(("algorithm", "task"), JOBS)
def test_a_jobs_model_is_stored_and_answers_one_row_as_in_a_batch(algorithm, task):
    X, y = labelled(500, n_classes=3)
    X[::17, 2] = np.nan
    model = catalogue.build(algorithm, task).fit(X, y)
    assert hasattr(model, "predict_proba") == is_classifier(model)
    stored, many = loads(dumps(model)), np.tile(X, (40, 1))
    np.testing.assert_array_equal(outputs(stored, many), outputs(model, many))
    np.testing.assert_allclose(outputs(stored, X[17:18]), outputs(model, many)[-483:-482], rtol=1e-9)
    for name, values in catalogue.ALGORITHMS[algorithm].search_space.items():
        for value in values:
            clone(model).set_params(**{name: value}).check_parameters()


@pytest.mark.parametrize(("cls", "target", "weight"), [(SVR, 1e200, 1), (SVC, 1, 1e307), (KernelLDA, 1, 1e307)])
def test_weights_and_targets_that_would_overflow_are_refused(cls, target, weight):
    with pytest.raises(InputError, match="scale them down"):
        cls().fit(np.eye(6), np.arange(6) % 2 * target, np.full(6, weight))
