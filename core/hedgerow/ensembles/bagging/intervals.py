"""Prediction intervals for bagged regression trees, at no cost where the bags already hold rows out.

How far the trees disagree about a row measures the noise there. A row's conformity score is its error over that
spread. The scores of training rows, each predicted by trees that never saw it, calibrate the interval as in normalised
conformal prediction: [mean + q_low * spread, mean + q_high * spread] for their quantiles q.

Bags ignore groups, time and copies. Under those, further trees answer for held-out rows, as in any other regressor.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hedgerow.arrays import Array, Floats, Integers, Matrix
from hedgerow.data.dataset import Dataset
from hedgerow.data.latest_folds import FOLDS_BY_TIME, LATEST_FOLDS
from hedgerow.ensembles.conformal import intervals as conformal
from hedgerow.errors import InputError, require
from hedgerow.intervals.base import Intervals
from hedgerow.intervals.bounds import UNBOUNDED, Bounds, require_bounds, target_bounds
from hedgerow.progress import Progress
from hedgerow.storage.compressed_floats import CompressedFloats
from hedgerow.storage.tags import stored_record
from hedgerow.threads import row_blocks
from hedgerow.trees.model.tree import Tree
from hedgerow.trees.predict.joined_predictor import add_outputs_once
from hedgerow.weighted import spread_rows

_CALIBRATION_ROWS = 3000  # the coverage of a 90% interval is then right to about half a point
_N_FOLDS = 3
_FEW_COPIES = 0.1  # of the rows
_VALUES_AT_ONCE = 1 << 21
_NAN_OR_ZERO = np.array([np.nan, 0.0])


@stored_record("Intervals", stored_as={"conformity_scores": "surprises"})
@dataclass(frozen=True, eq=False)
class SpreadIntervals(Intervals):
    conformity_scores: CompressedFloats  # ascending
    least_spread: float  # added to every spread, so that trees which agree by chance do not promise certainty
    bounds: Bounds = UNBOUNDED  # release 0.1.0 stored none

    def __post_init__(self) -> None:
        scores = self.conformity_scores
        require(isinstance(scores, CompressedFloats) and len(scores.shape) == 1, "the calibration of intervals")
        require_bounds(self.bounds)

    @classmethod
    def calibrate(cls, by_tree: Floats, targets: Floats, bounds: Bounds) -> Self:
        """From (n_rows, n_trees) predictions, which are NaN where the tree saw the row."""
        out_of_bag = np.ascontiguousarray(~np.isnan(by_tree))
        counts = np.count_nonzero(out_of_bag, axis=1)
        if not (usable := counts >= 2).any():
            return cls(CompressedFloats.of(np.empty(0)), 0.0)
        out_of_bag[~usable] = False
        means, spreads = _means_and_spreads(by_tree.ravel()[np.flatnonzero(out_of_bag)], counts[usable])
        errors = targets[usable] - means
        share = max(0.05, 8.0 / counts[usable].mean() ** 1.5)  # the spread of a few trees is mostly chance
        least_spread = float(share * (np.median(spreads) or np.abs(errors).mean())) or 1.0
        fractions, exponents = np.frexp(np.sort(errors / (spreads + least_spread)))
        scores = np.ldexp(fractions.astype(np.float32).astype(np.float64), exponents)  # stored in half the bytes
        return cls(CompressedFloats.of(scores), least_spread, bounds)

    def ends(self, model: Any, matrix: Matrix, coverage: float) -> Floats:
        """They are as wide as the calibration rows can tell, at most."""
        if not len(scores := self.conformity_scores.values):
            raise InputError("too few rows were out of bag to calibrate intervals: fit with more trees or rows")
        outside = max(math.floor((len(scores) + 1) * (1.0 - coverage) / 2.0), 1)
        quantiles = np.array([min(scores[outside - 1], 0.0), max(scores[-outside], 0.0)])
        trees, ends = model.tree_ensemble_, np.empty((matrix.shape[0], 2))
        for block in row_blocks(len(ends), max(1, _VALUES_AT_ONCE // trees.n_trees)):
            by_tree = trees.outputs_by_tree(matrix[block], model.n_jobs)[:, :, 0]
            means, spreads = _means_and_spreads(by_tree.ravel(), np.full(len(by_tree), trees.n_trees))
            ends[block] = means[:, None] + (spreads + self.least_spread)[:, None] * quantiles
        return np.clip(ends, *self.bounds, out=ends)

    def check(self, model: Any) -> None:
        require(getattr(model, "tree_ensemble_", None), "its intervals need trees")


def calibration_rows(data: Dataset) -> Integers:
    """Spread over the table by weight, so that a heavy row counts as the rows that it stands for."""
    usable = np.flatnonzero(weights := data.row_weights)
    return usable[spread_rows(len(usable), weights[usable], min(len(usable), _CALIBRATION_ROWS))]


def out_of_bag_values(trees: list[Tree], matrix: Matrix, is_out: Array) -> Floats:
    """(n_trees, n_rows): each tree's value for the rows with `is_out[tree, row]`, and NaN for the others."""
    values = np.ascontiguousarray(_NAN_OR_ZERO.take(is_out.T))
    add_outputs_once(trees, matrix, is_out, 1, values)
    return values.T


def calibrate_bagged(
    data: Dataset,
    out_of_bag: Floats,
    seed: int,
    by_new_trees: Callable[[Dataset, Matrix], Floats],
    progress: Progress,
) -> Intervals:
    """`out_of_bag` has each tree's predictions for the `calibration_rows`, and NaN for those that it saw.

    They serve unless the bags held the row's group, its time or its copies. A few copied rows are blanked, in place.
    Otherwise `by_new_trees(fitted, matrix)` grows further trees on each fold, and predicts its held-out rows.
    """
    rows, bounds = calibration_rows(data), target_bounds(data)
    is_copied = data.is_copied[rows]
    if not (data.has_groups_or_time or is_copied.mean() > _FEW_COPIES) or not (folds := _folds(data, seed)):
        out_of_bag[is_copied] = np.nan
        return SpreadIntervals.calibrate(out_of_bag, data.y[rows], bounds)
    data, most = data.with_copies(), _CALIBRATION_ROWS // len(folds)
    folds = [(fitted, conformal.sample(held, most, seed)) for fitted, held in folds]
    predictions = [by_new_trees(data.keeping(fitted, by_weight=True), data.X[held]) for fitted, held in folds]
    held_out = data.take(np.concatenate([held for _, held in folds]))
    answered_by = np.repeat(np.arange(len(folds)), [len(held) for _, held in folds])
    return conformal.calibrate(data, held_out, np.concatenate(predictions), seed, progress, answered_by=answered_by)[0]


def _folds(data: Dataset, seed: int) -> list[tuple[Integers, Integers]]:
    try:
        if data.time is None:
            return data.fold_rows(_N_FOLDS, seed)
        return data.fold_rows(FOLDS_BY_TIME, seed)[-LATEST_FOLDS:]
    except InputError:  # one group, or one time
        return []


def _means_and_spreads(values: Floats, counts: Integers) -> tuple[Floats, Floats]:
    """For each row, whose trees' values are the next `counts[row]`, their mean and their spread.

    That is the mean absolute deviation, which unlike the variance cannot overflow, corrected for the number of trees.
    """
    starts = np.cumsum(counts) - counts
    means = np.add.reduceat(values, starts) / counts
    deviations = np.add.reduceat(np.abs(values - means.repeat(counts)), starts) / counts
    return means, deviations * np.sqrt(counts / np.maximum(counts - 1, 1))
