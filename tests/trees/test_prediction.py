"""The packed engine against a walk in Python."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

import hedgerow as h
from tests.trees import naive

MODELS = [
    h.RandomForestClassifier(19),
    h.RandomForestClassifier(5, min_samples_leaf=4),
    h.RandomForestRegressor(3, missing="surrogate"),
    h.RandomForestRegressor(3, missing="impute"),
    h.RandomForestRegressor(3, oblique=True),
    h.ExtraTreesRegressor(33, max_depth=2),
    h.GradientBoostingClassifier(7, min_samples_leaf=2),
    h.GradientBoostingRegressor(21, min_samples_leaf=2),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
@settings(max_examples=4, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 10_000), n_columns=st.sampled_from([4, 2]), missing_share=st.sampled_from([0.2, 0.0]))
def test_a_row_gets_its_trees_answers_in_a_batch_of_any_size(model, seed, n_columns, missing_share):
    n_classes = 3 * hasattr(model, "predict_proba")
    (X, y), (fresh, _) = (naive.mixed_table(seed + k, 300, n_classes, missing_share) for k in (0, 1))
    model = clone(model).set_params(random_state=seed).fit(X.iloc[:, :n_columns], y)
    grove, matrix = model.grove_, model.encode(fresh)
    root = grove.trees[0]
    if len(root.feature) and root.feature[0] == 0 and np.isfinite(root.threshold[0]):
        matrix[:3, 0] = np.nextafter(root.threshold[0], [-np.inf, root.threshold[0], np.inf])
    whole = grove.total(matrix, None)
    expected = [sum(naive.answer(tree, row, grove.n_outputs) for tree in grove.trees) for row in matrix[:12]]
    assert whole[:12] == pytest.approx(np.array(expected))
    for size in (1, 2, 7, 17, 70):
        assert np.array_equal(grove.total(matrix[:size], None), whole[:size])
    assert grove.each(matrix, None).sum(axis=1) == pytest.approx(whole)


def test_float32_rows_are_answered_as_the_numbers_that_they_hold():
    X = np.random.default_rng(0).normal(size=(500, 3))
    forest = h.RandomForestRegressor(5, random_state=0).fit(X, X.sum(axis=1))
    narrow = np.asfortranarray(X, np.float32)
    assert np.array_equal(forest.predict(narrow), forest.predict(narrow.astype(np.float64)))
