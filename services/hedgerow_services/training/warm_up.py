"""Compiling, or loading from the disk cache, what jobs will need, while the worker has nothing else to do.

Numba compiles one function at a time in a process, and the tree grower takes longer than all the rest. So a worker
that has to compile the grower starts a second process, which puts the rest into the cache on another core.
"""

import logging
import sys
import threading
from collections.abc import Iterator
from typing import Any, get_args

import numba
import numpy as np
from numba.core import event

from hedgerow import catalogue
from hedgerow.catalogue import ALGORITHMS, Task
from hedgerow.data.dataset import Dataset
from hedgerow.data.preparation import Roles, prepare
from hedgerow.data.table import Table, Text
from hedgerow.progress import Progress
from hedgerow.selection.recipe import Recipe
from hedgerow.threads import thread_count
from hedgerow.trees.grove import Grove
from hedgerow.trees.growth import chores, export, grower, loop, state
from hedgerow.trees.nursery import ranked
from hedgerow.trees.shapley import contributions
from hedgerow.trees.tree import Tree, empty_tree
from hedgerow_services.local.processes import Service
from hedgerow_services.probes import make_probes

_N_ROWS = 60
_WITHOUT_TREES = ("svm", "linear-svm", "klda")

_log = logging.getLogger(__name__)


class SecondCompiler(event.Listener):  # type: ignore[misc]
    """Starts the second process when the grower turns out not to be cached. It also compiles `algorithms`."""

    def __init__(self, algorithms: tuple[str, ...]) -> None:
        self._service = Service("the second compiler", [sys.executable, "-m", __name__, *algorithms])
        self._thread = threading.Thread(target=self._service.run, name="second-compiler", daemon=True)
        if thread_count(None) > 1:
            event.register("numba:compile", self)

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"] is loop.plant and self._thread.ident is None:
            _log.info("compiling the tree grower, which happens once on each machine")
            self._thread.start()

    def on_end(self, ended: Any) -> None:
        pass

    def wait(self) -> None:
        if self._thread.ident is not None:
            self._thread.join()


def prepare_compiling(idle: threading.Event, every_algorithm: bool) -> None:
    """In a process that is about to take jobs. `idle` is set whenever it has none."""
    second = SecondCompiler(_WITHOUT_TREES if every_algorithm else ())
    if every_algorithm:
        threading.Thread(target=warm_up, args=[idle, second], name="warm-up", daemon=True).start()


def warm_up(idle: threading.Event, second: SecondCompiler) -> None:
    for algorithm in dict.fromkeys([Recipe.algorithm, *ALGORITHMS]):
        for task in _tasks_of(algorithm):
            idle.wait()
            _exercise(algorithm, task)
        second.wait()
    _compile(chores.assist, _workspace(), 0)  # only boosting on a large table calls it
    _log.info("every algorithm is compiled")


def _tasks_of(algorithm: str) -> Iterator[Task]:
    return (task for task in get_args(Task) if task == "classification" or ALGORITHMS[algorithm].regressor)


def _exercise(algorithm: str, task: Task) -> None:
    """Fit and ask as a job, its report and a server do. A whole table lies by columns, and a fold of it by rows."""
    data = _example(task)
    for rows in (data, data.take(np.arange(len(data)))):
        model = catalogue.build(algorithm, task, {"random_state": 0}).fit_encoded(rows)
        model.predict_encoded(rows.X)
    make_probes(model)
    if hasattr(model, "error_by_size_encoded"):
        model.error_by_size_encoded(rows, rows)
    for ability in ("predict_encoded", "explain_encoded", "decision_path_encoded"):
        if hasattr(model, ability):
            getattr(model, ability)(rows.X[:1])


def _example(task: Task) -> Dataset:
    rng = np.random.default_rng(0)
    target = np.arange(_N_ROWS) % 3
    numbers = {"near": target + rng.normal(size=_N_ROWS), "gappy": np.where(target == 1, np.nan, rng.random(_N_ROWS))}
    table = Table({**numbers, "kind": Text(rng.integers(3, size=_N_ROWS), ["a", "b", "c"]), "target": target})
    return prepare(table, "target", Roles(task)).data


def compile_what_follows_growth() -> None:
    """Writing a grown tree out, predicting and explaining: in the order in which they are needed, growing none."""
    data, leaf, workspace = _example("regression"), _leaf(), _workspace()
    _compile(export.order_nodes, workspace)
    _compile(export.write_tree, workspace, leaf, leaf.weight, leaf.weight)
    grove = Grove.of([leaf], data.schema.category_counts, 1)
    for n_rows in (2, 1, len(data)):
        grove.total(data.X[:n_rows], 1)
    contributions(grove, data.schema, data.X[:1], 1)


def _compile(kernel: Any, *arguments: object) -> None:
    kernel.compile(tuple(map(numba.typeof, arguments)))


def _workspace() -> state.Growth:
    return grower.Grower(ranked(_example("regression"), 1, Progress()), state.Settings()).reference


def _leaf() -> Tree:
    """A tree that answers 1 for every row."""
    tree = Tree._make(map(np.zeros_like, empty_tree(1, 0, 0, 1)))
    tree.child_start[:] = tree.output_start[1:] = tree.weight[:] = tree.output[:] = 1
    return tree


if __name__ == "__main__":
    compile_what_follows_growth()
    for name in sys.argv[1:]:
        for each_task in _tasks_of(name):
            _exercise(name, each_task)
