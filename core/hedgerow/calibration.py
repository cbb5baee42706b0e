"""From a classifier's scores to probabilities: Platt's scaling, for any number of classes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize

from hedgerow.arrays import Floats, Integers
from hedgerow.errors import require
from hedgerow.links import SOFTMAX
from hedgerow.storage.tags import stored_record

# Precisions of the Gaussian priors, which decide only where held-out rows are few.
_BIAS_PRECISION = 1.0
_LOG_SLOPE_PRECISION = 0.1
_LOG_SLOPE_LIMIT = 30.0


@stored_record("ScoreCalibration")
@dataclass(frozen=True, eq=False)
class ScoreCalibration:
    """softmax(slope * scores + biases). The slope is positive, so a higher score is never less probable."""

    slope: float
    biases: Floats

    def __post_init__(self) -> None:
        require(0 < self.slope < np.inf, "a calibration's slope is not positive")
        require(self.biases.ndim == 1 and np.isfinite(self.biases).all(), "a calibration's biases are not finite")

    @classmethod
    def fit(cls, scores: Floats, y: Integers, weights: Floats | None = None) -> Self:
        """Minimise the log loss on held-out rows: finite `scores` (n_rows, n_classes) and the true classes `y`.

        Targets are smoothed by Laplace's rule, so rows that the scores separate perfectly give a finite slope.
        """
        n_rows, n_classes = scores.shape
        if not n_rows:
            return cls(1.0, np.zeros(n_classes))
        shares = np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()
        scores = scores - scores.max(axis=1, keepdims=True)
        doubt = 2 / (n_rows + 2)  # the share of each target that is spread over all the classes
        target_score = shares @ ((1 - doubt) * scores[np.arange(n_rows), y] + doubt * scores.mean(axis=1))
        target_shares = (1 - doubt) * np.bincount(y, shares, n_classes) + doubt / n_classes
        precisions = np.append(np.full(n_classes, _BIAS_PRECISION), _LOG_SLOPE_PRECISION) / n_rows

        def objective(parameters: Floats) -> tuple[float, Floats]:
            biases, slope = parameters[:-1], np.exp(parameters[-1])
            logits = slope * scores + biases
            highest = logits.max(axis=1)
            odds = np.exp(logits - highest[:, None])
            totals = odds.sum(axis=1)
            odds *= (shares / totals)[:, None]
            loss = shares @ (highest + np.log(totals)) - slope * target_score - target_shares @ biases
            gradient = np.append(odds.sum(axis=0) - target_shares, slope * ((odds * scores).sum() - target_score))
            return loss + precisions @ parameters**2 / 2, gradient + precisions * parameters

        start = np.append(np.zeros(n_classes), -np.log(max(1.0, -float(scores.mean()))))
        bounds = [(None, None)] * n_classes + [(-_LOG_SLOPE_LIMIT, _LOG_SLOPE_LIMIT)]
        best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"gtol": 1e-7}).x
        return cls(float(np.exp(best[-1])), best[:-1].copy())

    def probabilities(self, scores: Floats) -> Floats:
        return SOFTMAX.apply(self.slope * scores + self.biases)
