"""What an idle worker compiles is what jobs go on to use. The check runs in a fresh process."""

import gc
import subprocess
import sys
import threading
import warnings

from numba.core.dispatcher import Dispatcher

from hedgerow.catalogue import ALGORITHMS
from hedgerow.data.inputs.tables import as_table
from hedgerow.data.training_input import make_dataset
from hedgerow.selection.recipe import Recipe
from hedgerow.selection.training import train
from hedgerow_services.report.data import report_data
from hedgerow_services.training import warm_up
from hedgerow_services.training.versions import new_version
from tests.support.fleet import ROOT
from tests.support.servers import fruit


def test_no_job_on_a_small_table_needs_code_that_warming_up_left_out():
    ended = subprocess.run([sys.executable, "-m", "tests.training.test_warm_up"], cwd=ROOT, capture_output=True)
    assert ended.returncode == 0, ended.stderr.decode()


def kernels_in_memory():
    """How many forms there are of each compiled function that Python calls."""
    found = (each for each in gc.get_objects() if issubclass(type(each), Dispatcher))
    return {
        (kernel.py_func.__module__, kernel.__name__): len(kernel.signatures)
        for kernel in found
        if kernel.signatures and kernel.stats.cache_path and kernel.py_func.__module__.startswith("hedgerow")
    }


if __name__ == "__main__":
    (idle := threading.Event()).set()
    with warnings.catch_warnings(action="error", category=UserWarning):  # it would land in a running job's notes
        warm_up.warm_up(idle)
    frame, kinds, prices = fruit(120)
    table = as_table(frame)  # as the client does
    warmed = kernels_in_memory()
    for algorithm, entry in ALGORITHMS.items():
        for target in [kinds == "pear", prices][: 2 if entry.regressor else 1]:
            data = make_dataset(table, target, classify=target is not prices)
            trained = train(Recipe(algorithm, folds=2), data)
            report_data(trained, data)
            new_version(trained.model)
    assert kernels_in_memory() == warmed, kernels_in_memory().items() - warmed.items()
