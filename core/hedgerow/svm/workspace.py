"""What the dual solver is given, and the memory in which one thread solves one problem after another."""

from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.svm.blocks import Points, Scratch, evaluate_block, pack_panel
from hedgerow.svm.simd import PANEL, add_rows
from hedgerow.svm.smo import fall_offset, rise_offset

# A problem's rows are two runs of points. The second is the negative class, and is empty for regression.
PROBLEM = np.dtype(
    [(name, "i8") for name in ("start", "stop", "other_start", "other_stop", "first_alpha", "steps", "inseparable")]
    + [(name, "f8") for name in ("bias", "gap", "noise", "squared_norm", "evaluations")]
)

SETTINGS = np.dtype([(name, "f8") for name in ("epsilon", "tol", "least_margin", "entry_cost")] + [("max_steps", "i8")])

# The rows of `Workspace.variables`. Shrinking reorders the columns, so that the active variables come first.
# RISE and FALL are the offsets of `smo`. The SAVED rows date from when every variable was last active, ORIGIN is a
# variable's position in `Task.alphas`, and WORKING is 1 for the members of the working set.
ALPHA, GRADIENT, RISE, FALL, LOWER, UPPER, TARGET, SAVED_ALPHA, SAVED_GRADIENT, ORIGIN, WORKING = range(11)
N_FIELDS = WORKING + 1

# A pending sweep adds one kernel row for each alpha that changed. A row is fresh, and has to be computed, or cached.
FRESH_POINT, FRESH_SLOT, CACHED_SLOT = range(3)  # the rows of `Workspace.sources`
FRESH, CACHED = range(2)  # the rows of `Workspace.weights`

STATE = np.dtype(
    [(name, "i8") for name in ("next", "size", "active", "n_working", "rounds", "hurry")]
    + [(name, "i8") for name in ("capacity", "n_stored", "hand")]  # of the cache
    + [(name, "i8") for name in ("n_fresh", "n_cached", "first_panel", "stop_panel")]  # of the pending sweep
    + [(name, "f8") for name in ("gap", "first_gap", "review_gap", "variance", "wasted", "sweep_cost", "spent")]
)


class Task(NamedTuple):
    """Problems over one set of points. The solver writes `problems` and `alphas`, and starts from the latter."""

    program: Array
    points: Points
    targets: Array  # per point; the second run's are negated
    bounds: Array  # per point: the most that |alpha| can be
    roughness: Array  # per point: the variance that rounding adds to the gap, per unit of alpha squared
    settings: Array  # one SETTINGS record
    problems: Array
    alphas: Array  # the problems' variables, end to end


class Workspace(NamedTuple):
    state: Array  # one STATE record
    variables: Array  # (N_FIELDS, padded size)
    point: Array  # of each variable
    panels: Array  # the variables' points, packed
    cache: Array  # (n, 64): laid out by `row_cache`
    slot: Array  # the first line of each variable's cached row, or -1
    owner: Array  # the variable whose row each slot holds
    sources: Array  # (3, size): of the pending sweep. A fresh row that is not to be stored has the slot -1
    weights: Array  # (2, size): minus the change of alpha, for each row of the pending sweep
    lanes: Array  # 0 to 63


@subroutine(inline=True)
def set_alpha(variables: Array, variable: int, alpha: float, epsilon: float) -> None:
    variables[ALPHA, variable] = alpha
    variables[RISE, variable] = rise_offset(alpha, variables[UPPER, variable], epsilon)
    variables[FALL, variable] = fall_offset(alpha, variables[LOWER, variable], epsilon)


@subroutine()
def pack_variables(points: Points, space: Workspace, start: int, stop: int) -> None:
    size = space.state[0].size
    for first in range(start - start % PANEL, stop, PANEL):
        pack_panel(points, space.point[first : min(first + PANEL, size)], space.panels[first // PANEL])


@kernel()
def sweep(program: Array, points: Points, space: Workspace, scratch: Scratch, start: int, stop: int) -> None:
    """Apply the pending changes of alpha to the gradient of some panels. Threads may sweep different panels at once.

    Sums are float64 whatever the kernel's precision, so the gradient never drifts from t - Ka.
    """
    state, block = space.state[0], scratch.stack[0]
    for panel in range(start, stop):
        first = panel * PANEL
        gradient, lanes = space.variables[GRADIENT, first:], space.point[first : min(first + PANEL, state.size)]
        cached = space.cache[first:]
        add_rows(gradient, cached, space.sources[CACHED_SLOT, : state.n_cached], space.weights[CACHED])
        for source in range(0, state.n_fresh, PANEL):
            rows = space.sources[FRESH_POINT, source : min(source + PANEL, state.n_fresh)]
            evaluate_block(program, points, rows, points, lanes, space.panels[panel], scratch)
            add_rows(gradient, block, space.lanes[: len(rows)], space.weights[FRESH, source:])
            for position in range(len(rows)):
                slot = space.sources[FRESH_SLOT, source + position]
                if slot >= 0:
                    for lane in range(PANEL):
                        cached[slot, lane] = block[position, lane]
