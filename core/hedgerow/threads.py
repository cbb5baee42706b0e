"""The one thread pool. Compiled loops release the GIL, so threads use every core."""

import functools
import itertools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar, cast

import joblib
from joblib.parallel import get_active_backend

Item = TypeVar("Item")
Result = TypeVar("Result")

_in_parallel = threading.local()
_default_jobs: ContextVar[int | None] = ContextVar("default_jobs", default=None)


def _allowed_threads() -> int:
    """The threads that the caller may run: its CPUs, within `OMP_NUM_THREADS` and its share of a joblib loop.

    joblib gives each worker process its share in `OMP_NUM_THREADS`. A worker that is told no share takes one thread.
    """
    stated = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limit = int(stated) if stated.isdecimal() else 0
    if get_active_backend()[0].nesting_level and not (limit and threading.current_thread() is threading.main_thread()):
        return 1
    cpus = _usable_cpus(_affinity(), os.environ.get("LOKY_MAX_CPU_COUNT"))
    return min(cpus, limit or cpus)


def _affinity() -> int | None:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else None


@functools.cache
def _usable_cpus(*_settings: object) -> int:
    """Within the affinity and the container's quota. That reads files, so it is asked again only for new settings."""
    return int(joblib.cpu_count())


@functools.cache
def _pool() -> ThreadPoolExecutor:
    # Threads start on demand. The ceiling is high so that concurrent callers never queue behind one another.
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="hedgerow")


os.register_at_fork(after_in_child=_pool.cache_clear)


def thread_count(n_jobs: int | None) -> int:
    """Threads for `n_jobs`, never more than may run: -1 means all, -2 all but one. In `run_parallel`, one.

    None means what `default_jobs` says, and outside it all.
    """
    n_jobs = n_jobs or _default_jobs.get()
    if n_jobs == 1 or getattr(_in_parallel, "active", False):
        return 1
    allowed = _allowed_threads()
    if not n_jobs:
        return allowed
    return min(int(n_jobs), allowed) if n_jobs > 0 else max(1, allowed + 1 + int(n_jobs))


@contextmanager
def default_jobs(n_jobs: int | None) -> Iterator[None]:
    """Within the block, work that has no `n_jobs` of its own, such as encoding, takes this one."""
    token = _default_jobs.set(n_jobs or _default_jobs.get())
    try:
        yield
    finally:
        _default_jobs.reset(token)


def run_parallel(work: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None) -> list[Result]:
    """`[work(item) for item in items]` on the caller's thread and the pool's. The first error stops the rest."""
    return run_on_threads(work, items, thread_count(n_jobs) if len(items) > 1 else 1)


def run_on_threads(work: Callable[[Item], Result], items: Sequence[Item], n_threads: int) -> list[Result]:
    """`run_parallel` for a caller that has its `thread_count` already."""
    n_threads = min(n_threads, len(items))
    if n_threads <= 1:
        return [work(item) for item in items]
    results: list[Result | None] = [None] * len(items)
    tickets = itertools.count()
    errors: list[BaseException] = []

    def drain() -> None:
        _in_parallel.active = True
        try:
            while not errors and (position := next(tickets)) < len(items):
                results[position] = work(items[position])
        except BaseException as error:
            errors.append(error)
        finally:
            _in_parallel.active = False

    helpers = [_pool().submit(drain) for _ in range(n_threads - 1)]
    drain()
    for helper in helpers:
        if not helper.cancel():  # one that has not started by now has nothing left to do
            helper.result()
    if errors:
        raise errors[0]
    return cast(list[Result], results)


@contextmanager
def in_background(work: Callable[[Item], object], items: Sequence[Item]) -> Iterator[None]:
    """While the block runs, a thread for each item calls `work(item)` again and again, with a short rest between."""
    is_over = threading.Event()

    def repeat(item: Item) -> None:
        while not is_over.wait(0.0001):
            work(item)

    helpers = [_pool().submit(repeat, item) for item in items]
    try:
        yield
    finally:
        is_over.set()
        for helper in helpers:
            helper.result()


def row_blocks(n_rows: int, block_size: int) -> list[slice]:
    """Consecutive slices of at most `block_size` rows that cover `n_rows`."""
    return [slice(start, min(start + block_size, n_rows)) for start in range(0, n_rows, block_size)]


def shrinking_batches(items: range, n_threads: int, least: int, most: int) -> list[range]:
    """Consecutive batches of `least` to `most` items, which get smaller so that the threads end together."""
    batches = []
    while items:
        size = max(min(max(len(items) // (2 * n_threads - 1), least), most), 1)
        batches.append(items[:size])
        items = items[size:]
    return batches
