"""Columns of many categories, described by what training showed of each: its target's mean, and its count."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hedgerow.arrays import Floats, Integers, squared_norms
from hedgerow.data.columns.base import UNSEEN, Feature
from hedgerow.data.columns.category import MOST_PLAIN_CATEGORIES, CategoryColumn
from hedgerow.data.cross_fitting import CrossFitting, FoldSums, Sums, rounded
from hedgerow.data.table import Text
from hedgerow.errors import require
from hedgerow.storage.tags import stored_record

MOST_OUTPUTS = 16

_OTHERS, _NO_CLASS = "(any other)", "(none)"
_LEAST_ROWS_OF_A_COMMON_CATEGORY = 20
_LEAST_SHARE_OF_A_COMMON_CATEGORY = 0.02  # where more of them would be overfitted
_SMOOTHINGS = 2.0 ** np.arange(-3, 10)


@stored_record("ManyCategoriesColumn")
@dataclass(frozen=True)
class ManyCategoriesColumn(CategoryColumn):
    """The first feature is categorical: one of the `common` categories, or any other. Then come numbers.

    If there are too many `classes` for each to have its share, a last, categorical feature is the commonest of them.
    """

    common: tuple[str, ...]
    statistics: tuple[str, ...]  # what the numbers are: the count, and then any means
    table: Floats = field(compare=False)  # the features of each category, of a missing value, and of an unseen one
    classes: tuple[str, ...] = ()

    _unseen_reading = UNSEEN

    def __post_init__(self) -> None:
        super().__post_init__()
        are_names = all(isinstance(name, str) for name in (*self.common, *self.statistics, *self.classes))
        shape = (len(self.listed) + 2, 1 + len(self.statistics) + bool(self.classes))
        is_shaped = self.statistics and self.table.dtype == np.float64 and self.table.shape == shape
        require(are_names and is_shaped, "a column's statistics")
        is_valid = np.isin(np.delete(self.table[:, 0], -2), np.arange(len(self.common) + 1)).all()
        require(is_valid and np.isnan(self.table[-2, 0]) and np.isfinite(self.table[:, 1:]).all(), "its statistics")
        require(not self.classes or np.isin(self.table[:, -1], np.arange(len(self.classes) + 1)).all(), "its classes")

    def features(self, position: int) -> tuple[Feature, ...]:
        count, *means = (f"{self.name} ({statistic})" for statistic in self.statistics)
        features = [Feature(self.name, position, (*self.common, _OTHERS)), Feature(count, position)]
        features += [Feature(name, position, from_target=True) for name in means]
        if self.classes:
            classes = (*self.classes, _NO_CLASS)
            features.append(Feature(f"{self.name} (commonest class)", position, classes, from_target=True))
        return tuple(features)

    def _features_of(self, readings: Floats) -> Floats:
        lines = np.where(np.isnan(readings), -2, readings).astype(np.intp)  # `UNSEEN`, -1, is the last line
        return self.table[lines].T

    def encode_cell(self, cell: object) -> tuple[float, Sequence[float]]:
        reading = self.read_cell(cell)
        return reading, self.table[-2 if math.isnan(reading) else int(reading)].tolist()


def learn_categories(
    name: str, values: Text, fitting: CrossFitting, keep_all_common: bool
) -> tuple[ManyCategoriesColumn, Floats]:
    """The encoder, and the training rows' own features, (n_rows, n_features).

    A category's mean is shrunk toward the mean of all rows as if it had m more rows at that mean (Micci-Barreca,
    2001), with the m that predicts held-out rows best. Means that predict no better than chance are left out.
    """
    folds = list(fitting.fold_sums(values.codes, len(values.values)))
    overall = fitting.sums(values.codes, len(values.values), fitting.usable_rows)
    smoothing = _best_smoothing(folds)
    step = fitting.rounding_step(folds, [_shrunk(fold.fitted, smoothing) for fold in folds])
    mean = fitting.mean(fitting.usable_rows)

    def numbers(sums: Sums) -> Floats:
        counts: Floats = np.rint(np.log2(1 + sums.weights * overall.weights.sum() / sums.weights.sum()))[:, None]
        if step is None:
            return counts
        return np.hstack([counts, fitting.unit * (mean + rounded(_shrunk(sums, smoothing), step))])

    least_share = 0.0 if keep_all_common and step is not None else _LEAST_SHARE_OF_A_COMMON_CATEGORY
    least_rows = _least_rows(overall, least_share)
    keeps_all = step is not None and len(values.values) <= MOST_PLAIN_CATEGORIES
    common = np.flatnonzero(overall.weights[:-1] > 0 if keeps_all else overall.weights[:-1] >= least_rows)
    positions = _positions_among(common, len(values.values))
    with_unseen = Sums(np.append(overall.weights, 0), np.pad(overall.deviations, ((0, 1), (0, 0))))
    means = [f"share of {label}" if label else "mean target" for label in fitting.output_names]
    table, by_fold = numbers(with_unseen), [numbers(fold.fitted) for fold in folds]
    if fitting.follows_time:
        # Numbers that change from fold to fold would tell a model the period. A large category can do without them.
        large = np.flatnonzero(overall.weights >= _least_rows(overall, _LEAST_SHARE_OF_A_COMMON_CATEGORY))
        table[large, 1:] = table[-1, 1:]
        for each in by_fold:
            each[large] = table[large]
    classes = fitting.class_names if step is not None and len(fitting.class_names) > MOST_OUTPUTS else ()
    if classes:
        heaviest = functools.partial(fitting.heaviest_classes, values.codes, len(values.values))
        table = np.column_stack([table, np.append(heaviest(fitting.usable_rows), len(classes))])
        by_fold = [np.hstack([each, heaviest(rows)]) for each, (rows, _) in zip(by_fold, fitting.folds, strict=True)]
    column = ManyCategoriesColumn(
        name,
        tuple(values.values),
        tuple(values.values[code] for code in common.tolist()),
        ("log2 count", *(() if step is None else means)),
        np.column_stack([np.append(positions, len(common)), table]),
        classes,
    )
    by_row = fitting.by_row(values.codes, by_fold, table[:-1])
    return column, np.column_stack([positions[values.codes], by_row])


def _least_rows(overall: Sums, share: float) -> float:
    return max(_LEAST_ROWS_OF_A_COMMON_CATEGORY, share * float(overall.weights.sum()))


def _shrunk(sums: Sums, smoothing: float) -> Floats:
    shrunk: Floats = sums.deviations / (sums.weights[:, None] + smoothing)
    return shrunk


def _best_smoothing(folds: list[FoldSums]) -> float:
    """The one of least squared error on the held-out rows.

    For a category's fitted deviations D of weight W, and its held-out ones d of weight w, the part of that error which
    the smoothing m changes is w |D|^2 / (W + m)^2 - 2 D.d / (W + m).
    """
    errors = np.zeros(len(_SMOOTHINGS))
    for fitted, held in folds:
        squares = held.weights * squared_norms(fitted.deviations)
        products = np.einsum("ij,ij->i", fitted.deviations, held.deviations)
        for place, smoothing in enumerate(_SMOOTHINGS):
            factors = 1 / (fitted.weights + smoothing)
            errors[place] += (factors * (factors * squares - 2 * products)).sum()
    return float(_SMOOTHINGS[errors.argmin()])


def _positions_among(common: Integers, n_values: int) -> Floats:
    """The categorical feature of each value, and last of a missing one."""
    positions = np.append(np.full(n_values, float(len(common))), np.nan)
    positions[common] = np.arange(len(common))
    return positions
