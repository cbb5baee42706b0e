"""Copies of a row stay on one side of every split, and rows that repeat by nature are split as any others."""

import numpy as np
import pytest
from pytest import approx
from scipy import sparse

import hedgerow as h
from hedgerow.data.learning import learn_features
from hedgerow.data.preparation import Roles, prepare
from hedgerow.data.table import Table, Text
from hedgerow.data.training_input import make_dataset
from hedgerow.progress import Progress
from hedgerow.selection.recipe import Recipe
from hedgerow.selection.splits import Split
from hedgerow.selection.training import train

RNG = np.random.default_rng(0)
NOISE, COINS = RNG.normal(size=(300, 6)).round(3), RNG.integers(2, size=300)
THRICE = RNG.permutation(900) % 300  # the original of each row


def dataset(X=NOISE[THRICE], y=COINS[THRICE], **rule):
    return make_dataset(X, y, classify=y.dtype.kind != "f", **rule)


TABLES = {
    "measurements": NOISE,
    "one column": RNG.normal(size=(300, 1)),
    "gaps and both zeros": np.where(NOISE > 1, np.nan, NOISE * (NOISE > -1)),
    "categories": RNG.integers(5, size=(300, 8)).astype(np.float32),
    "flags": RNG.integers(2, size=(300, 20)).astype(float),
    "sparse": sparse.random_array((300, 500), density=0.02, format="csr", rng=0),
}
REPEATS = {
    "thrice": THRICE,
    "ten times": np.arange(3000) % 300,
    "resampled": RNG.integers(300, size=900),
    "a few oversampled": np.append(np.arange(300), RNG.choice(np.flatnonzero(COINS)[:10], 200)),
}


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("repeats", REPEATS)
def test_no_split_parts_a_row_from_its_copies(table, repeats):
    original = REPEATS[repeats]
    data = dataset(TABLES[table][original], COINS[original], sample_weight=1.0 + np.arange(len(original)))
    for split in [Split(0), *Split(0, 5).each_fold(data), *Split(0, 3, inner=True).each_fold(data)]:
        fitted, held = split.row_numbers(data)
        assert not set(original[fitted.X]) & set(original[held.X])
        inner_fitted, inner_held = split.apply(data)[0].fold_rows(2, 0)[0]
        assert not set(original[fitted.X[inner_fitted]]) & set(original[fitted.X[inner_held]])


@pytest.mark.parametrize(
    "rule",
    [{"time": np.arange(900)}, {"groups": np.arange(900) // 30}, {"groups": THRICE // 3 * 2 + np.arange(900) % 2}],
)
def test_copies_stay_together_under_a_rule(rule):
    folds = dataset(**rule).fold_rows(4, 0)
    assert len(folds) == 4
    for fitted, held in folds:
        assert not set(THRICE[fitted]) & set(THRICE[held])


def test_groups_that_share_a_row_stay_together_whole():
    groups = THRICE // 3 * 2 + np.arange(900) % 2
    assert all(not set(groups[fitted]) & set(groups[held]) for fitted, held in dataset(groups=groups).fold_rows(4, 0))


CODES = RNG.integers(6, size=(1500, 3))
CITIES = RNG.integers(60, size=1500)
NATURAL = {
    "three categories": CODES,
    "seldom repeated": RNG.integers(8, size=(1500, 4)),
    "one-hot": np.eye(6)[CODES].reshape(1500, -1),
    "sparse one-hot": sparse.csr_array(np.eye(6)[CODES].reshape(1500, -1)),
    "one category": CITIES[:, None],
    "one category, one-hot": np.eye(60)[CITIES],
    "nested categories": np.c_[CITIES, CITIES // 5, CITIES // 20],
    "two nests and a price": np.c_[CITIES, CODES[:, 0], CITIES // 5, CODES[:, 0] > 3, NOISE[CITIES, 0]],
    "rare flags": RNG.random((1500, 10)) < 0.08,
}


@pytest.mark.parametrize("table", NATURAL)
@pytest.mark.parametrize("noise", [0.0, 0.2])
def test_rows_that_repeat_by_nature_are_not_copies(table, noise):
    X, rng = NATURAL[table], np.random.default_rng(1)
    cell = np.unique(X.toarray() if sparse.issparse(X) else X, axis=0, return_inverse=True)[1]
    y = rng.integers(2, size=1500)[cell] ^ (rng.random(1500) < noise)
    assert not dataset(X, y).is_copied.any()


def test_equal_measurements_with_different_targets_are_separate_observations():
    assert not dataset(NOISE[CITIES], NOISE[CITIES, 0] + RNG.normal(size=1500)).is_copied.any()


@pytest.mark.parametrize(
    "recipe",
    [
        Recipe("forest", {"n_estimators": 30}),
        Recipe("cart", grid={"max_depth": [2, 30]}, folds=3),
        Recipe("cart", folds=3, decision=h.DecisionClassifier()),
    ],
)
def test_a_job_scores_copied_noise_at_chance_though_the_copies_have_their_own_identifiers(recipe):
    columns = {"id": Text(np.arange(900), [f"row-{n}" for n in range(900)]), "w": 1.0 + np.arange(900) % 2}
    table = Table(columns | {"x": NOISE[THRICE, 0], "z": NOISE[THRICE, 1], "y": COINS[THRICE]})
    prepared = prepare(table, "y", Roles(weight="w"))
    assert [note.split(":")[0] for note in prepared.notes[1:]] == ["600 of the 900 rows repeat another"]
    assert train(recipe, prepared.data).scores["accuracy"] == approx(0.5, abs=0.12)


@pytest.mark.parametrize(
    "model",
    [
        h.StackingClassifier([("tree", h.DecisionTreeClassifier())]),
        h.DecisionClassifier(estimator=h.RandomForestClassifier(20)),
        h.SVC(gamma=10.0, probability=True),
        h.GradientBoostingClassifier(early_stopping=True),
        h.DecisionTreeClassifier(pruning="cost_complexity"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_model_that_holds_out_rows_learns_that_copied_noise_is_noise(model):
    model.set_params(random_state=0).fit(NOISE[THRICE], COINS[THRICE])
    assert model.predict_proba(NOISE)[np.arange(300), COINS].mean() < 0.75


@pytest.mark.parametrize(
    "model", [h.RandomForestClassifier(40), h.BaggingClassifier(n_estimators=4, disjoint=True)], ids=repr
)
def test_the_out_of_bag_score_of_copied_noise_is_chance_and_leaves_the_model_as_it_is(model):
    plain = model.set_params(random_state=0, oob_score=False).fit_encoded(dataset()).predict_proba(-NOISE)
    assert model.set_params(oob_score=True).fit_encoded(dataset()).oob_score_ == approx(0.5, abs=0.1)
    assert np.array_equal(model.predict_proba(-NOISE), plain)


def test_intervals_from_copied_rows_cover_new_ones():
    forest = h.RandomForestRegressor(40, random_state=0).fit(NOISE[THRICE, 1:], NOISE[THRICE, 0])
    new = np.random.default_rng(1).normal(size=(2000, 6))
    low, high = forest.predict_interval(new[:, 1:]).T
    assert np.mean((low <= new[:, 0]) & (new[:, 0] <= high)) == approx(0.9, abs=0.05)


def test_validation_rows_that_copy_training_rows_are_left_out():
    with pytest.warns(UserWarning, match="100 of the 200 validation rows are copies"):
        data = dataset(NOISE[:200], COINS[:200], validation=(NOISE[100:], COINS[100:]))
    assert np.array_equal(data.validation.X, NOISE[200:])
    with pytest.warns(UserWarning, match="training rows are held out instead"):
        assert dataset(NOISE, COINS, validation=(NOISE[:50], COINS[:50])).validation is None
    y = CODES.sum(axis=1) % 2
    assert len(dataset(CODES[:1000], y[:1000], validation=(CODES[1000:], y[1000:])).validation) == 500


def test_categories_still_repeat_by_nature_once_their_features_are_learned():
    shops = np.random.default_rng(1).integers(300, size=3000)
    data = dataset(Table({"shop": Text(shops, [f"shop {n}" for n in range(300)])}), COINS[shops])
    assert not data.schema.is_learned
    assert not learn_features(data, Progress()).is_copied.any()


@pytest.mark.parametrize("n_copies", [5, 12, 5 + np.arange(300) % 6, 5 * (1 + np.arange(300) % 4)])
def test_a_job_scores_copied_texts_with_a_noise_target_at_chance(n_copies):
    original = np.random.default_rng(1).permutation(np.repeat(np.arange(300), n_copies))
    texts = Text(original, [f"a note about order {n}" for n in range(300)])
    data = prepare(Table({"note": texts, "y": COINS[original]}), "y", Roles()).data
    assert data.is_copied.all()
    assert train(Recipe("cart", folds=2), data).scores["accuracy"] == approx(0.5, abs=0.12)


def test_a_few_categories_in_equal_numbers_are_not_copies():
    months = np.arange(600) % 12
    assert not dataset(months[:, None], months // 3).is_copied.any()
