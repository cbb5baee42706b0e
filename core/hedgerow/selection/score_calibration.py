"""From scores to probabilities: softmax(slope * scores + bias), which for two classes is Platt scaling."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize

from hedgerow.arrays import Floats, Integers
from hedgerow.storage.state import require, stored_record

_LEAST_SLOPE = 1e-6


@stored_record
@dataclass(frozen=True)
class ScoreCalibration:
    slope: float  # positive, so that a higher score never means a lower probability
    bias: Floats  # (n_classes,)

    def __post_init__(self) -> None:
        require(0 < self.slope < np.inf and self.bias.ndim == 1 and np.isfinite(self.bias).all(), "the calibration")

    @classmethod
    def fit(cls, scores: Floats, y: Integers, weights: Floats | None = None) -> Self:
        """Minimise the cross-entropy on held-out (n_rows, n_classes) scores. The problem is convex.

        As in Platt (1999), a row of a class with N rows aims at (N + 1) / (N + 2) and not at 1, which keeps the answer
        finite when the scores separate the classes. The rest is spread evenly over the other classes.
        """
        n_rows, n_classes = scores.shape
        shares = np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()
        doubt = 1 / (np.bincount(y, shares > 0, n_classes)[y] + 2)
        targets = np.repeat((doubt / max(n_classes - 1, 1))[:, None], n_classes, axis=1)
        targets[np.arange(n_rows), y] = 1 - doubt * (n_classes > 1)
        centred = scores - scores.mean(axis=1, keepdims=True)
        spread = float(np.sqrt(shares @ (centred**2).mean(axis=1))) or 1.0
        centred /= spread

        def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
            logits = point[0] * centred + point[1:]
            logits -= logits.max(axis=1, keepdims=True)
            odds = np.exp(logits)
            totals = odds.sum(axis=1)
            errors = odds / totals[:, None] - targets
            loss = shares @ (np.log(totals) - np.einsum("ij,ij->i", targets, logits))
            return float(loss), np.append(shares @ np.einsum("ij,ij->i", errors, centred), shares @ errors)

        start = np.append(1.0, np.zeros(n_classes))
        bounds = [(_LEAST_SLOPE, None)] + [(None, None)] * n_classes
        best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-9).x
        return cls(float(best[0]) / spread, best[1:].copy())

    def probabilities(self, scores: Floats) -> Floats:
        odds: Floats = self.slope * scores + self.bias
        odds -= odds.max(axis=1, keepdims=True)
        np.exp(odds, out=odds)
        odds /= odds.sum(axis=1, keepdims=True)
        return odds
