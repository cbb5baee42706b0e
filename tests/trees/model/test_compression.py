"""Compressed trees are the same trees, in a fraction of the room."""

import gc
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import hedgerow as h
from hedgerow.model_file import dumps, loads
from hedgerow.storage.compressed_floats import CompressedFloats
from hedgerow.storage.compression import CompressedArrays
from hedgerow.storage.narrowing import narrowest
from hedgerow.storage.state import flatten, rebuild
from hedgerow.trees.model import compression
from hedgerow.trees.model.bit_arrays import bit_floats, bit_integers, plain_items
from hedgerow.trees.model.joined import BitPackedTrees
from hedgerow.trees.model.storage import Columns
from tests.trees import naive

MODELS = [
    h.RandomForestClassifier(5),
    h.RandomForestClassifier(5, min_samples_leaf=9, missing="surrogate"),
    h.RandomForestClassifier(5, missing="fractional"),
    h.RandomForestRegressor(5, oblique=True, missing="impute"),
    h.ExtraTreesClassifier(5, max_depth=4),
    h.ExtraTreesRegressor(5),
    h.BaggingClassifier(h.DecisionTreeClassifier("c45"), voting="hard"),
    h.GradientBoostingClassifier(4),
    h.DecisionTreeClassifier("id3"),
    h.DecisionTreeRegressor(min_samples_leaf=1000),
]


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_every_array_comes_back_exactly(model, is_weighted, monkeypatch):
    monkeypatch.setattr(compression, "_GROUP_NODES", 200)
    X, y = naive.mixed_table(0, 300, 3 * hasattr(model, "predict_proba"))
    weights = np.random.default_rng(0).exponential(size=len(y)) if is_weighted else None
    trees = clone(model).set_params(random_state=0).fit(X, y, weights).tree_ensemble_.trees
    for form in (compression.CompressedTrees, BitPackedTrees):
        for restored, tree in zip(form.of(trees), trees, strict=True):
            for found, expected in zip(restored, tree, strict=True):
                np.testing.assert_array_equal(found, expected, strict=True)


def test_bit_arrays_of_any_width_keep_every_bit():
    rng = np.random.default_rng(0)
    for n_bits in range(32):
        items = (rng.integers(1 << n_bits, size=200) - 1).astype(np.int32)
        assert np.array_equal(plain_items(bit_integers(items), 3, 200), items[3:])
    for items in (rng.choice([0.0, -0.0, np.inf], 200), rng.choice([0.1, 5e-324], 200), rng.normal(size=200)):
        assert plain_items(bit_floats(items), 3, 200).tobytes() == items[3:].tobytes()


def test_compressed_floats_keep_every_bit_and_ascending_ones_take_less_room():
    noise, sizes = np.random.default_rng(0).normal(size=3000), []
    extremes = np.array([-np.inf, -1e300, -5e-324, 0.0, 1e300, np.inf])
    for values in (noise, np.sort(noise), extremes, np.empty(0), np.where(noise > 1, np.nan, 0.25).reshape(-1, 3).T):
        stored = []
        restored = rebuild(flatten(CompressedFloats.of(values), stored), stored.__getitem__).values
        assert (restored.shape, restored.tobytes()) == (values.shape, values.tobytes())
        sizes.append(sum(array.nbytes for array in stored))
    assert sizes[1] < 0.9 * sizes[0]


def test_the_last_of_a_leafs_probabilities_takes_little_room():
    X, y = table("numbers")
    weights = np.random.default_rng(0).exponential(size=len(y))
    trees = h.ExtraTreesClassifier(5, min_samples_leaf=9, random_state=0).fit(X, y > 0, weights).tree_ensemble_.trees
    certain = [tree._replace(output=np.ones_like(tree.output)) for tree in trees]
    whole, rest = (compression.CompressedTrees.of(each).residuals.content.nbytes for each in (trees, certain))
    assert whole - rest < 5 * sum(len(tree.output) for tree in trees)


def held_bytes(model):
    """Of all the arrays and buffers that a model keeps alive."""
    found, waiting = {}, [model]
    while waiting:
        item = waiting.pop()
        if id(item) not in found and not callable(item):
            found[id(item)] = item
            waiting += [item.base] if isinstance(item, np.ndarray) else gc.get_referents(item)
    arrays = sum(item.nbytes for item in found.values() if isinstance(item, np.ndarray) and item.base is None)
    return arrays + sum(len(item) for item in found.values() if isinstance(item, bytes | bytearray))


@pytest.mark.parametrize("group_nodes", [4, 500])
@pytest.mark.parametrize("model", MODELS[:7], ids=repr)
def test_trees_that_were_compressed_in_parts_give_the_same_bytes(model, group_nodes, monkeypatch):
    monkeypatch.setattr(compression, "_GROUP_NODES", group_nodes)
    X, y = naive.mixed_table(0, 300, 3 * hasattr(model, "predict_proba"))
    forest = clone(model).set_params(random_state=0, n_estimators=20).fit(X, y)
    expected, trees = dumps(forest), forest.tree_ensemble_.trees
    parts = [compression.CompressedTrees.of(part) for part in (trees[:1], trees[1:3], trees[3:])]
    forest.tree_ensemble_.compressed_parts = parts
    if group_nodes == 4:  # each tree is a group, so none is compressed again
        monkeypatch.delattr(compression, "_residuals")
    assert dumps(forest) == expected


def test_parts_of_narrower_types_are_widened_as_they_are_joined():
    noise = np.random.default_rng(0).normal(size=50)
    values = [np.arange(50, dtype=np.uint8), noise, np.arange(50, dtype=np.uint16) * 999]
    groups = [{"mixed": values[place], "whole": values[2 * (place == 1)]} for place in range(3)]
    joined, whole = (
        CompressedArrays.joined([CompressedArrays.of([group]) for group in groups]),
        CompressedArrays.of(groups),
    )
    assert joined.dtypes == whole.dtypes == {"mixed": "float64", "whole": "uint16"}
    assert joined.content.tobytes() == whole.content.tobytes()


def table(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(4000, 4)), columns=list("abcd"))
    y = X["a"] + X["b"] * X["c"] + rng.normal(size=len(X))
    if kind == "categories and gaps":
        X = X.mask(rng.random(X.shape) < 0.2).assign(e=pd.Categorical(rng.integers(100, size=len(X))))
    return (X.round() if kind == "whole numbers" else X), y.to_numpy()


def assert_stored_in_half_and_loaded_in_one_and_a_half_times_its_plain_arrays(forest, X, kind):
    columns = dict(Columns(forest.tree_ensemble_.trees))
    plain = 0 if kind == "whole numbers" else columns.pop("threshold").nbytes  # format 1 kept whole midpoints
    plain += sum(narrowest(column).nbytes for column in columns.values())
    plain += forest.intervals_.conformity_scores.values.nbytes if hasattr(forest, "intervals_") else 0
    loaded, matrix = loads(content := dumps(forest)), forest.encode(X[:50])
    assert np.array_equal(loaded.predict_encoded(matrix), forest.predict_encoded(matrix))
    assert np.array_equal(loaded.explain(X[:2]).values, forest.explain(X[:2]).values)
    assert len(content) < plain / 2 < held_bytes(loaded) < 1.5 * plain
    assert dumps(loaded) == dumps(pickle.loads(pickle.dumps(loaded))) == content


@pytest.mark.parametrize("kind", ["numbers", "whole numbers", "categories and gaps"])
@pytest.mark.parametrize("n_classes", [0, 2, 30])
@pytest.mark.parametrize("leaf_size", [1, 5])
def test_a_forest_takes_little_room(kind, n_classes, leaf_size):
    X, y = table(kind)
    y = y.argsort().argsort() * n_classes // len(y) if n_classes else y
    forest = (h.RandomForestClassifier if n_classes else h.RandomForestRegressor)(30, random_state=0, n_jobs=1)
    forest.set_params(min_samples_leaf=leaf_size).fit(X, y)
    assert_stored_in_half_and_loaded_in_one_and_a_half_times_its_plain_arrays(forest, X, kind)


def test_a_loaded_forest_expands_its_out_of_bag_outputs_only_when_they_are_read():
    X, y = table("numbers")
    forest = h.RandomForestClassifier(15, oob_score=True, random_state=0).fit(X, y.argsort().argsort() * 30 // len(y))
    loaded = loads(content := dumps(forest))
    assert held_bytes(loaded) < forest.oob_decision_function_.nbytes / 2
    assert dumps(loaded) == dumps(pickle.loads(pickle.dumps(loaded))) == content
    np.testing.assert_array_equal(loaded.oob_decision_function_, forest.oob_decision_function_, strict=True)
    assert not hasattr(loaded.set_params(oob_score=False).fit(X[:20], y[:20] > 0), "oob_decision_function_")


@pytest.mark.parametrize("options", [{"oblique": True}, {"missing": "surrogate"}, {"missing": "fractional"}], ids=str)
def test_a_forest_that_cannot_be_packed_takes_little_room(options):
    X, y = table(kind := "categories and gaps")
    forest = h.RandomForestRegressor(5, random_state=0, n_jobs=1, **options).fit(X, y)
    assert_stored_in_half_and_loaded_in_one_and_a_half_times_its_plain_arrays(forest, X, kind)
