"""This checkout beside another one, on the cases of `library`, `svm` and `serving`. No peer takes part.

Each checkout has a process of its own, and the two take turns case by case.
"""

import pickle
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import library, servers, serving, svm
from benchmarks.harness import BATCH_ROWS, Row, Split
from benchmarks.results import ROOT, version_of
from benchmarks.servers.load import h2load
from benchmarks.turns import in_turns
from hedgerow_services.settings import Settings
from tests.support.processes import started_redis

_FAMILIES = {
    "single trees": ("cart", "id3", "c45", "oblique"),
    "forests": ("forest", "extra-trees", "bagging"),
    "boosting": ("boosting",),
    "other ensembles": ("adaboost", "voting", "stacking"),
    "kernel models": ("svm", "klda"),
    "linear SVMs": ("linear-svm",),
}
_FAMILY_OF = {algorithm: family for family, algorithms in _FAMILIES.items() for algorithm in algorithms}
_TURNS = 3
_SECONDS_OF_TURNS = 3.0  # after which a measurement takes no further turn


class Checkout:
    """Calls the methods of a `versions_worker.Worker` that runs under the checkout's Python."""

    def __init__(self, python: Path, process: subprocess.Popen[bytes]) -> None:
        self.python, self._process = python, process

    def call(self, method: str, *arguments: object) -> Any:
        pickle.dump((method, arguments), self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)


@contextmanager
def _started(python: Path) -> Iterator[Checkout]:
    command = [python, "-m", "benchmarks.versions_worker"]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Checkout(python, process)


def run(data_dir: Path | None, quick: bool, other_python: Path) -> Iterator[Row]:
    with _started(Path(sys.executable)) as ours, _started(other_python.absolute()) as other:
        both, name = (ours, other), f"our {version_of(other.call('folder'))}"
        for family, case, maker, parameters, problem in _models(data_dir, quick):
            for checkout in both:
                checkout.call("prepare", maker, parameters, *problem[:3])
            fits = _least([partial(checkout.call, "fit_seconds") for checkout in both])
            scores = " against ".join(f"{checkout.call('score', problem[3]):.4f}" for checkout in both)
            yield Row(f"{family}: training", case, *fits, name, note=f"test score {scores}")
            for work, method in ((f"{BATCH_ROWS:,} rows", "batch_seconds"), ("one row", "row_seconds")):
                yield Row(f"{family}: {work}", case, *_least([partial(each.call, method) for each in both]), name)
        yield from _serving(both, name, serving.letters(data_dir, quick), 100 if quick else 2000)


def _least(measures: list[Any], n_turns: int = _TURNS) -> list[float]:
    return list(in_turns(dict(enumerate(measures)), n_turns, np.min, budget=_SECONDS_OF_TURNS).values())


def _models(data_dir: Path | None, quick: bool) -> Iterator[tuple[str, str, Any, dict[str, Any], svm.Case]]:
    """Each case's family and name, what makes its model, the parameters, and the rows."""
    for algorithm, data, n_trees in library.cases(data_dir, quick):
        X, X_test = data.frames() if data.has_categories else data.arrays()
        maker = algorithm, "regression" if data.regression else "classification"
        parameters = library.parameters_of(algorithm) | ({"n_estimators": n_trees} if n_trees else {})
        problem = X, data.y_train, X_test, data.y_test
        yield _FAMILY_OF[algorithm], f"{algorithm}, {data.name}", maker, parameters, problem
    for family, problems in (("kernel models", svm.kernel_problems), ("linear SVMs", svm.linear_problems)):
        for each in problems(data_dir, quick):
            case = each.load()
            yield family, f"{each.estimator}, {each.name}", each.estimator, each.our_settings(case), case


def _serving(both: tuple[Checkout, ...], name: str, data: Split, count: int) -> Iterator[Row]:
    """Each checkout has its own Redis, server and client."""
    X, rows = data.X_train, data.arrays(np.float64)[1]
    with ExitStack() as stack:
        calls = []
        for checkout in both:
            settings = Settings(home=Path(stack.enter_context(tempfile.TemporaryDirectory())), redis_url=None)
            stack.enter_context(started_redis(settings))
            address, _ = stack.enter_context(servers.hedgerow_server(settings, python=checkout.python))
            checkout.call("prepare", ("forest", "classification"), {}, X, data.y_train, rows)
            checkout.call("fit_seconds")
            checkout.call("publish", address, servers.TOKEN, "forest")
            calls.append(serving.one_row_calls(address, rows[0], list(X)))
        for work, measure in (
            ("gRPC: a request under load", lambda call: 1 / h2load(call, count).per_second),
            ("gRPC: median latency", lambda call: statistics.median(call.latencies(count // 4)) / 1e6),
        ):
            for case in calls[0]:
                yield Row(work, case, *_least([partial(measure, each[case]) for each in calls]), name)
        for work, method in ((f"client: {BATCH_ROWS:,} rows", "batch_seconds"), ("client: one row", "row_seconds")):
            yield Row(work, "forest", *_least([partial(each.call, method) for each in both], 3 * _TURNS), name)
