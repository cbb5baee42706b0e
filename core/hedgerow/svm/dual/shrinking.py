"""Setting shrinkable variables aside, so that gradient updates pass over fewer, and bringing them back.

The gradient of a shrunk variable goes stale. Unshrinking restores it as saved gradient - K (alpha - saved alpha).
"""

from hedgerow.compiled.jit import subroutine
from hedgerow.kernels.simd import PANEL
from hedgerow.svm.dual.row_cache import may_hold_all, needs_most_rows, reset_cache
from hedgerow.svm.dual.working_set import is_shrinkable
from hedgerow.svm.dual.workspace import (
    ALPHA,
    GRADIENT,
    N_FIELDS,
    NEWEST_FIRST,
    SAVED_ALPHA,
    SAVED_GRADIENT,
    UNCACHED,
    UNCACHED_POINTS,
    WORKING,
    ProblemBatch,
    Workspace,
    plan_update,
)

_UNSHRINK_PROGRESS = 0.01  # shrunk variables are brought back whenever the gap has fallen to this share
_LEAST_SHRINK = 0.2  # share of the active variables
_SHRINK_BREAK_EVEN = 0.7  # shrink once the work wasted on shrinkable variables is this share of what shrinking costs


@subroutine()
def shrink(batch: ProblemBatch, workspace: Workspace, max_gain: float, min_cost: float) -> bool:
    """Set the shrinkable variables aside if that is likely to pay, and say whether it was done.

    Shrinking is due to Joachims (1999). The variables that stay are moved to the front, so that they fill whole panels.
    """
    state, variables, entry_cost = workspace.state[0], workspace.variables, batch.settings[0].entry_cost
    n_shrinkable = n_changed = 0
    for variable in range(state.active):
        n_shrinkable += is_shrinkable(variables, variable, max_gain, min_cost)
        n_changed += variables[ALPHA, variable] != variables[SAVED_ALPHA, variable]
    state.wasted += n_shrinkable * (state.update_cost / state.active + 4)
    # Shrinking costs unshrinking later, the cached rows of the variables that stay, and packing those.
    n_staying = state.active - n_shrinkable
    shrink_cost = entry_cost * (n_changed * n_shrinkable + (min(state.n_stored, n_staying) + 32) * n_staying)
    if (
        n_shrinkable < _LEAST_SHRINK * state.active
        or state.active <= 2 * PANEL
        or state.wasted < _SHRINK_BREAK_EVEN * shrink_cost
    ):
        return False

    if state.active == state.size:
        state.unshrink_gap = _UNSHRINK_PROGRESS * (max_gain - min_cost)
        for variable in range(state.size):
            variables[SAVED_ALPHA, variable] = variables[ALPHA, variable]
            variables[SAVED_GRADIENT, variable] = variables[GRADIENT, variable]
    # Each shrinkable variable among the first `n_staying` trades places with the last one that is not shrinkable.
    last = state.active
    state.active, state.n_working, n_supporting = n_staying, 0, 0
    for variable in range(n_staying):
        if is_shrinkable(variables, variable, max_gain, min_cost):
            last -= 1
            while is_shrinkable(variables, last, max_gain, min_cost):
                last -= 1
            workspace.point[variable], workspace.point[last] = workspace.point[last], workspace.point[variable]
            for field in range(N_FIELDS):
                variables[field, variable], variables[field, last] = variables[field, last], variables[field, variable]
        n_supporting += variables[ALPHA, variable] != 0
        if variables[WORKING, variable]:
            workspace.lists[NEWEST_FIRST, state.n_working] = variable
            state.n_working += 1
    for variable in range(n_staying, n_staying + n_shrinkable):
        variables[WORKING, variable] = 0
    reset_cache(workspace)
    state.holds_all = needs_most_rows(workspace, n_supporting / n_staying) and may_hold_all(workspace, entry_cost)
    return True


@subroutine()
def unshrink(batch: ProblemBatch, workspace: Workspace) -> int:
    """Make every variable active again, and plan the update that restores the gradient of the shrunk ones.

    Returns how many kernel values that takes.
    """
    state, variables = workspace.state[0], workspace.variables
    first_panel = state.active // PANEL
    for variable in range(first_panel * PANEL, state.size):
        variables[GRADIENT, variable] = variables[SAVED_GRADIENT, variable]
    state.active, state.n_uncached, state.n_cached = state.size, 0, 0
    for variable in range(state.size):
        if variables[ALPHA, variable] != variables[SAVED_ALPHA, variable]:
            workspace.lists[UNCACHED_POINTS, state.n_uncached] = workspace.point[variable]
            workspace.update_slots[UNCACHED, state.n_uncached] = -1
            workspace.weights[UNCACHED, state.n_uncached] = (
                variables[SAVED_ALPHA, variable] - variables[ALPHA, variable]
            )
            state.n_uncached += 1
    reset_cache(workspace)
    return plan_update(state, first_panel, batch.settings[0].entry_cost)
