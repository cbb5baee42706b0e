"""Normalised conformal prediction (Papadopoulos and others, 2002) from any regressor's held-out predictions.

A row's conformity score is its signed error over the size that `Difficulty` expects on that side. The interval is the
prediction plus that size times a quantile of the scores, for each side with half of the rows that may be missed.
Where rows are ordered by time, the size also grows with the predicted level and with the horizon. The errors of
one fold then share a shift, which the future may have with either sign, so each also counts with its shift reversed.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hedgerow.arrays import Array, Floats, Integers, Matrix
from hedgerow.data.dataset import Dataset
from hedgerow.data.time_features import time_features
from hedgerow.ensembles.conformal.difficulty import Difficulty, learn_difficulty
from hedgerow.ensembles.conformal.growth import HorizonGrowth, LevelGrowth
from hedgerow.ensembles.conformal.periods import means_by, periods_of
from hedgerow.errors import require
from hedgerow.intervals.base import Intervals
from hedgerow.intervals.bounds import Bounds, require_bounds, target_bounds
from hedgerow.progress import Progress
from hedgerow.storage.tags import stored_record
from hedgerow.weighted import weighted_quantile

REPORTED_COVERAGE = 0.9

_COVERAGES = np.concatenate([np.arange(100) / 100, [0.995, 0.998, 0.999, 0.9999]])
_N_FOLDS = 3
_REVERSAL = 0.25  # a fold's shift is as likely to last, as a trend's does, as to have a random sign


class IntervalScores(NamedTuple):
    """How intervals did on held-out rows, each judged by a calibration that left it out."""

    coverage: float  # that was asked for
    covered: float  # the weighted share of the rows whose target was inside
    mean_width: float
    median_width: float


@stored_record("ConformalIntervals")
@dataclass(frozen=True, eq=False)
class ConformalIntervals(Intervals):
    coverages: Floats  # ascending
    quantiles: Floats  # (2, n_coverages): of the conformity scores, for the lower and the upper end
    difficulty: Difficulty | None  # None if all rows are alike
    bounds: Bounds
    level: LevelGrowth | None = None
    horizon: HorizonGrowth | None = None

    def __post_init__(self) -> None:
        coverages, quantiles = self.coverages, self.quantiles
        require(coverages.ndim == 1 and len(coverages) and (np.diff(coverages) > 0).all(), "its intervals' coverages")
        require(quantiles.shape == (2, len(coverages)) and not np.isnan(quantiles).any(), "its intervals' quantiles")
        require(self.difficulty is None or isinstance(self.difficulty, Difficulty), "its intervals' model")
        is_growth = isinstance(self.level, LevelGrowth | None) and isinstance(self.horizon, HorizonGrowth | None)
        require(is_growth, "its intervals' growth")
        require_bounds(self.bounds)

    def ends(self, model: Any, matrix: Matrix, coverage: float) -> Floats:
        return self.around(matrix, model.predict_encoded(matrix), coverage, model.n_jobs)

    def around(self, matrix: Matrix, predictions: Floats, coverage: float, n_jobs: int | None = None) -> Floats:
        """`ends` for predictions that are already made."""
        centres = np.clip(predictions, *self.bounds)
        scales = 1.0 if self.difficulty is None else self.difficulty.scales(matrix, centres, n_jobs)
        if self.level is not None:
            scales = scales * self.level.factors(centres)[:, None]
        if self.horizon is not None:
            scales = scales * self.horizon.factors(matrix)[:, None]
        quantiles = np.array([np.interp(coverage, self.coverages, side) for side in self.quantiles])
        return _ends(centres, scales * quantiles, self.bounds)

    def check(self, model: Any) -> None:
        if self.difficulty is not None:
            self.difficulty.check(model.schema_.category_counts)
        if self.horizon is not None:
            require(0 <= self.horizon.feature < len(model.schema_.category_counts), "the time of its intervals")


def sample(rows: Integers, most: int, seed: int) -> Integers:
    """At most so many of the rows, in their order: more would make a calibration slower, and hardly better."""
    return rows if len(rows) <= most else rows[np.sort(np.random.default_rng(seed).choice(len(rows), most, False))]


def calibrate(
    training: Dataset,
    rows: Dataset,
    predictions: Floats,
    seed: int,
    progress: Progress | None = None,
    features: Integers | None = None,
    *,
    answered_by: Integers | None = None,
    adaptive: bool = True,
) -> tuple[ConformalIntervals, IntervalScores | None]:
    """Intervals for a regressor that was fitted on `training`, and their scores unless `rows` are too few to be split.

    `rows` have positive weights, and are encoded as the regressor takes them. Each of `predictions` comes from a model
    that never saw its row; if there were several, `answered_by` has its number. The difficulty of a row is learned from
    its prediction and from `features`, by default all. Leave out any that were computed from the row's own target.
    Without `adaptive`, no trees are learned.
    """
    bounds, folds, clocks = target_bounds(training), _folds(rows, seed), time_features(rows)
    centres = np.clip(predictions, *bounds)
    errors, weights = rows.y - centres, rows.row_weights / rows.row_weights.max()
    models = np.zeros(len(rows), np.intp) if answered_by is None else np.unique(answered_by, return_inverse=True)[1]
    level = None if training.time is None else LevelGrowth.of(training, centres)
    levels = np.ones(len(rows)) if level is None else level.factors(centres)
    difficulty, horizon, scales, relative = None, None, np.column_stack([levels, levels]), errors / levels
    if len(clocks):
        horizon, factors = HorizonGrowth.of(rows, int(clocks[0]), models, relative)
        scales *= factors[:, None]
    if adaptive:
        features = np.setdiff1d(np.arange(rows.X.shape[1]) if features is None else features, clocks)
        own = relative if rows.time is None else _within_periods(relative, periods_of(rows, models), weights)
        difficulty, sizes = learn_difficulty(rows, centres, own, features, folds, seed, progress or Progress())
        scales *= sizes
    outcomes, chances = errors[None], np.ones(1)
    if rows.time is not None:
        shifts = levels * means_by(models, relative, weights)[models]
        outcomes, chances = np.array([errors, errors - 2 * shifts]), np.array([1 - _REVERSAL, _REVERSAL])
    scores = outcomes / np.where(outcomes > 0, scales[:, 1], scales[:, 0])

    def quantiles(used: Array, coverages: Floats) -> Floats:
        """(2, n_coverages): for the lower and the upper end."""
        tails = (1 - coverages) / 2
        return np.array(
            [sign * _upper_quantiles(sign * scores[:, used], chances, weights[used], tails) for sign in (-1, 1)]
        )

    intervals = ConformalIntervals(_COVERAGES, quantiles(folds >= 0, _COVERAGES), difficulty, bounds, level, horizon)
    if not folds.any():
        return intervals, None
    by_fold = np.hstack([quantiles(folds != fold, np.array([REPORTED_COVERAGE])) for fold in np.unique(folds)]).T
    low, high = _ends(centres, scales * by_fold[folds], bounds).T
    covered, widths = np.average((low <= rows.y) & (rows.y <= high), weights=weights), high - low
    mean_width, median_width = float(np.average(widths, weights=weights)), weighted_quantile(widths, weights, 0.5)
    return intervals, IntervalScores(REPORTED_COVERAGE, float(covered), mean_width, median_width)


def _ends(centres: Floats, offsets: Floats, bounds: Bounds) -> Floats:
    ends: Floats = np.clip(centres[:, None] + offsets, *bounds)
    return ends


def _within_periods(errors: Floats, periods: Integers, weights: Floats) -> Floats:
    """Each error over its period's mean size. Otherwise trees would take the rows of one hard week for a hard kind."""
    sizes = means_by(periods, np.abs(errors), weights)[periods]
    relative: Floats = np.divide(errors, sizes, out=np.zeros(len(errors)), where=sizes > 0)
    return relative


def _upper_quantiles(scores: Floats, chances: Floats, weights: Floats, tails: Floats) -> Floats:
    """What a new score exceeds with each probability in `tails`. None is negative, so that the prediction is inside.

    `scores` is (n_outcomes, n_rows), and `chances` has the probability of each outcome. A new score is above the i-th
    greatest of n with probability i / (n + 1). With weights, the new row has a typical one.
    """
    order, new = np.argsort(-scores, axis=None, kind="stable"), np.average(weights, weights=weights)
    scores, weights = scores.ravel()[order], np.outer(chances, weights).ravel()[order]
    through = np.cumsum(weights)
    return np.maximum(np.interp(tails, (through + (new - weights) / 2) / (through[-1] + new), scores), 0)


def _folds(rows: Dataset, seed: int) -> Integers:
    """Each row's fold, numbered from 0 without gaps. Rows that are alike through their time or group share one."""
    blocks = rows.blocks(_N_FOLDS, seed)
    return np.unique(blocks, return_inverse=True)[1]
