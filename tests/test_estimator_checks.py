"""scikit-learn's estimator checks, for the trees and ensembles."""

import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import hedgerow as h

CLASSIFIERS = [
    ("tree", h.DecisionTreeClassifier(max_depth=3)),
    ("boosting", h.GradientBoostingClassifier(3, min_samples_leaf=1)),
]
REGRESSORS = [("tree", h.DecisionTreeRegressor(max_depth=5)), ("boosting", h.GradientBoostingRegressor(3))]
MODELS = [
    h.RandomForestClassifier(5),
    h.RandomForestRegressor(5),
    h.BaggingClassifier(n_estimators=5),
    h.BaggingRegressor(n_estimators=5),
    h.DecisionTreeClassifier(),
    h.DecisionTreeClassifier("id3"),
    h.DecisionTreeClassifier("c45"),
    h.DecisionTreeClassifier(oblique=True),
    h.DecisionTreeRegressor(),
    h.DecisionTreeRegressor(criterion="absolute_error"),
    h.ExtraTreesClassifier(5),
    h.ExtraTreesRegressor(5),
    h.AdaBoostClassifier(n_estimators=5),
    h.AdaBoostRegressor(),
    h.GradientBoostingClassifier(10),
    h.GradientBoostingRegressor(20),
    h.VotingClassifier(CLASSIFIERS),
    h.VotingRegressor(REGRESSORS[:1]),
    h.StackingClassifier(CLASSIFIERS, cv=2),
    h.StackingRegressor(REGRESSORS, cv=2),
]


def excused(model):
    """A bootstrap of weighted rows equals one of repeated rows only statistically; the forest tests check that."""
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(checks, "resamples") if getattr(model, "bootstrap", False) else {}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_passes_the_estimator_checks(model):
    results = check_estimator(model, expected_failed_checks=excused(model), on_fail=None)
    assert not {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"}
    assert sum(each["status"] == "passed" for each in results) > 40


@pytest.mark.parametrize(
    ("model", "parameter"),
    [
        (h.RandomForestClassifier(10, random_state=0), "max_depth"),
        (h.BaggingClassifier(h.DecisionTreeClassifier(), random_state=0), "estimator__max_depth"),
        (h.VotingClassifier(CLASSIFIERS[:1]), "tree__max_depth"),
    ],
)
def test_a_grid_search_over_a_pipeline_finds_that_stumps_cannot_tell_three_classes(model, parameter):
    name = f"{type(model).__name__.lower()}__{parameter}"
    search = GridSearchCV(make_pipeline(StandardScaler(), model), {name: [1, 4]}, scoring="neg_brier_score", cv=3)
    assert search.fit(*load_iris(return_X_y=True)).best_params_ == {name: 4}
