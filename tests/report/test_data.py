"""What a job stores for its report."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix, roc_auc_score

from hedgerow import SVC
from hedgerow.catalogue import ALGORITHMS
from hedgerow_services.report.boundary import class_scores


def signal_and_noise(n_rows, n_noise=2):
    rng = np.random.default_rng(0)
    columns = {f"noise {position}": rng.normal(size=n_rows) for position in range(n_noise)}
    signal = rng.normal(size=n_rows)
    return columns | {"signal": signal, "y": signal + rng.normal(0, 0.4, n_rows) > 0}


def test_the_charts_agree_with_scikit_learn_on_the_held_out_answers(reported):
    trained, report = reported(signal_and_noise(400), "y", "svm")
    answers = trained.held.answers
    assert report["confusion"]["counts"] == confusion_matrix(answers.y, answers.chosen).tolist()
    assert report["roc"][0]["area"] == pytest.approx(roc_auc_score(answers.y, answers.outputs[:, 1]))
    calibration = report["calibration"]
    expected = calibration_curve(answers.y, answers.outputs[:, 1], n_bins=10)
    assert_allclose([calibration["observed"], calibration["stated"]], expected)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_finds_the_column_that_matters(algorithm, reported):
    _, report = reported(signal_and_noise(200), "y", algorithm, folds=2)
    assert report["importances"]["columns"][0] == "signal"


def test_importances_come_from_rows_that_the_model_never_saw(reported):
    """On its own rows, a forest that has learned noise by heart would depend on every column."""
    columns = signal_and_noise(2000)
    del columns["signal"]
    assert max(reported(columns, "y", "forest", parameters={"n_estimators": 30})[1]["importances"]["rises"]) < 0.08


def test_the_error_curve_shows_a_tree_overfitting(reported):
    curve = reported(signal_and_noise(1000), "y", "cart")[1]["error_curve"]
    assert curve["steps"][0] == 1 and curve["training"][-1] < 1e-9
    assert min(curve["held_out"]) < curve["held_out"][-1]


def test_what_is_stored_does_not_grow_with_the_table(reported):
    columns = signal_and_noise(30_000, 60)
    _, report = reported(columns | {"y": 3 * columns["signal"]}, "y", "cart", parameters={"max_depth": 4})
    assert len(json.dumps(report)) < 60_000 and report["importances"]["columns"][0] == "signal"


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_drawn_margins_are_those_of_the_support_vectors(n_classes):
    y = np.arange(90) % n_classes
    X = np.random.default_rng(0).normal(y[:, None] * 2.0, size=(90, 2))
    model = SVC(tol=1e-6).fit(X, y)
    own = class_scores(model, X)[np.arange(90), y]
    assert np.flatnonzero(own < 1 + 1e-4).tolist() == sorted(model.support_)
