"""The dual solver's cache of kernel rows. A slot holds one variable's values with all the active variables.

Rows are either computed as their variables change, or all at once. The whole matrix is symmetric, so that it costs only
as much as half of its rows do, and SMO can run on it in place.
"""

from hedgerow.arrays import Array
from hedgerow.compiled.jit import subroutine
from hedgerow.kernels.simd import POSITION_LIMIT
from hedgerow.svm.dual.workspace import ALPHA, LOWER, UPPER, WORKING, Workspace, row_stride

_CHEAP_ENTRY = 3.5  # kernel values that cost less are not worth writing over others, which may be as useful
_NEARBY_VARIABLES = 2560  # whose whole matrix is read from the processor's cache. A larger one pays for ...
_VARIABLES_PER_CYCLE = 1400  # ... at most so many for each cycle that a value costs to compute
# With this share of support vectors, the whole matrix is cheaper than their rows. A small one is cheaper to write.
_SUPPORT_SHARE, _SMALL_SUPPORT_SHARE, _SMALL_VARIABLES = 0.5, 0.35, 1024
_FREE_SHARE, _MOST_VARIABLES = 0.2, 6144  # for `recomputes_too_much`


@subroutine()
def reset_cache(workspace: Workspace) -> None:
    """Forget the cached rows and the packed panels, and size the slots for the variables that are now active."""
    state = workspace.state[0]
    state.capacity = min(state.active, (len(workspace.values) - workspace.cache_start) // row_stride(state.active))
    state.n_stored = state.eviction_slot = state.holds_all = 0
    state.wasted = 0
    for variable in range(state.size):
        workspace.slot[variable] = -1
    for panel in range(len(workspace.is_packed)):
        workspace.is_packed[panel] = False


@subroutine()
def may_hold_all(workspace: Workspace, entry_cost: float) -> bool:
    """Whether the whole matrix of the active variables fits, and is worth having if most of its rows are needed."""
    state = workspace.state[0]
    largest = min(state.capacity, POSITION_LIMIT, max(_NEARBY_VARIABLES, int(_VARIABLES_PER_CYCLE * entry_cost)))
    return state.active <= largest and not state.past_deadline


@subroutine()
def needs_most_rows(workspace: Workspace, support_share: float) -> bool:
    """Whether that share of support vectors among the active variables makes their whole matrix the smaller work."""
    is_small = workspace.state[0].active <= _SMALL_VARIABLES
    return support_share >= (_SMALL_SUPPORT_SHARE if is_small else _SUPPORT_SHARE)


@subroutine(inline=True)
def is_free(variables: Array, variable: int) -> bool:
    """Whether a variable is neither zero nor at a bound."""
    alpha = variables[ALPHA, variable]
    free: bool = (alpha != 0) & (variables[LOWER, variable] < alpha) & (alpha < variables[UPPER, variable])
    return free


@subroutine()
def recomputes_too_much(workspace: Workspace, entry_cost: float) -> bool:
    """Whether the whole matrix fits, and pays even beyond the size that `may_hold_all` allows.

    A variable that ends at a bound changes once or twice, but a free one in round after round. If many are free, and
    their rows too cheap to be cached at once, computing those again and again would come to several whole matrices.
    """
    state, n_free = workspace.state[0], 0
    if entry_cost >= _CHEAP_ENTRY or state.active > min(state.capacity, _MOST_VARIABLES) or state.past_deadline:
        return False
    for variable in range(state.active):
        n_free += is_free(workspace.variables, variable)
    return bool(n_free >= _FREE_SHARE * state.active)


@subroutine()
def claim_slot(workspace: Workspace, variable: int, entry_cost: float) -> int:
    """Where a variable's row may be stored, or -1. Slots are reused in turn, but no working one."""
    state = workspace.state[0]
    if state.n_stored < state.capacity:
        place = state.n_stored
        state.n_stored += 1
    elif state.capacity > state.n_working and entry_cost >= _CHEAP_ENTRY:
        while workspace.variables[WORKING, workspace.owner[state.eviction_slot]]:
            state.eviction_slot = (state.eviction_slot + 1) % state.capacity
        place = state.eviction_slot
        workspace.slot[workspace.owner[place]] = -1
    else:
        return -1
    slot: int = workspace.cache_start + place * row_stride(state.active)
    workspace.slot[variable], workspace.owner[place] = slot, variable
    return slot
