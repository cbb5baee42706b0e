"""Threads that share rounds of short tasks without leaving compiled code, where waking one costs more than a task.

The leader opens a round, and every thread takes the tasks that nobody has claimed, starting at its own share of them
so that its cache stays warm. The leader waits only for tasks that were claimed: a helper that is late, or never
comes, holds nothing up.
"""

import numpy as np

from hedgerow.arrays import Array, aligned_zeros
from hedgerow.compiled.atomics import atomic_add, atomic_raise, atomic_read, pause
from hedgerow.compiled.jit import subroutine

_LINE = 8  # counters lie a cache line apart
_ROUND, _DONE, _CLAIMS = range(0, 3 * _LINE, _LINE)
_PATIENCE = 30_000  # pauses: about a millisecond


def new_crew(n_tasks: int) -> Array:
    return aligned_zeros(_CLAIMS + n_tasks * _LINE, np.int64)


@subroutine(inline=True)
def open_round(crew: Array) -> int:
    return atomic_add(crew, _ROUND, 1) + 1


@subroutine(inline=True)
def next_round(crew: Array, last: int) -> int:
    """For a helper: the round after `last`, or `last` again if none opens soon."""
    for _ in range(_PATIENCE):
        if atomic_read(crew, _ROUND) != last:
            break
        pause()
    return atomic_read(crew, _ROUND)


@subroutine(inline=True)
def claim(crew: Array, round_: int, task: int) -> bool:
    counter = _CLAIMS + task * _LINE
    return atomic_read(crew, counter) < round_ and atomic_raise(crew, counter, round_) < round_


@subroutine(inline=True)
def report_done(crew: Array, n_tasks: int) -> None:
    atomic_add(crew, _DONE, n_tasks)


@subroutine(inline=True)
def await_round(crew: Array, round_: int, n_tasks: int) -> None:
    while atomic_read(crew, _DONE) < round_ * n_tasks:
        pause()
