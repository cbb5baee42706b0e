"""A stacker's default final model: one weight per member, none negative, and one bias per output.

For numbers it is least squares. For classes it is the softmax of the weighted log-probabilities, fitted by log loss.
Having few parameters, it needs few rows, even for hundreds of classes.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize
from scipy.special import log_softmax

from hedgerow.arrays import Array, Floats
from hedgerow.blas import serial_blas
from hedgerow.errors import require
from hedgerow.links import SOFTMAX
from hedgerow.storage.tags import stored_record


@stored_record("Blend")
@dataclass(frozen=True, eq=False)
class Blend:
    weights: Floats
    biases: Floats

    def __post_init__(self) -> None:
        for numbers in (self.weights, self.biases):
            require(numbers.dtype == np.float64 and numbers.ndim == 1 and np.isfinite(numbers).all(), "a blend")

    @classmethod
    @serial_blas()
    def of_values(cls, values: Floats, y: Floats, row_weights: Floats) -> Self:
        """From (n_rows, n_members) values."""
        means, mean = np.average(values, axis=0, weights=row_weights), np.average(y, weights=row_weights)
        factors = np.sqrt(row_weights) / (np.abs(y - mean).max() or 1.0)
        weights = optimize.nnls((values - means) * factors[:, None], (y - mean) * factors)[0]
        return cls(weights, np.array([mean - weights @ means]))

    @classmethod
    @serial_blas()
    def of_scores(cls, scores: Floats, y: Array, row_weights: Floats) -> Self:
        """From (n_rows, n_members, n_classes) log-odds. A prior worth one row pulls towards their plain mean."""
        n_rows, n_members, n_classes = scores.shape
        prior, rows = np.append(np.full(n_members, 1.0 / n_members), np.zeros(n_classes)), np.arange(n_rows)
        total = row_weights.sum()

        def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
            logs = log_softmax(parameters[:n_members] @ scores + parameters[n_members:], axis=1)
            residuals = np.exp(logs)
            residuals[rows, y] -= 1.0
            residuals *= row_weights[:, None]
            gradient = np.append(np.einsum("rmk,rk->m", scores, residuals), residuals.sum(axis=0))
            offsets = parameters - prior
            return (0.5 * offsets @ offsets - (row_weights * logs[rows, y]).sum()) / total, (gradient + offsets) / total

        bounds = [(0.0, None)] * n_members + [(None, None)] * n_classes
        found = optimize.minimize(loss_and_gradient, prior, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12).x
        return cls(found[:n_members], found[n_members:])

    def values(self, values: Floats) -> Floats:
        blended: Floats = (values * self.weights).sum(axis=1) + self.biases
        return blended

    def probabilities(self, scores: Floats) -> Floats:
        blended = np.ascontiguousarray((scores * self.weights[:, None]).sum(axis=1) + self.biases)
        return SOFTMAX.apply(blended)
