"""Compiled prediction against following each row in Python."""

import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

import hedgerow as h
from hedgerow.errors import InputError
from hedgerow.model_file import dumps, loads
from hedgerow.trees.predict import categories, ensemble
from tests.trees import naive

MODELS = [
    h.RandomForestClassifier(19),
    h.RandomForestClassifier(5, min_samples_leaf=4),
    h.RandomForestRegressor(3, missing="surrogate"),
    h.RandomForestRegressor(3, missing="impute"),
    h.RandomForestRegressor(3, oblique=True),
    h.RandomForestRegressor(3, missing="fractional"),
    h.ExtraTreesRegressor(33, max_depth=2),
    h.GradientBoostingClassifier(7, min_samples_leaf=2),
    h.GradientBoostingRegressor(21, min_samples_leaf=2),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
@settings(max_examples=3, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 10_000), n_columns=st.sampled_from([4, 2]), missing_share=st.sampled_from([0.2, 0.0]))
def test_a_row_gets_its_trees_answers_in_a_batch_of_any_size(model, seed, n_columns, missing_share):
    n_classes = 3 * hasattr(model, "predict_proba")
    (X, y), (fresh, _) = (naive.mixed_table(seed + k, 300, n_classes, missing_share) for k in (0, 1))
    model = clone(model).set_params(random_state=seed).fit(X.iloc[:, :n_columns], y)
    ensemble, matrix = model.tree_ensemble_, model.encode(fresh)
    root = ensemble.trees[0]
    if len(root.feature) and root.feature[0] == 0 and np.isfinite(root.threshold[0]):
        matrix[:3, 0] = np.nextafter(root.threshold[0], [-np.inf, root.threshold[0], np.inf])
    whole = ensemble.total(matrix, None)
    expected = [sum(naive.answer(tree, row, ensemble.n_outputs) for tree in ensemble.trees) for row in matrix[:12]]
    assert whole[:12] == pytest.approx(np.array(expected))
    for size in (1, 2, 7, 17, 70):
        assert np.array_equal(ensemble.total(matrix[:size], None), whole[:size])
    assert ensemble.outputs_by_tree(matrix, None).sum(axis=1) == pytest.approx(whole)


@pytest.mark.parametrize("n_classes", [1, 2, 3])
@pytest.mark.parametrize("model", [*MODELS, h.DecisionTreeClassifier("c45"), h.BaggingClassifier()], ids=repr)
def test_one_row_of_an_array_gets_its_answer_in_a_batch_to_the_last_bit(model, n_classes):
    rng = np.random.default_rng(n_classes)
    X, model = np.where(rng.random((200, 3)) < 0.1, np.nan, rng.normal(size=(200, 3))), clone(model)
    for width in (3, 2):  # nothing of the first fit may answer for the second
        rows = X[:, :width]
        model.fit(rows, np.digitize(np.nansum(rows, axis=1), [-0.5, 0.5]) % n_classes)
        for answer in (model.predict, getattr(model, "predict_proba", model.predict)):
            assert np.array_equal(np.concatenate([answer(row[None]) for row in rows[:40]]), answer(rows)[:40])
    with pytest.raises(InputError, match="3 features"):
        model.predict(X[:1])


@pytest.mark.parametrize("missing", ["learned", "fractional", "surrogate", "branch", "impute"])
def test_loaded_trees_of_any_kind_answer_as_their_definition_does(missing):
    (X, y), (fresh, _) = (naive.mixed_table(seed, 400, 3, 0.15) for seed in (0, 1))
    split = "subset" if missing == "surrogate" else "multiway"
    member = h.DecisionTreeClassifier(missing=missing, oblique=True, categorical_split=split)
    fitted = h.BaggingClassifier(member, n_estimators=4, random_state=0).fit(X, y)
    trees, matrix, loaded = fitted.tree_ensemble_.trees, fitted.encode(fresh), loads(dumps(fitted)).tree_ensemble_
    whole = loaded.total(matrix, None)
    expected = [sum(naive.answer(tree, row, 3) for tree in trees) for row in matrix[:20]]
    assert whole[:20] == pytest.approx(np.array(expected))
    assert np.array_equal(whole, fitted.tree_ensemble_.total(matrix, None))
    assert np.array_equal(whole, np.vstack([loaded.total(row[None], None) for row in matrix]))


def test_a_linear_test_is_summed_term_by_term_in_a_batch_and_alone():
    X = np.random.default_rng(0).normal(size=(600, 12))
    model = h.DecisionTreeClassifier(oblique=True, max_depth=1).fit(X, X.sum(axis=1) > 0)
    coefficients, threshold = model.tree_.term_value, model.tree_.threshold[0]
    X[:, 0] -= (X @ coefficients - threshold) / coefficients[0]  # onto the plane, but for rounding
    is_right = np.cumsum(X * coefficients, axis=1)[:, -1] > threshold
    expected = np.where(is_right, *model.predict(np.outer([9, -9], coefficients)))
    assert 0.1 < expected.mean() < 0.9
    assert np.array_equal(model.predict(X), expected)
    assert np.array_equal([model.predict(row[None])[0] for row in X], expected)


@pytest.mark.parametrize("n_categories", [5, 90])
def test_one_row_finds_the_leaves_of_many_small_trees_in_their_table(n_categories):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=2000), "step": rng.integers(-2, 3, 2000) * 1.0})
    X["kind"] = pd.Categorical(codes := rng.integers(n_categories, size=2000))
    y = np.digitize(X["x"] + X["step"] + rng.normal(size=n_categories)[codes] + rng.normal(size=2000), [-1, 1])
    X = X.mask(rng.random(X.shape) < 0.1)
    model = h.GradientBoostingClassifier(90, max_leaf_nodes=8, random_state=0).fit(X, y)
    ensemble, matrix = model.tree_ensemble_, model.encode(X[:60])
    thresholds = np.concatenate([tree.threshold[tree.feature == 0] for tree in ensemble.trees])
    on_thresholds = rng.choice(thresholds[np.isfinite(thresholds)], 15)
    matrix[:30, 0] = [*on_thresholds, *np.nextafter(on_thresholds, np.inf)]
    expected = [sum(naive.answer(tree, row, 3) for tree in ensemble.trees) for row in matrix]
    assert np.array_equal([ensemble.total(row[None], None)[0] for row in matrix], expected)
    assert len(ensemble._packed._exit_table.search_starts) == 3  # two sections


@pytest.mark.parametrize("model", [h.RandomForestRegressor(5), h.GradientBoostingClassifier(20)], ids=repr)
def test_dicts_from_many_threads_get_their_answers_in_a_batch_and_leak_nothing(model):
    X, y = naive.mixed_table(0, 300, 3 * hasattr(model, "predict_proba"), 0.2)
    model = clone(model).set_params(random_state=0).fit(X, y)
    answer, rows = getattr(model, "predict_proba", model.predict), X.to_dict("records")
    with ThreadPoolExecutor(4) as pool:
        alone = np.concatenate(list(pool.map(answer, [*rows, *([row] for row in rows)])))
    assert np.array_equal(alone, [*answer(X)] * 2)
    outputs, fresh = answer(rows[0]), np.empty(1)
    assert sys.getrefcount(outputs) == sys.getrefcount(fresh)
    assert outputs.flags.c_contiguous
    assert outputs.flags.writeable


def test_a_wrong_row_is_refused_after_right_ones_have_been_answered():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 600))).add_prefix("c")  # too wide for the stack
    model, row = h.GradientBoostingRegressor(3).fit(X, X["c0"]), X.iloc[0].to_dict()
    cells = X.to_numpy()[:1]
    for right in (row, row, cells, row | {"c1": str(row["c1"])}, {name.upper(): row[name] for name in row}):
        assert np.array_equal(model.predict(right), model.predict(X)[:1])
    for wrong, message in [
        (row | {"c599": np.inf}, "infinity"),
        (row | {"c599": "many"}, "c599"),
        ({"c0": 1.0}, "missing column"),
        (cells[:, 1:], "599 features"),
        (cells[0], "Reshape"),
        (cells[None], "Reshape"),
        (cells.astype(np.complex64), "Complex"),
    ]:
        with pytest.raises(InputError, match=message):
            model.predict(wrong)


@pytest.mark.parametrize("missing", ["learned", "surrogate"])
def test_a_frames_text_that_no_test_reads_changes_no_answer_and_other_faults_are_still_refused(missing):
    words = np.array(["ash", "elm", "oak", "yew"] * 10)
    X = pd.DataFrame({"read": words, "echo": np.char.upper(words), "idle": "same", "size": 1.0})
    model = h.DecisionTreeRegressor(missing=missing, max_depth=1).fit(X, (words == "elm") * 1.0)
    X.loc[:3, "read"] = None
    for frame in (X, X.astype({"idle": "category"}), pl.from_pandas(X), X.rename(columns=str.upper)):
        assert np.array_equal(model.predict(frame), model.predict_encoded(model.encode(frame)))
    assert "idle" in model._unread_columns and len(model._unread_columns) == 1 + (missing == "learned")
    for wrong, message in [
        (X.drop(columns="idle"), "missing column 'idle'"),
        (X.assign(idle=[[1]] * len(X)), "not a list"),
        (X.assign(size=np.inf), "infinity"),
    ]:
        with pytest.raises(InputError, match=message):
            model.predict(wrong)


def test_a_tree_that_tests_many_columns_reads_only_the_cells_that_it_needs():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 60))).add_prefix("c")
    X[["c0", "c1", "c2"]] = pd.DataFrame(rng.integers(6, size=(600, 3))).astype("category")
    y = rng.normal(size=600) + X["c0"].cat.codes % 3
    X = X.mask(rng.random(X.shape) < 0.1)
    model = h.RandomForestRegressor(1, max_depth=7, random_state=0).fit(X, y)
    expected = [naive.answer(model.tree_ensemble_.trees[0], row, 1)[0] for row in model.encode(X)]
    assert np.array_equal(model.predict(X), expected)


@pytest.mark.parametrize("n_categories", [63, 64, 255, 256, 700])
@pytest.mark.parametrize("missing", ["learned", "impute"])
@pytest.mark.parametrize("bytes_without_runs", [-(10**9), 10**9])
def test_every_category_goes_where_its_trees_send_it(n_categories, missing, bytes_without_runs, monkeypatch):
    monkeypatch.setattr(categories, "_BYTES_WITHOUT_RUNS", bytes_without_runs)
    rng, codes = np.random.default_rng(0), np.arange(25 * n_categories) % n_categories
    X = pd.DataFrame({"many": pd.Categorical(codes), "few": pd.Categorical(codes % 5), "x": rng.random(len(codes))})
    y = rng.normal(size=n_categories)[codes] + X["x"]
    model = h.RandomForestRegressor(2, min_samples_leaf=9, missing=missing, random_state=0).fit(X, y)
    ensemble, matrix = model.tree_ensemble_, model.encode(X[: n_categories + 2])
    assert ensemble.category_counts.max() >= n_categories
    matrix[-2], matrix[-1, 0] = np.nan, np.nan
    expected = [sum(naive.answer(tree, row, 1) for tree in ensemble.trees) for row in matrix]
    assert ensemble.total(matrix, None) == pytest.approx(np.array(expected))


@pytest.mark.parametrize("n_leaves", [20, 200])
@pytest.mark.parametrize("scale", [1.0, -1e-60, 1e60])
def test_values_that_float32_cannot_tell_apart_go_their_own_ways_in_a_batch(n_leaves, scale):
    rng = np.random.default_rng(0)
    X = scale * (rng.integers(-3, 4, (600, 2)) / 10 + rng.integers(3, size=(600, 2)) * 1e-12)
    y = rng.normal(size=len(X))
    model = h.RandomForestRegressor(4, max_leaf_nodes=n_leaves, random_state=0).fit(X, y)
    trees = model.tree_ensemble_.trees
    X[:100] = rng.choice(np.concatenate([tree.threshold for tree in trees]), (100, 2))
    assert np.array_equal(model.predict(X), [sum(naive.answer(tree, row, 1)[0] for tree in trees) / 4 for row in X])


@pytest.mark.parametrize("width", [100, 1200])
@pytest.mark.parametrize(
    "model", [h.ExtraTreesClassifier(3, max_features=1), MODELS[2], h.GradientBoostingRegressor(3)], ids=repr
)
def test_a_large_array_is_checked_for_infinity_as_it_is_answered(model, width):
    X = np.random.default_rng(0).normal(size=(3000, width)).astype(np.float32)
    model = clone(model).set_params(random_state=0).fit(X[:200], (X[:200, 7] > 0) * 1)
    answer = getattr(model, "predict_proba", model.predict)
    assert np.array_equal(answer(X), model.predict_encoded(X))
    X[2999, model.tree_ensemble_.trees[0].feature[0]] = np.inf
    with pytest.raises(InputError, match="infinity"):
        answer(X)


LAYOUTS = {
    "float32": lambda X: X.astype(np.float32),
    "by columns": np.asfortranarray,
    "float32 by columns": lambda X: np.asfortranarray(X, np.float32),
    "backwards": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "every other": lambda X: X.repeat(2, axis=0).repeat(2, axis=1)[::2, ::2],
    "big-endian": lambda X: X.astype(">f8"),
    "unpickled": lambda X: pickle.loads(pickle.dumps(X)),
    "read-only": lambda X: np.frombuffer(X.tobytes()).reshape(X.shape),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("model", [MODELS[3], MODELS[4], h.GradientBoostingRegressor(5)], ids=repr)
def test_rows_get_the_same_answers_however_they_lie_in_memory(model, layout):
    X = np.random.default_rng(0).normal(size=(500, 9)).astype(np.float32).astype(np.float64)
    X[400:, 1] = np.nan
    model = clone(model).set_params(random_state=0).fit(X, np.nansum(X, axis=1))
    expected, given = model.predict(X), LAYOUTS[layout](X)
    for rows in (slice(1), slice(400), slice(None), slice(499, None)):
        assert np.array_equal(model.predict(given[rows]), expected[rows])
    X[498, 8] = -np.inf
    for rows in (slice(None), slice(498, 499)):
        with pytest.raises(InputError, match="infinity"):
            model.predict(LAYOUTS[layout](X)[rows])


def test_a_large_forest_answers_its_first_few_rows_without_packing_itself():
    X = np.random.default_rng(0).normal(size=(8000, 3))
    forest = h.RandomForestRegressor(3, random_state=0).fit(X, X.sum(axis=1))
    first = forest.predict(X[:5])
    assert "_packed" not in vars(forest.tree_ensemble_)
    assert np.array_equal(first, forest.predict(X)[:5])


def test_threads_that_meet_gaps_together_build_one_predictor(monkeypatch):
    X, y = naive.mixed_table(0, 300, 0)
    forest = h.RandomForestRegressor(3, missing="fractional", random_state=0).fit(X.iloc[:, :2], y)
    build, built, second_has_begun = ensemble.TreeEnsemble._general.func, [], threading.Event()
    builders = []

    def without_a_lock(trees):  # as `cached_property` is from Python 3.12 on
        if not built:
            builders.append(threading.current_thread())
            second_has_begun.set() if len(builders) > 1 else second_has_begun.wait(0.1)
            built.append(build(trees))
        return built[0]

    monkeypatch.setattr(ensemble.TreeEnsemble, "_general", property(without_a_lock))
    monkeypatch.setattr(ensemble, "thread_count", lambda n_jobs: 2)
    forest.predict_encoded(np.full((5000, 2), np.nan))
    assert len(builders) == 1
