"""The mean target of each value of a feature, or of a pair of features, as further numbers for trees to split on.

A training row's means come from the rows before it in a random order, or in that of time, so they tell no more of its
target than they will of a new row's (Prokhorenkova and others, 2018). New rows get the means of all the rows.
"""

import itertools
from dataclasses import dataclass
from typing import Self

import numpy as np

from hedgerow.arrays import Array, Floats, Integers
from hedgerow.errors import require
from hedgerow.storage.tags import stored_record
from hedgerow.weighted import spread_rows

VALUE_MULTIPLIERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F], np.uint64)
POSITION_MULTIPLIER = np.uint64(0xD6E8FEB86659FD93)

_PRIOR_ROWS = 3.0
_MOST_COLUMNS = 40
_MOST_OUTCOMES = 8
_MOST_PAIRED = 6
_FEWEST_CATEGORIES, _FEWEST_NUMBERS = 3, 24
_LEAST_ROWS_PER_VALUE = 3
_MOST_ROWS_TO_COUNT = 50_000


def _keys(matrix: Floats, pairs: Integers) -> Array:
    """(n_rows, n_pairs): a hash of each pair's position and its two values, in 52 bits."""
    values = matrix.take(pairs, axis=1) + np.float64(0.0)  # -0.0 + 0.0 is 0.0
    bits = np.where(np.isnan(values), np.inf, values).view(np.uint64)
    bits ^= bits >> np.uint64(32)
    bits *= VALUE_MULTIPLIERS
    positions = np.arange(len(pairs), dtype=np.uint64) * POSITION_MULTIPLIER
    keys: Array = (bits[:, :, 0] + bits[:, :, 1] + positions) >> np.uint64(12)
    return keys


@stored_record("TargetMeans")
@dataclass(frozen=True, eq=False)
class TargetMeans:
    pairs: Integers  # (n_pairs, 2) features; a single feature is paired with itself
    keys: Array  # ascending, of the values that training saw
    means: Floats  # (n_keys, n_outcomes), less the mean of all rows

    def __post_init__(self) -> None:
        require(self.pairs.dtype.kind == "i" and self.pairs.shape[1:] == (2,), "the features of its means")
        require(self.keys.dtype == np.uint64 and self.keys.ndim == 1 and len(self.keys), "the keys of its means")
        require(self.means.ndim == 2 and len(self.means) == len(self.keys), "its means")

    @property
    def width(self) -> int:
        return len(self.pairs) * int(self.means.shape[1])

    def transform(self, matrix: Floats) -> Floats:
        keys = _keys(matrix, self.pairs)
        places = self.keys[:-1].searchsorted(keys)
        means: Floats = self.means[places] * (self.keys[places] == keys)[:, :, None]
        return means.reshape(len(matrix), self.width)


@dataclass(frozen=True, eq=False)
class RowsByValue:
    """The training rows by the values of each chosen pair."""

    pairs: Integers
    keys: list[Array]  # for each pair, its distinct keys
    codes: list[Array]  # for each pair, every row's position among them
    outcomes: Floats  # (n_rows, n_outcomes)
    weights: Floats

    @classmethod
    def of(cls, matrix: Floats, pairs: Integers, outcomes: Floats, weights: Floats) -> Self:
        commonest = np.argsort(-(weights @ outcomes), kind="stable")[:_MOST_OUTCOMES]
        found = [np.unique(column, return_inverse=True) for column in _keys(matrix, pairs).T]
        codes = [codes.astype(np.min_scalar_type(len(keys))) for keys, codes in found]
        return cls(pairs, [keys for keys, _ in found], codes, outcomes[:, commonest].astype(np.float64), weights)

    def stored(self, rows: Integers) -> TargetMeans:
        keys, means = np.concatenate(self.keys), np.concatenate(self._means(rows))
        order = np.argsort(keys, kind="stable")
        return TargetMeans(self.pairs, keys[order], means[order].astype(np.float16).astype(np.float64))

    def columns(self, ordered_rows: Integers) -> Floats:
        """(n_rows, width). Each of `ordered_rows` gets the means of those before it, and any other row of them all."""
        terms, blocks = self._terms(ordered_rows), []
        for codes, means in zip(self.codes, self._means(ordered_rows), strict=True):
            by_cell = np.argsort(codes[ordered_rows], kind="stable")
            cells, earlier = codes[ordered_rows[by_cell]], np.cumsum(terms[by_cell], axis=0) - terms[by_cell]
            earlier -= earlier[np.searchsorted(cells, cells)]
            block = means[codes]
            block[ordered_rows[by_cell]] = earlier[:, 1:] / (earlier[:, :1] + _PRIOR_ROWS)
            blocks.append(block)
        return np.hstack(blocks).astype(np.float16).astype(np.float64)

    def _terms(self, rows: Integers) -> Floats:
        """Each row's weight, and then its weighted deviations."""
        weights, outcomes = self.weights[rows], self.outcomes[rows]
        return np.column_stack([weights, weights[:, None] * (outcomes - weights @ outcomes / weights.sum())])

    def _means(self, rows: Integers) -> list[Floats]:
        terms, tables = self._terms(rows).T.copy(), []
        for keys, codes in zip(self.keys, self.codes, strict=True):
            sums = np.column_stack([np.bincount(codes[rows], term, len(keys)) for term in terms])
            tables.append(sums[:, 1:] / (sums[:, :1] + _PRIOR_ROWS))
        return tables


def choose_pairs(matrix: Floats, category_counts: Array, relevance: Floats, n_outcomes: int) -> Integers:
    """Categories and numbers that repeat like codes, and then pairs of the most relevant features with few values."""
    rows = matrix[np.unique(spread_rows(len(matrix), None, _MOST_ROWS_TO_COUNT))]
    most = _MOST_COLUMNS // min(n_outcomes, _MOST_OUTCOMES)
    singles, paired = [], []
    for feature in np.argsort(-relevance, kind="stable")[: 2 * _MOST_COLUMNS].tolist():
        values = np.unique(rows[:, feature])
        if not relevance[feature] or len(values) * _LEAST_ROWS_PER_VALUE > len(rows):
            continue
        is_code = len(values) >= _FEWEST_NUMBERS and not np.nansum(values % 1)
        if category_counts[feature] >= _FEWEST_CATEGORIES or is_code:
            singles.append((feature, feature))
        if category_counts[feature] or len(values) < _FEWEST_NUMBERS or not np.nansum(values % 1):
            paired.append(feature)

    def repeats(pair: tuple[int, int]) -> bool:
        return len(np.unique(_keys(rows, np.array([pair])))) * _LEAST_ROWS_PER_VALUE <= len(rows)

    pairs = sorted(itertools.combinations(paired[:_MOST_PAIRED], 2), key=lambda pair: -relevance[list(pair)].prod())
    pairs = list(itertools.islice(filter(repeats, pairs), max(most - len(singles), most // 3)))
    return np.array(singles[: most - len(pairs)] + pairs, np.intp).reshape(-1, 2)
