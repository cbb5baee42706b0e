"""What `AutoClassifier` and `AutoRegressor` promise. The clock stands still unless a test moves it."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numba.core import event
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import balanced_accuracy_score, f1_score, log_loss, mean_absolute_error
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.utils.estimator_checks import parametrize_with_checks

import hedgerow as h
from hedgerow.auto.members import kernel
from hedgerow.auto.search import plan_folds
from hedgerow.data.training_input import make_dataset
from hedgerow.model_file import dumps, loads

RNG = np.random.default_rng(0)
X = RNG.normal(size=(5000, 5))
SMOOTH = np.sin(X[:, 0] + X[:, 1]) + X[:, 2] / 2
NOISE = RNG.normal(size=len(X))
RARE = RNG.random(len(X)) < expit(1.2 * X[:, 0] - 3.3)
QUICK = {"time_budget": 600, "cv": 2, "random_state": 0}


def mixed(n_rows, seed):
    """A skewed price, from a smooth effect, a step, and two categories that matter only together."""
    rng = np.random.default_rng(seed)
    size, shop, day = rng.normal(size=n_rows), rng.integers(6, size=n_rows), rng.integers(4, size=n_rows)
    price = np.exp(0.5 * size + 0.6 * ((shop + day) % 2) + 0.3 * (size > 0.5) + 0.1 * rng.normal(size=n_rows))
    columns = {"size": size, "shop": [f"s{each}" for each in shop], "day": [f"d{each}" for each in day]}
    return pd.DataFrame(columns | {"noise": np.where(rng.random(n_rows) < 0.1, np.nan, rng.random(n_rows))}), price


@cache
def _fit_prices():
    return h.AutoRegressor(**QUICK).fit(*mixed(500, 0))


@pytest.fixture
def priced(stopped_clock):
    return _fit_prices()


def test_the_blend_beats_a_forest_and_boosting_and_knows_its_own_error(priced):
    rows, prices = mixed(3000, 1)
    error = rmse(prices, priced.predict(rows))
    for plain in (h.RandomForestRegressor(30, random_state=0), h.GradientBoostingRegressor()):
        assert error < 0.9 * rmse(prices, plain.fit(*mixed(500, 0)).predict(rows))
    assert 0.7 < priced.score_ / error < 1.8  # each of two folds fits only half of the rows


def test_the_leaderboard_has_the_blend_and_then_the_members_from_best_to_worst(priced):
    blend, *members = priced.leaderboard_
    assert (blend["algorithm"], blend["score"], blend["outcome"]) == ("auto", priced.score_, "best")
    assert {line["algorithm"] for line in members} == {"boosting", "extra-trees", "linear", "network", "kernel"}
    assert [line["score"] for line in members] == sorted(line["score"] for line in members)
    assert sum(line["weight"] for line in members) == pytest.approx(1, abs=1e-3)


def test_the_same_seed_gives_the_same_file_on_one_thread_and_it_answers_as_the_model_did(priced):
    again = h.AutoRegressor(**QUICK, n_jobs=1).fit(*mixed(500, 0)).set_params(n_jobs=None)
    assert not priced.cut_short_ and dumps(again) == dumps(priced)
    rows, _ = mixed(1200, 1)
    np.testing.assert_array_equal(loads(dumps(priced)).predict(rows), priced.predict(rows))
    np.testing.assert_allclose(priced.predict(rows.iloc[700].to_dict()), priced.predict(rows)[700], rtol=1e-9)


def test_contributions_add_up_and_leave_the_noise_out(priced):
    rows, _ = mixed(30, 1)
    base, values = found = priced.explain(rows)
    np.testing.assert_allclose((base + values.sum(axis=1))[:, 0], priced.predict(rows), rtol=1e-7)
    *useful, noise = np.abs(values).mean(axis=(0, 2))
    assert found.score == "value" and noise < 0.25 * min(useful)


def test_intervals_cover_new_rows(priced):
    rows, prices = mixed(2000, 2)
    low, high = priced.predict_interval(rows, 0.9).T
    assert 0.87 < np.mean((low <= prices) & (prices <= high)) < 0.99


def test_with_rare_events_it_beats_the_class_shares(two_waves):
    model = h.AutoClassifier(**QUICK).fit(X[:600], RARE[:600])
    guess = log_loss(RARE[600:], np.full(len(X) - 600, RARE[:600].mean()))
    assert log_loss(RARE[600:], model.predict_proba(X[600:])) < 0.92 * guess


def test_on_pure_noise_it_neither_does_harm_nor_claims_a_gain():
    model = h.AutoRegressor(**QUICK).fit(np.random.default_rng(1).normal(size=(200, 40)), NOISE[:200])
    assert model.score_ > 0.98 * NOISE[:200].std()
    assert model.predict(np.random.default_rng(2).normal(size=(500, 40))).std() < 0.2


@pytest.mark.parametrize(("metric", "measure"), [("f1", f1_score), ("balanced_accuracy", balanced_accuracy_score)])
def test_labels_serve_the_metric_while_probabilities_stay_calibrated(one_wave, metric, measure):
    model = h.AutoClassifier(**QUICK, metric=metric).fit(X[:1500], RARE[:1500])
    chances = model.predict_proba(X[1500:])[:, 1]
    assert chances.mean() == pytest.approx(RARE.mean(), abs=0.015)
    assert np.array_equal(model.predict(X[1500:]), chances > model.threshold_)
    assert measure(RARE[1500:], model.predict(X[1500:])) > measure(RARE[1500:], chances > 0.5) + 0.1


def test_absolute_error_is_served_by_the_median(one_wave):
    y = X[:, 0] + np.exp(1.5 * NOISE)
    by_metric = [h.AutoRegressor(**QUICK, metric=metric).fit(X[:500], y[:500]) for metric in ("mae", "rmse")]
    for_mae, for_rmse = (mean_absolute_error(y[500:], model.predict(X[500:])) for model in by_metric)
    assert for_mae < 0.9 * for_rmse


def test_a_deviance_gives_positive_rates_per_unit_of_exposure(two_waves):
    rng = np.random.default_rng(1)
    exposure, rate = rng.uniform(0.2, 3, len(X)), np.exp(X[:, 0] - 1)
    counts = rng.poisson(rate * exposure)
    model = h.AutoRegressor(**QUICK, metric="poisson_deviance").fit(X[:500], counts[:500], exposure=exposure[:500])
    assert np.median(np.abs(np.log(model.predict(X[500:]) / rate[500:]))) < 0.2
    base, values = model.explain(X[:3])
    np.testing.assert_allclose(np.exp(base + values.sum(axis=1))[:, 0], model.predict(X[:3]))
    with pytest.raises(h.InputError, match="row"):
        model.fit(X[:50], NOISE[:50])


def test_weights_count(one_wave):
    weights = np.tile([9.0, 1.0, 0.0], 100)
    model = h.AutoRegressor(**QUICK).fit(X[:300], np.tile([0.0, 10.0, 1000.0], 100), sample_weight=weights)
    assert model.predict(X[300:]).mean() == pytest.approx(1.0, abs=0.3)


def test_folds_keep_groups_together(quick_auto):
    groups = np.arange(400) % 40
    rows, y = X[groups] + 0.01 * X[400:800], NOISE[groups]
    assert h.AutoRegressor(**QUICK).fit(rows, y).score_ < 0.2
    assert h.AutoRegressor(**QUICK).fit(rows, y, groups=groups).score_ > 0.8 * y.std()


@pytest.mark.parametrize(("rule", "n_classes"), [("groups", 2), ("groups", 5), ("time", 6)])
def test_classes_that_coincide_with_the_groups_or_periods_are_refused(rule, n_classes):
    labels = np.arange(120) % n_classes
    with pytest.raises(h.InputError, match="the classes coincide with the"):
        h.AutoClassifier(**QUICK).fit(X[:120], labels, **{rule: labels})


def test_a_class_of_a_single_group_is_learned_and_does_not_spoil_the_others(one_wave):
    labels = np.arange(600) % 3
    rows, groups = X[:600] + 4 * labels[:, None], np.where(labels == 2, 99, np.arange(600) % 20)
    model = h.AutoClassifier(**QUICK).fit(rows, labels, groups=groups)
    assert model.score(X[600:1200] + 4 * labels[:, None], labels) > 0.95 and model.score_ < 0.2


def test_a_few_groups_are_all_held_out_however_short_the_budget(one_wave):
    labels = np.arange(6000) % 2
    rows, groups = 2 * labels + np.random.default_rng(1).normal(size=6000), np.arange(6000) % 8
    model = h.AutoClassifier(time_budget=1, random_state=0).fit(rows[:, None], labels, groups=groups)
    assert log_loss(labels, model.predict_proba(rows[:, None])) < 0.45 and model.score_ > 0.3  # the truth has 0.36


def test_folds_follow_time_and_the_served_model_has_the_latest_rows(two_waves):
    days = np.arange(400.0)
    model = h.AutoRegressor(**QUICK).fit(days[:, None], days + 5 * NOISE[:400], time=days)
    assert model.predict([[395.0]])[0] == pytest.approx(395, abs=25)
    wandering = np.cumsum(NOISE[:400])
    scores = [h.AutoRegressor(**QUICK).fit(days[:, None], wandering, time=time).score_ for time in (None, days)]
    assert scores[1] > 2 * scores[0]


def test_with_time_one_booster_does_without_the_columns_that_tell_it(two_waves):
    days = np.arange(400.0)
    model = h.AutoRegressor(**QUICK).fit(
        np.column_stack([days, X[:400]]), np.sign(days - 100) + SMOOTH[:400], time=days
    )
    scores = {
        "undated" in line["parameters"]: line["score"] for line in model.leaderboard_ if line["algorithm"] == "boosting"
    }
    assert scores[True] > 1.5 * scores[False]  # only the date tells of the step


def test_the_means_of_many_categories_do_not_make_the_score_too_good(one_wave):
    """No honest model beats the truth. A linear member does if all the folds share one cross-fitting."""
    rng = np.random.default_rng(0)
    effects, shop, (x, noise) = 0.3 * rng.normal(size=150), rng.integers(150, size=3750), rng.normal(size=(2, 3750))
    rows = {"x": x, "shop": [f"C{each}" for each in shop]}
    model = h.AutoRegressor(**QUICK | {"cv": 5}).fit(rows, x + effects[shop] + noise)
    assert 1.005 < model.score_ / noise.std() < 1.03


@pytest.mark.parametrize("rules", [("groups",), ("time",), ("groups", "time"), ("validation",)], ids=" and ".join)
def test_many_categories_and_text_tell_many_classes_apart_under_each_rule(quick_auto, one_wave, rules):
    product = np.random.default_rng(0).integers(120, size=1500)
    labels, order = product % 20, np.arange(1200)
    rows = pd.DataFrame(
        {"code": [f"P{n}" for n in product], "title": [f"a thing of kind k{n % 20} {n}" for n in product]}
    )
    given = {"groups": order % 40, "time": order, "validation": (rows[1200:1300], labels[1200:1300])}
    model = h.AutoClassifier(**QUICK).fit(rows[:1200], labels[:1200], **{rule: given[rule] for rule in rules})
    assert loads(dumps(model)).score(rows[1300:], labels[1300:]) > 0.95


def test_validation_rows_choose_the_blend(one_wave):
    contrary = X[300:500], -X[300:500, 0]
    assert h.AutoRegressor(**QUICK).fit(X[:300], X[:300, 0], validation=contrary).predict(X[500:]).std() < 0.05


def test_wide_sparse_rows_are_read_whole(one_wave):
    rng = np.random.default_rng(0)
    words = sparse.random_array(
        (2500, 3000), density=0.01, rng=rng, format="csr", data_sampler=lambda size: np.ones(size)
    )
    y = words @ rng.normal(size=3000) > 0
    model = h.AutoClassifier(**QUICK | {"time_budget": 20}).fit(words[:2000], y[:2000])
    assert loads(dumps(model)).score(words[2000:], y[2000:]) > 0.66
    base, values = model.explain(words[:2])
    np.testing.assert_allclose((base + values.sum(axis=1))[:, 0], model.decision_function(words[:2]))


def test_over_a_hundred_classes_are_learned_though_one_has_a_single_row(quick_auto):
    labels = np.append(np.arange(480) % 120, 120)
    rows = X[labels] + 0.03 * X[1000:1481]
    model = h.AutoClassifier(**QUICK | {"time_budget": 3}).fit(rows, labels)
    probabilities = model.predict_proba(X[:120])
    assert probabilities.shape == (120, 121) and np.allclose(probabilities.sum(axis=1), 1)
    assert model.score(X[:120], np.arange(120)) > 0.9


@pytest.mark.parametrize(("n_rows", "scale"), [(1, 1e200), (2, 1e-200), (3, 1e200), (7, 0.0), (7, 1e-200), (7, 1e200)])
def test_tiny_tables_and_extreme_numbers_give_finite_answers(n_rows, scale):
    model = h.AutoRegressor(random_state=0).fit(scale * X[:n_rows], scale * NOISE[:n_rows])
    assert np.isfinite(loads(dumps(model)).predict(np.vstack([X[:3], 1e300 * X[:3]]))).all()


def test_a_tighter_size_limit_gets_a_smaller_model_that_still_learns(two_waves):
    errors = []
    for limit in (7_000, 200_000):
        model = h.AutoRegressor(**QUICK, max_size_bytes=limit).fit(X[:400], SMOOTH[:400])
        assert len(dumps(model)) <= limit
        errors.append(rmse(SMOOTH[400:], model.predict(X[400:])))
    assert errors[1] < errors[0] < 0.7 * SMOOTH.std()


@pytest.mark.parametrize("limit", [{"max_size_bytes": 100}, {"max_latency_us": 1e-3}])
def test_a_limit_that_nothing_meets_says_how_far_off_it_is(one_wave, limit):
    with pytest.raises(h.InputError, match=r"the smallest has \d+ bytes and the quickest takes \d+ µs"):
        h.AutoRegressor(**QUICK, **limit).fit(X[:100], SMOOTH[:100])


def test_when_the_time_is_up_the_members_so_far_make_the_model(stopped_clock):
    def lose_the_time(fraction, note):
        stopped_clock.now += 1000 * (note == "fitting network")

    model = h.AutoRegressor(**QUICK).fit(X[:300], SMOOTH[:300], progress=lose_the_time)
    assert model.cut_short_ and model.leaderboard_[-1]["outcome"] == "out of time"
    assert model.score(X[300:], SMOOTH[300:]) > 0.7


@pytest.mark.parametrize("is_silent", [False, True], ids=["with an error", "in the model of all the rows alone"])
def test_a_member_that_breaks_down_is_left_out(quick_auto, monkeypatch, is_silent):
    def break_down(points, *rest, solve=kernel._solve):
        if not is_silent:
            raise np.linalg.LinAlgError
        return solve(points, *rest) * (np.nan if len(points) == 200 else 1)

    monkeypatch.setattr(kernel, "_solve", break_down)
    model = h.AutoRegressor(**QUICK).fit(X[:200], SMOOTH[:200])
    assert [(line["algorithm"], line["outcome"]) for line in model.leaderboard_[-1:]] == [
        ("kernel", "could not be fitted")
    ]
    assert not model.cut_short_ and model.score(X[200:], SMOOTH[200:]) > 0.7


def test_a_tight_limit_on_rows_that_tell_nothing_is_no_error(two_waves):
    model = h.AutoClassifier(**QUICK, max_size_bytes=9000).fit(X[:200], NOISE[:200] > 0)
    assert len(dumps(model)) <= 9000 and np.abs(model.predict_proba(X[200:]) - 0.5).mean() < 0.1


def test_compiling_is_not_counted_for_any_member(one_wave, stopped_clock):
    def compile_slowly(fraction, note):
        if note == "fitting boosting":
            with event.trigger_event("numba:compile"):
                stopped_clock.now += 1000

    assert not h.AutoRegressor(**QUICK).fit(X[:100], SMOOTH[:100], progress=compile_slowly).cut_short_


def test_with_no_time_at_all_there_is_still_a_model():
    model = h.AutoClassifier(time_budget=1e-9).fit(X[:300], X[:300, 0] > 0)
    assert model.cut_short_ and model.score(X[300:], X[300:, 0] > 0) > 0.9


def test_a_table_too_large_for_the_budget_is_sampled_without_losing_a_rare_class(one_wave):
    rows = np.random.default_rng(0).random((400_000, 2))
    y = rows[:, 0] < 1e-3
    most_rows = plan_folds(make_dataset(rows, y, classify=True), 0.5, 0, "log_loss").max_rows
    model = h.AutoClassifier(time_budget=0.5, random_state=0).fit(rows, y)
    chances = model.predict_proba(rows[:50_000])[:, 1]
    assert most_rows < 50_000 and chances.mean() < 4e-3 and chances[y[:50_000]].mean() > 0.5


def _excused(_):
    return {f"check_sample_weight_equivalence_on_{kind}_data": "its folds differ" for kind in ("dense", "sparse")}


@parametrize_with_checks(
    [h.AutoClassifier(cv=2, n_jobs=1), h.AutoRegressor(cv=2, n_jobs=1)], expected_failed_checks=_excused
)
def test_passes_the_estimator_checks(quick_auto, one_wave, estimator, check):
    check(estimator)
