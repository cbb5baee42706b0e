"""Solve dual problems: the precision, the memory, the threads, the limits and the progress around the compiled loop."""

import math
import time
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow.allocation import aligned, aligned_zeros
from hedgerow.arrays import Array, Floats, Integers
from hedgerow.compiled.spin_pool import new_pool
from hedgerow.csr import CSRArrays
from hedgerow.errors import InputError
from hedgerow.kernels.evaluator import KernelEvaluator, count_panels, empty_panels
from hedgerow.kernels.points import Points
from hedgerow.kernels.simd import PANEL
from hedgerow.progress import Progress
from hedgerow.svm.dual.decomposition import DISMISSAL, LEADER, run_decomposition
from hedgerow.svm.dual.problems import alphas_by_point
from hedgerow.svm.dual.smo import WorkingSet
from hedgerow.svm.dual.tasks import IS_OVER, Team
from hedgerow.svm.dual.working_set import MAX_BUCKETS, MAX_WORKING, RoundBuffers
from hedgerow.svm.dual.workspace import N_FIELDS, ROW_PADDING, SETTINGS, STATE, ProblemBatch, Workspace
from hedgerow.svm.kernel_values.rows import FLOAT32_RANGE, LOOKUP_COST, KernelRows
from hedgerow.threads import in_background, run_on_threads, thread_count

# In estimated processor cycles:
_PAUSE = 5e7  # work between two reports of progress
_WORK_PER_THREAD = 1.5e6  # the kernel matrix of one problem, for each thread that is worth waking for it
_SHARED_PROBLEMS = 2e5  # kernel matrices, in values, worth waking other threads for
_LEAST_SHARED_COST = 6.0  # of a kernel value that may be worth keeping for all the problems
_STORE_COST = 4.0  # of writing a value to memory that was never touched

_VARIABLES_PER_THREAD = 4 * PANEL
_MAX_CACHE_SHARES = 8
_POINTS_PER_FEATURE = 4  # with fewer, most points become support vectors, and most kernel values are needed
_LEAST_MARGIN = 1e-6  # of the spread of the points; anything narrower counts as no separation


@dataclass(frozen=True)
class SolverLimits:
    """When the solver stops, and what it may use."""

    tol: float
    max_steps: int  # for each problem
    deadline: float  # on the monotonic clock
    cache_bytes: int
    n_jobs: int | None


def solve_dual(
    kernel_rows: KernelRows,
    problems: Array,
    targets: Floats,
    bounds: Floats,
    epsilon: float,
    limits: SolverLimits,
    progress: Progress,
) -> CSRArrays:
    """The alphas, as a sparse (n_problems, n_points) matrix. The other results are written into `problems`.

    Kernel values are float32 at first. A problem whose gap plus rounding noise is then still above the tolerance
    gets a fresh gradient in float64, and continues there.
    """
    largest_bound = float(bounds.max())
    least_margin = _LEAST_MARGIN * kernel_rows.radius if largest_bound == math.inf else -1.0
    alphas = np.zeros(problems["first_alpha"][-1] + problems["size"][-1] if len(problems) else 0)
    problem_ids = np.arange(len(problems))
    largest = max(np.abs(targets).max(), largest_bound, 1 / limits.tol)
    use_float32 = kernel_rows.allows_float32 and largest < FLOAT32_RANGE  # so never for a hard margin
    tracker = _GapProgress(progress, len(problems), limits.tol)
    for dtype in (np.float32, np.float64) if use_float32 else (np.float64,):
        if not len(problem_ids):
            break
        costs = (epsilon, limits.tol, least_margin, kernel_rows.entry_cost(dtype), limits.max_steps)
        settings = np.array([costs], SETTINGS)
        evaluator = kernel_rows.evaluator
        points = kernel_rows.rounded_points(limits.n_jobs) if dtype is np.float32 else kernel_rows.points
        batch = ProblemBatch(
            evaluator.program, points, targets, bounds, kernel_rows.rounding_variance(dtype), settings, problems, alphas
        )
        _solve_sharing_kernel(evaluator, batch, problem_ids, limits, tracker)
        if problems["converged"].all() or time.monotonic() > limits.deadline:
            break
        (problem_ids,) = ((problems["converged"] == 0) & (problems["steps"] < limits.max_steps)).nonzero()
    return alphas_by_point(alphas, problems)


class _GapProgress:
    """Progress over many problems: those solved, plus how far a current gap has fallen on a logarithmic scale."""

    def __init__(self, progress: Progress, n_problems: int, tol: float) -> None:
        self.progress, self.tol = progress, tol
        self.done = np.zeros(n_problems)

    def report(self, problem_ids: Integers, state: Any) -> None:
        if self.progress.hook is None:
            return
        position, gap, first_gap = int(state["next"]), float(state["gap"]), float(state["first_gap"])
        self.done[problem_ids[:position]] = 1
        if position < len(problem_ids) and first_gap >= gap > self.tol:
            fallen = math.log(first_gap / gap) / math.log(first_gap / self.tol)
            self.done[problem_ids[position]] = max(self.done[problem_ids[position]], fallen)
        self.announce(f"KKT gap {max(gap, 0):.3g}")

    def announce(self, note: str) -> None:
        if self.progress.hook is not None:
            self.progress.report(float(self.done.mean()), note)


def _solve_sharing_kernel(
    evaluator: KernelEvaluator, batch: ProblemBatch, problem_ids: Integers, limits: SolverLimits, tracker: _GapProgress
) -> None:
    """Compute one triangle of the whole kernel matrix, once for several problems, where that is the smaller work.

    It is for wide rows. Otherwise a few pairs of classes show how many values the pairs need.
    """
    n_points, entry_cost = len(batch.targets), float(batch.settings["entry_cost"][0])
    may_pay = entry_cost > _LEAST_SHARED_COST and n_points**2 * batch.points.values.itemsize <= limits.cache_bytes // 2
    may_pay &= len(problem_ids) > 1
    pays = may_pay and n_points <= _POINTS_PER_FEATURE * batch.points.values.shape[1]
    if may_pay and not pays and len(problem_ids) >= 6:
        pilots = problem_ids[:: len(problem_ids) // (2 if len(problem_ids) < 16 else 4)][:4]
        _solve_in_parallel(batch, pilots, limits, tracker)
        problem_ids = np.setdiff1d(problem_ids, pilots)
        areas = batch.problems["size"].astype(np.float64) ** 2
        expected = batch.problems["evaluations"][pilots].sum() * areas[problem_ids].sum() / areas[pilots].sum()
        pays = expected * (entry_cost - LOOKUP_COST) > n_points**2 * (entry_cost / 2 + _STORE_COST)
    if pays:
        waiting = Progress(lambda _, note: tracker.announce(note))
        values = evaluator.matrix(batch.points, batch.points, limits.n_jobs, waiting)
        evaluator, settings = KernelEvaluator(None), batch.settings.copy()
        settings["entry_cost"] = LOOKUP_COST
        batch = batch._replace(points=evaluator.points(values, values.dtype.type), settings=settings)
    _solve_in_parallel(batch, problem_ids, limits, tracker)


def _solve_in_parallel(batch: ProblemBatch, problem_ids: Integers, limits: SolverLimits, tracker: _GapProgress) -> None:
    """Give the problems to teams of threads. A team has several only where there are more threads than problems."""
    sizes = batch.problems["size"][problem_ids]
    order = (-sizes).argsort(kind="stable")  # the largest first
    padded, itemsize = count_panels(int(sizes[order[0]])) * PANEL, batch.points.values.itemsize
    # A cache's size depends on the problems alone. The budget then limits how many caches exist at once.
    budget = limits.cache_bytes // itemsize
    if len(batch.problems) > 1:
        budget //= 2  # the other half may hold the shared matrix
    cache_size = max(1, min(padded * (padded + ROW_PADDING), budget // min(len(batch.problems), _MAX_CACHE_SHARES)))
    work = padded**2 * float(batch.settings["entry_cost"][0])
    most_teams = min(len(problem_ids), max(1, budget // cache_size)) if sizes.dot(sizes) >= _SHARED_PROBLEMS else 1
    most_members = min(padded // _VARIABLES_PER_THREAD, int(work / _WORK_PER_THREAD)) + 1
    allowed = thread_count(limits.n_jobs) if most_teams * most_members > 1 else 1
    n_teams = min(allowed, most_teams)
    team_size = min(allowed // n_teams, most_members)
    n_batches = min(len(problem_ids), 16 * n_teams) if n_teams > 1 else 1
    idle: list[tuple[Workspace, RoundBuffers]] = []

    def solve_batch(first: int) -> None:
        try:
            memory = idle.pop()
        except IndexError:
            memory = _allocate(batch.points, padded, cache_size)
        _solve_in_turn(batch, problem_ids[order[first::n_batches]], *memory, team_size, limits, tracker)
        idle.append(memory)

    run_on_threads(solve_batch, range(n_batches), n_teams)


def _allocate(points: Points, size: int, cache_size: int) -> tuple[Workspace, RoundBuffers]:
    """The memory for problems of up to `size` variables, in whole panels."""
    max_working = min(size, max(count_panels(size // 2) * PANEL, 2 * MAX_BUCKETS), MAX_WORKING)
    cache_start, stride = max_working * (max_working + ROW_PADDING), size + ROW_PADDING
    numbers = aligned_zeros((N_FIELDS + 6, stride))  # spare lanes are read, and must be finite
    indices, slots = np.empty((6, size), np.int32), np.empty((3, size), np.int64)
    rates = aligned((4, stride), points.values.dtype)
    workspace = Workspace(
        state=np.zeros(1, STATE),
        variables=numbers[:N_FIELDS],
        point=indices[4],
        panels=empty_panels(points, size // PANEL),
        is_packed=np.empty(size // PANEL, bool),
        values=aligned(cache_start + cache_size, points.values.dtype),
        max_working=max_working,
        cache_start=cache_start,
        slot=slots[2],
        lists=indices[:4],
        owner=indices[5],
        update_slots=slots[:2],
        weights=numbers[N_FIELDS : N_FIELDS + 2],
    )
    working = WorkingSet(rates[3], rates[:3], numbers[N_FIELDS + 2 :])
    return workspace, RoundBuffers(working, np.empty((2, MAX_BUCKETS)), np.empty((2, MAX_BUCKETS), np.int64))


def _solve_in_turn(
    batch: ProblemBatch,
    problem_ids: Integers,
    workspace: Workspace,
    buffers: RoundBuffers,
    n_threads: int,
    limits: SolverLimits,
    tracker: _GapProgress,
) -> None:
    """Drive the compiled loop on a team of threads, and report whenever it pauses."""
    team, state = Team(n_threads, new_pool(n_threads), np.zeros(IS_OVER + 1, np.int64)), workspace.state[0]
    state["next"], is_finished = 0, False

    def run(thread: int) -> bool:
        return run_decomposition(batch, problem_ids, workspace, buffers, team, thread, _PAUSE)

    with in_background(run, range(1, n_threads)) if n_threads > 1 else nullcontext():
        try:
            while not is_finished:
                state["past_deadline"] = time.monotonic() > limits.deadline
                is_finished = run(LEADER)
                tracker.report(problem_ids, state)
                if np.count_nonzero(batch.problems["inseparable"]):
                    raise InputError(
                        "the classes cannot be separated with this kernel, which a hard margin (C=inf) needs: "
                        "give C a finite value"
                    )
        finally:
            if n_threads > 1:
                run(DISMISSAL)
