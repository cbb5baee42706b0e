"""Choosing the variables that a round of the dual solver optimises, and handing them to SMO.

`top` is the greatest gain and `bottom` the least cost among the active variables, so their difference is the KKT gap.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array
from hedgerow.compiled.jit import subroutine
from hedgerow.svm.blocks import Scratch, fill_columns, pack_panel
from hedgerow.svm.row_cache import claim_slot
from hedgerow.svm.simd import PANEL
from hedgerow.svm.smo import WorkingSet, optimise
from hedgerow.svm.workspace import (
    ALPHA,
    CACHED,
    CACHED_SLOT,
    FALL,
    FRESH,
    FRESH_POINT,
    FRESH_SLOT,
    GRADIENT,
    LOWER,
    RISE,
    UPPER,
    WORKING,
    Task,
    Workspace,
    set_alpha,
)

MAX_WORKING = 512
MAX_BUCKETS = MAX_WORKING // 4  # a working set is two violators from each bucket, and as many again from the last set
_DEAR_ENTRY = 8.0  # values that cost more are cached at once, and others when their variable changes a second time
_GATHER_COST = 5.0  # of picking one value out of a cached row

# The rows of `Round.members`: the working set's variables, room to reorder them, and each one's point or cache slot.
MEMBERS, SPARE, SOURCES = range(3)


class Round(NamedTuple):
    """Memory for choosing and optimising a working set."""

    working: WorkingSet
    members: Array  # (3, MAX_WORKING): the rows MEMBERS, SPARE and SOURCES
    extremes: Array  # (2, MAX_BUCKETS): each bucket's greatest gain and least cost
    holders: Array  # (2, MAX_BUCKETS): the variables that have them
    panel: Array


@subroutine()
def find_extremes(variables: Array, active: int, n_buckets: int, room: Round) -> tuple[float, float]:
    """The greatest gain and the least cost. Each is also found within every bucket of variables.

    A variable's bucket is its number modulo `n_buckets`. The buckets' winners stand in for the worst violators
    overall, and are found without sorting or branching.
    """
    gains, costs, gainers, cheapest = room.extremes[0], room.extremes[1], room.holders[0], room.holders[1]
    for bucket in range(n_buckets):
        gains[bucket], costs[bucket] = -np.inf, np.inf
    for first in range(0, active, n_buckets):
        gradient, rise, fall = variables[GRADIENT, first:], variables[RISE, first:], variables[FALL, first:]
        count = min(n_buckets, active - first)
        for bucket in range(count):
            gain = gradient[bucket] + rise[bucket]
            if gain > gains[bucket]:
                gains[bucket], gainers[bucket] = gain, first + bucket
        for bucket in range(count):
            cost = gradient[bucket] + fall[bucket]
            if cost < costs[bucket]:
                costs[bucket], cheapest[bucket] = cost, first + bucket
    top, bottom = -np.inf, np.inf
    for bucket in range(n_buckets):
        top, bottom = max(top, gains[bucket]), min(bottom, costs[bucket])
    return top, bottom


@subroutine(inline=True)
def is_idle(variables: Array, variable: int, top: float, bottom: float) -> bool:
    """Whether no partner would make moving this variable pay."""
    gradient = variables[GRADIENT, variable]
    idle: bool = (gradient + variables[RISE, variable] < bottom) & (gradient + variables[FALL, variable] > top)
    return idle


@subroutine()
def choose(space: Workspace, room: Round, n_buckets: int, top: float, bottom: float) -> None:
    """The next working set: the buckets' violators, then those of the last set that are not idle, newest first."""
    state, variables = space.state[0], space.variables
    members, previous, is_member = room.members[MEMBERS], room.members[SPARE], variables[WORKING]
    n_previous, size, limit = state.n_working, 0, 4 * n_buckets
    for position in range(n_previous):
        previous[position] = members[position]
        is_member[members[position]] = 0
    everyone = state.active <= limit
    for candidate in range(state.active if everyone else 2 * n_buckets + n_previous):
        if everyone:
            variable, wanted = candidate, True
        elif candidate < 2 * n_buckets:
            side, bucket = candidate & 1, candidate >> 1
            variable, extreme = room.holders[side, bucket], room.extremes[side, bucket]
            wanted = extreme < top if side else extreme > bottom
        else:
            variable = previous[candidate - 2 * n_buckets]
            wanted = not is_idle(variables, variable, top, bottom)
        if wanted and size < limit and not is_member[variable]:
            members[size], is_member[variable] = variable, 1
            size += 1
    state.n_working = size


@subroutine()
def fill_kernel(task: Task, space: Workspace, room: Round, scratch: Scratch) -> int:
    """The working set's own kernel matrix. Returns how many values had to be computed.

    The members are reordered: first those whose values among themselves are computed, then those whose cached rows
    supply the rest.
    """
    size, matrix = space.state[0].n_working, room.working.kernel
    members, known, sources = room.members[MEMBERS], room.members[SPARE], room.members[SOURCES]
    n_unknown = 0
    for position in range(size):
        variable = members[position]
        if space.slot[variable] >= 0 and task.settings[0].entry_cost > _GATHER_COST:
            known[position - n_unknown] = variable
        else:
            members[n_unknown], sources[n_unknown] = variable, space.point[variable]
            n_unknown += 1
    for first in range(0, n_unknown, PANEL):
        lanes = sources[first : min(first + PANEL, n_unknown)]
        pack_panel(task.points, lanes, room.panel)
        rows = sources[:n_unknown]
        fill_columns(task.program, task.points, rows, task.points, lanes, room.panel, scratch, matrix, first)
    for position in range(n_unknown, size):
        members[position] = known[position - n_unknown]
        sources[position] = space.slot[members[position]]
    for row in range(size):
        cached, lane = space.cache[members[row] - members[row] % PANEL :], members[row] % PANEL
        for column in range(max(row, n_unknown), size):
            matrix[row, column] = matrix[column, row] = cached[np.uint32(sources[column]), lane]
    return n_unknown * n_unknown


@subroutine()
def improve(task: Task, space: Workspace, room: Round, middle: float, goal: float, max_steps: int) -> int:
    """Optimise the working set, and plan the sweep for what changed. Returns the number of steps."""
    state, variables, local, epsilon = space.state[0], space.variables, room.working.state, task.settings[0].epsilon
    alpha, lower, upper, gradient = local[0], local[1], local[2], local[3]
    members = room.members[MEMBERS, : state.n_working]
    for position in range(len(members)):
        variable = members[position]
        alpha[position], gradient[position] = variables[ALPHA, variable], variables[GRADIENT, variable] - middle
        lower[position], upper[position] = variables[LOWER, variable], variables[UPPER, variable]
    store_all = task.settings[0].entry_cost >= _DEAR_ENTRY
    steps = optimise(room.working, len(members), epsilon, goal, max_steps)
    state.first_panel, state.stop_panel = 0, -(-state.active // PANEL)
    for position in range(len(members)):
        variable = members[position]
        old, new = variables[ALPHA, variable], alpha[position]
        if new == old:
            continue
        set_alpha(variables, variable, new, epsilon)
        state.variance += task.roughness[space.point[variable]] * (new - old) * (new + old)
        if space.slot[variable] >= 0:
            space.sources[CACHED_SLOT, state.n_cached], space.weights[CACHED, state.n_cached] = (
                space.slot[variable],
                old - new,
            )
            state.n_cached += 1
        else:
            space.sources[FRESH_POINT, state.n_fresh], space.weights[FRESH, state.n_fresh] = (
                space.point[variable],
                old - new,
            )
            worth_storing = store_all or (old != 0 and new != 0)
            space.sources[FRESH_SLOT, state.n_fresh] = claim_slot(space, variable) if worth_storing else -1
            state.n_fresh += 1
    return steps
