"""The smooth losses by which members are fitted and blended. Scores are (n_rows, n_scores), and come before a link."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from hedgerow.arrays import Array, Floats
from hedgerow.links import SOFTMAX

_PRIOR_ROWS = 0.5  # of each class, so that no class ever has a probability of zero
_CORNER = 0.05  # the error, in standard deviations of the target, within which absolute error is rounded off
_GREATEST_LOG = 30.0


@dataclass(frozen=True)
class MemberLoss:
    """Half the squared error, and what the other losses override."""

    @property
    def n_scores(self) -> int:
        return 1

    @property
    def boosting_parameters(self) -> dict[str, Any]:
        """What makes gradient boosting minimise this loss."""
        return {}

    def outcomes(self, y: Array) -> Floats:
        """(n_rows, n_scores): the target, or whether the row has each class."""
        return y[:, None]

    def baseline(self, y: Array, weights: Floats) -> Floats:
        """(n_scores,): the scores of a model that ignores its inputs."""
        return np.array([np.average(y, weights=weights)])

    def per_row(self, scores: Floats, y: Array) -> Floats:
        losses: Floats = np.square(scores[:, 0] - y) / 2
        return losses

    def gradient(self, scores: Floats, y: Array) -> Floats:
        slopes: Floats = scores - y[:, None]
        return slopes

    def curvature(self, scores: Floats, y: Array) -> Floats:
        """The diagonal of each row's Hessian, or a bound on it."""
        return np.ones_like(scores)

    def mean(self, scores: Floats, y: Array, weights: Floats) -> float:
        return float(np.average(self.per_row(scores, y), weights=weights))


@dataclass(frozen=True)
class MemberAbsoluteError(MemberLoss):
    @property
    def boosting_parameters(self) -> dict[str, Any]:
        return {"loss": "absolute_error"}

    def baseline(self, y: Array, weights: Floats) -> Floats:
        return np.array([np.quantile(y, 0.5, weights=weights, method="inverted_cdf")])

    def per_row(self, scores: Floats, y: Array) -> Floats:
        losses: Floats = np.hypot(scores[:, 0] - y, _CORNER) - _CORNER
        return losses

    def gradient(self, scores: Floats, y: Array) -> Floats:
        slopes: Floats = (scores - y[:, None]) * self.curvature(scores, y)
        return slopes

    def curvature(self, scores: Floats, y: Array) -> Floats:
        bounds: Floats = 1 / np.hypot(scores - y[:, None], _CORNER)
        return bounds


@dataclass(frozen=True)
class Deviance(MemberLoss):
    """Half the Tweedie deviance of the mean exp(score): Poisson's for the power 1, and the gamma's for 2."""

    power: float

    @property
    def boosting_parameters(self) -> dict[str, Any]:
        return {"loss": {1.0: "poisson", 2.0: "gamma"}.get(self.power, "tweedie")}

    def baseline(self, y: Array, weights: Floats) -> Floats:
        return np.log(np.maximum(super().baseline(y, weights), np.exp(-_GREATEST_LOG)))

    def per_row(self, scores: Floats, y: Array) -> Floats:
        def integral(logs: Floats, exponent: float) -> Floats:
            return np.exp(exponent * logs) / exponent if exponent else logs

        def likelihood(logs: Floats) -> Floats:
            logs = np.clip(logs, -_GREATEST_LOG, _GREATEST_LOG)
            return y * integral(logs, 1 - self.power) - integral(logs, 2 - self.power)

        return likelihood(np.log(np.maximum(y, 1e-300))) - likelihood(scores[:, 0])

    def gradient(self, scores: Floats, y: Array) -> Floats:
        means = np.exp(np.clip(scores, -_GREATEST_LOG, _GREATEST_LOG))
        slopes: Floats = (means - y[:, None]) * means ** (1 - self.power)
        return slopes

    def curvature(self, scores: Floats, y: Array) -> Floats:
        expected: Floats = np.exp((2 - self.power) * np.clip(scores, -_GREATEST_LOG, _GREATEST_LOG))
        return expected


@dataclass(frozen=True)
class MemberLogLoss(MemberLoss):
    """Two classes have one score, the log-odds of the second. Otherwise each class has one."""

    n_classes: int

    @property
    def n_scores(self) -> int:
        return 1 if self.n_classes == 2 else self.n_classes

    def probabilities(self, scores: Floats) -> Floats:
        """Of the classes that have a score, in the precision of the scores."""
        shares: Floats = expit(scores) if self.n_classes == 2 else SOFTMAX.apply(scores)
        return shares.astype(scores.dtype, copy=False)

    def outcomes(self, y: Array) -> Floats:
        has_class: Array = y[:, None] == np.arange(self.n_classes - self.n_scores, self.n_classes)
        return has_class.astype(np.float32)

    def baseline(self, y: Array, weights: Floats) -> Floats:
        logs: Floats = np.log(np.bincount(y, weights, self.n_classes) + _PRIOR_ROWS)
        return np.diff(logs) if self.n_classes == 2 else logs - logs.mean()

    def per_row(self, scores: Floats, y: Array) -> Floats:
        if self.n_classes == 2:
            against = scores[:, 0] * (1 - 2 * y)
            return np.asarray(np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against))))
        shifted = scores - scores.max(axis=1, keepdims=True)
        return np.asarray(np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(y)), y])

    def gradient(self, scores: Floats, y: Array) -> Floats:
        return self.probabilities(scores) - self.outcomes(y)

    def curvature(self, scores: Floats, y: Array) -> Floats:
        shares = self.probabilities(scores)
        return shares * (1 - shares)


def loss_for(metric: str, n_classes: int) -> MemberLoss:
    """The loss whose minimum is that of the metric. Calibrated probabilities serve every metric of classes."""
    if n_classes:
        return MemberLogLoss(n_classes)
    if power := {"poisson_deviance": 1.0, "tweedie_deviance": 1.5, "gamma_deviance": 2.0}.get(metric):
        return Deviance(power)
    return MemberAbsoluteError() if metric in ("mae", "pinball_loss") else MemberLoss()
