"""Gain bounds, sparse lists, kept histograms and threads only save time: the tree is that of a plain search."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.sparse import csr_array

import hedgerow as h
from hedgerow.ensembles.boosting import booster
from hedgerow.progress import Progress
from hedgerow.trees.growth.binning import columns
from hedgerow.trees.growth.binning.ranking import rank_table
from hedgerow.trees.growth.boosting.layout import LayoutKey, lay_out_features
from hedgerow.trees.growth.records import INDICATOR

SHAPE = {"max_leaf_nodes": 40, "min_samples_leaf": 10}


@pytest.fixture
def bins_of_a_plain_tree(monkeypatch):
    """For comparing whole trees: boosting gives short columns fewer bins than a plain tree does."""
    monkeypatch.setattr(columns, "_BINS_PER_ROOT", 256.0)


def table(n_dense, n_sparse, n_rows=6000):
    rng = np.random.default_rng(n_dense)
    dense = rng.normal(size=(n_rows, n_dense))
    sparse = rng.normal(size=(n_rows, n_sparse)) * (rng.random((n_rows, n_sparse)) < 0.08)
    dense[:, -1:], sparse[:, ::3] = dense[:, -1:].round(), sparse[:, ::3] != 0
    if n_dense < 4:  # nodes then span few bins, inside which a plain search looks sooner than a boosted one
        dense = (30 * dense).round() / 30
    X = np.hstack([dense, sparse])
    y = np.sin(2 * X) @ rng.normal(size=X.shape[1]) + rng.normal(size=n_rows)
    X[::11, 0] = np.nan
    if n_sparse:
        X[X[:, -1] == 0, -1] = np.nan  # a common bin of missing values
    return X, y


def first_tree(X, y, weights=None, **parameters):
    return h.GradientBoostingRegressor(1, learning_rate=1, **SHAPE, **parameters).fit(X, y, weights)


def best_gain(column, y, thresholds):
    """Of the cuts below each threshold, with missing values on either side."""
    is_below, is_missing = column < thresholds[:, None], np.isnan(column)
    goes_left = np.vstack([is_below, is_below | is_missing])
    counts, sums = goes_left.sum(axis=1), goes_left @ (y - y.mean())
    is_allowed = np.minimum(counts, len(y) - counts) >= SHAPE["min_samples_leaf"]
    return (sums[is_allowed] ** 2 * len(y) / (counts * (len(y) - counts))[is_allowed]).max(initial=0.0)


@pytest.mark.parametrize(("n_dense", "n_sparse"), [(4, 0), (4, 12)])
def test_with_the_default_bins_no_cut_between_bins_or_inside_its_own_beats_a_split(n_dense, n_sparse):
    X, y = table(n_dense, n_sparse, 2500)
    binned = rank_table(X, np.zeros(X.shape[1], np.int32), 256, 1, Progress(), "compressed")
    starts = [binned.first_value[first:][:count] for first, count in binned.features[["bin_start", "n_bins"]].tolist()]
    assert len(starts[1]) == int(2 * np.sqrt(2499)) and all(len(each) == 32 for each in starts[n_dense + 1 :: 3])
    (tree,), rows_of, n_refined = first_tree(X, y).tree_ensemble_.trees, {0: np.arange(len(y))}, 0
    for node in np.flatnonzero(np.diff(tree.child_start)):
        rows, test, left = rows_of[node], tree.test_start[node], tree.child_start[node]
        column, threshold, own_starts = X[rows, tree.feature[test]], tree.threshold[test], starts[tree.feature[test]]
        goes_right = np.where(np.isnan(column), tree.missing_branch[node], column > threshold) == 1
        rows_of[left], rows_of[left + 1] = rows[~goes_right], rows[goes_right]
        gain = sum(len(side) * (y[side].mean() - y[rows].mean()) ** 2 for side in (rows[goes_right], rows[~goes_right]))
        assert gain * (1 + 1e-9) >= max(best_gain(X[rows, each], y[rows], starts[each]) for each in range(X.shape[1]))
        bins = np.digitize(column, own_starts)
        if len(cut_bins := np.intersect1d(bins[column <= threshold], bins[column > threshold])):
            assert gain == approx(best_gain(column, y[rows], column[bins == cut_bins[0]]))
            n_refined += 1
    assert len(rows_of) == 79 and n_refined > 5


@pytest.mark.usefixtures("bins_of_a_plain_tree")
@pytest.mark.parametrize("share_of_rows", [1.0, 0.7])
@pytest.mark.parametrize(("n_dense", "n_sparse"), [(1, 0), (2, 0), (3, 0), (9, 0), (0, 40), (5, 40)])
def test_gain_bounds_change_no_split(n_dense, n_sparse, share_of_rows):
    (X, y), rng = table(n_dense, n_sparse), np.random.default_rng(0)
    weights = rng.uniform(1, 2, len(y)) * (rng.random(len(y)) < share_of_rows)
    plain = h.DecisionTreeRegressor(splitter="binned", **SHAPE).fit(X, y, weights)
    assert first_tree(X, y, weights).predict(X[weights > 0]) == approx(plain.predict(X[weights > 0]))


@pytest.mark.parametrize("share_of_columns", [1.0, 0.8])
def test_bundling_columns_of_few_values_changes_no_split(share_of_columns):
    rng = np.random.default_rng(0)
    X = rng.integers(np.resize([2, 2, 3, 5, 9], 60), size=(20_000, 60)).astype(float)
    y = np.sin(X) @ rng.normal(size=60) + rng.normal(size=len(X))
    X[::9, ::7] = np.nan
    model = first_tree(X, y, max_features_per_tree=share_of_columns, random_state=0)
    used = X if share_of_columns == 1 else X[:, model.feature_importances_ > 0]
    assert model.predict(X) == approx(h.DecisionTreeRegressor(splitter="binned", **SHAPE).fit(used, y).predict(used))


def one_hot(n_rows=5000):
    """Eight categories of 25 levels as columns of 0 and 1, of 1 and 0, and of gaps and 1; one number; and rare ones."""
    rng = np.random.default_rng(0)
    X = np.eye(25)[(25 * rng.random((n_rows, 8)) ** 2).astype(int)].reshape(n_rows, -1)
    X = np.column_stack([X, rng.integers(20, size=n_rows)])
    y = np.sin(X) @ rng.normal(size=X.shape[1]) + rng.normal(size=n_rows)
    X = np.column_stack([X, np.arange(n_rows) < 9, np.arange(n_rows)[::-1] < 10])  # too few for a leaf, and just enough
    y += 30 * X[:, -2:].sum(axis=1)
    X[:, 1], X[:, 26] = 1 - X[:, 1], np.where(X[:, 26] == 1, 1, np.nan)
    return X, y


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, csr_array])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_keeping_one_sum_for_a_column_of_two_values_changes_no_split(form, n_jobs, monkeypatch):
    monkeypatch.setattr(booster, "_LEAST_SPLIT_VALUES", 1)
    X, y = one_hot()
    given = form(X)
    if form is csr_array:
        given.data[::50] = 0.0  # zeros that are stored
        X = given.toarray()
    plain = h.DecisionTreeRegressor(**SHAPE).fit(X, y)
    assert first_tree(given, y, n_jobs=n_jobs).predict(X) == approx(plain.predict(X))


def test_categories_of_two_values_split_as_the_same_numbers_do():
    X, y = one_hot()
    frame = pd.DataFrame(X).rename(columns=str).astype({str(column): "category" for column in range(0, 200, 2)})
    assert first_tree(frame, y).predict(frame) == approx(h.DecisionTreeRegressor(**SHAPE).fit(X, y).predict(X))


@pytest.mark.usefixtures("bins_of_a_plain_tree")
@pytest.mark.parametrize("max_bins", [256, 3])  # fewer bins than categories make them wide
def test_the_bounds_of_categories_change_no_split(max_bins):
    X, y = table(3, 0)
    X = X if max_bins == 256 else np.sign(X)
    codes = np.random.default_rng(0).integers(4, size=(len(y), 6))
    y += np.sin(codes * np.arange(1, 7)).sum(axis=1)
    X = pd.concat([pd.DataFrame(X), pd.DataFrame(codes).astype("category")], axis=1).set_axis(list("abcdefghi"), axis=1)
    X.loc[::7, "e"] = np.nan
    plain = h.DecisionTreeRegressor(splitter="binned", **SHAPE).fit(X, y)
    assert first_tree(X, y, max_bins=max_bins).predict(X) == approx(plain.predict(X))


@pytest.mark.usefixtures("bins_of_a_plain_tree")
@pytest.mark.parametrize("n_sparse", [0, 60])
@pytest.mark.parametrize("seed", range(3))
def test_a_tree_on_a_sample_of_columns_is_the_best_tree_on_those(n_sparse, seed):
    X, y = table(14, n_sparse)
    model = first_tree(X, y, max_features_per_tree=0.6, random_state=seed)
    used = np.flatnonzero(model.feature_importances_)
    assert 1 < len(used) <= 0.6 * X.shape[1]
    assert model.predict(X) == approx(
        h.DecisionTreeRegressor(splitter="binned", **SHAPE).fit(X[:, used], y).predict(X[:, used])
    )


@pytest.mark.parametrize("share", [0.2, 0.7])
@pytest.mark.parametrize("n_sparse", [0, 60])
def test_under_a_sample_of_columns_per_node_each_leaf_has_the_mean_of_its_rows(share, n_sparse):
    X, y = table(14, n_sparse)
    predicted = first_tree(X, y, max_features=share, random_state=0).predict(X)
    by_leaf = pd.Series(y).groupby(predicted)
    assert by_leaf.ngroups == 40 and by_leaf.size().min() >= 10
    assert predicted == approx(by_leaf.transform("mean").to_numpy())


@pytest.mark.parametrize("n_parts", [1, 2, 3])
def test_columns_that_are_mostly_one_value_are_sparse_however_many_parts_there_are(n_parts):
    X, _ = table(5, 40)
    layout = lay_out_features(
        rank_table(X, np.zeros(45, np.int32), 256, 1, Progress()), LayoutKey(n_parts, 1.0, True, 1024, 1)
    )
    is_indicator = [False] * 5 + [column % 3 == 0 for column in range(40)]
    assert (layout.parts == INDICATOR).tolist() == is_indicator
    assert (layout.parts >= 0).tolist() == [False] * 5 + [not flag for flag in is_indicator[5:]]
    assert set(layout.parts[5:]) == {INDICATOR, *range(n_parts)}
    assert np.ptp(np.diff(layout.indicator_starts)) <= 2
