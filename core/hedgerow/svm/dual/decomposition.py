"""The dual solver's outer loop: SMO on one working set after another, with shrinking and a cache of kernel rows.

A round picks the worst violators of the KKT conditions, optimises them together with the free variables of recent
rounds, and then updates every active variable's gradient for the few alphas that changed. Where most variables will be
support vectors, or many are free, the cache holds the whole matrix instead, and a round optimises all that may move.

Choices between ways of working rest on estimated costs, in processor cycles, and never on the clock or the number of
threads. The same problem therefore always takes the same steps.
"""

import numpy as np

from hedgerow.arrays import Array
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.kernels.points import new_scratch
from hedgerow.svm.dual.problems import point_of
from hedgerow.svm.dual.row_cache import is_free, may_hold_all, needs_most_rows, recomputes_too_much, reset_cache
from hedgerow.svm.dual.shrinking import shrink, unshrink
from hedgerow.svm.dual.tasks import Team, dismiss_helpers, help_leader, run_pending
from hedgerow.svm.dual.working_set import (
    MAX_BUCKETS,
    RoundBuffers,
    accept_alphas,
    find_extremes,
    optimise_members,
    plan_matrix,
    plan_sample,
    select_movable,
    select_violators,
)
from hedgerow.svm.dual.workspace import (
    ALPHA,
    ALPHA_INDEX,
    GRADIENT,
    LOWER,
    NOTHING,
    RISE_OFFSET,
    SAMPLE_MATRIX,
    SAVED_ALPHA,
    SAVED_GRADIENT,
    TARGET,
    TIMES_COMPUTED,
    UPPER,
    WORKING,
    WORKING_MATRIX,
    ProblemBatch,
    Workspace,
    plan_update,
    set_alpha,
)

_SMALL = 384  # variables, whose whole matrix costs little more than a sample's
_LARGE = 4096  # active variables, beyond which working sets are larger, and beyond twice which they are largest
_FAR_FROM_GOAL = 100  # times the goal: a smaller gap leaves too little work to pay for a whole matrix
_SLOW_ROUNDS = 32  # a problem that takes more gets larger working sets
_SAMPLE_SIZES = 128, 256  # below and from half of _LARGE
_STEP_COST = 0.6  # of one SMO step, per variable of the working set
# A round ends when the gap within its working set has fallen to a share of the whole gap: one share for a set of the
# worst violators, and one for a set of all the variables that may still move.
_VIOLATORS_PROGRESS, _MOVABLE_PROGRESS = 0.2, 0.05
_STEPS_PER_VARIABLE = 20  # the most in one round
_LEAST_ROUNDS = 4  # that a problem gets even after the time limit

LEADER, DISMISSAL = 0, -1  # what `run_decomposition` is called as, if not as a helper


@subroutine()
def _load_problem(batch: ProblemBatch, workspace: Workspace, problem_id: int) -> None:
    """Load a problem. No variable is active, so the unshrinking that follows computes the whole gradient."""
    state, problem, variables = workspace.state[0], batch.problems[problem_id], workspace.variables
    n_first = problem.stop - problem.start
    state.size = problem.size
    state.active = state.n_working = state.rounds = 0
    state.is_new = True
    state.variance = state.first_gap = 0
    for variable in range(state.size):
        positive, point = variable < n_first, point_of(problem, variable)
        workspace.point[variable] = point
        variables[UPPER, variable] = batch.bounds[point] if positive else 0
        variables[LOWER, variable] = 0 if positive and n_first < state.size else -batch.bounds[point]
        target = batch.targets[point] * (1 if positive else -1)
        variables[TARGET, variable] = variables[SAVED_GRADIENT, variable] = target
        variables[SAVED_ALPHA, variable] = variables[WORKING, variable] = variables[TIMES_COMPUTED, variable] = 0
        variables[ALPHA_INDEX, variable] = problem.first_alpha + variable
        set_alpha(variables, variable, batch.alphas[problem.first_alpha + variable], batch.settings[0].epsilon)
        state.variance += batch.rounding_variance[point] * variables[ALPHA, variable] ** 2


@subroutine()
def _rescale_alphas(workspace: Workspace, least_margin: float) -> bool:
    """For a hard margin: scale alpha to the best point on its ray, and say whether the classes may be separable.

    No margin exceeds |w| / sum|alpha|. Where there is none, single steps would let alpha grow only linearly;
    rescaling makes it grow geometrically, so that this bound soon vanishes.
    """
    size, variables = workspace.state[0].size, workspace.variables
    total = squared_norm = 0.0
    for variable in range(size):
        total += abs(variables[ALPHA, variable])
        squared_norm += variables[ALPHA, variable] * (variables[TARGET, variable] - variables[GRADIENT, variable])
    if total > 0 and squared_norm <= (least_margin * total) ** 2:
        return False
    if total > 1.01 * squared_norm:
        factor = total / squared_norm
        workspace.state[0].variance *= factor**2
        for variable in range(size):
            variables[ALPHA, variable] *= factor
            target = variables[TARGET, variable]
            variables[GRADIENT, variable] = target - factor * (target - variables[GRADIENT, variable])
    return True


@subroutine()
def _store_solution(
    batch: ProblemBatch, workspace: Workspace, problem_id: int, max_gain: float, min_cost: float
) -> None:
    """Write a problem's results. The bias is the mean over the free variables, or else the middle of its interval."""
    state, problem, variables = workspace.state[0], batch.problems[problem_id], workspace.variables
    n_free, free_total, problem.squared_norm = 0, 0.0, 0.0
    for variable in range(state.size):
        alpha, gradient = variables[ALPHA, variable], variables[GRADIENT, variable]
        batch.alphas[int(variables[ALPHA_INDEX, variable])] = alpha
        problem.squared_norm += alpha * (variables[TARGET, variable] - gradient)
        if is_free(variables, variable):
            n_free += 1
            free_total += gradient + variables[RISE_OFFSET, variable]
    problem.bias = free_total / n_free if n_free else (max_gain + min_cost) / 2
    problem.gap = max(max_gain - min_cost, 0)
    problem.converged = problem.gap + problem.noise <= batch.settings[0].tol
    state.size = 0
    state.next += 1


@subroutine()
def _start_round(batch: ProblemBatch, workspace: Workspace, buffers: RoundBuffers, problem_id: int) -> None:
    """Finish the problem, shrink or unshrink it, or else choose a working set and plan its kernel matrix."""
    state, problem, settings = workspace.state[0], batch.problems[problem_id], batch.settings[0]
    hard_margin = settings.least_margin >= 0
    problem.inseparable = hard_margin and not _rescale_alphas(workspace, settings.least_margin)
    halvings = 0 if state.active > 2 * _LARGE else 1 if state.active > _LARGE else 3 - (state.rounds > _SLOW_ROUNDS)
    n_buckets = MAX_BUCKETS >> halvings
    max_gain, min_cost = find_extremes(workspace.variables, state.active, n_buckets, buffers)
    state.gap, state.middle = max_gain - min_cost, (max_gain + min_cost) / 2
    state.first_gap = max(state.first_gap, state.gap)
    state.spent += 8 * state.active

    # The true gap may exceed this one by the noise of rounding, and no gap below the noise means anything.
    problem.noise = np.sqrt(max(state.variance, 0))
    state.goal = max(settings.tol - problem.noise, problem.noise)
    out_of_time = state.past_deadline and state.rounds >= _LEAST_ROUNDS
    done = not state.gap > state.goal or problem.steps >= settings.max_steps or out_of_time or problem.inseparable
    if state.active < state.size and (done or state.gap < state.unshrink_gap):
        problem.evaluations += unshrink(batch, workspace)
    elif done:
        _store_solution(batch, workspace, problem_id, max_gain, min_cost)
    elif state.is_new:
        state.is_new, fits = False, may_hold_all(workspace, settings.entry_cost)
        state.holds_all = fits and state.size <= _SMALL
        if fits and not (state.holds_all or problem.steps):  # one that has had steps is only being refined
            plan_sample(workspace, _SAMPLE_SIZES[int(2 * state.size >= _LARGE)], settings.entry_cost)
    elif state.holds_all:
        select_movable(workspace, max_gain, min_cost)
        problem.evaluations += plan_matrix(workspace, settings.entry_cost)
    elif state.gap > _FAR_FROM_GOAL * state.goal and recomputes_too_much(workspace, settings.entry_cost):
        reset_cache(workspace)
        state.holds_all = True
    elif hard_margin or not shrink(batch, workspace, max_gain, min_cost):
        select_violators(workspace, buffers, n_buckets, max_gain, min_cost)
        problem.evaluations += plan_matrix(workspace, settings.entry_cost)


@subroutine()
def _judge_sample(batch: ProblemBatch, workspace: Workspace, buffers: RoundBuffers) -> None:
    """Solve the problem roughly on a sample, to see whether so many rows will be needed that the cache should hold all.

    Each variable of the sample stands for several, and so gets their bounds. Its alpha is then thrown away.
    """
    state = workspace.state[0]
    size, n_supporting = state.n_working, 0
    optimise_members(batch, workspace, buffers.working, state.size / size, state.goal, 2 * size)
    for alpha in buffers.working.state[0, :size]:
        n_supporting += alpha != 0
    state.holds_all, state.n_working = needs_most_rows(workspace, n_supporting / size), 0


@subroutine()
def _finish_round(batch: ProblemBatch, workspace: Workspace, buffers: RoundBuffers, problem_id: int) -> None:
    """Optimise the working set, and plan the gradient update for what changed."""
    state, problem, settings = workspace.state[0], batch.problems[problem_id], batch.settings[0]
    size, allowed = state.n_working, _STEPS_PER_VARIABLE * state.n_working
    if size == state.active:  # it pauses only so that a smaller set may be found, and ever more rarely
        goal, allowed = 0.9 * state.goal, min(max(size, problem.steps), 4 * size) + 512
    elif state.holds_all:
        goal = max(0.8 * state.goal, _MOVABLE_PROGRESS * state.gap)
    else:
        goal = max(0.5 * state.goal, _VIOLATORS_PROGRESS * state.gap)
    allowed = min(allowed, settings.max_steps - problem.steps)
    steps = optimise_members(batch, workspace, buffers.working, 1.0, goal, allowed)
    accept_alphas(batch, workspace, buffers.working.state[0])
    problem.steps += steps
    problem.evaluations += plan_update(state, 0, settings.entry_cost)
    state.rounds += 1
    state.spent += steps * (_STEP_COST * size + 80)


@kernel()
def run_decomposition(
    batch: ProblemBatch,
    problem_ids: Array,
    workspace: Workspace,
    buffers: RoundBuffers,
    team: Team,
    thread: int,
    budget: float,
) -> bool:
    """Work on the problems `problem_ids` in turn, from where the last call stopped, and say whether all are solved.

    The LEADER pauses after about `budget` cycles. Any later `thread` helps it until it has been idle for a while, or
    until a call with DISMISSAL. These are one kernel, so that what they share is compiled once.

    `batch.alphas` and `batch.problems` receive the results. Between calls the whole state is in `workspace`: the alphas
    are feasible, and unless an update is pending, every active variable's gradient is t - Ka. This is the
    decomposition method of Joachims (1999), with SMO as its inner solver as in ThunderSVM (Wen et al., 2018).
    """
    if thread == DISMISSAL:
        dismiss_helpers(team)
        return False
    state, scratch = workspace.state[0], new_scratch(batch.program, batch.points, batch.points)
    if thread != LEADER:
        help_leader(batch, workspace, scratch, team, thread)
        return False
    deadline = state.spent + budget
    while state.next < len(problem_ids) and state.spent <= deadline:
        if state.first_panel < state.stop_panel:
            run_pending(batch, workspace, scratch, team, 4 * budget)
            continue
        problem_id, done = problem_ids[state.next], state.pending
        state.pending = NOTHING
        if not state.size:
            _load_problem(batch, workspace, problem_id)
            batch.problems[problem_id].evaluations += unshrink(batch, workspace)
        elif done == SAMPLE_MATRIX:
            _judge_sample(batch, workspace, buffers)
        elif done == WORKING_MATRIX:
            _finish_round(batch, workspace, buffers, problem_id)
        else:
            _start_round(batch, workspace, buffers, problem_id)
    is_finished: bool = state.next == len(problem_ids)
    return is_finished
