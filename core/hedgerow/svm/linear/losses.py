"""The losses of the linear solvers: their derivatives, and a line search that needs nothing else.

A row's loss enters only through its dual variable, which is minus the derivative with respect to the row's score z,
and its curvature. The hinge and epsilon-insensitive losses and their squares are one family:

    loss(z) = max over lower <= b <= upper of  b (target - z) - epsilon |b| - (b - centre)^2 / (2 sigma)

A finite box with infinite sigma gives the plain loss; an open box with sigma 2C gives its square.
"""

from typing import NamedTuple

from hedgerow.arrays import Floats
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.kernels.simd import exp_negative
from hedgerow.svm.linear.matrix_loops import REORDERED_SUMS

PIECEWISE, LOGISTIC, EXPONENTIAL = range(3)

_MAX_EXPONENT = 100.0
_MAX_TRIALS = 40


class RowLosses(NamedTuple):
    """The parameters of the module's formula. Each array has one entry for each row."""

    kind: int
    epsilon: float
    targets: Floats
    lower: Floats
    upper: Floats
    sigma: Floats  # for the logistic and exponential losses, the row's cost
    centres: Floats


@subroutine(inline=True)
def soft_threshold(value: float, amount: float) -> float:
    """`value` moved toward zero by `amount`, or zero if it is nearer: the proximal operator of amount |x|."""
    return value - min(max(value, -amount), amount)


@kernel()
def loss_derivatives(
    loss: RowLosses, scores: Floats, change: Floats, step: float, duals: Floats, curvatures: Floats
) -> None:
    """Fill `duals` and `curvatures` with minus the first and the second derivative of each row's loss.

    They are taken at the score `scores + step * change`. Every array is (n_rows,). For a piecewise loss the dual
    variable is the maximiser b in the module's formula, so it lies within its bounds, and the curvature is 0 where it
    is at one.
    """
    targets, sigma = loss.targets, loss.sigma
    if loss.kind == PIECEWISE:
        for row in range(len(scores)):
            residual = targets[row] - scores[row] - step * change[row]
            free = soft_threshold(loss.centres[row] + sigma[row] * residual, sigma[row] * loss.epsilon)
            duals[row] = min(max(free, loss.lower[row]), loss.upper[row])
        for row in range(len(scores)):
            inside = (duals[row] != 0) & (loss.lower[row] < duals[row]) & (duals[row] < loss.upper[row])
            curvatures[row] = sigma[row] * inside
    else:
        for row in range(len(scores)):
            margin = targets[row] * (scores[row] + step * change[row])
            small = exp_negative(min(abs(margin), _MAX_EXPONENT), 1)
            if loss.kind == LOGISTIC:
                large = 1 / (1 + small)
                size, curvature = large * (small if margin > 0 else 1.0), small * large * large
            else:
                size = curvature = small if margin > 0 else 1 / small
            duals[row], curvatures[row] = sigma[row] * targets[row] * size, sigma[row] * curvature


@subroutine(fastmath=REORDERED_SUMS)
def _slope(weights: Floats, direction: Floats, step: float, is_l1: bool, duals: Floats, change: Floats) -> float:
    """The objective's derivative along a direction. At a kink of the L1 norm it is that within the step."""
    slope = 0.0
    for column in range(len(weights)):
        weight = weights[column] + step * direction[column]
        if not is_l1:
            slope += weight * direction[column]
        elif weight:
            slope += direction[column] if weight > 0 else -direction[column]
        else:
            slope += -abs(direction[column]) if step else abs(direction[column])
    for row in range(len(duals)):
        slope -= duals[row] * change[row]
    return slope


@kernel()
def line_search(
    loss: RowLosses,
    is_l1: bool,
    weights: Floats,
    direction: Floats,
    scores: Floats,
    change: Floats,
    duals: Floats,
    curvatures: Floats,
) -> float:
    """A step in [0, 1] that lowers the objective. `duals` and `curvatures` are updated to that step.

    The objective is convex, so slopes alone decide, and they stay accurate where differences of values would not.
    `weights` and `direction` are (width,). `scores` and `change` are X times those, and like the rest are (n_rows,).
    """
    first_slope = _slope(weights, direction, 0.0, is_l1, duals, change)
    if not first_slope < 0:
        return 0.0
    low, low_slope, high, high_slope = 0.0, first_slope, 1.0, 0.0
    step = 1.0
    for trial in range(_MAX_TRIALS):
        loss_derivatives(loss, scores, change, step, duals, curvatures)
        slope = _slope(weights, direction, step, is_l1, duals, change)
        if trial == 1 and slope + high_slope < 0:  # the objective rises by at most the mean of these two slopes
            low = 1.0
            break
        if slope <= 0 and (trial == 0 or slope >= 0.1 * first_slope):
            return step
        if slope <= 0:
            low, low_slope = step, slope
        else:
            high, high_slope = step, slope
        share = min(max(low_slope / (low_slope - high_slope), 0.1), 0.9) if trial % 3 else 0.5
        step = low + share * (high - low)
    loss_derivatives(loss, scores, change, low, duals, curvatures)
    return low
