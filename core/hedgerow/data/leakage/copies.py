"""Which rows are copies of one another, as opposed to separate observations that happen to be equal.

A model that is scored on copies of its training rows is scored on its memory. But in a table of a few categorical
columns new rows repeat the old ones too, and keeping equal rows together would hide what the model does learn. Rows
with equal inputs are therefore copies unless the table shows that it repeats by nature, in one of three ways:

1. Equal inputs often come with different targets, which copies never do.
2. Chance explains the repeats: the combinations of values around a typical row are mostly taken as well.
3. The table is one column of categories, perhaps with coarser ones beside it, and each category stands many times.
   Where the categories are many, as texts and names are, their counts must also be those of independent draws.

Rows are compared by 64-bit hashes, and the last two tests read a sample, so the cost is one pass and one sort.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from hedgerow.arrays import Array, Integers, Matrix
from hedgerow.compiled.hashing import count_others_equal
from hedgerow.data.columns.category import are_many
from hedgerow.threads import row_blocks

_LEAST_SHARE = 0.01  # of some class; fewer repeated rows cannot move a score
_FEWEST_DISTINCT_ROWS = 10
_SAMPLED_ROWS, _SAMPLED_CELLS = 10_000, 1 << 22
_MOST_BANDS, _MOST_BANDS_FOR_EVERY_CUT = 32, 7
_LEAST_ROWS_PER_CATEGORY = 5
_MOST_ABSENT_VALUES, _ALLOWANCE_FOR_CHANCE = 7, 10  # independent draws then pass for copies about once in a thousand
_MOST_COPIES_IN_CONFLICT = 20
_CELLS_AT_ONCE = 1 << 16
_FIRST_COLUMNS = 4


def find_copies(tables: Sequence[Matrix], y: Array, *, classify: bool) -> Integers | None:
    """A number for each row of the tables in turn, shared by a row and its copies; None if there are hardly any."""
    if _differ_in_first_columns(tables):
        return None
    _, kind, counts = np.unique(row_hashes(tables), return_inverse=True, return_counts=True)
    is_repeated = counts[kind] > 1
    strata = np.repeat(np.arange(len(tables)), [table.shape[0] for table in tables]) + (
        y * len(tables) if classify else 0
    )
    is_material = (np.bincount(strata, is_repeated) > _LEAST_SHARE * np.bincount(strata)).any()
    if len(counts) < _FEWEST_DISTINCT_ROWS or not is_material:
        return None
    first, last, rows = np.full(len(counts), len(y)), np.zeros(len(counts), np.intp), np.arange(len(y))
    np.minimum.at(first, kind, rows)
    np.maximum.at(last, kind, rows)
    if _targets_differ(y[first[counts > 1]], y[last[counts > 1]]):
        return None
    row_cells = max(1, sum(table.size for table in tables) // len(y))
    sampled = np.sort(first[: min(_SAMPLED_ROWS, max(100, _SAMPLED_CELLS // row_cells))])  # hashes are in random order
    sample = _rows_of(tables, sampled)
    if _chance_explains(sample, counts[kind[sampled]], len(counts), float(is_repeated.mean())):
        return None
    are_common = len(y) >= _LEAST_ROWS_PER_CATEGORY * len(counts)
    were_multiplied = are_many(len(counts), len(y)) and _lacks_rarer_values(counts)
    if are_common and not were_multiplied and _is_one_category_column(sample, len(counts)):
        return None
    # Beside copies there may be one input that is common by nature, such as an empty text.
    is_common = (counts > _MOST_COPIES_IN_CONFLICT) & (np.bincount(kind, y != y[first][kind]) > 0.1 * counts)
    return np.where(is_common[kind], rows, first[kind])


def _targets_differ(first: Array, second: Array) -> bool:
    """Whether pairs of rows with equal inputs differ in target over a quarter as often as any two of them do."""
    shares = np.unique(first, return_counts=True)[1] / len(first)
    return bool(np.mean(first != second) > (1 - shares @ shares) / 4)


def _chance_explains(distinct: Matrix, counts: Array, n_distinct: int, repeated_share: float) -> bool:
    """Whether, for some cut of the columns in two, the halves' free combination gives half of the repeats seen.

    Lay the distinct rows in a grid, by their left and their right half. If a share p of its cells is taken, a row has
    a = pA others in its line and b = pB in its column, and c = pAB lie in neither. So ab / c estimates p, which is
    also the chance that an independent row finds its cell taken. Columns on one side of the cut may depend on each
    other in any way. From a sample, a, b and c are each too small by the share sampled.
    """
    bands, n_sampled = _band_hashes(distinct, min(distinct.shape[1], _MOST_BANDS)), len(counts)
    whole = bands.sum(axis=1)
    for cut in _cuts(bands.shape[1]):
        left = bands[:, cut].sum(axis=1)
        a, b = count_others_equal(left), count_others_equal(whole - left)
        taken = a * b / np.maximum(n_sampled - 1 - a - b, 1) * (n_distinct / n_sampled)
        if np.average(np.minimum(taken, 1), weights=counts) >= repeated_share / 2:
            return True
    return False


def _cuts(n_bands: int) -> Iterator[list[int]]:
    """The bands on one side: of a few, every choice; of many, each alone and each run from the first."""
    if n_bands <= _MOST_BANDS_FOR_EVERY_CUT:
        for size in range(1, n_bands):
            yield from map(list, itertools.combinations(range(1, n_bands), size))
    else:
        yield from ([band] for band in range(n_bands))
        yield from (list(range(size)) for size in range(2, n_bands - 1))


def _lacks_rarer_values(counts: Array) -> bool:
    """Whether the counts stop short at a least one, as they do when every row has been copied.

    Let f(k) values be seen k times in independent draws from any distribution. Then, in expectation,
    f(k - 1) >= k f(k)^2 / ((k + 1) f(k + 1)), by Cauchy-Schwarz as in Chao (1984). Below the least count f is zero.
    """
    least = int(counts.min())
    n_least, n_next = np.count_nonzero(counts == least), np.count_nonzero(counts == least + 1)
    expected = least * n_least**2 / ((least + 1) * (n_next + _ALLOWANCE_FOR_CHANCE))
    return bool(least > 1 and expected > _MOST_ABSENT_VALUES)


def _is_one_category_column(distinct: Matrix, n_distinct: int) -> bool:
    """Whether the columns are all codes, and one of them tells the rows apart or they are one-hot together."""
    if sparse.issparse(distinct):
        if distinct.shape[1] > n_distinct:
            return False
        distinct = distinct[: _SAMPLED_CELLS // distinct.shape[1] + 1].toarray()
    cells = np.nan_to_num(distinct, nan=-1)
    if (cells != np.floor(cells)).any() or (np.ptp(cells, axis=0) > n_distinct).any():
        return False
    is_one_hot = np.count_nonzero(cells, axis=1).max() <= 1
    return bool(is_one_hot or np.diff(np.sort(cells, axis=0), axis=0).all(axis=0).any())


def _differ_in_first_columns(tables: Sequence[Matrix]) -> bool:
    """A quick answer for a table of measurements, which spares reading the rest of it."""
    if not all(isinstance(table, np.ndarray) for table in tables):
        return False
    return bool(np.diff(np.sort(row_hashes([table[:, :_FIRST_COLUMNS] for table in tables]))).all())


def _rows_of(tables: Sequence[Matrix], rows: Integers) -> Matrix:
    """Ascending rows of the tables, as if those were stacked."""
    starts = np.cumsum([0, *(table.shape[0] for table in tables)])
    parts = [
        table[rows[(start <= rows) & (rows < stop)] - start]
        for table, (start, stop) in zip(tables, itertools.pairwise(starts), strict=True)
    ]
    if any(map(sparse.issparse, parts)):
        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.concatenate(parts)


def row_hashes(tables: Sequence[Matrix]) -> Array:
    return np.concatenate([_band_hashes(table, 1)[:, 0] for table in tables])


def _band_hashes(table: Matrix, n_bands: int) -> Array:
    """(n_rows, n_bands): the sum of the cells' hashes in each run of columns, the same for sparse and dense."""
    n_rows, width = table.shape
    hashes = np.zeros((n_rows, n_bands), np.uint64)
    starts = np.arange(n_bands) * width // n_bands
    salts = _mixed(np.arange(1, width + 1, dtype=np.uint64)) | np.uint64(1)
    for block in row_blocks(n_rows, 1 + _CELLS_AT_ONCE * n_rows // max(table.size, 1)):
        part = table[block]
        if sparse.issparse(part):
            rows = np.repeat(np.arange(part.shape[0]), np.diff(part.indptr))
            places = rows * n_bands + np.searchsorted(starts, part.indices, side="right") - 1
            np.add.at(hashes[block].reshape(-1), places, _cell_hashes(part.data, salts[part.indices]))
        else:
            hashes[block] = np.add.reduceat(_cell_hashes(part, salts), starts, axis=1)
    return hashes


def _cell_hashes(values: Array, salts: Array) -> Array:
    """Zero for either zero, and the same for every NaN."""
    numbers = np.add(values, 0.0, dtype=np.float64)
    numbers[np.isnan(numbers)] = np.nan
    return np.asarray(_mixed(numbers.view(np.uint64)) * salts)


def _mixed(words: Array) -> Array:
    """A one-to-one scrambling, in place, that keeps zero: shifts and odd multipliers, as in SplitMix64."""
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(multiplier)
    words ^= words >> np.uint64(31)
    return words
