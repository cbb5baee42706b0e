"""The dual solver's outer loop: SMO on one working set after another, with shrinking and a cache of kernel rows.

A round picks the worst violators of the KKT conditions, optimises them together with the free variables of recent
rounds, and then *sweeps*: it updates every active variable's gradient for the few alphas that changed.

Choices between ways of working rest on estimated costs, in processor cycles, and never on the clock or the number of
threads. The same problem therefore always takes the same steps.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.svm.blocks import Scratch, fill_columns, pack_panel
from hedgerow.svm.simd import PANEL
from hedgerow.svm.smo import WorkingSet, fall_offset, optimise, rise_offset
from hedgerow.svm.workspace import (
    ALPHA,
    FALL,
    GRADIENT,
    LOWER,
    N_FIELDS,
    ORIGIN,
    RISE,
    SAVED_ALPHA,
    SAVED_GRADIENT,
    TARGET,
    UPPER,
    WORKING,
    Task,
    Workspace,
    pack_variables,
    slot_line,
    sweep,
)

MAX_WORKING = 512
MAX_BUCKETS = MAX_WORKING // 4  # a working set is two violators from each bucket, and as many again from the last set
_LARGE = 4096  # active variables, beyond which working sets are larger
_CHEAP_ENTRY = 3.5  # kernel values that cost less are quicker to compute again than to fetch from main memory ...
_NEARBY_VALUES = 2**21  # ... so only as many are cached as the processor's own cache holds
_DEAR_ENTRY = 8.0  # values that cost more are cached at once, and others when their variable changes a second time
_CACHED_COST = 0.3  # of using a cached value
_GATHER_COST = 5.0  # of picking one value out of a cached row
_STEP_COST = 0.6  # of one SMO step, per variable of the working set
_LOCAL_PROGRESS = 0.15  # a round ends when the gap within its working set has fallen to this share
_REVIEW_PROGRESS = 0.01  # shrunk variables are reviewed whenever the gap has fallen to this share
_LEAST_SHRINK = 0.2  # share of the active variables
_SHRINK_PATIENCE = 0.7  # shrink once the work wasted on idle variables is this share of what shrinking costs
_STEPS_PER_VARIABLE = 20  # the most in one round
_SLOW_ROUNDS = 96  # a problem that takes more gets larger working sets
_LEAST_ROUNDS = 4  # that a problem gets even after the time limit

FINISHED, PAUSED, LARGE_SWEEP = range(3)


class Round(NamedTuple):
    """Memory for choosing and optimising a working set."""

    working: WorkingSet
    members: Array  # (3, MAX_WORKING): variables of this working set, of the last, and this one's points
    extremes: Array  # (2, MAX_BUCKETS): each bucket's greatest gain and least cost
    holders: Array  # (2, MAX_BUCKETS): the variables that have them
    panel: Array


@subroutine()
def _reset_cache(space: Workspace, entry_cost: float) -> None:
    state = space.state[0]
    n_panels = -(-state.active // PANEL)
    n_lines = len(space.cache) if entry_cost >= _CHEAP_ENTRY else min(len(space.cache), _NEARBY_VALUES // PANEL)
    state.capacity = min(n_panels, n_lines // (n_panels * PANEL)) * PANEL
    if entry_cost < _CHEAP_ENTRY and state.capacity < state.active // 4:
        state.capacity = 0  # rows would be evicted before they were used again
    state.n_stored = state.hand = 0
    state.wasted = 0
    for v in range(state.size):
        space.slot[v] = -1


@subroutine(inline=True)
def _set_alpha(variables: Array, v: int, alpha: float, epsilon: float) -> None:
    variables[ALPHA, v] = alpha
    variables[RISE, v] = rise_offset(alpha, variables[UPPER, v], epsilon)
    variables[FALL, v] = fall_offset(alpha, variables[LOWER, v], epsilon)


@subroutine()
def _pose(task: Task, space: Workspace, number: int) -> None:
    """Load a problem. No variable is active, so the review that follows computes the whole gradient."""
    state, problem, variables = space.state[0], task.problems[number], space.variables
    n_first = problem.stop - problem.start
    state.size = n_first + problem.other_stop - problem.other_start
    state.active = state.n_working = state.rounds = 0
    state.variance = state.first_gap = 0
    for v in range(state.size):
        positive = v < n_first
        point = problem.start + v if positive else problem.other_start + v - n_first
        space.point[v] = point
        variables[UPPER, v] = task.bounds[point] if positive else 0
        variables[LOWER, v] = 0 if positive and n_first < state.size else -task.bounds[point]
        variables[TARGET, v] = variables[SAVED_GRADIENT, v] = task.targets[point] * (1 if positive else -1)
        variables[SAVED_ALPHA, v] = variables[WORKING, v] = 0
        variables[ORIGIN, v] = problem.first_alpha + v
        _set_alpha(variables, v, task.alphas[problem.first_alpha + v], task.settings[0].epsilon)
        state.variance += task.roughness[point] * variables[ALPHA, v] ** 2


@subroutine()
def _review(task: Task, space: Workspace) -> None:
    """Make every variable active again, and plan the sweep that brings the shrunk ones' gradient up to date."""
    state, variables = space.state[0], space.variables
    state.first_panel, state.stop_panel = state.active // PANEL, -(-state.size // PANEL)
    pack_variables(task.points, space, state.active, state.size)
    for v in range(state.first_panel * PANEL, state.size):
        variables[GRADIENT, v] = variables[SAVED_GRADIENT, v]
    for v in range(state.size):
        if variables[ALPHA, v] != variables[SAVED_ALPHA, v]:
            space.sources[0, state.n_fresh], space.sources[1, state.n_fresh] = space.point[v], -1
            space.weights[0, state.n_fresh] = variables[SAVED_ALPHA, v] - variables[ALPHA, v]
            state.n_fresh += 1
    state.active = state.size
    _reset_cache(space, task.settings[0].entry_cost)


@subroutine()
def _find_extremes(variables: Array, active: int, n_buckets: int, room: Round) -> tuple[float, float]:
    """The greatest gain and the least cost. Each is also found within every bucket of variables, v mod `n_buckets`.

    The buckets' winners stand in for the worst violators overall, and are found without sorting or branching.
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
def _is_idle(variables: Array, v: int, top: float, bottom: float) -> bool:
    """Whether no partner would make moving this variable pay."""
    gradient = variables[GRADIENT, v]
    return (gradient + variables[RISE, v] < bottom) & (gradient + variables[FALL, v] > top)  # type: ignore[no-any-return]


@subroutine()
def _shrink(task: Task, space: Workspace, room: Round, top: float, bottom: float) -> bool:
    """Set the idle variables aside if that is likely to pay, and say whether it was done."""
    state, variables, entry_cost = space.state[0], space.variables, task.settings[0].entry_cost
    n_idle = n_changed = 0
    for v in range(state.active):
        n_idle += _is_idle(variables, v, top, bottom)
        n_changed += variables[ALPHA, v] != variables[SAVED_ALPHA, v]
    state.wasted += n_idle * (state.sweep_cost / state.active + 4)
    # Shrinking costs a review later, the cached rows of the variables that stay, and packing those.
    n_staying = state.active - n_idle
    price = entry_cost * (n_changed * n_idle + (min(state.n_stored, n_staying) + 32) * n_staying)
    if n_idle < _LEAST_SHRINK * state.active or state.active <= 2 * PANEL or state.wasted < _SHRINK_PATIENCE * price:
        return False

    if state.active == state.size:
        state.review_gap = _REVIEW_PROGRESS * (top - bottom)
        for v in range(state.size):
            variables[SAVED_ALPHA, v], variables[SAVED_GRADIENT, v] = variables[ALPHA, v], variables[GRADIENT, v]
    last = state.active
    state.active, state.n_working = n_staying, 0
    for v in range(n_staying):
        if _is_idle(variables, v, top, bottom):
            last -= 1
            while _is_idle(variables, last, top, bottom):
                last -= 1
            space.point[v], space.point[last] = space.point[last], space.point[v]
            for field in range(N_FIELDS):
                variables[field, v], variables[field, last] = variables[field, last], variables[field, v]
        if variables[WORKING, v]:
            room.members[0, state.n_working] = v
            state.n_working += 1
    for v in range(n_staying, n_staying + n_idle):
        variables[WORKING, v] = 0
    pack_variables(task.points, space, 0, state.active)
    _reset_cache(space, entry_cost)
    return True


@subroutine()
def _choose(space: Workspace, room: Round, n_buckets: int, top: float, bottom: float) -> None:
    """The next working set: the buckets' violators, then those of the last set that are not idle, newest first."""
    state, variables = space.state[0], space.variables
    members, previous, is_member = room.members[0], room.members[1], variables[WORKING]
    n_previous, size, limit = state.n_working, 0, 4 * n_buckets
    for position in range(n_previous):
        previous[position] = members[position]
        is_member[members[position]] = 0
    everyone = state.active <= limit
    for candidate in range(state.active if everyone else 2 * n_buckets + n_previous):
        if everyone:
            v, wanted = candidate, True
        elif candidate < 2 * n_buckets:
            side, bucket = candidate & 1, candidate >> 1
            v, extreme = room.holders[side, bucket], room.extremes[side, bucket]
            wanted = extreme < top if side else extreme > bottom
        else:
            v = previous[candidate - 2 * n_buckets]
            wanted = not _is_idle(variables, v, top, bottom)
        if wanted and size < limit and not is_member[v]:
            members[size], is_member[v] = v, 1
            size += 1
    state.n_working = size


@subroutine()
def _fill_kernel(task: Task, space: Workspace, room: Round, scratch: Scratch) -> int:
    """The working set's own kernel matrix. Returns how many values had to be computed."""
    size, matrix = space.state[0].n_working, room.working.kernel
    members, known, points = room.members[0], room.members[1], room.members[2]
    n_unknown = 0
    for position in range(size):
        v = members[position]
        if space.slot[v] >= 0 and task.settings[0].entry_cost > _GATHER_COST:
            known[position - n_unknown] = v
        else:
            members[n_unknown], points[n_unknown] = v, space.point[v]
            n_unknown += 1
    for first in range(0, n_unknown, PANEL):
        lanes = points[first : min(first + PANEL, n_unknown)]
        pack_panel(task.points, lanes, room.panel)
        rows = points[:n_unknown]
        fill_columns(task.program, task.points, rows, task.points, lanes, room.panel, scratch, matrix, first)
    for position in range(n_unknown, size):
        members[position] = known[position - n_unknown]
        points[position] = space.slot[members[position]]
    for row in range(size):
        cached, lane = space.cache[members[row] - members[row] % PANEL :], members[row] % PANEL
        for column in range(max(row, n_unknown), size):
            matrix[row, column] = matrix[column, row] = cached[np.uint32(points[column]), lane]
    return n_unknown * n_unknown


@subroutine()
def _claim_slot(space: Workspace, v: int) -> int:
    """The first line of a cache slot for a variable's row, or -1. Slots are reused in turn, but no working one."""
    state = space.state[0]
    if state.n_stored < state.capacity:
        slot = state.n_stored
        state.n_stored += 1
    elif state.capacity > state.n_working:
        while space.variables[WORKING, space.owner[state.hand]]:
            state.hand = (state.hand + 1) % state.capacity
        slot = state.hand
        space.slot[space.owner[slot]] = -1
    else:
        return -1
    line = slot_line(slot, -(-state.active // PANEL))
    space.slot[v], space.owner[slot] = line, v
    return line


@subroutine()
def _improve(task: Task, space: Workspace, room: Round, middle: float, goal: float, max_steps: int) -> int:
    """Optimise the working set, and plan the sweep for what changed. Returns the number of steps."""
    state, variables, local, epsilon = space.state[0], space.variables, room.working.state, task.settings[0].epsilon
    members = room.members[0, : state.n_working]
    for position in range(len(members)):
        v = members[position]
        local[0, position], local[3, position] = variables[ALPHA, v], variables[GRADIENT, v] - middle
        local[1, position], local[2, position] = variables[LOWER, v], variables[UPPER, v]
    store_all = task.settings[0].entry_cost >= _DEAR_ENTRY
    steps = optimise(room.working, len(members), epsilon, goal, max_steps)
    state.first_panel, state.stop_panel = 0, -(-state.active // PANEL)
    for position in range(len(members)):
        v = members[position]
        old, new = variables[ALPHA, v], local[0, position]
        if new == old:
            continue
        _set_alpha(variables, v, new, epsilon)
        state.variance += task.roughness[space.point[v]] * (new - old) * (new + old)
        if space.slot[v] >= 0:
            space.sources[2, state.n_cached], space.weights[1, state.n_cached] = space.slot[v], old - new
            state.n_cached += 1
        else:
            space.sources[0, state.n_fresh], space.weights[0, state.n_fresh] = space.point[v], old - new
            space.sources[1, state.n_fresh] = _claim_slot(space, v) if store_all or (old != 0 and new != 0) else -1
            state.n_fresh += 1
    return steps


@subroutine()
def _stretch(space: Workspace, least_margin: float) -> bool:
    """For a hard margin: scale alpha to the best point on its ray, and say whether the classes may be separable.

    No margin exceeds |w| / sum|alpha|. Where there is none, single steps would let alpha grow only linearly;
    stretching makes it grow geometrically, so that this bound soon vanishes.
    """
    size, variables = space.state[0].size, space.variables
    total = squared_norm = 0.0
    for v in range(size):
        total += abs(variables[ALPHA, v])
        squared_norm += variables[ALPHA, v] * (variables[TARGET, v] - variables[GRADIENT, v])
    if total > 0 and squared_norm <= (least_margin * total) ** 2:
        return False
    if total > 1.01 * squared_norm:
        factor = total / squared_norm
        space.state[0].variance *= factor**2
        for v in range(size):
            variables[ALPHA, v] *= factor
            variables[GRADIENT, v] = variables[TARGET, v] - factor * (variables[TARGET, v] - variables[GRADIENT, v])
    return True


@subroutine()
def _conclude(task: Task, space: Workspace, number: int, top: float, bottom: float) -> None:
    """Write a problem's results. The bias is the mean over the free variables, or else the middle of its interval."""
    state, problem, variables = space.state[0], task.problems[number], space.variables
    n_free, free_total, problem.squared_norm = 0, 0.0, 0.0
    for v in range(state.size):
        alpha, gradient = variables[ALPHA, v], variables[GRADIENT, v]
        task.alphas[int(variables[ORIGIN, v])] = alpha
        problem.squared_norm += alpha * (variables[TARGET, v] - gradient)
        if alpha != 0 and variables[LOWER, v] < alpha < variables[UPPER, v]:
            n_free += 1
            free_total += gradient + variables[RISE, v]
    problem.bias = free_total / n_free if n_free else (top + bottom) / 2
    problem.gap = max(top - bottom, 0)
    state.size = 0
    state.next += 1


@subroutine()
def _run_round(task: Task, space: Workspace, room: Round, scratch: Scratch, number: int) -> None:
    """One step of the outer loop. It leaves at most one sweep pending."""
    state, problem, settings = space.state[0], task.problems[number], task.settings[0]
    hard_margin = settings.least_margin >= 0
    problem.inseparable = hard_margin and not _stretch(space, settings.least_margin)
    n_buckets = MAX_BUCKETS >> (0 if state.active > _LARGE else 1 if state.rounds > _SLOW_ROUNDS else 2)
    top, bottom = _find_extremes(space.variables, state.active, n_buckets, room)
    state.gap = top - bottom
    state.first_gap = max(state.first_gap, state.gap)
    state.spent += 8 * state.active

    # The true gap may exceed this one by the noise of rounding, and no gap below the noise means anything.
    problem.noise = np.sqrt(max(state.variance, 0))
    goal = max(settings.tol - problem.noise, problem.noise)
    out_of_time = state.hurry and state.rounds >= _LEAST_ROUNDS
    done = not state.gap > goal or problem.steps >= settings.max_steps or out_of_time or problem.inseparable
    if state.active < state.size and (done or state.gap < state.review_gap):
        _review(task, space)
    elif done:
        _conclude(task, space, number, top, bottom)
    elif hard_margin or not _shrink(task, space, room, top, bottom):
        _choose(space, room, n_buckets, top, bottom)
        evaluations = _fill_kernel(task, space, room, scratch)
        local_goal = 0.9 * goal if state.n_working == state.active else max(0.5 * goal, _LOCAL_PROGRESS * state.gap)
        allowed = min(settings.max_steps - problem.steps, _STEPS_PER_VARIABLE * state.n_working)
        steps = _improve(task, space, room, (top + bottom) / 2, local_goal, allowed)
        problem.steps += steps
        problem.evaluations += evaluations
        state.rounds += 1
        state.spent += evaluations * settings.entry_cost + steps * (_STEP_COST * state.n_working + 80)


@kernel()
def advance(
    task: Task, numbers: Array, space: Workspace, room: Round, scratch: Scratch, budget: float, large_sweep: float
) -> int:
    """Work on the problems `numbers` in turn, from where the last call stopped.

    Returns PAUSED after about `budget` cycles, and LARGE_SWEEP when the caller is to run the pending sweep because
    it costs more than `large_sweep`.
    """
    state, entry_cost = space.state[0], task.settings[0].entry_cost
    deadline = state.spent + budget
    while state.next < len(numbers):
        if state.spent > deadline:
            return PAUSED
        number = numbers[state.next]
        state.n_fresh = state.n_cached = state.first_panel = state.stop_panel = 0
        if state.size:
            _run_round(task, space, room, scratch, number)
        else:
            _pose(task, space, number)
            _review(task, space)
        width = (state.stop_panel - state.first_panel) * PANEL
        state.sweep_cost = width * (state.n_fresh * entry_cost + state.n_cached * _CACHED_COST)
        state.spent += state.sweep_cost
        task.problems[number].evaluations += width * state.n_fresh
        if state.sweep_cost > large_sweep:
            return LARGE_SWEEP
        sweep(task.program, task.points, space, scratch, state.first_panel, state.stop_panel)
    return FINISHED
