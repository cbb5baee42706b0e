"""Scores against those of scikit-learn."""

import numpy as np
import pytest
from sklearn import metrics

from hedgerow.errors import InputError
from hedgerow.selection.metrics import Answers, all_scores, baseline_scores, choose_metric


@pytest.mark.parametrize(("n_classes", "positive"), [(2, 0), (2, 1), (4, 1)])
def test_class_scores_equal_scikit_learns(n_classes, positive):
    rng = np.random.default_rng(n_classes)
    y, weights, outputs = rng.integers(n_classes, size=200), rng.random(200), rng.dirichlet(np.ones(n_classes), 200)
    chosen, weighted = outputs.argmax(axis=1), {"sample_weight": weights}
    expected = {
        "log_loss": metrics.log_loss(y, outputs, **weighted),
        "accuracy": metrics.accuracy_score(y, chosen, **weighted),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, chosen, **weighted),
        "f1": metrics.f1_score(y, chosen, average="macro", **weighted),
    }
    if n_classes == 2:
        truth, said = y == positive, chosen == positive
        expected |= {
            "f1": metrics.f1_score(truth, said, **weighted),
            "precision": metrics.precision_score(truth, said, **weighted),
            "recall": metrics.recall_score(truth, said, **weighted),
            "roc_auc": metrics.roc_auc_score(truth, outputs[:, positive], **weighted),
            "average_precision": metrics.average_precision_score(truth, outputs[:, positive], **weighted),
        }
    answers = Answers(y, weights, outputs, chosen, True)
    assert all_scores(answers, positive) == pytest.approx(expected)
    if n_classes == 2:
        expected["roc_auc"] = metrics.roc_auc_score(truth, 0 * y, **weighted)
        expected["average_precision"] = metrics.average_precision_score(truth, 0 * y, **weighted)
    assert baseline_scores(answers, positive) == pytest.approx(expected)


def test_regression_scores_equal_scikit_learns():
    y, outputs, weights = np.random.default_rng(0).random((3, 100))
    peers = {"rmse": metrics.root_mean_squared_error, "mae": metrics.mean_absolute_error, "r2": metrics.r2_score}
    expected = {name: peer(y, outputs, sample_weight=weights) for name, peer in peers.items()}
    assert all_scores(Answers(y, weights, outputs)) == pytest.approx(expected)


def test_an_undefined_score_is_left_out():
    zeros = np.zeros(3, int)
    scores = all_scores(Answers(zeros, np.ones(3), np.tile([0.9, 0.1], (3, 1)), zeros, True))
    assert scores.keys() == {"log_loss", "accuracy", "balanced_accuracy", "precision"}


def test_the_metric_suits_the_model():
    assert [choose_metric(None, *kind) for kind in [(3, True), (3, False), (0, False)]] == [
        "log_loss",
        "accuracy",
        "rmse",
    ]
    with pytest.raises(InputError, match="needs two classes"):
        choose_metric("ROC-AUC", 3, True)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_scores_of_numbers_follow_the_targets_scale(scale):
    y, outputs = np.random.default_rng(0).normal(size=(2, 50))
    scores = all_scores(Answers(y * scale, np.ones(50), outputs * scale), 1)
    assert scores["rmse"] / scale == pytest.approx(metrics.root_mean_squared_error(y, outputs))
    assert scores["r2"] == pytest.approx(metrics.r2_score(y, outputs))
