"""Ranks and bins against NumPy."""

import numpy as np
import pytest
from scipy import sparse

import hedgerow as h
from hedgerow.progress import Progress
from hedgerow.trees.growth.binning import blocks
from hedgerow.trees.growth.binning.ranking import rank_table


def test_sparse_and_dense_input_give_the_same_tree():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 30)) * (rng.random((200, 30)) < 0.2)
    y = X[:, :5].sum(axis=1) > 0
    dense, thin = (h.DecisionTreeClassifier().fit(rows, y) for rows in (X, sparse.csc_matrix(X)))
    assert dense.export_text() == thin.export_text()
    assert np.array_equal(thin.predict_proba(sparse.coo_array(X)), dense.predict_proba(X))


def ranked(X, max_bins, form="ranked"):
    return rank_table(X, np.zeros(X.shape[1], np.int32), max_bins, 1, Progress(), form)


@pytest.mark.parametrize("max_bins", [2, 16, 256])
@pytest.mark.parametrize("n_rows", [3, 300, 5000])
def test_ranks_are_positions_among_distinct_values_and_bins_are_runs_of_ranks(n_rows, max_bins):
    rng = np.random.default_rng(n_rows)
    X = np.column_stack([rng.normal(size=n_rows), rng.integers(0, 9, n_rows), rng.exponential(size=n_rows).round(2)])
    X[1::7, 1:] = np.nan
    table = ranked(X, max_bins)
    for column, feature, bins in zip(X.T, table.features, table.bins, strict=True):
        distinct = np.unique(column[~np.isnan(column)])
        ranks = np.searchsorted(distinct, column)  # NaN comes after the last
        assert np.array_equal(table.values[feature["value_start"] :][: feature["n_values"]], distinct)
        assert np.array_equal(bins if feature["rank_start"] < 0 else table.ranks[:, feature["rank_start"]], ranks)
        first_ranks = table.first_rank[feature["bin_start"] :][: feature["n_bins"] + 1]
        assert np.array_equal(bins, np.searchsorted(first_ranks, ranks, side="right") - 1)
        assert feature["n_bins"] == min(len(distinct), max_bins, 256 - feature["has_missing"])


@pytest.mark.parametrize("max_bins", [2, 16, 256])
@pytest.mark.parametrize("n_rows", [3, 300, 9000])
def test_an_unranked_number_keeps_the_lowest_and_the_highest_value_of_each_bin(n_rows, max_bins):
    rng = np.random.default_rng(n_rows)
    X = np.column_stack([rng.normal(size=n_rows), rng.integers(0, 9, n_rows), rng.exponential(size=n_rows).round(2)])
    X[1::7, ::2] = np.nan
    table = ranked(X, max_bins, "unranked")
    assert table.ranks.size == 0 and table.features["n_bins"].max() <= max_bins
    for column, feature, bins in zip(X.T, table.features, table.bins, strict=True):
        assert np.array_equal(bins == feature["n_bins"], np.isnan(column))
        by_bin = [column[bins == bin_] for bin_ in range(feature["n_bins"])]
        ends = np.concatenate([np.unique([own.min(), own.max()]) for own in by_bin])
        assert np.array_equal(table.values[feature["value_start"] :][: feature["n_values"]], ends)
        assert (np.diff(ends) > 0).all()


def test_a_short_unranked_column_gets_bins_by_the_root_of_its_rows_unless_each_value_can_have_one():
    rows = np.arange(2501.0)
    X = np.column_stack([rows, rows % 200, np.minimum(rows, 900), np.minimum(rows, 200), np.minimum(rows, 20)])
    assert ranked(X, 256, "unranked").features["n_bins"].tolist() == [100, 200, 60, 32, 21]
    assert ranked(X, 256).features["n_bins"].tolist() == [256, 200, 256, 201, 21]


def test_a_common_value_has_its_own_bin_and_the_others_share_evenly():
    column = np.concatenate([np.zeros(5000), np.arange(1.0, 901.0)])
    assert list(np.bincount(ranked(column[:, None], 10).bins[0])) == [5000] + [100] * 9


@pytest.mark.parametrize("as_given", [np.asarray, sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("max_bins", [4, 256])
@pytest.mark.parametrize("form", ["ranked", "unranked"])
def test_leaving_out_zeros_changes_no_rank_or_bin(as_given, max_bins, form, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 60)) * (rng.random((5000, 60)) < np.linspace(0, 0.15, 60))
    X[:, 5], X[:, 30:40], X[::40, 20] = rng.normal(size=5000), X[:, 30:40].round(), np.nan
    assert sparse.issparse(blocks.by_columns(X))
    compact = ranked(as_given(X), max_bins, form)
    monkeypatch.setattr(blocks, "_MAX_DENSITY", 0.0)
    whole = ranked(X, max_bins, form)
    assert all(np.array_equal(one, other) for one, other in zip(compact[:-2], whole[:-2], strict=True))
