"""Sequential minimal optimisation of a few hundred variables whose kernel matrix is at hand.

The problem, for classification and regression alike, is

    maximise  t'a - epsilon |a|_1 - a'Ka / 2   subject to   lower <= a <= upper,  sum(a) = 0.

With g = t - Ka, raising a variable gains g + `rise_offset` per unit and lowering it costs g + `fall_offset`.
The KKT gap is the greatest gain less the least cost; at the optimum it is not positive. Each step raises the
variable of greatest gain, and lowers the partner that improves the objective most (Fan, Chen and Lin, 2005).
"""

from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array
from hedgerow.compiled.jit import subroutine
from hedgerow.svm.simd import PANEL, POSITION_LIMIT, ranked

_FLAT = 1e-12  # curvature below this share of the kernel's diagonal counts as this share
_LEAST_CURVATURE = 1e-30


class WorkingSet(NamedTuple):
    """The variables being optimised. The first four arrays have the kernel's precision, and the rest are float64."""

    kernel: Array  # (capacity, capacity)
    diagonal: Array
    rates: Array  # (3, capacity): gain and cost at the starting gradient, and the gradient's change since
    state: Array  # (4, capacity): alpha, lower, upper, and the starting gradient less the middle of the gap


@subroutine(inline=True)
def rise_offset(alpha: float, upper: float, epsilon: float) -> float:
    return -np.inf if alpha >= upper else epsilon if alpha < 0 else -epsilon


@subroutine(inline=True)
def fall_offset(alpha: float, lower: float, epsilon: float) -> float:
    return np.inf if alpha <= lower else -epsilon if alpha > 0 else epsilon


@subroutine(fastmath={"contract", "nsz", "nnan"})
def optimise(working: WorkingSet, size: int, epsilon: float, goal: float, max_steps: int) -> int:
    """Step until the gap among the first `size` variables is below `goal`; return the number of steps, at least 1."""
    real = working.kernel.dtype.type
    padded = -(-size // PANEL) * PANEL  # whole vectors; the spare variables can move neither way
    diagonal, gain, cost, change = working.diagonal, working.rates[0], working.rates[1], working.rates[2]
    alpha, lower, upper, gradient = working.state[0], working.state[1], working.state[2], working.state[3]
    zero = real(0)
    best = ranked(real(-np.inf), 0)
    for t in range(padded):
        inside = t < size
        gain[t] = gradient[t] + rise_offset(alpha[t], upper[t], epsilon) if inside else -np.inf
        cost[t] = gradient[t] + fall_offset(alpha[t], lower[t], epsilon) if inside else np.inf
        diagonal[t] = working.kernel[t, t] if inside else zero
        change[t] = zero
        best = max(best, ranked(gain[t], t))

    for steps in range(max_steps):
        i = best & (POSITION_LIMIT - 1)
        row_i, top, own = working.kernel[i], gain[i] + change[i], diagonal[i]
        floor = real(_FLAT * abs(own) + _LEAST_CURVATURE)
        widest = partner = ranked(zero, 0)
        for t in range(padded):
            slope = max(top - (cost[t] + change[t]), zero)
            curvature = max((own - row_i[t]) + (diagonal[t] - row_i[t]), floor)
            widest = max(widest, ranked(slope, t))
            partner = max(partner, ranked(slope * (slope / curvature), t))
        cheapest = widest & (POSITION_LIMIT - 1)
        if steps and top - (cost[cheapest] + change[cheapest]) < goal:
            return steps
        j = (partner if partner >= POSITION_LIMIT else widest) & (POSITION_LIMIT - 1)  # else every product underflowed
        row_j, slope = working.kernel[j], top - (cost[j] + change[j])
        if not slope > 0:
            return steps + 1

        # A step ends at a bound, or at zero, where |a| has its kink. Either is reached exactly.
        ceiling = 0.0 if alpha[i] < 0 else upper[i]
        bottom = 0.0 if alpha[j] > 0 else lower[j]
        shared = np.float64(row_i[j])
        step = min(slope / max((own - shared) + (diagonal[j] - shared), floor), ceiling - alpha[i], alpha[j] - bottom)
        alpha[i] = ceiling if step == ceiling - alpha[i] else alpha[i] + step
        alpha[j] = bottom if step == alpha[j] - bottom else alpha[j] - step
        for moved in (i, j):
            gain[moved] = gradient[moved] + rise_offset(alpha[moved], upper[moved], epsilon)
            cost[moved] = gradient[moved] + fall_offset(alpha[moved], lower[moved], epsilon)

        length = real(step)
        best = ranked(real(-np.inf), 0)
        for t in range(padded):
            change[t] += length * (row_j[t] - row_i[t])
            best = max(best, ranked(gain[t] + change[t], t))
    return max_steps
