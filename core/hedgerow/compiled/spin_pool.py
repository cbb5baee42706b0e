"""A pool of threads that spin in compiled code between rounds of tasks, where waking one costs more than a task.

The leader opens a round, and every thread takes the tasks that nobody has claimed, starting at its own share of them
so that its cache stays warm. The leader waits only for tasks that were claimed: a helper that is late, or never
comes, holds nothing up.
"""

import numpy as np

from hedgerow.allocation import aligned_zeros
from hedgerow.arrays import Array
from hedgerow.compiled.atomics import atomic_add, atomic_max, atomic_read, pause
from hedgerow.compiled.jit import subroutine

_CACHE_LINE = 8  # counters lie a cache line apart
_ROUND, _DONE, _CLAIMS = range(0, 3 * _CACHE_LINE, _CACHE_LINE)
_MAX_SPINS = 30_000  # pauses: about a millisecond


def new_pool(n_tasks: int) -> Array:
    """The pool's shared counters: the open round, the tasks done so far, and each task's last claimed round."""
    return aligned_zeros(_CLAIMS + n_tasks * _CACHE_LINE, np.int64)


@subroutine(inline=True)
def open_round(pool: Array) -> int:
    """For the leader: start the next round, and return its number."""
    return atomic_add(pool, _ROUND, 1) + 1


@subroutine(inline=True)
def next_round(pool: Array, last: int) -> int:
    """For a helper: the round after `last`, or `last` again if none opens soon."""
    for _ in range(_MAX_SPINS):
        if atomic_read(pool, _ROUND) != last:
            break
        pause()
    return atomic_read(pool, _ROUND)


@subroutine(inline=True)
def claim(pool: Array, round_: int, task: int) -> bool:
    """Whether this thread is to run the task. In each round exactly one caller is told so."""
    counter = _CLAIMS + task * _CACHE_LINE
    return atomic_read(pool, counter) < round_ and atomic_max(pool, counter, round_) < round_


@subroutine(inline=True)
def report_done(pool: Array, n_tasks: int) -> None:
    """Count tasks as finished, for the thread that waits for them all."""
    atomic_add(pool, _DONE, n_tasks)


@subroutine(inline=True)
def await_round(pool: Array, round_: int, n_tasks: int) -> None:
    """For the leader: spin until every task of the round has been reported done."""
    while atomic_read(pool, _DONE) < round_ * n_tasks:
        pause()
