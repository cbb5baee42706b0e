"""The features that tell a row's time. Every later row has values of these that no training row had."""

from dataclasses import replace

import numpy as np

from hedgerow.arrays import Integers, Matrix, dense_rows
from hedgerow.data.dataset import Dataset
from hedgerow.weighted import spread_rows

_MOST_ROWS = 1000
_TOLERANCE = 0.01  # of a feature's whole rise; a local clock falls back once a year


def time_features(data: Dataset, *, may_wrap: bool = False) -> Integers:
    """The numbers that rise with `data.time` and with nothing else, the one with the most steps first.

    With `may_wrap`, one fall is allowed if the number stays below its first value, as the month does for a year.
    Only rows with weight count.
    """
    if data.time is None:
        return np.empty(0, np.intp)
    rows = np.flatnonzero(data.row_weights)
    rows = rows[np.argsort(data.time[rows], kind="stable")[spread_rows(len(rows), None, _MOST_ROWS)]]
    sample = data.X[rows]
    is_filled = 2 * np.asarray((sample != 0).sum(axis=0)).ravel() > len(rows)
    features = np.flatnonzero(is_filled & (data.schema.category_counts == 0))
    steps = np.diff(dense_rows(sample[:, features]) / (2 * len(rows)), axis=0)  # so that no sum overflows
    if may_wrap and len(steps):
        wrapped = np.flatnonzero(steps.sum(axis=0) < -_TOLERANCE * steps.max(axis=0))
        steps[steps.argmin(axis=0)[wrapped], wrapped] = 0
    is_rise = (np.diff(data.time[rows]) > 0)[:, None] & (steps > 0)
    follows = np.abs(steps).sum(axis=0, where=~is_rise) < _TOLERANCE * steps.sum(axis=0, where=is_rise)
    found: Integers = features[follows][np.argsort(-is_rise.sum(axis=0)[follows], kind="stable")]
    return found


def without_time_features(data: Dataset) -> Dataset:
    """The data with all its `time_features` set to zero, so that nothing is learned from them."""
    features = time_features(data, may_wrap=True)
    if not len(features):
        return data
    data = data.with_copies()  # now, since rows of different times would look like copies
    undated = data.cached(
        f"without features {features.tolist()}", lambda: replace(data, X=_zeroed(data.X, features), derived={})
    )
    return replace(data, X=undated.X, derived=undated.derived)


def _zeroed(matrix: Matrix, features: Integers) -> Matrix:
    if isinstance(matrix, np.ndarray):
        matrix = matrix.copy(order="K")
        matrix[:, features] = 0
        return matrix
    matrix = matrix.copy()
    matrix.data[np.isin(matrix.indices, features)] = 0
    matrix.eliminate_zeros()
    return matrix
