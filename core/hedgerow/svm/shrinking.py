"""Setting idle variables aside, so that sweeps pass over fewer, and bringing them back.

The gradient of a shrunk variable goes stale. A review restores it as saved gradient - K (alpha - saved alpha).
"""

from hedgerow.compiled.jit import subroutine
from hedgerow.svm.row_cache import reset_cache
from hedgerow.svm.simd import PANEL
from hedgerow.svm.working_set import MEMBERS, Round, is_idle
from hedgerow.svm.workspace import (
    ALPHA,
    FRESH,
    FRESH_POINT,
    FRESH_SLOT,
    GRADIENT,
    N_FIELDS,
    SAVED_ALPHA,
    SAVED_GRADIENT,
    WORKING,
    Task,
    Workspace,
    pack_variables,
)

_REVIEW_PROGRESS = 0.01  # shrunk variables are reviewed whenever the gap has fallen to this share
_LEAST_SHRINK = 0.2  # share of the active variables
_SHRINK_PATIENCE = 0.7  # shrink once the work wasted on idle variables is this share of what shrinking costs


@subroutine()
def shrink(task: Task, space: Workspace, room: Round, top: float, bottom: float) -> bool:
    """Set the idle variables aside if that is likely to pay, and say whether it was done."""
    state, variables, entry_cost = space.state[0], space.variables, task.settings[0].entry_cost
    n_idle = n_changed = 0
    for variable in range(state.active):
        n_idle += is_idle(variables, variable, top, bottom)
        n_changed += variables[ALPHA, variable] != variables[SAVED_ALPHA, variable]
    state.wasted += n_idle * (state.sweep_cost / state.active + 4)
    # Shrinking costs a review later, the cached rows of the variables that stay, and packing those.
    n_staying = state.active - n_idle
    price = entry_cost * (n_changed * n_idle + (min(state.n_stored, n_staying) + 32) * n_staying)
    if n_idle < _LEAST_SHRINK * state.active or state.active <= 2 * PANEL or state.wasted < _SHRINK_PATIENCE * price:
        return False

    if state.active == state.size:
        state.review_gap = _REVIEW_PROGRESS * (top - bottom)
        for variable in range(state.size):
            variables[SAVED_ALPHA, variable] = variables[ALPHA, variable]
            variables[SAVED_GRADIENT, variable] = variables[GRADIENT, variable]
    # Each idle variable among the first `n_staying` trades places with the last one that is not idle.
    last = state.active
    state.active, state.n_working = n_staying, 0
    for variable in range(n_staying):
        if is_idle(variables, variable, top, bottom):
            last -= 1
            while is_idle(variables, last, top, bottom):
                last -= 1
            space.point[variable], space.point[last] = space.point[last], space.point[variable]
            for field in range(N_FIELDS):
                variables[field, variable], variables[field, last] = variables[field, last], variables[field, variable]
        if variables[WORKING, variable]:
            room.members[MEMBERS, state.n_working] = variable
            state.n_working += 1
    for variable in range(n_staying, n_staying + n_idle):
        variables[WORKING, variable] = 0
    pack_variables(task.points, space, 0, state.active)
    reset_cache(space, entry_cost)
    return True


@subroutine()
def review(task: Task, space: Workspace) -> None:
    """Make every variable active again, and plan the sweep that brings the shrunk ones' gradient up to date."""
    state, variables = space.state[0], space.variables
    state.first_panel, state.stop_panel = state.active // PANEL, -(-state.size // PANEL)
    pack_variables(task.points, space, state.active, state.size)
    for variable in range(state.first_panel * PANEL, state.size):
        variables[GRADIENT, variable] = variables[SAVED_GRADIENT, variable]
    for variable in range(state.size):
        if variables[ALPHA, variable] != variables[SAVED_ALPHA, variable]:
            space.sources[FRESH_POINT, state.n_fresh], space.sources[FRESH_SLOT, state.n_fresh] = (
                space.point[variable],
                -1,
            )
            space.weights[FRESH, state.n_fresh] = variables[SAVED_ALPHA, variable] - variables[ALPHA, variable]
            state.n_fresh += 1
    state.active = state.size
    reset_cache(space, task.settings[0].entry_cost)
