"""Columns that give the target away on their own, as one that is filled in after the outcome does.

Sort the rows by one column. If it determines the target, neighbours have the same target, whatever the shape of the
relation; the rank correlation of Chatterjee (2021) rests on the same idea. Missing values sort together, so a column
that speaks only by its gaps is found too.
"""

import numpy as np
from scipy import sparse

from hedgerow.arrays import Array, Floats, Integers, fullest_columns
from hedgerow.data.dataset import Dataset

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 3000, 40, 1 << 21
_MOST_SPARSE_FEATURES = 1000
_MOST_CLASS_ERROR = 0.1  # of that of random neighbours. One wrong row in fifty gives 0.08
_MOST_RANK_ERROR = 0.02  # this is 1 - R² of the ranks
_MOST_MISPLACED = 0.05
_FEWEST_EXPECTED_ERRORS = 15  # with fewer, none may be luck
_MOST_BANDS = 20
_MOST_NAMED = 5


def leak_notes(data: Dataset, target: str) -> list[str]:
    """One note that names the columns which each give the target away, if any do."""
    names = [repr(data.schema.columns[column].name) for column in leaking_columns(data)]
    if not names:
        return []
    listed = ", ".join(names[:_MOST_NAMED]) + (f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED))
    subject = f"column {listed} alone gives" if len(names) == 1 else f"columns {listed} each give"
    return [
        f"{subject} the target {target!r} away: a column that is known only after the outcome is a leak, "
        "which makes the scores too good (--ignore leaves it out)"
    ]


def leaking_columns(data: Dataset) -> list[int]:
    """Their positions among the input columns."""
    rng, data = np.random.default_rng(0), data.with_copies()
    rows = _sample(data, rng)
    if len(rows) < _FEWEST_ROWS:
        return []
    X, y, features = data.X[rows], data.y[rows], np.arange(data.X.shape[1])
    if sparse.issparse(X):
        features = fullest_columns(X, _MOST_SPARSE_FEATURES)
        X = X[:, features].toarray()
    groups = rows if data.groups is None else data.groups[rows]
    if data.classes is None:
        y = np.searchsorted(np.sort(y), y) + np.searchsorted(np.sort(y), y, side="right")  # twice the mean rank
    found = set()
    for feature, values in zip(features, X.T, strict=True):
        distinct, levels = np.unique(values, return_inverse=True)
        if len(distinct) == 1:
            continue
        if data.schema.category_counts[feature]:  # their order may be that of a file which is sorted by the target
            levels = rng.permutation(len(distinct))[levels]
        leaks = _neighbours_agree(levels, y, groups, classify=data.classes is not None)
        if data.schema.category_counts[feature] and not leaks and 2 * len(distinct) <= len(levels):
            leaks = _neighbours_agree(levels, y, groups, classify=data.classes is not None, within_levels=True)
        if data.classes is None and not leaks and len(np.unique(groups)) >= _FEWEST_ROWS:
            leaks = _marks_bands(levels if len(distinct) <= _MOST_BANDS else np.isnan(values).astype(np.intp), y)
        if leaks:
            found.add(int(data.schema.feature_columns[feature]))
    return sorted(found)


def _sample(data: Dataset, rng: np.random.Generator) -> Integers:
    """Rows in random order, without their copies, and about as many of each class as the rarer ones allow."""
    rows = np.flatnonzero(data.row_weights > 0)
    if data.copies is not None:
        rows = rows[np.unique(data.copies[rows], return_index=True)[1]]
    most = min(_MOST_ROWS, max(5 * _FEWEST_ROWS, _MOST_CELLS * len(data) // max(data.X.size, 1)))
    if data.classes is None:
        return rng.choice(rows, min(most, len(rows)), replace=False)
    totals = np.bincount(data.y[rows])
    per_class = max(min(most // np.count_nonzero(totals), np.sort(totals)[-2:][0]), _FEWEST_ROWS)
    return rng.permutation(rows[rng.random(len(rows)) * totals[data.y[rows]] < per_class])


def _neighbours_agree(
    levels: Integers, y: Array, groups: Integers, *, classify: bool, within_levels: bool = False
) -> bool:
    """Whether rows that are next in the column's order, and of different groups, have nearly the same target.

    `within_levels` leaves out the steps from one category to the next, which among many would hide the agreement.
    """
    order = np.argsort(levels, kind="stable")
    counted = groups[order[1:]] != groups[order[:-1]]
    if within_levels:
        counted &= np.diff(levels[order]) == 0
    one, other = y[order[1:]][counted], y[order[:-1]][counted]
    if len(one) < _FEWEST_ROWS - 1:
        return False
    if not classify:
        return bool(np.mean((one - other) ** 2.0) < _MOST_RANK_ERROR * 2 * y.var())
    shares = np.bincount(one) / len(one)
    expected = len(one) * (1 - shares @ shares)
    return bool(expected >= _FEWEST_EXPECTED_ERRORS and np.count_nonzero(one != other) <= _MOST_CLASS_ERROR * expected)


def _marks_bands(levels: Integers, ranks: Floats) -> bool:
    """Whether a few levels cut the target into ranges that do not overlap, as "cheap" and "dear" cut a price."""
    sizes = np.bincount(levels)
    if len(levels) - sizes.max() < _FEWEST_EXPECTED_ERRORS:
        return False
    ascending = np.argsort(np.bincount(levels, ranks) / np.maximum(sizes, 1))
    misplaced = np.count_nonzero(levels[np.argsort(ranks, kind="stable")] != np.repeat(ascending, sizes[ascending]))
    return bool(misplaced <= _MOST_MISPLACED * (len(levels) - sizes.max()))
