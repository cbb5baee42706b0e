"""Which class is positive, and that thresholds, scores and explanations all refer to it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import get_scorer, recall_score, roc_auc_score

import hedgerow
from hedgerow import DecisionClassifier, InputError, ModelFileError, catalogue
from hedgerow.data.training_input import make_dataset
from hedgerow.model_file import dumps, loads
from hedgerow.selection.recipe import Recipe
from hedgerow.selection.training import train
from tests.support.algorithms import Centroids
from tests.support.fleet import loans

X = loans(400)
Y = X.pop("y")


def positive_of(y, sample_weight=None, **settings):
    """The positive class, on which the estimator and a recipe must agree."""
    rows = np.arange(len(y))[:, None]
    model = DecisionClassifier(estimator=Centroids(), calibrate=False, **settings).fit(rows, y, sample_weight)
    data = make_dataset(rows, y, classify=True, sample_weight=sample_weight)
    assert train(Recipe("centroids", **settings), data).model.positive_class_ == model.positive_class_
    return model.positive_class_


@pytest.mark.parametrize(
    ("yes", "no"),
    [
        *[(1, 0), (1, -1), (1.0, 0.0), (True, False), ("1", "0"), ("1.0", "0.0"), ("+1", "-1"), ("TRUE", "false")],
        *[("Yes", "no"), ("Y", "n"), (" yes", "NO"), ("T", "F"), ("Positive", "negative")],
    ],
)
def test_labels_that_say_yes_are_positive_however_common(yes, no):
    assert positive_of([yes] * 30 + [no] * 10) == yes


@pytest.mark.parametrize("pair", [("bad", "good"), (1, 2), ("F", "M"), ("N", "S"), ("X", "Y"), (2**60, 2**60 + 1)])
def test_otherwise_the_rarer_class_is_positive_and_of_equals_the_second(pair):
    for rare, common in (pair, pair[::-1]):
        assert positive_of([common] * 30 + [rare] * 10) == rare
    assert positive_of(list(pair) * 20) == pair[1]


def test_a_weight_counts_as_rows_and_balanced_weights_leave_it_to_the_rows():
    y = np.array(["a"] * 10 + ["b"] * 30)
    assert positive_of(y, np.where(y == "a", 50.0, 1.0)) == "b"
    assert positive_of(y, np.where(y == "a", 0.1, 0.1 / 3)) == "a"


@pytest.mark.parametrize(
    ("labels", "named"), [([0, 1], "0.0"), ([0, 1], False), ([False, True], "0"), (["Bad", "ok"], "BAD"), ([2, 3], "2")]
)
def test_a_class_is_named_in_any_spelling_of_its_label(labels, named):
    assert positive_of([labels[0]] * 30 + [labels[1]] * 10, positive_class=named) == labels[0]


def test_a_class_that_does_not_exist_is_refused():
    with pytest.raises(InputError, match="did you mean 'bad'"):
        Recipe(positive_class="bda").check(np.array(["bad", "good"]))


def test_a_miss_cost_without_a_named_class_catches_the_rare_rows():
    model = DecisionClassifier(estimator=Centroids(), miss_cost=10, random_state=0).fit(X, Y)
    assert recall_score(Y, model.predict(X), pos_label="bad") > 0.7


def test_the_scores_of_a_plain_recipe_are_of_the_rare_class_and_its_answers_are_the_librarys():
    trained = train(Recipe("centroids"), make_dataset(X, Y, classify=True))
    answers = trained.held.answers
    assert trained.scores["recall"] == pytest.approx(recall_score(answers.y, answers.chosen, pos_label=0))
    assert type(trained.model) is Centroids
    assert_array_equal(trained.model.predict_proba(X), Centroids().fit(X, Y).predict_proba(X))
    assert trained.model.fit(X, Y).positive_class_ == "good"  # a new fit forgets it


@pytest.mark.parametrize("positive", ["bad", "good"])
@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("algorithm", ["boosting", "adaboost", "svm", "linear-svm", "klda"])
def test_raw_scores_and_contributions_point_toward_the_positive_class(algorithm, wrapped, positive):
    parameters = {"n_estimators": 20} if "boost" in algorithm else {}
    recipe = Recipe(
        algorithm, parameters, folds=2, decision=DecisionClassifier() if wrapped else None, positive_class=positive
    )
    model = loads(dumps(train(recipe, make_dataset(X, Y, classify=True)).model))
    scores = model.raw_scores(X)
    assert model.positive_class_ == positive
    assert roc_auc_score(positive == Y, scores) > 0.75
    assert get_scorer("roc_auc")(model, X, Y) > 0.75  # scikit-learn reads `decision_function`
    if algorithm == "boosting":
        base, values = model.explain(X)
        assert_allclose(base + values.sum(axis=1), scores[:, None], atol=1e-9)
        assert (values[X["rate"].argmax(), 0, 0] > 0) == (positive == "bad")


def test_contributions_with_one_output_for_each_class_keep_the_order_of_the_classes():
    inner = catalogue.build("forest", "classification", {"n_estimators": 5})
    model = DecisionClassifier(estimator=inner, calibrate=False).fit(X, Y)
    base, values = model.explain(X)
    assert_allclose(base + values.sum(axis=1), model.predict_proba(X), atol=1e-6)
    assert (model.positive_class_, hasattr(model, "raw_scores")) == ("bad", False)


def test_a_stored_positive_class_out_of_range_is_refused():
    model = hedgerow.DecisionTreeClassifier(max_depth=1).fit(X, Y)
    model.positive_position_ = 2
    with pytest.raises(ModelFileError, match="positive class"):
        loads(dumps(model))


@pytest.mark.filterwarnings("ignore:monotonic_cst binds")
@pytest.mark.parametrize("positive", ["bad", "good"])
@pytest.mark.parametrize(
    "settings",
    [
        {"algorithm": "cart", "parameters": {"monotonic_cst": {"x0": 1}}},
        {"algorithm": "cart", "grid": {"monotonic_cst": [[1, 0], [1, 1]]}},
        {
            "algorithm": "bagging",
            "parameters": {"n_estimators": 3, "estimator": "cart", "estimator.monotonic_cst": [1, 0]},
        },
    ],
)
def test_a_recipes_monotonic_constraint_binds_its_positive_class(settings, positive):
    rng = np.random.default_rng(0)
    rows, other = rng.normal(size=(300, 2)), {"bad": "good", "good": "bad"}[positive]
    data = make_dataset(rows, np.where(rows[:, 0] + rng.normal(size=300) > 0, positive, other), classify=True)
    model = train(Recipe(positive_class=positive, **settings), data).model
    chances = model.predict_proba(np.c_[np.linspace(-3, 3, 50), np.zeros(50)])[:, model.positive_position_]
    assert (np.diff(chances) >= -1e-12).all() and chances[-1] > chances[0] + 0.3
