"""The dual solver's heavy work, which threads share: filling a kernel matrix, and updating the gradient.

Either is a range of panels of 64 variables. A panel's results do not depend on who computes it, or on its neighbours.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.compiled import spin_pool
from hedgerow.compiled.atomics import atomic_add, atomic_read
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import refer
from hedgerow.kernels.blocks import evaluate_block, fill_strip, prefetch_lanes
from hedgerow.kernels.points import KernelScratch, pack_panel
from hedgerow.kernels.simd import PANEL, add_rows, copy_lanes
from hedgerow.svm.dual.workspace import (
    CACHED,
    GRADIENT,
    GRADIENT_UPDATE,
    MEMBER_POINTS,
    MEMBERS,
    UNCACHED,
    UNCACHED_POINTS,
    ProblemBatch,
    Workspace,
    row_stride,
)

_LEAST_SHARED = 1e5  # cycles of work that are worth sharing

FIRST, STOP, N_TAKEN, IS_OVER = range(4)  # the entries of `Team.task`


class Team(NamedTuple):
    """The threads that solve one problem. The first leads, and the others spin between its tasks."""

    n_threads: int
    pool: Array  # the counters of a `spin_pool` with one part for each thread
    task: Array  # int64: the panels of the open task, how many of them have been taken, and whether helpers may go


@subroutine()
def _add_cached_rows(gradient: Floats, values: Array, slots: Array, weights: Floats) -> None:
    """gradient += the sum of weights[r] * values[slots[r]:]. Four rows at a time are what memory delivers fastest."""
    last = len(slots) - 1
    for r in range(0, len(slots), 4):
        a, b = values[slots[r] :], values[slots[min(r + 1, last)] :]
        c, d = values[slots[min(r + 2, last)] :], values[slots[min(r + 3, last)] :]
        weight_a, weight_b = weights[r], weights[r + 1] if r + 1 <= last else 0.0
        weight_c, weight_d = weights[r + 2] if r + 2 <= last else 0.0, weights[r + 3] if r + 3 <= last else 0.0
        for j in range(len(gradient)):
            gradient[j] += (weight_a * a[j] + weight_b * b[j]) + (weight_c * c[j] + weight_d * d[j])


@subroutine()
def _update_gradient(batch: ProblemBatch, workspace: Workspace, scratch: KernelScratch, start: int, stop: int) -> None:
    """gradient[j] -= sum over the changed i of (new - old alpha[i]) k(x_i, x_j), for the panels from `start` to `stop`.

    Uncached rows are computed, and stored if they have a slot. Sums are float64 whatever the kernel's precision, so
    the gradient never drifts from t - Ka.
    """
    state, points, block = workspace.state[0], batch.points, scratch.stack[0]
    gradient, values, slots = workspace.variables[GRADIENT], workspace.values, workspace.update_slots
    own = gradient[start * PANEL : stop * PANEL]
    _add_cached_rows(own, values[start * PANEL :], slots[CACHED, : state.n_cached], workspace.weights[CACHED])
    for panel in range(start, stop if state.n_uncached else start):
        first = panel * PANEL
        lanes = workspace.point[first : min(first + PANEL, state.size)]
        if not workspace.is_packed[panel]:
            pack_panel(points, lanes, workspace.panels[panel])
            workspace.is_packed[panel] = True
        for source in range(0, state.n_uncached, PANEL):
            rows = workspace.lists[UNCACHED_POINTS, source : min(source + PANEL, state.n_uncached)]
            for slot in slots[UNCACHED, source : source + len(rows)]:
                if slot >= 0:
                    prefetch_lanes(values, slot + first)
            evaluate_block(batch.program, points, rows, points, lanes, workspace.panels[panel], scratch)
            add_rows(gradient[first:], block, scratch.lanes[: len(rows)], workspace.weights[UNCACHED, source:])
            for position in range(len(rows)):
                slot = slots[UNCACHED, source + position]
                if slot >= 0:
                    copy_lanes(block[position], values[slot + first :])


@subroutine()
def _fill_matrix(batch: ProblemBatch, workspace: Workspace, scratch: KernelScratch, strip: int) -> None:
    """One strip of the working set's matrix. Among the first `n_gathered` members, values come from cached rows."""
    state = workspace.state[0]
    matrix, stride = workspace.values[state.matrix_start :], row_stride(state.n_working)
    if strip * PANEL >= state.n_gathered:
        rows = workspace.lists[MEMBER_POINTS, : state.n_working]
        fill_strip(batch.program, batch.points, rows, batch.points, rows, scratch, matrix, stride, strip, True)
        return
    members = workspace.lists[MEMBERS, : state.n_gathered]
    for row in range(strip * PANEL, min((strip + 1) * PANEL, len(members))):
        cached, destination = workspace.values[workspace.slot[members[row]] :], matrix[row * stride :]
        for column in range(len(members)):
            destination[column] = cached[np.uint32(members[column])]
        for column in range(len(members), len(members) + -len(members) % PANEL):
            destination[column] = 0


@subroutine()
def _run_part(
    batch: ProblemBatch, workspace: Workspace, scratch: KernelScratch, task: Array, part: int, n_parts: int
) -> None:
    """An even share of a gradient update. A matrix's strips differ in length, so they are taken in turn instead."""
    first, count = task[FIRST], task[STOP] - task[FIRST]
    if workspace.state[0].pending == GRADIENT_UPDATE:
        start, stop = first + count * part // n_parts, first + count * (part + 1) // n_parts
        _update_gradient(batch, workspace, scratch, start, stop)
    else:
        taken = atomic_add(refer(task), N_TAKEN, 1)
        while taken < count:
            _fill_matrix(batch, workspace, scratch, first + count - 1 - taken)
            taken = atomic_add(refer(task), N_TAKEN, 1)


@subroutine()
def _run_unclaimed(
    batch: ProblemBatch, workspace: Workspace, scratch: KernelScratch, team: Team, round_: int, thread: int
) -> None:
    for step in range(thread, thread + team.n_threads):
        if spin_pool.claim(refer(team.pool), round_, step % team.n_threads):
            _run_part(batch, workspace, scratch, team.task, step % team.n_threads, team.n_threads)
            spin_pool.report_done(refer(team.pool), 1)


@subroutine()
def run_pending(batch: ProblemBatch, workspace: Workspace, scratch: KernelScratch, team: Team, budget: float) -> None:
    """For the leader: do the pending work, or as much of it as takes each thread about `budget` cycles."""
    state, task = workspace.state[0], team.task
    count = min(state.stop_panel - state.first_panel, team.n_threads * (1 + int(budget / (1 + state.panel_cost))))
    task[FIRST], task[STOP], task[N_TAKEN] = state.first_panel, state.first_panel + count, 0
    if team.n_threads == 1 or count * state.panel_cost < _LEAST_SHARED:
        _run_part(batch, workspace, scratch, task, 0, 1)
    else:
        round_ = spin_pool.open_round(refer(team.pool))
        _run_unclaimed(batch, workspace, scratch, team, round_, 0)
        spin_pool.await_round(refer(team.pool), round_, team.n_threads)
    state.first_panel += count
    state.spent += count * state.panel_cost


@subroutine()
def help_leader(batch: ProblemBatch, workspace: Workspace, scratch: KernelScratch, team: Team, thread: int) -> None:
    """For another thread: share the leader's tasks for as long as they keep coming."""
    last, round_ = 0, spin_pool.next_round(refer(team.pool), 0)
    while round_ != last and not atomic_read(refer(team.task), IS_OVER):
        _run_unclaimed(batch, workspace, scratch, team, round_, thread)
        last, round_ = round_, spin_pool.next_round(refer(team.pool), round_)


@subroutine()
def dismiss_helpers(team: Team) -> None:
    """Wake them with a round that has no task."""
    atomic_add(refer(team.task), IS_OVER, 1)
    spin_pool.open_round(refer(team.pool))
