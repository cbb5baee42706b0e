"""Whether a model reads the time, on series whose future is known."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import hedgerow as h
from hedgerow.auto import portfolio
from hedgerow.data.training_input import make_dataset
from hedgerow.selection.recipe import Recipe
from hedgerow.selection.training import train

rng = np.random.default_rng(0)
DAY, NOISE = np.arange(1500.0), rng.normal(size=(2, 1500))
SEASON = 5 * np.sin(DAY / 50)
X = np.column_stack([DAY, SEASON + NOISE[0]])
EARLIER, LATER = slice(1000), slice(1000, None)


def fitted(recipe, y):
    return train(recipe, make_dataset(X[EARLIER], y[EARLIER], classify=False, time=DAY[EARLIER])).model


def later_error(model, y):
    return np.sqrt(np.mean((model.predict(X[LATER]) - y[LATER]) ** 2))


@pytest.mark.parametrize("recipe", [Recipe("forest", {"n_estimators": 20}), Recipe("boosting"), Recipe("auto")])
def test_a_season_is_learned_from_the_column_that_foretells_it_and_a_trend_from_the_time(
    recipe, monkeypatch, stopped_clock
):
    monkeypatch.setattr(portfolio, "WAVES", portfolio.WAVES[:1])
    seasonal, rising = SEASON + NOISE[1] / 2, DAY / 50 + NOISE[1]
    assert later_error(fitted(recipe, seasonal), seasonal) < 1.4  # the least possible is 1.08
    assert fitted(recipe, rising).predict(X[1000:1010]).mean() > 17  # the mean of the past is 10


def test_a_job_that_says_whether_to_read_the_time_is_obeyed():
    assert fitted(Recipe("boosting"), SEASON + NOISE[1] / 2).feature_importances_[0] == 0
    assert fitted(Recipe("boosting", {"undated": False}), SEASON + NOISE[1] / 2).feature_importances_[0] > 0


@pytest.mark.parametrize(
    ("model", "form"),
    [
        (h.RandomForestRegressor(5, oblique=True), np.array),
        (h.LinearSVR(), np.array),
        (h.LinearSVR(), sparse.csr_array),
        (h.ExtraTreesRegressor(5), sparse.csr_array),
        (h.GradientBoostingRegressor(10), sparse.csc_array),
    ],
)
def test_an_undated_model_answers_alike_for_any_time(model, form):
    rows = np.column_stack([X, NOISE[1]])
    model.set_params(undated=True, random_state=0).fit(form(rows), DAY + 100 * (SEASON + NOISE[1]), time=DAY)
    assert_array_equal(model.predict(rows), model.predict(rows + np.array([700, 0, 0])))


def test_a_large_regression_is_scored_on_its_later_half_in_three_folds():
    time = rng.permutation(6000)
    rows = make_dataset(rng.random((6000, 1)), rng.random(6000), classify=False, time=time)
    held = train(Recipe("cart", {"max_depth": 1}), rows).held
    assert held.method == "3-fold cross-validation by time"
    assert_array_equal(np.sort(time[held.rows]), np.arange(3000, 6000))
    assert_array_equal(held.answered_by, time[held.rows] // 1000 - 3)
