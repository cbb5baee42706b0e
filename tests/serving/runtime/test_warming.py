"""What a version holds in memory once it is warm."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hedgerow import catalogue
from hedgerow.model_file import dumps, loads
from hedgerow_services.serving.runtime.metrics import VersionCounts
from hedgerow_services.serving.runtime.outputs import RequestedOutputs
from hedgerow_services.serving.runtime.served_model import ServedModel
from hedgerow_services.serving.runtime.warming import warm
from hedgerow_services.store.records import VersionRecord

X = np.random.default_rng(0).normal(size=(200, 3))
GAPS = np.array([[np.nan, 0.5, np.nan]])


def warmed(algorithm, parameters):
    estimator = catalogue.build(algorithm, "regression", parameters).fit(X, X.sum(axis=1))
    estimator = loads(dumps(estimator))
    model = ServedModel(VersionRecord(algorithm=algorithm, task="regression", width=3), estimator, VersionCounts())
    warm(model, X[:8])
    return model


def test_a_forest_holds_no_second_copy_of_its_trees_until_contributions_are_asked_for():
    model = warmed("forest", {"n_estimators": 5})
    model.answer(GAPS, 1)
    assert not {"joined", "trees"} & vars(model.estimator.tree_ensemble_).keys()
    answers = model.answer_in_blocks(X[:5], RequestedOutputs(contributions=True), 10**6, threading.Event())
    assert_array_equal(answers.extras.contributions, model.estimator.explain(X[:5]).values)


def test_a_tree_that_predicts_from_that_copy_never_builds_it_for_a_small_call(monkeypatch):
    model = warmed("cart", {"missing": "fractional"})
    assert "contributions" in model.abilities
    monkeypatch.setattr("hedgerow.trees.predict.ensemble.join", lambda _: pytest.fail("joined on the event loop"))
    assert np.isfinite(model.answer(GAPS, 1).predictions).all()
