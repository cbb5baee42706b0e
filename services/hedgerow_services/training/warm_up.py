"""Compiling, or loading from the disk cache, what jobs will need, while the worker has nothing else to do."""

import logging
import threading
from typing import get_args

import numpy as np

from hedgerow.catalogue import ALGORITHMS, Task
from hedgerow.data.preparation import Roles, prepare
from hedgerow.data.table import Table, Text
from hedgerow.progress import Progress
from hedgerow.selection.recipe import Recipe
from hedgerow.selection.training import train
from hedgerow_services.training.versions import new_version

_N_ROWS = 60

_log = logging.getLogger(__name__)


def warm_up(idle: threading.Event) -> None:
    """Train every algorithm on a small table, the default one first. Pauses whenever `idle` is cleared."""
    for algorithm in sorted(ALGORITHMS, key=lambda name: name != Recipe.algorithm):
        for task in get_args(Task):
            if task == "classification" or ALGORITHMS[algorithm].regressor:
                idle.wait()
                data = prepare(_example_table(), "target", Roles(task)).data
                new_version(train(Recipe(algorithm), data, Progress(lambda *_: idle.wait())).model)
    _log.info("every algorithm is compiled")


def _example_table() -> Table:
    rng = np.random.default_rng(0)
    target = np.arange(_N_ROWS) % 3
    numbers = {"near": target + rng.normal(size=_N_ROWS), "gappy": np.where(target == 1, np.nan, rng.random(_N_ROWS))}
    return Table({**numbers, "kind": Text(rng.integers(3, size=_N_ROWS), ["a", "b", "c"]), "target": target})
