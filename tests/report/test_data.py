"""What a job stores for its report."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.calibration import calibration_curve
from sklearn.metrics import average_precision_score, confusion_matrix, precision_score, recall_score, roc_auc_score

from hedgerow import SVC, DecisionTreeRegressor
from hedgerow.catalogue import ALGORITHMS
from hedgerow.data.training_input import make_dataset
from hedgerow_services.report.boundary import class_scores
from hedgerow_services.report.effects import column_effects
from hedgerow_services.report.ranking import Ranking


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
    expected = calibration_curve(answers.y, answers.outputs[:, 1], n_bins=10, strategy="quantile")
    assert_allclose([calibration["observed"], calibration["stated"]], expected)


@pytest.mark.parametrize("digits", [1, 8])
def test_precision_and_each_threshold_agree_with_scikit_learn_under_ties_and_weights(digits):
    rng = np.random.default_rng(digits)
    scores, weights = rng.beta(1, 8, 3000).round(digits), rng.integers(0, 4, 3000).astype(float)
    happened = rng.random(3000) < scores
    ranking = Ranking.of(scores, happened, weights)
    assert ranking.precision_recall()["average"] == pytest.approx(
        average_precision_score(happened, scores, sample_weight=weights)
    )
    lines = ranking.thresholds(0.3)
    assert len(lines) > 3 and [line["threshold"] for line in lines if line["is_own"]] == [0.3]
    for line in lines:
        flagged = scores > line["threshold"]
        assert line["flagged"] == pytest.approx(np.average(flagged, weights=weights))
        for name, score in (("recall", recall_score), ("precision", precision_score)):
            assert line[name] == pytest.approx(score(happened, flagged, sample_weight=weights))


def test_lift_is_how_much_commoner_the_event_is_among_the_top_rows():
    rng = np.random.default_rng(0)
    scores = np.sort(rng.random(2000))[::-1]
    happened = rng.random(2000) < scores**8
    found = Ranking.of(scores, happened, np.ones(2000)).lift()
    assert_allclose(found["lift"], [happened[: round(2000 * top)].mean() / happened.mean() for top in found["shares"]])


def test_effects_recover_a_known_slope_and_step(reported):
    rng = np.random.default_rng(0)
    x, kind = rng.uniform(-1, 1, 1500), rng.choice(["a", "b"], 1500)
    columns = {"x": x, "kind": kind, "y": 3 * x + 2 * (kind == "b") + rng.normal(0, 0.05, 1500)}
    slope, step = reported(columns, "y", "cart", folds=2)[1]["effects"]["columns"]
    assert slope["name"] == "x" and np.polyfit(slope["values"], slope["means"][0], 1)[0] == pytest.approx(3, abs=0.1)
    means = dict(zip(step["labels"], step["means"][0], strict=True))
    assert means["b"] - means["a"] == pytest.approx(2, abs=0.1)


def test_effects_are_averaged_over_every_phase_of_a_periodic_table():
    x, is_odd = np.arange(200) // 2 % 2, np.arange(200) % 2
    rows = make_dataset(np.column_stack([x, is_odd]), x * is_odd, classify=False)
    leading = {"positions": np.array([0]), "rises": [1.0]}
    [effect] = column_effects(DecisionTreeRegressor().fit_encoded(rows), rows, leading, [])["columns"]
    assert effect["means"][0][-1] == pytest.approx(0.5, abs=0.1)


def test_boosting_shows_its_loss_by_round_where_the_error_would_stay_flat(reported):
    columns = signal_and_noise(1000)
    columns["y"] = columns["signal"] > 1.7
    parameters = {"n_estimators": 5, "learning_rate": 0.01}
    curve = reported(columns, "y", "boosting", parameters=parameters, folds=2)[1]["error_curve"]
    assert curve["measure"] == "log_loss" and len(curve["steps"]) > 1 and (np.diff(curve["training"]) < 0).all()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_finds_the_column_that_matters(algorithm, reported, stopped_clock):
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
