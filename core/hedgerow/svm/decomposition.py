"""The dual solver's outer loop: SMO on one working set after another, with shrinking and a cache of kernel rows.

A round picks the worst violators of the KKT conditions, optimises them together with the free variables of recent
rounds, and then *sweeps*: it updates every active variable's gradient for the few alphas that changed.

Choices between ways of working rest on estimated costs, in processor cycles, and never on the clock or the number of
threads. The same problem therefore always takes the same steps.
"""

import numpy as np

from hedgerow.arrays import Array
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.svm.blocks import Scratch
from hedgerow.svm.shrinking import review, shrink
from hedgerow.svm.simd import PANEL
from hedgerow.svm.working_set import MAX_BUCKETS, Round, choose, fill_kernel, find_extremes, improve
from hedgerow.svm.workspace import (
    ALPHA,
    GRADIENT,
    LOWER,
    ORIGIN,
    RISE,
    SAVED_ALPHA,
    SAVED_GRADIENT,
    TARGET,
    UPPER,
    WORKING,
    Task,
    Workspace,
    set_alpha,
    sweep,
)

_LARGE = 4096  # active variables, beyond which working sets are larger
_CACHED_COST = 0.3  # of using a cached value
_STEP_COST = 0.6  # of one SMO step, per variable of the working set
_LOCAL_PROGRESS = 0.15  # a round ends when the gap within its working set has fallen to this share
_STEPS_PER_VARIABLE = 20  # the most in one round
_SLOW_ROUNDS = 96  # a problem that takes more gets larger working sets
_LEAST_ROUNDS = 4  # that a problem gets even after the time limit

FINISHED, PAUSED, LARGE_SWEEP = range(3)


@subroutine()
def _pose(task: Task, space: Workspace, number: int) -> None:
    """Load a problem. No variable is active, so the review that follows computes the whole gradient."""
    state, problem, variables = space.state[0], task.problems[number], space.variables
    n_first = problem.stop - problem.start
    state.size = n_first + problem.other_stop - problem.other_start
    state.active = state.n_working = state.rounds = 0
    state.variance = state.first_gap = 0
    for variable in range(state.size):
        positive = variable < n_first
        point = problem.start + variable if positive else problem.other_start + variable - n_first
        space.point[variable] = point
        variables[UPPER, variable] = task.bounds[point] if positive else 0
        variables[LOWER, variable] = 0 if positive and n_first < state.size else -task.bounds[point]
        target = task.targets[point] * (1 if positive else -1)
        variables[TARGET, variable] = variables[SAVED_GRADIENT, variable] = target
        variables[SAVED_ALPHA, variable] = variables[WORKING, variable] = 0
        variables[ORIGIN, variable] = problem.first_alpha + variable
        set_alpha(variables, variable, task.alphas[problem.first_alpha + variable], task.settings[0].epsilon)
        state.variance += task.roughness[point] * variables[ALPHA, variable] ** 2


@subroutine()
def _stretch(space: Workspace, least_margin: float) -> bool:
    """For a hard margin: scale alpha to the best point on its ray, and say whether the classes may be separable.

    No margin exceeds |w| / sum|alpha|. Where there is none, single steps would let alpha grow only linearly;
    stretching makes it grow geometrically, so that this bound soon vanishes.
    """
    size, variables = space.state[0].size, space.variables
    total = squared_norm = 0.0
    for variable in range(size):
        total += abs(variables[ALPHA, variable])
        squared_norm += variables[ALPHA, variable] * (variables[TARGET, variable] - variables[GRADIENT, variable])
    if total > 0 and squared_norm <= (least_margin * total) ** 2:
        return False
    if total > 1.01 * squared_norm:
        factor = total / squared_norm
        space.state[0].variance *= factor**2
        for variable in range(size):
            variables[ALPHA, variable] *= factor
            target = variables[TARGET, variable]
            variables[GRADIENT, variable] = target - factor * (target - variables[GRADIENT, variable])
    return True


@subroutine()
def _conclude(task: Task, space: Workspace, number: int, top: float, bottom: float) -> None:
    """Write a problem's results. The bias is the mean over the free variables, or else the middle of its interval."""
    state, problem, variables = space.state[0], task.problems[number], space.variables
    n_free, free_total, problem.squared_norm = 0, 0.0, 0.0
    for variable in range(state.size):
        alpha, gradient = variables[ALPHA, variable], variables[GRADIENT, variable]
        task.alphas[int(variables[ORIGIN, variable])] = alpha
        problem.squared_norm += alpha * (variables[TARGET, variable] - gradient)
        if alpha != 0 and variables[LOWER, variable] < alpha < variables[UPPER, variable]:
            n_free += 1
            free_total += gradient + variables[RISE, variable]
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
    top, bottom = find_extremes(space.variables, state.active, n_buckets, room)
    state.gap = top - bottom
    state.first_gap = max(state.first_gap, state.gap)
    state.spent += 8 * state.active

    # The true gap may exceed this one by the noise of rounding, and no gap below the noise means anything.
    problem.noise = np.sqrt(max(state.variance, 0))
    goal = max(settings.tol - problem.noise, problem.noise)
    out_of_time = state.hurry and state.rounds >= _LEAST_ROUNDS
    done = not state.gap > goal or problem.steps >= settings.max_steps or out_of_time or problem.inseparable
    if state.active < state.size and (done or state.gap < state.review_gap):
        review(task, space)
    elif done:
        _conclude(task, space, number, top, bottom)
    elif hard_margin or not shrink(task, space, room, top, bottom):
        choose(space, room, n_buckets, top, bottom)
        evaluations = fill_kernel(task, space, room, scratch)
        local_goal = 0.9 * goal if state.n_working == state.active else max(0.5 * goal, _LOCAL_PROGRESS * state.gap)
        allowed = min(settings.max_steps - problem.steps, _STEPS_PER_VARIABLE * state.n_working)
        steps = improve(task, space, room, (top + bottom) / 2, local_goal, allowed)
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
            review(task, space)
        width = (state.stop_panel - state.first_panel) * PANEL
        state.sweep_cost = width * (state.n_fresh * entry_cost + state.n_cached * _CACHED_COST)
        state.spent += state.sweep_cost
        task.problems[number].evaluations += width * state.n_fresh
        if state.sweep_cost > large_sweep:
            return LARGE_SWEEP
        sweep(task.program, task.points, space, scratch, state.first_panel, state.stop_panel)
    return FINISHED
