"""What the dual solver is given, and the memory in which it solves one problem after another."""

from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array, Record
from hedgerow.compiled.jit import subroutine
from hedgerow.kernels.points import Points
from hedgerow.kernels.simd import PANEL
from hedgerow.svm.dual.smo import fall_offset, rise_offset

SETTINGS = np.dtype([(name, "f8") for name in ("epsilon", "tol", "least_margin", "entry_cost")] + [("max_steps", "i8")])

# The rows of `Workspace.variables`. Shrinking reorders the columns, so that the active variables come first.
ALPHA, GRADIENT, RISE_OFFSET, FALL_OFFSET, LOWER, UPPER, TARGET = range(7)  # as `smo` defines them
SAVED_ALPHA, SAVED_GRADIENT = 7, 8  # from when every variable was last active
ALPHA_INDEX = 9  # the variable's position in `ProblemBatch.alphas`
WORKING = 10  # 1 for the members of the working set
TIMES_COMPUTED = 11  # of its kernel row
N_FIELDS = TIMES_COMPUTED + 1

# The rows of `Workspace.lists`. The working set is kept newest first, and also in the order of its kernel matrix.
NEWEST_FIRST, MEMBERS, MEMBER_POINTS, UNCACHED_POINTS = range(4)

# A pending gradient update adds one kernel row for each alpha that changed. A row is cached, or has to be computed.
UNCACHED, CACHED = range(2)  # the rows of `Workspace.weights` and `Workspace.update_slots`

# What is to be done before the solver's next decision. The first two fill a kernel matrix, and say what it is for.
SAMPLE_MATRIX, WORKING_MATRIX, GRADIENT_UPDATE, NOTHING = range(4)

STATE = np.dtype(
    [(name, "i8") for name in ("next", "size", "active", "rounds", "is_new", "past_deadline")]
    + [(name, "i8") for name in ("n_working", "n_gathered", "matrix_start")]  # of the working set
    + [(name, "i8") for name in ("capacity", "n_stored", "eviction_slot", "holds_all")]  # of the cache
    + [(name, "i8") for name in ("pending", "first_panel", "stop_panel", "n_uncached", "n_cached")]  # see `tasks`
    + [(name, "f8") for name in ("gap", "middle", "goal", "first_gap", "unshrink_gap", "variance")]
    + [(name, "f8") for name in ("wasted", "update_cost", "panel_cost", "spent")]
)

CACHED_COST = 0.4  # cycles to use a cached value
ROW_PADDING = 16  # so that rows are no power of two apart, and a column does not fall into one set of a cache


class ProblemBatch(NamedTuple):
    """Problems over one set of points. The solver writes `problems` and `alphas`, and starts from the latter."""

    program: Array
    points: Points
    targets: Array  # per point; the second run's are negated
    bounds: Array  # per point: the most that |alpha| can be
    rounding_variance: Array  # per point: the variance that rounding adds to the gap, per unit of alpha squared
    settings: Array  # one SETTINGS record
    problems: Array
    alphas: Array  # the problems' variables, end to end


class Workspace(NamedTuple):
    """The memory for the problem that is being solved. A variable is known by its column in `variables`."""

    state: Array  # one STATE record
    variables: Array  # (N_FIELDS, padded size)
    point: Array  # of each variable
    panels: Array  # the variables' points, packed when a gradient update first needs them
    is_packed: Array  # for each panel
    values: Array  # kernel values: the matrix of a working set, and from `cache_start` on the cached rows
    max_working: int  # the most variables of that matrix
    cache_start: int
    slot: Array  # where in `values` each variable's cached row starts, or -1
    lists: Array  # (4, padded size) int32
    owner: Array  # the variable whose row each place in the cache holds
    update_slots: Array  # (2, padded size): of the pending update's rows. One that is not to be stored has -1
    weights: Array  # (2, padded size): minus the change of alpha, for each of those rows


@subroutine(inline=True)
def row_stride(n_variables: int) -> int:
    """How far apart the rows of a kernel matrix of so many variables lie."""
    return -(-n_variables // PANEL) * PANEL + ROW_PADDING


@subroutine(inline=True)
def set_pending(state: Record, kind: int, first_panel: int, n_variables: int, panel_cost: float) -> None:
    """Plan work on the panels of variables from `first_panel` on, which `tasks` then does."""
    state.pending, state.panel_cost = kind, panel_cost
    state.first_panel, state.stop_panel = first_panel, -(-n_variables // PANEL)


@subroutine(inline=True)
def set_alpha(variables: Array, variable: int, alpha: float, epsilon: float) -> None:
    """Set a variable, with the offsets that tell `smo` whether and at what price it can rise and fall."""
    variables[ALPHA, variable] = alpha
    variables[RISE_OFFSET, variable] = rise_offset(alpha, variables[UPPER, variable], epsilon)
    variables[FALL_OFFSET, variable] = fall_offset(alpha, variables[LOWER, variable], epsilon)


@subroutine()
def plan_update(state: Record, first_panel: int, entry_cost: float) -> int:
    """Plan the gradient update of the active variables from a panel on. Returns how many values it will compute."""
    set_pending(state, GRADIENT_UPDATE, first_panel, state.active, 0.0)
    state.panel_cost = PANEL * (state.n_uncached * entry_cost + state.n_cached * CACHED_COST)
    state.update_cost = (state.stop_panel - first_panel) * state.panel_cost
    n_values: int = (state.stop_panel - first_panel) * PANEL * state.n_uncached
    return n_values
