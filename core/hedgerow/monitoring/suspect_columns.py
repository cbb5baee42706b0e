"""Finding a column that has been emptied or rescaled since training, as by a failed join or a change of unit.

A model answers such rows without any error, so the caller has to be told. One row proves nothing, and is never judged.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array, Floats, Integers, Matrix
from hedgerow.compiled.jit import kernel
from hedgerow.data.columns.base import Column
from hedgerow.data.schema import Schema
from hedgerow.monitoring.reference import MISSING, Histogram, Reference

PROBLEMS = ("empty", "too small", "too large")

_JUDGED_ROWS = 128  # of a batch, evenly spaced
_ENOUGH_SAMPLED_VALUES = 10
_FEWEST_VALUES = 5  # that must be off scale
_SCALE_FACTOR = 8  # from the training median; just under the smallest change of unit
_CHANCE = 1e-3  # that ordinary rows would all be empty

# Without a reference, only the training range is known.
_FEWEST_EMPTY_ROWS = 20
_RANGE_FACTOR = 4
_PEAK_FACTOR = 50
_FEWEST_VALUES_FOR_PEAK = 30


class _Limits(NamedTuple):
    """When one column is suspect. The defaults find nothing."""

    fewest_empty: float = math.inf  # rows, all of them without a value
    low: float = 0.0  # about nine in ten of its non-zero magnitudes, or more, are usually within these
    high: float = math.inf
    lowest_peak: float = 0.0  # that some magnitude among many usually reaches
    least: float = 0.0  # magnitude in training


class ColumnCheck:
    """Judges batches of one model's encoded rows. Without a `reference` it goes by their ranges, and finds less."""

    def __init__(self, schema: Schema, reference: Reference | None = None) -> None:
        self._schema = schema
        if reference is not None and schema.described:  # a plain matrix may be millions wide
            self._limits = np.tile(_Limits(), (schema.width, 1))
            for histogram in reversed(reference.histograms[:-1]):  # so that each column is left with its first
                position = schema.feature_columns[histogram.feature]
                self._limits[position] = _limits_from_histogram(histogram, schema.columns[position], reference.rows)
        elif schema.ranges is not None:
            self._limits = _limits_from_ranges(schema, schema.ranges[:, schema.first_features])
        else:
            self._limits = np.zeros((0, len(_Limits())))
        self._features = schema.first_features if len(self._limits) else np.zeros(0, np.intp)
        self._find(np.zeros((0, len(schema.features) if len(self._features) else 0)))  # compiles it

    def suspects(self, matrix: Matrix, unseen: dict[str, Integers]) -> dict[str, str]:
        """By column, one of `PROBLEMS`. A dense `matrix` is writable float64 in C order, with NaN where `unseen`."""
        found = self._find(matrix) if isinstance(matrix, np.ndarray) else None
        if found is None:
            return {}
        positions = np.flatnonzero(found >= 0).tolist()
        names = ((self._schema.columns[position].name, found[position]) for position in positions)
        return {name: PROBLEMS[problem] for name, problem in names if name not in unseen}

    def _find(self, matrix: Floats) -> Array | None:
        found = np.empty(len(self._features), np.int8)
        return found if _find_problems(matrix, self._features, self._limits, found) else None


def _limits_from_histogram(histogram: Histogram, column: Column, n_rows: int) -> _Limits:
    """The values in each of a number's bins are taken to lie at its end that is further from zero."""
    missing, shares = max(histogram.shares[MISSING], _CHANCE), histogram.shares[: len(histogram.cuts)]
    fewest_empty = max(2, math.log(_CHANCE) / math.log(missing)) if missing < 1 else math.inf
    if not histogram.kind == column.kind == "number" or sum(shares) * n_rows < _FEWEST_VALUES:
        return _Limits(fewest_empty)
    cuts = np.array(histogram.cuts)
    magnitudes = np.abs(np.where(cuts < 0, np.append(cuts[0], cuts[:-1]), cuts))
    low, median, high = np.quantile(magnitudes, [0.04, 0.5, 0.94], weights=shares, method="inverted_cdf").tolist()
    low, high = min(low * (1 - 1e-6), median / _SCALE_FACTOR), max(high, median * _SCALE_FACTOR)
    return _Limits(fewest_empty, low, min(high, float(np.finfo(np.float64).max)) or math.inf)


def _limits_from_ranges(schema: Schema, ranges: Floats) -> Floats:
    greatest = np.abs(ranges).max(axis=0)
    least = np.where((ranges[0] > 0) | (ranges[1] < 0), np.abs(ranges).min(axis=0), 0)
    limits = np.empty((schema.width, len(_Limits())))
    limits[:, 0] = np.where(np.isnan(greatest), np.inf, _FEWEST_EMPTY_ROWS)
    with np.errstate(over="ignore"):
        limits[:, 1:] = np.transpose([least / _RANGE_FACTOR, greatest * _RANGE_FACTOR, greatest / _PEAK_FACTOR, least])
    unscaled = [position for position, column in enumerate(schema.described) if column.kind != "number"]
    limits[unscaled, 1:] = limits[~(greatest > 0), 1:] = _Limits()[1:]
    return limits


@kernel()
def _find_problems(rows: Floats, features: Integers, limits: Floats, found: Array) -> bool:
    """Set `found` (columns,) to each column's position in `PROBLEMS`, or -1, and return whether any has a problem.

    Column c is `rows[:, features[c]]`, and `limits[c]` is its `_Limits`.
    It is empty if all its cells are NaN and there are `fewest_empty`. It is off scale if most of its non-zero
    magnitudes are below `low` or above `high`. It is also too small if none of many reaches `lowest_peak`, which a long
    tail alone could explain, so where training had a `least` magnitude above zero, one must be below that too.
    """
    n_rows, any_found = len(rows), False
    for column in range(len(features)):
        feature, low, high = features[column], limits[column, 1], limits[column, 2]
        n_empty = 0
        while n_empty < n_rows and np.isnan(rows[n_empty, feature]):
            n_empty += 1
        n_values = n_small = n_large = n_peaks = n_under = 0
        for n_judged in (min(n_rows, _JUDGED_ROWS), n_rows):  # a column of mostly zeros needs more than the sample
            if (low == 0 and high == np.inf) or n_values >= _ENOUGH_SAMPLED_VALUES:
                break
            n_values = n_small = n_large = n_peaks = n_under = 0
            step = n_rows / max(n_judged, 1)
            for place in range(n_judged):
                magnitude = abs(rows[int(place * step), feature])
                is_value = magnitude > 0
                n_values += is_value
                n_small += is_value & (magnitude < low)
                n_large += magnitude > high
                n_peaks += magnitude >= limits[column, 3]
                n_under += is_value & (magnitude < limits[column, 4])
            if n_judged == n_rows:
                break
        most = max(_FEWEST_VALUES, n_values // 2 + 1)
        is_flat = n_values >= _FEWEST_VALUES_FOR_PEAK and n_peaks == 0 and (n_under > 0 or limits[column, 4] == 0)
        if n_empty == n_rows and n_rows >= limits[column, 0]:
            found[column] = 0
        elif n_small >= most or is_flat:
            found[column] = 1
        else:
            found[column] = 2 if n_large >= most else -1
        any_found |= found[column] >= 0
    return any_found
