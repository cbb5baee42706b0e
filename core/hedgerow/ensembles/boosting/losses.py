"""The losses of gradient boosting. Raw scores are (n_scores, n_rows), and each round grows one tree per score.

A `Loss` says where the scores start and which link turns them into predictions. Its `formula` names the arithmetic
that every round does for it, which is compiled, and is in `rounds/formulas.py`.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import xlogy

from hedgerow.arrays import Array, Floats
from hedgerow.ensembles.boosting.rounds.state import HUBER, LOGISTIC, PINBALL, SOFTMAX, SQUARED, TWEEDIE, Formula
from hedgerow.links import EXP, IDENTITY, Link, log_odds_link
from hedgerow.trees.trainer import safe_scale
from hedgerow.weighted import weighted_quantile

_LEAST_PRIOR = 1e-12  # of a class without any weight, or the mean of targets that are all zero
_MAX_LOG_ODDS_STEP = 10.0  # a leaf of confidently wrong rows has almost no curvature, and would leap without bound
_NO_LEVELS = np.empty(0)


class Loss:
    has_unit_curvature = True  # so that a tree's weights are those of the rows

    @property
    def link(self) -> Link:
        """What turns raw scores into predictions, wherever a model that was fitted with this loss predicts."""
        return IDENTITY

    @property
    def formula(self) -> Formula:
        raise NotImplementedError

    def baseline(self, y: Array, weights: Floats) -> Floats:
        """The best constant scores."""
        raise NotImplementedError

    def scale(self, y: Array, weights: Floats) -> float:
        """The factor by which the targets are multiplied for the fit."""
        return safe_scale(y)

    def offset(self, y: Array, weights: Floats) -> float:
        """The part of the mean loss that the formula leaves out, because no score changes it."""
        return 0.0

    def reported(self, losses: Floats, scale: float) -> Floats:
        """The formula's mean losses as users see them."""
        return losses


class SquaredError(Loss):
    @property
    def formula(self) -> Formula:
        return Formula(SQUARED, _NO_LEVELS)

    def baseline(self, y: Array, weights: Floats) -> Floats:
        return np.array([np.average(y, weights=weights)])


@dataclass
class Pinball(Loss):
    """The mean quantile loss of one score for each level, times `factor`. Twice the median's is the absolute error."""

    levels: tuple[float, ...]
    factor: float = 1.0

    @property
    def formula(self) -> Formula:
        return Formula(PINBALL, np.array(self.levels, np.float64))

    def baseline(self, y: Array, weights: Floats) -> Floats:
        return np.array([weighted_quantile(y, weights, level) for level in self.levels])

    def reported(self, losses: Floats, scale: float) -> Floats:
        return self.factor * losses


@dataclass
class Huber(Loss):
    """Squared up to delta, and absolute beyond. Each round sets delta to a quantile of the absolute residuals."""

    level: float

    @property
    def formula(self) -> Formula:
        return Formula(HUBER, np.array([self.level], np.float64))

    def baseline(self, y: Array, weights: Floats) -> Floats:
        return np.array([weighted_quantile(y, weights, 0.5)])


@dataclass
class Tweedie(Loss):
    """The deviance of a target whose variance is its mean to a `power`: Poisson's at 1, and the gamma's at 2.

    The targets are scaled to a mean of 1, so that a row's curvature is about 1 whatever their unit is.
    """

    power: float
    has_unit_curvature = False

    @property
    def link(self) -> Link:
        return EXP

    @property
    def formula(self) -> Formula:
        return Formula(TWEEDIE, _NO_LEVELS, float(self.power))

    def baseline(self, y: Array, weights: Floats) -> Floats:
        return np.log([max(np.average(y, weights=weights), _LEAST_PRIOR)])

    def scale(self, y: Array, weights: Floats) -> float:
        rough = safe_scale(y)
        return min(rough / (float(np.average(y * rough, weights=weights)) or rough), 1e300)

    def offset(self, y: Array, weights: Floats) -> float:
        """Minus the formula's loss for predictions that equal the targets."""
        if self.power == 1:
            perfect = y - xlogy(y, y)
        elif self.power == 2:
            perfect = np.log(np.maximum(y, np.finfo(np.float64).tiny)) + 1.0
        else:
            perfect = y ** (2 - self.power) / ((2 - self.power) * (self.power - 1))
        return -2.0 * float(np.average(perfect, weights=weights))

    def reported(self, losses: Floats, scale: float) -> Floats:
        return losses * float(scale ** (self.power - 2))


@dataclass
class LogLoss(Loss):
    """The logistic loss on one score for two classes; the softmax loss on one score per class for any other number."""

    n_classes: int
    has_unit_curvature = False

    @property
    def link(self) -> Link:
        return log_odds_link(self.n_classes)

    @property
    def formula(self) -> Formula:
        kind = LOGISTIC if self.n_classes == 2 else SOFTMAX
        return Formula(kind, _NO_LEVELS, max_step=_MAX_LOG_ODDS_STEP, keeps_odds=True)

    def baseline(self, y: Array, weights: Floats) -> Floats:
        totals = np.bincount(y.astype(np.intp), weights, self.n_classes)
        scores: Floats = np.log(np.maximum(totals / weights.sum(), _LEAST_PRIOR))
        return scores[1:] - scores[0] if self.n_classes == 2 else scores


RegressionLossName: TypeAlias = Literal[
    "squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"
]


def regression_loss(name: RegressionLossName, alpha: float, quantiles: tuple[float, ...], power: float) -> Loss:
    """From the parameters of `GradientBoostingRegressor`."""
    match name:
        case "squared_error":
            return SquaredError()
        case "absolute_error":
            return Pinball((0.5,), factor=2.0)
        case "huber":
            return Huber(alpha)
        case "quantile":
            return Pinball(quantiles or (alpha,))
        case "poisson":
            return Tweedie(1.0)
        case "gamma":
            return Tweedie(2.0)
        case "tweedie":
            return Tweedie(power)
