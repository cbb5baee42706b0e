"""What any feature that is learned from the target needs: folds, sums by value, and a test that it tells anything.

A training row's feature comes from the folds that hold the row out, so it tells as much of that row's target as it
will of a new row's, and no more. The encoder that is kept is learned from all the rows.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from hedgerow.arrays import Array, Floats, Integers
from hedgerow.data.dataset import Dataset
from hedgerow.errors import InputError

_N_FOLDS = 5
_SEED = 0  # the same folds for every model, so that all the fits on some rows can share their features
# In standard deviations of a correlation between independent samples. Cross-fitting doubles its variance, so about one
# column of noise in twenty-five passes.
_LEAST_EVIDENCE = 2.5


class Sums(NamedTuple):
    """For each value of a column, over some rows. A last entry is for the rows without a value."""

    weights: Floats  # (n_values + 1,)
    deviations: Floats  # (n_values + 1, n_outputs): the weighted sum of the outputs, less their mean in the fit


class FoldSums(NamedTuple):
    fitted: Sums
    held: Sums


def _feature_folds(data: Dataset) -> list[tuple[Integers, Integers]]:
    """(fitted, held-out) row numbers. None for a single row or group, from which nothing can be shown to carry over."""
    try:
        return data.fold_rows(_N_FOLDS, _SEED)
    except InputError:
        return []


@dataclass(frozen=True, eq=False)
class CrossFitting:
    """The rows of one fit, with their target as *outputs*: the number itself, or a 0/1 column for each class."""

    # Each row has at most one output that is not zero.
    output_positions: Integers  # which one, or n_outputs for none
    output_values: Floats
    output_names: tuple[str, ...]  # empty text for a number
    unit: float  # the target is the output times this
    weights: Floats  # of mean 1 over the rows that have any
    folds: list[tuple[Integers, Integers]]
    y: Array  # as in a `Dataset`
    class_names: tuple[str, ...]  # of all the classes, whether or not they have an output
    follows_time: bool  # whether each fold holds out one period

    @classmethod
    def of(cls, data: Dataset, most_outputs: int) -> Self:
        """Two classes have one output. Of more than `most_outputs` classes, the heaviest have one."""
        weights = data.row_weights / data.row_weights.max()
        weights /= weights[weights > 0].mean()
        folds, follows_time = _feature_folds(data), data.time is not None
        if folds and follows_time:
            # No fold by time holds the earliest rows out. A feature that only they lacked would tell a model the date.
            later = np.concatenate([held for _, held in folds])
            folds = [(later, folds[0][0]), *folds]
        if data.classes is None:
            unit = float(np.abs(data.y).max()) or 1.0
            return cls(
                np.zeros(len(data), np.intp), data.y / unit, ("",), unit, weights, folds, data.y, (), follows_time
            )
        heaviest = np.argsort(-np.bincount(data.y, weights, data.n_classes), kind="stable")[:most_outputs]
        chosen = np.sort(heaviest) if data.n_classes != 2 else np.array([1])
        positions = np.full(data.n_classes, len(chosen))
        positions[chosen] = np.arange(len(chosen))
        names = tuple(map(str, data.classes.tolist()))
        output_names = tuple(names[each] for each in chosen)
        ones = np.ones(len(data))
        return cls(positions[data.y], ones, output_names, 1.0, weights, folds, data.y, names, follows_time)

    @property
    def usable_rows(self) -> Integers:
        return np.flatnonzero(self.weights)

    def mean(self, rows: Integers) -> Floats:
        mean: Floats = self._output_sums(rows, 0, 1)[0] / self.weights[rows].sum()
        return mean

    def sums(self, codes: Integers, n_values: int, rows: Integers, mean: Floats | None = None) -> Sums:
        """Over some rows, about `mean` or else their own. A code of -1 stands for no value."""
        own = codes[rows].astype(np.intp) % (n_values + 1)
        weights: Floats = np.bincount(own, self.weights[rows], n_values + 1).astype(np.float64)
        centres = np.outer(weights, self.mean(rows) if mean is None else mean)
        return Sums(weights, self._output_sums(rows, own, n_values + 1) - centres)

    def fold_sums(self, codes: Integers, n_values: int) -> Iterator[FoldSums]:
        for fitted, held in self.folds:
            mean = self.mean(fitted)
            yield FoldSums(self.sums(codes, n_values, fitted, mean), self.sums(codes, n_values, held, mean))

    def heaviest_classes(self, codes: Integers, n_values: int, rows: Integers) -> Floats:
        """(n_values + 1, 1): each value's heaviest class in these rows, or the number of classes if they lack it."""
        n_classes = len(self.class_names)
        pairs = sparse.coo_array((self.weights[rows], (codes[rows] % (n_values + 1), self.y[rows])))
        pairs.sum_duplicates()
        order = np.lexsort((-pairs.data, pairs.row))
        values, first = np.unique(pairs.row[order], return_index=True)
        heaviest = np.full((n_values + 1, 1), float(n_classes))
        heaviest[values, 0] = pairs.col[order[first]]
        return heaviest

    def by_row(self, codes: Integers, by_fold: list[Floats], overall: Floats) -> Floats:
        """(n_rows, n): each row's line of the table, (n_values + 1, n), of the fold that holds it out.

        A row of no weight is no part of any fit, and takes its line of `overall`.
        """
        features = np.where(self.weights[:, None] > 0, np.nan, overall[codes])
        for (_, held), table in zip(self.folds, by_fold, strict=True):
            features[held] = table[codes[held]]
        return features

    def rounding_step(self, folds: Iterable[FoldSums], estimates: list[Floats]) -> Floats | None:
        """The step to which estimates of each output's deviation are rounded; None if they are no better than chance.

        `estimates` has a table (n_values + 1, n_outputs) for each fold. Differences much smaller than their error
        tell nothing, but would let a tree single out its training rows. The step is that of Scott's rule for a
        histogram, on the spread of the estimates or, if that is smaller, of their errors.
        """
        if not self.folds:
            return None
        rows = np.concatenate([rows for _, rows in self.folds])
        total = self.weights[rows].sum()
        n_effective = total**2 / np.square(self.weights[rows]).sum()
        variance = covariance = np.zeros(len(self.output_names))
        for (_, sums), table in zip(folds, estimates, strict=True):
            centred = table - sums.weights @ table / sums.weights.sum()
            variance = variance + sums.weights @ np.square(centred) / total
            covariance = covariance + (sums.deviations * centred).sum(axis=0) / total
        output_variance = self._variance(rows)
        with np.errstate(all="ignore"):
            correlation = np.clip(np.nan_to_num(covariance / np.sqrt(variance * output_variance), posinf=0), -1, 1)
        if correlation.sum() * np.sqrt(n_effective / len(correlation)) < _LEAST_EVIDENCE:
            return None
        spread = np.sqrt(np.minimum(variance, output_variance * (1 - np.square(correlation))))
        step: Floats = np.maximum(3.5 * spread / np.cbrt(n_effective), 1e-9 * np.sqrt(output_variance) + 1e-300)
        return step

    def _output_sums(self, rows: Integers, codes: Integers | int, n_codes: int) -> Floats:
        """(n_codes, n_outputs): the weighted sums of the outputs of some rows, by the code of each."""
        width = len(self.output_names) + 1
        terms = self.weights[rows] * self.output_values[rows]
        sums = np.bincount(codes * width + self.output_positions[rows], terms, n_codes * width)
        return sums.astype(np.float64, copy=False).reshape(n_codes, width)[:, :-1]

    def _variance(self, rows: Integers) -> Floats:
        weights, mean = self.weights[rows], self.mean(rows)
        if self.output_names != ("",):
            return mean * (1 - mean)
        variance: Floats = np.average(np.square(self.output_values[rows, None] - mean), axis=0, weights=weights)
        return variance


def rounded(deviations: Floats, step: Floats) -> Floats:
    return np.rint(deviations / step) * step
