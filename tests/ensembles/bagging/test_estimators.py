import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn import ensemble as peer
from sklearn.base import clone
from sklearn.datasets import load_digits, make_friedman1
from sklearn.model_selection import train_test_split

import hedgerow as h
from hedgerow.data.training_input import make_dataset
from hedgerow.ensembles.sampling import RowSampler
from hedgerow.model_file import dumps, loads
from tests.trees import naive


@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees", "Bagging"])
def test_scores_as_well_as_scikit_learn(family, task):
    X, y = load_digits(return_X_y=True) if task == "Classifier" else make_friedman1(1500, noise=1.0, random_state=0)
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
    ours, theirs = (
        getattr(module, family + task)(n_estimators=60, random_state=0).fit(X_train, y_train).score(X_test, y_test)
        for module in (h, peer)
    )
    assert ours > theirs - 0.012


def test_the_out_of_bag_score_estimates_the_held_out_one():
    X, y = make_friedman1(4000, noise=1.0, random_state=0)
    forest = h.RandomForestRegressor(60, oob_score=True, random_state=0).fit(X[:2000], y[:2000])
    assert forest.oob_score_ == approx(forest.score(X[2000:], y[2000:]), abs=0.02)
    assert forest.feature_importances_[:5].min() > forest.feature_importances_[5:].max()


@pytest.mark.parametrize(
    "model",
    [
        h.RandomForestClassifier(50),
        h.BaggingClassifier(n_estimators=4, disjoint=True),
        h.BaggingClassifier(h.GradientBoostingClassifier(20, min_samples_leaf=1), n_estimators=12),
    ],
    ids=repr,
)
def test_on_noise_the_out_of_bag_score_is_chance(model):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1500, 5)), rng.integers(2, size=1500)
    model = clone(model).set_params(oob_score=True, random_state=0).fit(X, y)
    assert model.oob_score_ == approx(0.5, abs=0.04)
    assert model.score(X, y) > model.oob_score_ + 0.1


def test_weighted_rows_are_drawn_like_repeated_ones():
    X, y, weights = np.zeros((300, 1)), np.arange(300) % 3, np.tile([1, 2, 5], 100)
    forest = h.RandomForestClassifier(200, random_state=0).fit(X, y, weights)
    assert forest.predict_proba(X[:1])[0] == approx([1 / 8, 2 / 8, 5 / 8], abs=0.01)


def test_balanced_class_weights_raise_a_rare_classes_recall():
    rng = np.random.default_rng(0)
    y = rng.random(6000) < 0.05
    X = rng.normal(size=(6000, 3)) + y[:, None] * 0.8
    plain, balanced = (
        h.RandomForestClassifier(30, class_weight=mode, min_samples_leaf=5, random_state=0).fit(X[:3000], y[:3000])
        for mode in (None, "balanced")
    )
    rare = X[3000:][y[3000:]]
    assert balanced.predict(rare).mean() > plain.predict(rare).mean() + 0.2


def test_disjoint_members_see_every_row_exactly_once():
    X, y = np.arange(103.0)[:, None], np.arange(103.0)
    bag = h.BaggingRegressor(n_estimators=5, disjoint=True, random_state=0).fit(X, y)
    assert sorted(np.concatenate([tree.output for tree in bag.tree_ensemble_.trees])) == y.tolist()


def test_a_member_uses_only_its_subset_of_the_features():
    X, y = make_friedman1(200, random_state=0)
    bag = h.BaggingRegressor(max_features=3, random_state=0).fit(X, y)
    used = [frozenset(tree.feature) for tree in bag.tree_ensemble_.trees]
    assert {len(features) for features in used} == {3} and len(set(used)) > 5


@pytest.mark.parametrize("family", [h.RandomForestClassifier, h.RandomForestRegressor])
def test_a_forests_trees_can_be_asked_read_and_saved_one_by_one(family):
    X, y = naive.mixed_table(0, 200, 3 * (family is h.RandomForestClassifier))
    forest = family(4, bootstrap=False, random_state=0).fit(X, y)
    trees, matrix = [loads(dumps(tree)) for tree in forest.estimators_], forest.encode(X)
    assert np.mean([tree.predict_encoded(matrix) for tree in trees], axis=0) == approx(forest.predict_encoded(matrix))
    root = trees[0].describe_nodes()[0]
    assert (root.distribution or root.prediction) == approx(np.bincount(y) / 200 if root.distribution else y.mean())


def test_hard_votes_are_shares_of_the_members():
    X, y = naive.mixed_table(0, 200, 3)
    stump = h.DecisionTreeClassifier(max_depth=2)
    votes = 7 * h.BaggingClassifier(stump, n_estimators=7, voting="hard", random_state=0).fit(X, y).predict_proba(X)
    assert votes == approx(votes.round()) and votes.sum(axis=1) == approx(7)


@pytest.mark.parametrize(
    "model",
    [
        h.RandomForestRegressor(9, oob_score=True),
        h.BaggingRegressor(n_estimators=9, disjoint=True),
        h.BaggingRegressor(h.GradientBoostingRegressor(3), n_estimators=9, max_features=3),
    ],
    ids=repr,
)
def test_parts_merge_into_the_model_of_one_fit(model):
    X, y = naive.mixed_table(0, 300)
    data, model = make_dataset(X, y, classify=False), clone(model).set_params(random_state=3)
    parts = [model.fit_part(data, members) for members in (range(2), range(2, 9))]
    assert dumps(clone(model).merge(parts, data)) == dumps(model.fit_encoded(data))


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover_as_promised_and_widen_with_the_noise(coverage):
    rng = np.random.default_rng(0)
    X = rng.random((8000, 3))
    is_noisy = X[:, 1] > 0.5
    y = 5 * X[:, 0] + rng.normal(size=len(X)) * np.where(is_noisy, 2.0, 0.2)
    low, high = h.RandomForestRegressor(random_state=0).fit(X[:4000], y[:4000]).predict_interval(X[4000:], coverage).T
    assert np.mean((low <= y[4000:]) & (y[4000:] <= high)) == approx(coverage, abs=0.03)
    assert (high - low)[is_noisy[4000:]].mean() > 5 * (high - low)[~is_noisy[4000:]].mean()


def test_intervals_are_calibrated_on_every_phase_of_a_periodic_table():
    rng, phase = np.random.default_rng(0), np.arange(24_000) % 4
    X = np.c_[phase, rng.random(len(phase))]
    y = np.where(phase == 1, rng.choice([-0.5, 0.5], len(X)), rng.standard_t(2, len(X)))
    model = h.RandomForestRegressor(20, min_samples_leaf=50, random_state=0).fit(X[:12_000], y[:12_000])
    low, high = model.predict_interval(X[12_000:]).T
    assert np.mean((low <= y[12_000:]) & (y[12_000:] <= high)) == approx(0.9, abs=0.03)


def test_the_intervals_of_a_few_trees_are_not_much_too_wide():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 4))
    y = X[:, 0] + rng.normal(size=len(X))
    low, high = h.BaggingRegressor(random_state=0).fit(X[:2000], y[:2000]).predict_interval(X[2000:]).T
    assert 0.88 < np.mean((low <= y[2000:]) & (y[2000:] <= high)) < 0.945


def grouped(rng, n_groups, size):
    """Rows of a group look alike and share an effect that says nothing of any other group."""
    groups = np.repeat(np.arange(n_groups), size)
    X = np.c_[rng.normal(size=(n_groups, 3))[groups], rng.normal(size=len(groups))]
    return X, X[:, 3] + rng.normal(size=n_groups)[groups] + 0.3 * rng.normal(size=len(groups)), groups


@pytest.mark.parametrize("rule", ["groups", "time"])
def test_intervals_cover_rows_of_new_groups_and_later_times(rule):
    rng = np.random.default_rng(0)
    (X, y, groups), (new_X, new_y, _) = grouped(rng, 300, 10), grouped(rng, 3000, 1)
    model, data = h.RandomForestRegressor(40, random_state=0), make_dataset(X, y, classify=False, **{rule: groups})
    low, high = model.fit_encoded(data).predict_interval(new_X).T
    assert 0.87 < np.mean((low <= new_y) & (new_y <= high)) < 0.95
    parts = [model.fit_part(data, range(start, start + 20)) for start in (0, 20)]
    assert dumps(clone(model).merge(parts, data)) == dumps(model)
    with pytest.raises(h.InputError, match="oob_score"):
        model.set_params(oob_score=True).fit_encoded(data)


def test_one_group_is_no_obstacle_to_intervals_or_to_a_member_that_stops_early():
    X, y, groups = grouped(np.random.default_rng(0), 2, 100)
    alone, plain = (h.RandomForestRegressor(random_state=0).fit(X, y, groups=given) for given in (groups * 0, None))
    assert np.array_equal(alone.predict_interval(X), plain.predict_interval(X))
    bag = h.BaggingRegressor(h.GradientBoostingRegressor(3, early_stopping=True), n_estimators=10, random_state=0)
    bag.fit(X, y, groups=np.arange(200) > 0)  # most bags lack the first group's one row
    assert all(len(member.validation_score_) for member in bag.estimators_)


def test_an_out_of_bag_score_that_lacks_the_heavy_rows_says_so():
    X, y = np.random.default_rng(0).normal(size=(400, 3)), np.arange(400) < 10
    with pytest.warns(UserWarning, match="50% of the weight"):
        h.RandomForestClassifier(class_weight="balanced", oob_score=True, random_state=0).fit(X, y)


@pytest.mark.parametrize(
    "tree",
    [{}, {"missing": "surrogate"}, {"missing": "impute"}, {"algorithm": "id3", "missing": "branch"}, {"oblique": True}],
)
def test_trees_that_grow_in_a_batch_are_those_that_grow_alone(tree, monkeypatch):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=300), "b": rng.normal(size=300), "c": rng.choice(list("pqrstu"), 300)})
    y, X["constant"] = X["a"] > 0, 1.0  # so the trees that lack "a" are far larger than the room that others leave
    X.loc[::7, "b"] = np.nan
    model = h.BaggingClassifier(h.DecisionTreeClassifier(**tree), n_estimators=30, max_features=2, random_state=0)
    together = clone(model).fit(X, y)
    monkeypatch.setattr("hedgerow.ensembles.bagging.base._MOST_BATCH_COST", 0)
    alone = model.fit(X, y)
    assert (together.feature_importances_ == alone.feature_importances_).all()
    for one, other in zip(together.tree_ensemble_.trees, alone.tree_ensemble_.trees, strict=True):
        np.testing.assert_equal(tuple(one), tuple(other))


def test_rows_of_no_weight_change_no_bootstrap_sample():
    seeds, weights = np.arange(5), np.tile([2.0, 0.0, 2.0], 40)
    with_zeros, without = RowSampler(weights, 81, True).draw(seeds), RowSampler(np.ones(80), 81, True).draw(seeds)
    assert (with_zeros[:, weights > 0] == without).all()
    assert (with_zeros.sum(axis=1) == 81).all()
