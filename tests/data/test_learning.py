import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

import hedgerow as h
from hedgerow import threads
from hedgerow.catalogue import ALGORITHMS
from hedgerow.data.columns import text
from hedgerow.data.learning import encoded_by, learn_features
from hedgerow.data.training_input import make_dataset
from hedgerow.model_file import dumps, loads
from hedgerow.progress import Progress
from hedgerow.selection.recipe import Recipe
from hedgerow.selection.training import train
from tests.support.small_models import small
from tests.support.tables import reviews

pytestmark = pytest.mark.filterwarnings("ignore:column .* looks like a row identifier")


def customers(n_rows, n_codes, effect, seed=0):
    rng = np.random.default_rng(seed)
    code, x = rng.integers(n_codes, size=n_rows), rng.normal(size=n_rows)
    y = 2 * x + effect * rng.normal(size=n_codes)[code] + rng.logistic(size=n_rows) > 0
    return pd.DataFrame({"x": x, "code": [f"C{number}" for number in code]}), y


def held_out_loss(model, X, y):
    half = len(y) // 2
    return log_loss(y[half:], model.fit(X[:half], y[:half]).predict_proba(X[half:]))


MODELS = [
    h.DecisionTreeClassifier(max_depth=3),
    h.RandomForestClassifier(40, min_samples_leaf=20, random_state=0),
    h.GradientBoostingClassifier(30, max_leaf_nodes=6),
    h.LinearSVC(probability=True, random_state=0),
    h.SVC(probability=True, random_state=0),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_many_categories_help_when_they_hold_signal_and_do_no_harm_when_they_do_not(model):
    for n_codes, effect, least_gain in ((2500, 0, -0.02), (150, 0, -0.02), (200, 3, 0.1)):
        X, y = customers(3000, n_codes, effect)
        assert held_out_loss(model, X[["x"]], y) - held_out_loss(model, X, y) > least_gain


@pytest.mark.parametrize(
    "model",
    [h.DecisionTreeClassifier(), h.RandomForestClassifier(random_state=0), h.LinearSVC()],
    ids=lambda model: type(model).__name__,
)
def test_many_categories_tell_many_classes_apart(model):
    rng = np.random.default_rng(0)
    product = rng.integers(200, size=3000)
    X, department = pd.DataFrame({"product": [f"P{n}" for n in product], "x": rng.normal(size=3000)}), product % 40
    stored = loads(dumps(model.fit(X[:2000], department[:2000])))
    assert stored.score(X[2000:], department[2000:]) > 0.9
    assert stored.predict({"product": "P39", "x": 0.0}) == [39]
    assert len(stored.predict({"product": ["new", None], "x": [0.0, 0.0]})) == 2


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_learns_from_text_and_answers_alike_when_stored_and_row_by_row(algorithm, quick_auto):
    X, y = reviews(500)
    model = small(algorithm, "classification", random_state=0).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.8
    loaded, rows = loads(dumps(model)), X[400:410].to_dict("records")
    np.testing.assert_array_equal(loaded.predict_proba(X[400:]), model.predict_proba(X[400:]))
    np.testing.assert_array_equal(np.vstack([loaded.encode(row) for row in rows]), model.encode(X[400:410]))


@pytest.mark.parametrize("words", [("很好看", "太难看", "这部电影我觉得"), ("прекрасный ", "ужасный ", "этот фильм ")])
def test_text_in_any_script_predicts_a_number(words):
    rng = np.random.default_rng(0)
    is_good = rng.random(300) < 0.5
    X = pd.DataFrame({"remark": [f"{words[2]}{words[1 - good]}{n}" for n, good in enumerate(is_good.tolist())]})
    y = 1e9 + 100 * is_good + rng.normal(0, 10, 300)
    assert h.GradientBoostingRegressor().fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.9


def test_contributions_and_importances_are_for_the_column_as_a_whole():
    X, y = reviews(400, n_classes=3)
    model = h.RandomForestClassifier(10, random_state=0).fit(X, y)
    assert len(model.schema_.features) > 2 and model.feature_importances_.shape == (2,)
    assert model.feature_importances_[0] > 0.8
    base, values = model.explain(X[:5])
    assert values.shape == (5, 2, 3)
    np.testing.assert_allclose(base + values.sum(axis=1), model.predict_proba(X[:5]), atol=1e-9)


def test_a_name_that_repeats_is_both_a_category_and_text():
    rng = np.random.default_rng(0)
    names = np.array([f"{('Senior', 'Junior')[n % 2]} clerk of unit {n}" for n in range(200)])
    own, rows = rng.normal(size=200), rng.integers(200, size=3000)
    y = 5.0 * (rows % 2 == 0) + own[rows] + rng.normal(0, 0.1, 3000)
    model = h.GradientBoostingRegressor().fit(pd.DataFrame({"title": names[rows]}), y)
    assert np.abs(model.predict({"title": names}) - 5.0 * (np.arange(200) % 2 == 0) - own).mean() < 0.2
    new = {"title": ["Senior clerk of unit 999", "Junior clerk of unit 998"]}
    assert model.schema_.inspect(new).unseen["title"].tolist() == [0, 1]
    assert np.subtract(*model.encode(new)[:, -1]) > 2.5


def test_a_missing_value_and_an_unseen_category_are_counted_apart():
    X, y = customers(600, 200, 3)
    schema = h.DecisionTreeClassifier(max_depth=2).fit(X.assign(remark=reviews(600)[0]["review"]), y).schema_
    rows = [{"x": 0.0, "code": "new", "remark": " "}, {"x": 0.0, "code": None, "remark": "wholly new words"}]
    together, alone = schema.inspect(rows), [schema.inspect_row(row) for row in rows]
    assert together.missing == 2 and [each.missing for each in alone] == [1, 1] and together.out_of_range == 0
    assert list(together.unseen) == list(alone[0].unseen) == ["code"] and not alone[1].unseen
    np.testing.assert_array_equal(together.matrix, np.vstack([each.matrix for each in alone]))


def test_a_training_rows_features_do_not_depend_on_its_own_fold_nor_on_rows_of_no_weight():
    X, y = customers(1000, 150, 3)
    data = make_dataset(X, y.astype(float), classify=False, sample_weight=np.arange(1000) >= 100)
    flipped = replace(data, y=np.where(np.arange(1000) < 100, 1 - data.y, data.y))
    learned = learn_features(data, Progress())
    np.testing.assert_array_equal(learn_features(flipped, Progress()).X, learned.X)
    np.testing.assert_array_equal(encoded_by(learned.schema, data).X[:100], learned.X[:100])
    for fitted, held in data.fold_rows(5, 0):  # the mean of the other folds' rows, up to shrinking and rounding
        means = pd.Series(y[fitted]).groupby(X["code"].to_numpy()[fitted]).mean()
        expected = X["code"].iloc[held].map(means).fillna(y[fitted].mean())
        assert np.corrcoef(learned.X[held, -1], expected)[0, 1] > 0.95


@pytest.mark.parametrize(
    "recipe",
    [
        Recipe("forest", {"n_estimators": 30}),
        Recipe("boosting", folds=2),
        Recipe("stacking", {"estimators": "cart", "cv": 2}, folds=2),
    ],
    ids=lambda recipe: recipe.algorithm,
)
def test_the_recorded_score_of_noise_is_chance(recipe):
    X, _ = reviews(600)
    X["code"] = customers(600, 200, 0)[0]["code"]
    trained = train(recipe, make_dataset(X, np.random.default_rng(1).random(600) < 0.5, classify=True))
    assert trained.scores["accuracy"] < 0.58


def test_a_category_that_is_its_group_teaches_nothing_of_new_groups():
    X, y = customers(1000, 150, 5)
    by_group, at_random = (h.LinearSVC().fit(X, y, groups=groups) for groups in (X["code"], None))
    assert by_group.schema_.columns[1].statistics == ("log2 count",)
    assert at_random.schema_.columns[1].statistics == ("log2 count", "share of True")


@pytest.mark.parametrize("rule", ["validation", "time"])
def test_text_is_learned_under_each_rule_of_splitting(rule):
    X, y = reviews(700)
    rules = {"validation": (X[500:], y[500:]), "time": np.arange(500)}
    data = make_dataset(X[:500], y[:500], classify=True, **{rule: rules[rule]})
    trained = train(
        Recipe("boosting", {"early_stopping": True, "n_estimators": 30}, folds=2, decision=h.DecisionClassifier()), data
    )
    assert trained.scores["accuracy"] > 0.8 and trained.model.score(X[500:], y[500:]) > 0.8


def test_text_of_the_training_rows_is_kept_only_where_it_is_also_a_category():
    X, y = reviews(300)
    alone, repeated = (
        h.DecisionTreeClassifier().fit(X.iloc[rows], y[rows]) for rows in (range(300), np.arange(300) % 99)
    )
    assert X["review"][0].encode() not in pickle.dumps(alone)
    assert X["review"][0].encode() in pickle.dumps(repeated)


def test_learned_features_do_not_depend_on_the_threads_of_blas():
    rng = np.random.default_rng(0)
    codes = rng.integers(15_000, size=60_000)  # BLAS divides only a long sum
    X, y = {"code": [f"S{code}" for code in codes]}, rng.normal(size=15_000)[codes] + rng.normal(size=len(codes))

    def features(n_threads):
        with threadpool_limits(n_threads):
            return learn_features(make_dataset(X, y, classify=False), Progress()).X

    np.testing.assert_array_equal(features(1), features(2))


@pytest.mark.parametrize(("n_jobs", "expected"), [(1, 1), (3, 3), (None, 8)])
def test_text_is_encoded_on_no_more_threads_than_the_model_may_use(monkeypatch, n_jobs, expected):
    counts = []

    def counted(work, items, asked):
        counts.append(threads.thread_count(asked))
        return [work(item) for item in items]

    monkeypatch.setattr(threads, "_allowed_threads", lambda: 8)
    monkeypatch.setattr(text, "run_parallel", counted)
    (X, y), validation = reviews(200), reviews(100, seed=1)
    h.DecisionTreeClassifier(n_jobs=n_jobs).fit(X, y, validation=validation).predict(X)
    assert len(counts) >= 2 and set(counts) == {expected}
    assert threads.thread_count(None) == 8
