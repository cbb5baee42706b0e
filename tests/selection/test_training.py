"""Honest scores, searches, and fits in parts."""

import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.model_selection import cross_val_score

from hedgerow import DecisionClassifier, InputError, catalogue
from hedgerow.data.dataset import Dataset
from hedgerow.data.training_input import make_dataset
from hedgerow.model_file import dumps
from hedgerow.progress import Progress
from hedgerow.selection.fitting import fit, rows_to_fit
from hedgerow.selection.held_out import fit_and_answer
from hedgerow.selection.metrics import Answers, all_scores
from hedgerow.selection.recipe import Recipe
from hedgerow.selection.splits import Split
from hedgerow.selection.training import train
from hedgerow.selection.work import Runner, Source
from tests.support.algorithms import AlwaysSharing, Centroids

RNG = np.random.default_rng(0)
NOISE, COINS = RNG.normal(size=(600, 4)), RNG.integers(2, size=600)
RING = ((NOISE[:, :2] ** 2).sum(axis=1) > 1.4).astype(int)


def dataset(X=NOISE, y=RING, classify=True, **rule):
    return make_dataset(X, y, classify=classify, **rule)


@pytest.mark.parametrize(
    ("recipe", "method"),
    [
        (Recipe("forest"), "5-fold cross-validation"),
        (Recipe("forest", folds=3), "3-fold cross-validation"),
        (Recipe("cart"), "5-fold cross-validation"),
        (Recipe("cart", grid={"max_depth": [2, 8, 30]}), "held-out rows that the search never saw"),
        (Recipe("forest", decision=DecisionClassifier(miss_cost=1.0)), "5-fold cross-validation"),
    ],
)
def test_scores_on_pure_noise_are_at_chance(recipe, method):
    trained = train(recipe, dataset(y=COINS))
    assert trained.held.method == method
    assert trained.scores["accuracy"] == pytest.approx(0.5, abs=0.1)
    assert trained.baseline["log_loss"] == pytest.approx(np.log(2), abs=0.01)


def test_the_baseline_ranks_at_chance_though_the_folds_differ_in_their_classes():
    baseline = train(Recipe("centroids"), dataset(NOISE[:17], np.arange(17) < 8)).baseline
    assert (baseline["roc_auc"], baseline["average_precision"]) == pytest.approx((0.5, 8 / 17))


def test_the_model_is_the_one_that_the_library_fits_on_every_row():
    by_hand = catalogue.build("forest", "classification", {"random_state": 7}).fit(NOISE, RING)
    assert dumps(train(Recipe("forest", seed=7), dataset()).model) == dumps(by_hand)


def test_cross_validation_agrees_with_scikit_learn_on_the_same_folds():
    data = dataset(y=(NOISE[:, 0] + COINS > 0.5).astype(int))
    expected = cross_val_score(Centroids(), data.X, data.y, cv=data.fold_rows(5, 0), scoring="neg_log_loss")
    assert train(Recipe("centroids"), data).scores["log_loss"] == pytest.approx(-expected.mean())


@pytest.mark.parametrize("recipe", [Recipe("forest"), Recipe("forest", grid={"max_depth": [1, 30]})])
def test_groups_stop_similar_rows_from_making_the_score_too_good(recipe):
    group = np.arange(600) // 4
    similar = NOISE[group] + 1e-6 * NOISE
    assert train(recipe, dataset(similar, COINS[group])).scores["accuracy"] > 0.9
    assert train(recipe, dataset(similar, COINS[group], groups=group)).scores["accuracy"] < 0.7


def test_time_stops_later_rows_from_making_the_score_too_good():
    time = np.arange(600.0)
    trend = {"X": time[:, None], "y": time, "classify": False}
    assert train(Recipe("forest"), dataset(**trend)).scores["rmse"] < 5
    assert train(Recipe("forest"), dataset(**trend, time=time)).scores["rmse"] > 50


def test_validation_rows_are_what_is_scored():
    trained = train(Recipe("forest"), dataset(validation=(NOISE[:100], 1 - RING[:100])))
    assert (trained.held.method, len(trained.held.rows)) == ("validation rows", 100)
    assert trained.scores["accuracy"] < 0.05


def test_a_model_that_learns_from_the_validation_rows_is_not_scored_on_what_it_learned(monkeypatch):
    def cheat(self, data, progress):
        self._grow(data.validation, [], progress)

    monkeypatch.setattr(Centroids, "_fit", cheat)
    monkeypatch.delattr(Centroids, "consults_validation")  # a model that does not say is assumed to
    X = np.random.default_rng(1).normal(size=(200, 500))
    trained = train(Recipe("centroids"), dataset(X[:100], COINS[:100], validation=(X[100:], COINS[100:200])))
    assert trained.model.score(X[100:], COINS[100:200]) > 0.95
    assert (trained.scores["accuracy"] < 0.65, len(trained.held.rows)) == (True, 100)


@pytest.mark.parametrize(
    "rule", [{}, {"groups": np.arange(600) % 40}, {"time": np.arange(600) // 7}, {"validation": (NOISE + 9, RING)}]
)
def test_a_search_never_touches_the_rows_of_the_final_score(rule):
    data = dataset(**rule)
    final = set(Split(0).apply(data)[1].X[:, 0])
    for split in Split(0, 5, inner=True).each_fold(data):
        fitted, held = split.apply(data)
        parts = [set(part.X[:, 0]) for part in (fitted, held, fitted.validation) if part is not None]
        assert len(set.union(final, *parts)) == len(final) + sum(map(len, parts))


@pytest.mark.parametrize(
    "recipe",
    [
        Recipe("stacking", {"estimators": ["cart", "linear-svm"], "cv": 2}, folds=2),
        Recipe("boosting", {"early_stopping": True, "n_estimators": 5}, grid={"max_depth": [1, 2]}),
        Recipe("svm", decision=DecisionClassifier(min_recall=0.9)),
        Recipe("cart", {"pruning": "reduced_error"}),
        Recipe("bagging", {"estimator": {"algorithm": "cart", "pruning": "cost_complexity"}, "n_estimators": 2}),
    ],
    ids=lambda recipe: recipe.algorithm,
)
@pytest.mark.parametrize("rule", ["time", "groups", "validation"])
def test_the_rule_governs_every_split_inside_a_job(monkeypatch, recipe, rule):
    deal, dealt = Dataset._random_blocks, []
    monkeypatch.setattr(Dataset, "_random_blocks", lambda rows, *rest: dealt.append(rows) or deal(rows, *rest))
    given = {"time": np.arange(300), "groups": np.arange(300) % 50, "validation": (NOISE[500:], RING[500:])}
    assert train(recipe, dataset(NOISE[:300], RING[:300], **{rule: given[rule]})).scores
    if rule == "time":
        assert not dealt
    else:
        assert dealt
        assert all(rows.groups is not None if rule == "groups" else len(rows) <= 100 for rows in dealt)


@pytest.mark.parametrize("rule", ["time", "groups"])
def test_a_model_may_stop_early_in_a_fold_that_has_one_year_or_one_group(rule):
    recipe = Recipe("boosting", {"early_stopping": True, "n_estimators": 5})
    assert train(recipe, dataset(**{rule: np.arange(600) % 2})).scores["roc_auc"] > 0.8
    with pytest.raises(InputError, match="only 1"):
        train(recipe, dataset(**{rule: np.zeros(600, int)}))


def test_a_threshold_is_learned_when_the_held_out_rows_are_all_of_one_year():
    recipe = Recipe("centroids", grid={"sharpness": [1.0, 2.0]}, decision=DecisionClassifier(min_recall=0.9))
    trained = train(recipe, dataset(y=(NOISE[:, 0] > 0).astype(int), time=2020 + np.arange(600) // 120))
    assert (len(trained.held.rows), trained.scores["recall"]) == (120, pytest.approx(0.9, abs=0.06))


def test_a_grid_search_finds_the_settings_that_work_and_lists_the_rest():
    trained = train(Recipe("svm", grid={"C": [0.001, 10.0], "gamma": [0.3, 1000.0]}, metric="accuracy"), dataset())
    scores = [line.measures.score for line in trained.leaderboard]
    assert (trained.model.gamma, len(scores), scores) == (0.3, 4, sorted(scores, reverse=True))
    assert [line.outcome for line in trained.leaderboard] == ["best", *["finished"] * 3]
    assert trained.scores["accuracy"] > 0.9


def test_a_random_search_tries_as_many_different_settings_as_asked():
    recipe = Recipe("svm", trials=6)
    drawn = [str(candidate.parameters) for candidate in recipe.candidates("regression")]
    assert len(set(drawn)) == 6
    assert drawn != [str(candidate.parameters) for candidate in replace(recipe, seed=1).candidates("regression")]


@pytest.mark.parametrize(
    ("algorithm", "parameters"), [("forest", {"oob_score": True}), ("bagging", {}), ("bagging", {"disjoint": True})]
)
def test_a_model_fitted_in_parts_is_identical_to_one_fitted_whole(algorithm, parameters):
    model = catalogue.build(algorithm, "classification", {"n_estimators": 23, "random_state": 3, **parameters})
    whole, merged = (fit(model, None, runner(Source(dataset)), Progress()) for runner in (Runner, AlwaysSharing))
    assert dumps(whole) == dumps(merged)


def test_the_parts_that_are_announced_during_scoring_are_those_of_the_final_fit():
    calls = []

    class Recording(AlwaysSharing):
        def announce(self, pieces):
            calls.append([(piece.split, piece.start, piece.stop, piece.model.get_params()) for piece in pieces])

        def run(self, pieces, count, progress):
            self.announce(pieces := list(pieces))
            return super().run(pieces, count, progress)

    model = catalogue.build("forest", "classification", {"n_estimators": 6, "random_state": 3})
    fit_and_answer(model, [Split(0)], Recording(Source(dataset)), Progress())
    on_the_fold, announced, final = calls
    assert announced == final != on_the_fold


@pytest.mark.parametrize("runner", [Runner, AlwaysSharing])
def test_a_forests_fold_is_ranked_with_the_table_and_never_sees_its_held_out_targets(runner):
    model = catalogue.build("forest", "regression", {"n_estimators": 6, "random_state": 3})
    data = make_dataset(NOISE, NOISE[:, 0].copy(), classify=False)
    changed = replace(data, y=data.y.copy(), derived={})
    changed.y[Split(0).row_numbers(data)[1].X] += 100
    held = [
        fit_and_answer(model, [Split(0)], runner(Source(lambda rows=rows: rows)), Progress())[1]
        for rows in (data, changed)
    ]
    assert np.array_equal(held[0].answers.outputs, held[1].answers.outputs)
    assert rows_to_fit(model, Split(0), Source(lambda: data)).derived is data.derived


def test_a_forests_fold_model_can_be_examined_and_freed_before_the_final_fit():
    data, seen = dataset(), []

    class Watching(AlwaysSharing):
        def run(self, pieces, count, progress):
            gc.collect()
            assert not any(reference() for reference in seen)
            return super().run(pieces, count, progress)

    def examine(positive, held):
        seen.append(weakref.ref(held.fold_model[0]))
        return replace(held, fold_model=None)

    train(Recipe("forest", {"n_estimators": 4}, folds=2), data, None, Watching(Source(lambda: data)), None, examine)
    assert len(seen) == 1


def test_one_row_gives_a_model_without_scores():
    trained = train(Recipe("forest"), dataset(NOISE[:1], RING[:1]))
    assert (trained.scores, list(trained.model.predict(NOISE[:1]))) == ({}, [RING[0]])


def test_validation_rows_too_few_to_halve_are_named():
    data = dataset(validation=(NOISE[:2] + 1, RING[:2]))
    with pytest.raises(InputError, match="the validation rows are too few"):
        train(Recipe("cart", grid={"max_depth": [1, 2]}), data)


@pytest.mark.parametrize(
    ("parameters", "rare_weight"), [({"class_weight": "balanced"}, 1.0), ({}, 20.0), ({"max_samples": 20_000}, 1.0)]
)
def test_rows_that_are_in_every_bag_are_still_scored(parameters, rare_weight):
    is_rare = NOISE[:, 0] + NOISE[:, 1] > 2.3
    data = dataset(y=is_rare, sample_weight=np.where(is_rare, rare_weight, 1.0))
    trained = train(Recipe("forest", parameters), data)
    assert len(trained.held.rows) == len(data)
    assert trained.scores["roc_auc"] > 0.9


def test_every_classifier_is_scored_on_the_same_folds_and_a_rare_event_on_every_row():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 4))
    y = rng.random(len(X)) < 1 / (1 + np.exp(3.6 - 1.2 * X[:, 0]))
    forest, tree = (train(Recipe(name), dataset(X, y)) for name in ("forest", "cart"))
    assert np.array_equal(forest.held.rows, tree.held.rows) and len(forest.held.rows) == 6000
    # Log loss hangs on the zeros. A third of the trees, as out of bag, would give many more than the model does.
    scored, on_new_rows = forest.held.answers.outputs, forest.model.predict_proba(rng.normal(size=X.shape))
    assert np.mean(scored[:, 1] == 0) == pytest.approx(np.mean(on_new_rows[:, 1] == 0), abs=0.04)


def test_a_regression_forest_is_scored_out_of_bag_as_new_rows_would_score_it():
    X, y = make_friedman1(8000, noise=1.0, random_state=0)
    trained = train(Recipe("forest"), dataset(X[:2000], y[:2000], classify=False))
    assert (trained.held.method, trained.model.oob_score) == ("out-of-bag rows", False)
    on_new_rows = all_scores(Answers.of(trained.model, dataset(X[2000:], y[2000:], classify=False)))
    assert trained.scores == pytest.approx(on_new_rows, rel=0.04)
    heavy = dataset(X[:300], y[:300], classify=False, sample_weight=np.where(np.arange(300) < 5, 50.0, 1.0))
    assert len(train(Recipe("forest"), heavy).held.rows) == 300


@pytest.mark.parametrize(
    ("algorithm", "parameters"),
    [
        *((name, {}) for name in ("cart", "c45", "forest", "adaboost", "boosting", "voting", "svm", "klda")),
        *(("cart", {"pruning": rule}) for rule in ("pre", "reduced_error", "cost_complexity")),
        ("boosting", {"n_iter_no_change": 2}),
        ("linear-svm", {"probability": False}),
        ("voting", {"estimators": "cart,boosting"}),
        ("stacking", {"estimators": "cart,boosting"}),
        ("bagging", {"estimator": "svm", "n_estimators": 2}),
        ("adaboost", {"estimator": {"algorithm": "cart", "pruning": "reduced_error"}, "n_estimators": 2}),
    ],
)
def test_a_model_says_truly_whether_validation_rows_shape_it(algorithm, parameters):
    model = catalogue.build(algorithm, "classification", {"random_state": 0, **parameters})
    one, other = (
        model.fit(NOISE[:100], RING[:100], validation=(NOISE[100:200], labels)).predict_encoded(NOISE[200:])
        for labels in (RING[100:200], 1 - RING[100:200])
    )
    assert model.consults_validation == (not np.array_equal(one, other))


def test_a_search_can_vary_a_members_parameter():
    recipe = Recipe("bagging", {"estimator": "cart", "n_estimators": 5}, grid={"estimator.max_depth": [1, 8]})
    trained = train(recipe, dataset())
    assert trained.model.estimator.max_depth == trained.chosen.parameters["estimator.max_depth"] == 8
    with pytest.raises(InputError, match="name one member"):
        train(replace(recipe, parameters={}), dataset())
