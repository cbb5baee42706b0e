"""The losses of gradient boosting. Raw scores are (n_scores, n_rows), and each round grows one tree per score.

With gradient g and curvature h, a Newton step is a least-squares fit to the targets -g / h under the weights h, so
a loss only has to give the grower these two.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_softmax

from hedgerow.arrays import Array, Floats, Integers
from hedgerow.weighted import group_quantiles, weighted_quantile

_LEAST_CURVATURE = 1e-12
_LEAST_PRIOR = 1e-12  # of a class without any weight


class Loss:
    largest_step = np.inf  # of a leaf, before shrinkage
    refits_leaves = False

    def baseline(self, y: Array, weights: Floats) -> Floats:
        """The best constant scores."""
        raise NotImplementedError

    def prepare(self, raw: Floats, y: Array, weights: Floats) -> Floats:
        """What all of one round's trees share: an array with a row for each score."""
        shared: Floats = y - raw
        return shared

    def newton(self, shared: Floats, score: int, y: Array, weights: Floats) -> tuple[Floats, Floats]:
        """The weights and targets for one score's tree."""
        raise NotImplementedError

    def leaf_values(self, residuals: Floats, weights: Floats, leaves: Integers) -> tuple[Integers, Floats]:
        """Where `refits_leaves`: the leaves, and the value that is best for each."""
        raise NotImplementedError

    def per_row(self, raw: Floats, y: Array) -> Floats:
        raise NotImplementedError


class SquaredError(Loss):
    def baseline(self, y: Array, weights: Floats) -> Floats:
        return np.array([np.average(y, weights=weights)])

    def newton(self, shared: Floats, score: int, y: Array, weights: Floats) -> tuple[Floats, Floats]:
        return weights, shared[0]

    def per_row(self, raw: Floats, y: Array) -> Floats:
        losses: Floats = (y - raw[0]) ** 2
        return losses


@dataclass
class Pinball(Loss):
    """The quantile loss, times `factor`. Twice that of the median is the absolute error."""

    quantile: float
    factor: float = 1.0
    refits_leaves = True

    def baseline(self, y: Array, weights: Floats) -> Floats:
        return np.array([weighted_quantile(y, weights, self.quantile)])

    def newton(self, shared: Floats, score: int, y: Array, weights: Floats) -> tuple[Floats, Floats]:
        return weights, self.quantile * (shared[0] > 0) - (1.0 - self.quantile) * (shared[0] < 0)

    def leaf_values(self, residuals: Floats, weights: Floats, leaves: Integers) -> tuple[Integers, Floats]:
        return group_quantiles(residuals, weights, leaves, self.quantile)

    def per_row(self, raw: Floats, y: Array) -> Floats:
        residuals: Floats = y - raw[0]
        return self.factor * np.maximum(self.quantile * residuals, (self.quantile - 1.0) * residuals)


@dataclass
class Huber(Loss):
    """Squared up to `delta`, and absolute beyond. Each round sets `delta` to a quantile of the absolute residuals."""

    quantile: float
    delta: float = np.inf
    refits_leaves = True

    def baseline(self, y: Array, weights: Floats) -> Floats:
        return np.array([weighted_quantile(y, weights, 0.5)])

    def newton(self, shared: Floats, score: int, y: Array, weights: Floats) -> tuple[Floats, Floats]:
        sizes = np.abs(shared[0])
        self.delta = weighted_quantile(sizes, weights, self.quantile) or float(np.average(sizes, weights=weights))
        return weights, np.clip(shared[0], -self.delta, self.delta)

    def leaf_values(self, residuals: Floats, weights: Floats, leaves: Integers) -> tuple[Integers, Floats]:
        """One step from each leaf's median (Friedman, 2001, section 4.4)."""
        present, medians = group_quantiles(residuals, weights, leaves, 0.5)
        place = np.searchsorted(present, leaves)
        pulls = np.clip(residuals - medians[place], -self.delta, self.delta)
        return present, medians + np.bincount(place, weights * pulls) / np.bincount(place, weights)

    def per_row(self, raw: Floats, y: Array) -> Floats:
        sizes = np.abs(y - raw[0])
        inside = np.minimum(sizes, self.delta)
        losses: Floats = inside * (sizes - 0.5 * inside)
        return losses


@dataclass
class LogLoss(Loss):
    """The logistic loss on one score for two classes; the softmax loss on one score per class for any other number."""

    n_classes: int
    largest_step = 10.0  # a leaf of confidently wrong rows has almost no curvature, and would leap without bound

    def baseline(self, y: Array, weights: Floats) -> Floats:
        scores = np.log(np.maximum(np.bincount(y, weights, self.n_classes) / weights.sum(), _LEAST_PRIOR))
        return np.diff(scores) if self.n_classes == 2 else scores

    def prepare(self, raw: Floats, y: Array, weights: Floats) -> Floats:
        """The probability that each score stands for."""
        if self.n_classes == 2:
            chances = np.exp(np.minimum(-raw, 700.0))
            chances += 1.0
            return np.reciprocal(chances, out=chances)
        chances = np.exp(raw - raw.max(axis=0))
        chances /= chances.sum(axis=0)
        return chances

    def newton(self, shared: Floats, score: int, y: Array, weights: Floats) -> tuple[Floats, Floats]:
        chance = shared[score]
        curvature = np.maximum(chance * (1.0 - chance), _LEAST_CURVATURE)
        return weights * curvature, ((y == score + (self.n_classes == 2)) - chance) / curvature

    def per_row(self, raw: Floats, y: Array) -> Floats:
        if self.n_classes == 2:
            return np.logaddexp(0.0, np.where(y == 1, -raw[0], raw[0]))
        losses: Floats = -log_softmax(raw, axis=0)[y, np.arange(len(y))]
        return losses


def probabilities(scores: Floats, n_classes: int) -> Floats:
    """(n_rows, n_classes) from (n_rows, n_scores): the softmax, where one score for two classes is their difference."""
    if scores.shape[1] < n_classes:
        both: Floats = expit(scores * _SIGNS)
        return both
    chances = np.exp(scores - scores.max(axis=1, keepdims=True))
    chances /= chances.sum(axis=1, keepdims=True)
    return chances


_SIGNS = np.array([-1.0, 1.0])
