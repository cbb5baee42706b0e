"""How contenders are timed beside one another, so that the machine's changes of speed favour none of them."""

import math
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness import OURS, peak_growth, seconds

_OUT_OF_REACH = 2.0  # a peer this many times slower than the fastest is not timed again
_QUICK_FIT = 1.0  # seconds, of which starting a library may be most
_MOST_SPIN_SECONDS = 1.0


class Fit(NamedTuple):
    model: Any
    seconds: float
    megabytes: float  # by which resident memory rose at most


def in_turns(
    measures: Mapping[Any, Callable[[], Any]],
    n_turns: int,
    summary: Callable[..., Any] = np.median,
    *,
    budget: float = math.inf,
    drops_slow_peers: bool = False,
) -> dict[Any, Any]:
    """The summary of each one's figures. The order is reversed after each turn, and none starts after `budget` s."""
    found: dict[Any, list[Any]] = {name: [] for name in measures}
    order, enough = list(measures), time.monotonic() + budget
    for _ in range(n_turns):
        for name in order:
            await_idle_threads()
            found[name].append(measures[name]())
        if time.monotonic() > enough:
            break
        if drops_slow_peers:
            order = _contending({name: np.min(found[name], axis=0) for name in order})
        order.reverse()
    return {name: summary(figures, axis=0) for name, figures in found.items()}


def timed_fits(fits: Mapping[str, Callable[[], Any]]) -> dict[str, Fit]:
    """Each one's best turn. Hedgerow and the fastest peer always have the same number, and at least two."""
    first = {name: _first_fit(fit) for name, fit in fits.items()}
    contending = _contending({name: fit.seconds for name, fit in first.items()})
    again = {
        name: partial(seconds, fit, budget=0.1, most=25)
        for name, fit in fits.items()
        if name in contending or first[name].seconds < _QUICK_FIT
    }
    later = in_turns(again, 3, np.min, budget=1.0, drops_slow_peers=True)
    return {name: fit._replace(seconds=min(fit.seconds, later.get(name, math.inf))) for name, fit in first.items()}


def _first_fit(fit: Callable[[], Any]) -> Fit:
    models, times = [], []
    await_idle_threads()
    growth = peak_growth(lambda: times.append(seconds(lambda: models.append(fit()), most=1)))
    return Fit(*models, *times, growth / 2**20)


def _contending(times: Mapping[str, Any]) -> list[str]:
    """Hedgerow, and the peers that are within reach of the fastest peer in any of their times."""
    fastest = np.min([taken for name, taken in times.items() if name != OURS], axis=0)
    return [name for name, taken in times.items() if name == OURS or np.any(taken < _OUT_OF_REACH * fastest)]


def await_idle_threads() -> None:
    """The threads of BLAS, OpenMP and ONNX Runtime spin after their work, and would take a core from the next."""
    give_up = time.monotonic() + _MOST_SPIN_SECONDS
    while time.monotonic() < give_up:
        before = time.process_time()
        time.sleep(0.02)
        if time.process_time() - before < 0.002:
            return
