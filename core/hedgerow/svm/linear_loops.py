"""The compiled loops of the linear solvers. Each pass costs time in proportion to the non-zeros that it reads.

A row's loss enters only through its *pull*, minus the derivative with respect to the row's score z, and its curvature.
The hinge and epsilon-insensitive losses and their squares are one family:

    loss(z) = max over lower <= b <= upper of  b (target - z) - epsilon |b| - (b - anchor)^2 / (2 stiffness)

A finite box with infinite stiffness gives the plain loss; an open box with stiffness 2C gives its square.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.pointers import refer
from hedgerow.compiled.random import random_below
from hedgerow.compiled.sparse_dot import sparse_dot
from hedgerow.svm.simd import decay

PIECEWISE, LOGISTIC, EXPONENTIAL = range(3)

_REORDERED = {"reassoc", "contract"}
_MAX_EXPONENT = 100.0
_MAX_TRIALS = 40


class Rows(NamedTuple):
    """A dense or CSR matrix, and a last column that holds `constant` in every row."""

    dense: Array  # (0, width) if sparse
    starts: Array  # empty if dense
    columns: Array
    entries: Floats
    constant: float


class Loss(NamedTuple):
    kind: int
    epsilon: float
    targets: Floats
    lower: Floats
    upper: Floats
    stiffness: Floats  # for the logistic and exponential losses, the row's cost
    anchors: Floats


@subroutine(fastmath=_REORDERED)
def row_dot(rows: Rows, row: int, vector: Floats) -> float:
    total: float = rows.constant * vector[-1]
    if len(rows.starts):
        total += sparse_dot(
            refer(vector), refer(rows.columns), refer(rows.entries), rows.starts[row], rows.starts[row + 1]
        )
    else:
        for column in range(rows.dense.shape[1]):
            total += rows.dense[np.uint64(row), column] * vector[column]
    return total


@subroutine(fastmath=_REORDERED)
def _add(rows: Rows, row: int, factor: float, vector: Floats) -> None:
    vector[-1] += factor * rows.constant
    if len(rows.starts):
        columns, entries = rows.columns[rows.starts[row] : rows.starts[row + 1]], rows.entries[rows.starts[row] :]
        for entry in range(len(columns)):
            vector[np.uint32(columns[entry])] += factor * entries[entry]
    else:
        for column in range(rows.dense.shape[1]):
            vector[column] += factor * rows.dense[np.uint64(row), column]


@kernel()
def project(rows: Rows, start: int, stop: int, vector: Floats, scores: Floats) -> None:
    for row in range(start, stop):
        scores[row] = row_dot(rows, row, vector)


@kernel()
def combine(rows: Rows, start: int, stop: int, factors: Floats, vector: Floats, total: Floats) -> None:
    """total += X'(factors), or X'(factors * Xv) if a vector is given."""
    for row in range(start, stop):
        if factors[row]:
            _add(rows, row, factors[row] * (row_dot(rows, row, vector) if len(vector) else 1.0), total)


@kernel()
def sum_squares(rows: Rows, factors: Floats, by_row: Floats, by_column: Floats) -> None:
    """Each row's squared norm, and each column's with the rows weighted by `factors`. Rows of factor 0 are skipped."""
    for row in range(len(factors)):
        if factors[row]:
            total = rows.constant**2
            by_column[-1] += factors[row] * total
            if len(rows.starts):
                for entry in range(rows.starts[row], rows.starts[row + 1]):
                    total += rows.entries[entry] ** 2
                    by_column[rows.columns[entry]] += factors[row] * rows.entries[entry] ** 2
            else:
                for column in range(rows.dense.shape[1]):
                    square = np.float64(rows.dense[row, column]) ** 2
                    total += square
                    by_column[column] += factors[row] * square
            by_row[row] = total


@kernel()
def gather_curved(rows: Rows, start: int, stop: int, curvatures: Floats, block: Floats) -> int:
    """Copy the dense rows that have curvature, times its square root, so that block'block is their Hessian."""
    count = 0
    for row in range(start, stop):
        if curvatures[row]:
            root, source, destination = np.sqrt(curvatures[row]), rows.dense[row], block[count]
            for column in range(len(source)):
                destination[column] = root * source[column]
            destination[-1] = root * rows.constant
            count += 1
    return count


@subroutine(inline=True)
def shrunk(value: float, amount: float) -> float:
    return value - min(max(value, -amount), amount)


@kernel()
def respond(loss: Loss, scores: Floats, change: Floats, step: float, pulls: Floats, curvatures: Floats) -> None:
    """Each row's pull and curvature at the score `scores + step * change`."""
    targets, stiffness = loss.targets, loss.stiffness
    if loss.kind == PIECEWISE:
        for row in range(len(scores)):
            residual = targets[row] - scores[row] - step * change[row]
            free = shrunk(loss.anchors[row] + stiffness[row] * residual, stiffness[row] * loss.epsilon)
            pulls[row] = min(max(free, loss.lower[row]), loss.upper[row])
        for row in range(len(scores)):
            inside = (pulls[row] != 0) & (loss.lower[row] < pulls[row]) & (pulls[row] < loss.upper[row])
            curvatures[row] = stiffness[row] * inside
    else:
        for row in range(len(scores)):
            margin = targets[row] * (scores[row] + step * change[row])
            small = decay(min(abs(margin), _MAX_EXPONENT))
            if loss.kind == LOGISTIC:
                large = 1 / (1 + small)
                size, curvature = large * (small if margin > 0 else 1.0), small * large * large
            else:
                size = curvature = small if margin > 0 else 1 / small
            pulls[row], curvatures[row] = stiffness[row] * targets[row] * size, stiffness[row] * curvature


@subroutine(fastmath=_REORDERED)
def _slope(weights: Floats, direction: Floats, step: float, sparsify: bool, pulls: Floats, change: Floats) -> float:
    """The objective's derivative along a direction. At a kink of the L1 norm it is that within the step."""
    slope = 0.0
    for column in range(len(weights)):
        weight = weights[column] + step * direction[column]
        if not sparsify:
            slope += weight * direction[column]
        elif weight:
            slope += direction[column] if weight > 0 else -direction[column]
        else:
            slope += -abs(direction[column]) if step else abs(direction[column])
    for row in range(len(pulls)):
        slope -= pulls[row] * change[row]
    return slope


@kernel()
def search_line(
    loss: Loss,
    sparsify: bool,
    weights: Floats,
    direction: Floats,
    scores: Floats,
    change: Floats,
    pulls: Floats,
    curvatures: Floats,
) -> float:
    """A step in [0, 1] that lowers the objective. `pulls` and `curvatures` are updated to that step.

    The objective is convex, so slopes alone decide, and they stay accurate where differences of values would not.
    """
    first_slope = _slope(weights, direction, 0.0, sparsify, pulls, change)
    if not first_slope < 0:
        return 0.0
    low, low_slope, high, high_slope = 0.0, first_slope, 1.0, 0.0
    step = 1.0
    for trial in range(_MAX_TRIALS):
        respond(loss, scores, change, step, pulls, curvatures)
        slope = _slope(weights, direction, step, sparsify, pulls, change)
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
    respond(loss, scores, change, low, pulls, curvatures)
    return low


@subroutine()
def shuffle(order: Array, random_state: Array) -> None:
    for position in range(len(order) - 1, 0, -1):
        other = random_below(random_state, position + 1)
        order[position], order[other] = order[other], order[position]


@kernel()
def ascend_dual(
    rows: Rows,
    loss: Loss,
    norms: Floats,
    duals: Floats,
    weights: Floats,
    order: Array,
    goal: float,
    max_visits: int,
    random_state: Array,
) -> int:
    """Coordinate ascent on the dual of an L2-regularised piecewise loss (Hsieh et al., 2008), keeping w = X'duals.

    Rows held at a bound by more than the last pass's worst violation are set aside. Returns the number of rows
    visited, once no other violates the optimality conditions by more than `goal`.
    """
    active, visits, last_worst = len(order), 0, np.inf
    while visits < max_visits:
        shuffle(order[:active], random_state)
        worst, position = 0.0, 0
        visits += active
        while position < active:
            row = order[position]
            dual, softness = duals[row], 1 / loss.stiffness[row]
            gradient = loss.targets[row] - row_dot(rows, row, weights) - softness * dual
            gain = gradient + (loss.epsilon if dual < 0 else -loss.epsilon) if dual < loss.upper[row] else -np.inf
            cost = gradient + (-loss.epsilon if dual > 0 else loss.epsilon) if dual > loss.lower[row] else np.inf
            violation = max(gain, -cost)
            if violation < -last_worst:
                active -= 1
                order[position], order[active] = order[active], row
                continue
            position += 1
            if violation > 0:
                worst, curvature = max(worst, violation), max(norms[row] + softness, 1e-300)
                free = shrunk(dual * curvature + gradient, loss.epsilon) / curvature
                duals[row] = min(max(free, loss.lower[row]), loss.upper[row])
                _add(rows, row, duals[row] - dual, weights)
        if worst <= goal:
            break
        last_worst = worst
    return visits
