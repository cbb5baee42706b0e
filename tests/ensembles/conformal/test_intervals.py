"""Intervals against targets whose noise is known."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import hedgerow as h
from hedgerow.data.training_input import make_dataset
from hedgerow.ensembles.conformal.intervals import calibrate
from hedgerow.intervals.bounds import UNBOUNDED, target_bounds
from hedgerow.model_file import dumps, loads
from hedgerow.selection.recipe import Recipe, SearchLimits
from hedgerow.selection.training import train

rng = np.random.default_rng(0)
X = rng.random((24_000, 3))
NOISE = rng.normal(size=len(X))
FEW, NEW = slice(4000), slice(4000, None)


def covered(ends, y):
    return np.mean((ends[:, 0] <= y) & (y <= ends[:, 1]))


def around_zero(y, coverage=0.9, **roles):
    """The intervals of a model that always predicts zero."""
    rows = make_dataset(X[FEW], y[FEW], classify=False, **roles)
    intervals, scores = calibrate(rows, rows, np.zeros(len(rows)), 0)
    return intervals.around(X[NEW], np.zeros(len(X[NEW])), coverage), scores


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.975])
def test_even_noise_gets_the_quantiles_of_its_distribution(coverage):
    ends, _ = around_zero(NOISE, coverage)
    assert_allclose(ends.mean(axis=0), stats.norm.interval(coverage), rtol=0.06)


def test_easy_rows_get_narrower_intervals_and_both_kinds_are_covered():
    is_hard = X[:, 0] > 0.5
    y = NOISE * np.where(is_hard, 5, 1)
    ends, scores = around_zero(y)
    widths = np.diff(ends)[:, 0]
    assert 4 < widths[is_hard[NEW]].mean() / widths[~is_hard[NEW]].mean() < 6
    for kind in (is_hard[NEW], ~is_hard[NEW]):
        assert covered(ends[kind], y[NEW][kind]) == pytest.approx(0.9, abs=0.05)
    assert scores.covered == pytest.approx(covered(ends, y[NEW]), abs=0.02)
    assert scores.mean_width == pytest.approx(widths.mean(), rel=0.05)


def test_an_interval_leans_to_the_side_where_the_errors_of_its_rows_are():
    leans_up = X[:, 1] > 0.5
    ends, _ = around_zero(np.where(NOISE > 0, 4 * NOISE, NOISE) * np.where(leans_up, 1, -1))
    up, down = ends[leans_up[NEW]].mean(axis=0), ends[~leans_up[NEW]].mean(axis=0)
    assert up[1] > -2.5 * up[0] and -down[0] > 2.5 * down[1]


def test_coverage_is_a_share_of_the_weight():
    is_heavy = np.arange(len(X)) % 4 == 0  # nothing in X tells which rows these are
    y, weights = NOISE * np.where(is_heavy, 5, 1), np.where(is_heavy, 30.0, 1.0)
    ends, _ = around_zero(y, sample_weight=weights[FEW])
    assert np.average(np.abs(y[NEW] - ends.mean(axis=1)) <= np.diff(ends)[:, 0] / 2, weights=weights[NEW]) == (
        pytest.approx(0.9, abs=0.025)
    )


DAY = np.arange(len(X)) // 40
DATED = np.column_stack([X, DAY])


def after_day_100(predictions, y, held=FEW, answered_by=None):
    """The intervals of the following days, and the intervals' own record."""
    training = make_dataset(DATED[FEW], y[FEW], classify=False, time=DAY[FEW])
    rows = training.take(np.arange(4000)[held])
    intervals, _ = calibrate(training, rows, predictions[FEW][held], 0, answered_by=answered_by)
    return intervals.around(DATED[NEW], predictions[NEW], 0.9), intervals


def test_steady_errors_are_covered_as_asked_far_ahead_and_at_a_far_higher_level():
    level = 20 + DAY / 2
    ends, _ = after_day_100(level, level + NOISE)
    assert covered(ends, (level + NOISE)[NEW]) == pytest.approx(0.9, abs=0.03)


def test_errors_that_are_a_share_of_the_level_are_covered_at_a_level_that_no_held_out_row_had():
    level = 100 * np.exp(np.cos(DAY * np.pi / 90)) * (1 + X[:, 0] / 5)
    y = level * np.exp(NOISE / 10)
    _, intervals = after_day_100(level, y, held=slice(3200, None))
    on_day_100 = np.column_stack([X[NEW], np.full(len(X[NEW]), 100)])  # so that the horizon adds nothing
    ends, is_high = intervals.around(on_day_100, level[NEW], 0.9), level[NEW] > 200
    assert level[3200:4000].max() < 50 and covered(ends[is_high], y[NEW][is_high]) == pytest.approx(0.9, abs=0.04)


def test_errors_that_grow_with_the_time_since_each_folds_fit_are_covered_far_ahead():
    horizon = np.where(DAY < 100, DAY % 25, DAY - 100)
    y = NOISE * np.sqrt(1 + horizon / 5)
    ends, intervals = after_day_100(np.zeros(len(X)), y, answered_by=DAY[FEW] // 25)
    for days in (horizon[NEW] < 25, horizon[NEW] > 200):
        assert covered(ends[days], y[NEW][days]) == pytest.approx(0.9, abs=0.04)
    past, unknown, far = np.diff(
        intervals.around(np.array([[0, 0, 0, -5], [0, 0, 0, np.nan], [0, 0, 0, 1e6]]), X[0], 0.9)
    )
    assert 0 < past < unknown < far < np.inf


def test_a_shift_that_all_later_errors_shared_is_allowed_for_in_both_directions():
    time = np.arange(4000)
    assert_allclose(around_zero(NOISE, time=time)[0].mean(axis=0), stats.norm.interval(0.9), rtol=0.06)
    ends, _ = around_zero(NOISE + 3, time=time)
    assert covered(ends, NOISE[NEW] + 3) > 0.9 and covered(ends, NOISE[NEW] - 3) > 0.75


def test_a_few_hard_days_do_not_make_a_hard_kind_of_row():
    is_hard = (DAY < 100) & (DAY % 33 < 6)
    rows = np.column_stack([X[:, 0], is_hard])
    training = make_dataset(rows[FEW], (NOISE * np.where(is_hard, 8, 1))[FEW], classify=False, time=DAY[FEW])
    intervals, _ = calibrate(training, training, np.zeros(4000), 0)
    usual, alike = np.diff(intervals.around(np.array([[0.5, 0], [0.5, 1]]), np.zeros(2), 0.9))
    assert alike < 3 * usual


def test_a_job_with_time_keeps_the_growth_of_its_intervals_in_its_file():
    y = (1 + X[:, 0]) * np.exp(DAY / 20 + NOISE / 10)
    model = train(Recipe("cart"), make_dataset(DATED[:2000], y[:2000], classify=False, time=DAY[:2000])).model
    rows = np.array([[0.5, 0.5, 0.5, day] for day in (50, 60, 90)])
    ends = model.predict_interval(rows)
    assert (np.diff(ends[:, 1]) > 0).all()
    assert_array_equal(loads(dumps(model)).predict_interval(rows), ends)


@pytest.mark.parametrize(
    ("y", "bounds"),
    [
        (NOISE, UNBOUNDED),
        (np.exp(NOISE), (0, math.inf)),
        (-np.exp(NOISE), (-math.inf, 0)),
        (X[:, 0], (0, 1)),
        (np.clip(np.round(3 + NOISE), 1, 5), (1, 5)),
        (np.minimum(50 + 30 * NOISE, 100), (-math.inf, 100)),
        (rng.poisson(2, len(X)), (0, math.inf)),
    ],
)
def test_a_target_is_bounded_by_its_sign_and_where_its_values_pile_up(y, bounds):
    assert target_bounds(make_dataset(X, y, classify=False)) == bounds


def test_the_latest_level_of_a_trend_is_no_bound():
    time = np.arange(len(X))
    assert target_bounds(make_dataset(X, 5 + time // 1000, classify=False, time=time)) == (0, math.inf)


@pytest.mark.parametrize("algorithm", ["cart", "forest", "boosting", "linear-svm", "svm"])
def test_every_job_gets_intervals_that_cover_and_keep_to_the_targets_sign(algorithm):
    y = np.maximum(3 * X[:, 0] - 1 + NOISE * X[:, 1], 0.01 * X[:, 2])
    trained = train(Recipe(algorithm), make_dataset(X[:1500], y[:1500], classify=False))
    ends = trained.model.predict_interval(X[-4000:])
    assert covered(ends, y[-4000:]) == pytest.approx(0.9, abs=0.03) and ends.min() == 0
    assert trained.intervals.covered == pytest.approx(0.9, abs=0.015)
    assert_array_equal(loads(dumps(trained.model)).predict_interval(X[-4000:]), ends)


def test_a_library_forest_keeps_to_the_targets_sign_too():
    y = np.exp(2 * NOISE[:500])
    assert h.RandomForestRegressor(30, random_state=0).fit(X[:500], y).predict_interval(X[-500:], 0.99).min() == 0


def test_the_wrapper_covers_new_groups_and_predicts_as_its_model_does():
    groups = np.arange(len(X)) // 3
    rows, y = X[groups], (3 * X[:, 0] + NOISE)[groups] + 0.1 * NOISE  # a tree can memorise a group
    model = h.IntervalRegressor(estimator=h.DecisionTreeRegressor(), random_state=0)
    model.fit(rows[FEW], y[FEW], groups=groups[FEW])
    assert covered(model.predict_interval(rows[NEW]), y[NEW]) == pytest.approx(0.9, abs=0.04)
    assert_array_equal(model.predict(rows[:1]), model.estimator_.predict(rows[:1]))


def test_a_column_that_is_encoded_by_the_target_does_not_make_intervals_too_narrow():
    shop = rng.integers(0, 1200, 8000)
    table, y = pd.DataFrame({"shop": [f"shop {each}" for each in shop], "x": X[:8000, 0]}), NOISE[shop] + NOISE[-8000:]
    model = h.IntervalRegressor(estimator=h.GradientBoostingRegressor(20), random_state=0).fit(table[:3000], y[:3000])
    assert covered(model.predict_interval(table[3000:]), y[3000:]) == pytest.approx(0.9, abs=0.025)


@pytest.mark.parametrize("n_rows", [3, 25, 300])
@pytest.mark.parametrize("scale", [0.0, 1e-150, 1e90])
def test_few_sparse_rows_of_any_scale_get_finite_ordered_ends(n_rows, scale):
    rows = sparse.random_array((n_rows, 400), density=0.05, rng=0, format="csr")
    model = h.IntervalRegressor(estimator=h.DecisionTreeRegressor(), random_state=0).fit(rows, scale * NOISE[:n_rows])
    narrow, wide = model.predict_interval(rows, 0.5), model.predict_interval(rows, 0.99999)
    assert np.isfinite(wide).all() and (np.diff(np.column_stack([wide[:, 0], narrow, wide[:, 1]])) >= 0).all()


def test_a_limit_on_size_counts_the_intervals(stopped_clock):
    data = make_dataset(X[:800], X[:800, 0] + NOISE[:800] * X[:800, 1] ** 3, classify=False)
    model = train(Recipe("auto", limits=SearchLimits(seconds=1, size_bytes=8000)), data).model
    assert len(dumps(model)) <= 8000 and model.predict_interval(X[:2]).shape == (2, 2)
