"""One algorithm of each family through the command and the client, beside a fresh script and MLServer.

A job also scores its model on held-out rows and stores a report; the script only reads the file, fits and pickles.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import tritonclient.grpc as triton
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import peers, servers
from benchmarks.harness import BATCH_ROWS, OURS, Row, load, seconds
from benchmarks.turns import in_turns
from hedgerow_services import Client
from hedgerow_services.local.stack import running_stack
from hedgerow_services.settings import Settings

_ALGORITHMS = ["cart", "forest", "boosting", "svm", "linear-svm", "klda"]
_HEDGEROW = ("-m", "hedgerow_services")
_STANDARD = "tritonclient + MLServer + ONNX Runtime"
_PEER_TRAIN = """
import pickle, sys, polars as pl
table = pl.read_csv(sys.argv[1])
y = table.drop_in_place("label").to_numpy()
model = pickle.load(open(sys.argv[2], "rb")).fit(table.to_numpy(), y)
with open(sys.argv[3], "wb") as file:
    pickle.dump(model, file, protocol=5)
"""
_PEER_PREDICT = """
import pickle, sys, polars as pl
model = pickle.load(open(sys.argv[2], "rb"))
answers = getattr(model, "predict_proba", model.predict)(pl.read_csv(sys.argv[1]).drop("label").to_numpy())
pl.DataFrame(answers).write_csv(sys.stdout.buffer)
"""


def run(data_dir: Path | None, quick: bool) -> Iterator[Row]:
    data = load("synth", None, 500 if quick else 6250)
    algorithms = ["forest", "svm"] if quick else _ALGORITHMS
    with TemporaryDirectory(prefix="hedgerow-") as name:
        folder = Path(name)
        data.X_train.add_prefix("x").assign(label=data.y_train).to_csv(folder / "table.csv", index=False)
        settings = Settings(home=folder / "home", redis_url=None, token=None, warm_up=False, log_level="WARNING")
        with running_stack(settings, port=0) as address, Client(address) as client:
            timed = partial(_timed, os.environ | settings.model_copy(update={"address": address}).as_environment())
            for algorithm in algorithms:
                yield from _commands(algorithm, folder, timed)
            for argument in ("--help", "models"):
                yield Row("start-up", f"hedgerow {argument}", timed(*_HEDGEROW, argument))
            if servers.MLSERVER:
                yield from _calls(
                    client, algorithms, folder, np.resize(data.arrays()[1], (BATCH_ROWS, data.X_test.shape[1]))
                )


def _timed(environment: dict[str, str], *arguments: object) -> float:
    """The quicker of two runs, of which the first may have to compile, or to fetch its libraries from the disk."""
    command = [sys.executable, *map(str, arguments)]
    once = partial(subprocess.run, command, env=environment, capture_output=True, check=True)
    return min(seconds(once, most=1) for _ in range(2))


def _commands(algorithm: str, folder: Path, timed: Any) -> Iterator[Row]:
    table, unfitted, fitted = folder / "table.csv", folder / "unfitted", folder / f"{algorithm}.pickle"
    library, model = next(iter(peers.models(algorithm, regression=False).items()))
    unfitted.write_bytes(pickle.dumps(model))
    script = f"Polars + {library} script"
    options = ["--algorithm", algorithm, *(["--set", "n_estimators=100"] if algorithm == "boosting" else [])]
    ours = timed(*_HEDGEROW, "train", table, "--target", "label", "--name", algorithm, *options)
    yield Row("hedgerow train", algorithm, ours, timed("-c", _PEER_TRAIN, table, unfitted, fitted), script)
    ours = timed(*_HEDGEROW, "predict", algorithm, table)
    yield Row("hedgerow predict", algorithm, ours, timed("-c", _PEER_PREDICT, table, fitted), script)


def _calls(client: Client, algorithms: list[str], folder: Path, rows: np.ndarray) -> Iterator[Row]:
    converted = {}
    for algorithm in set(algorithms) - {"klda"}:  # whose peer does not convert to ONNX
        model = pickle.loads((folder / f"{algorithm}.pickle").read_bytes())
        if algorithm == "boosting":
            model = peers.models(algorithm, False)["LightGBM"].fit(rows, model.predict(rows))
        elif algorithm == "linear-svm":  # a pipeline that ends in LinearSVC does not convert; this is the same product
            model = make_pipeline(StandardScaler(), LogisticRegression()).fit(rows, model.predict(rows))
        converted[algorithm] = peers.onnx_of(model, rows[:1])
    with servers.mlserver(converted, folder / "mlserver") as address, triton.InferenceServerClient(address) as standard:

        def infer(name: str, given: np.ndarray) -> np.ndarray:
            tensor = triton.InferInput("X", given.shape, "FP32").set_data_from_numpy(given)
            return standard.infer(name, [tensor]).as_numpy("predict_proba")

        for algorithm in algorithms:
            ways = {OURS: client.predict} | ({_STANDARD: infer} if algorithm in converted else {})
            for work, given, most in (("client, one row", rows[:1], 200), (f"client, {BATCH_ROWS:,} rows", rows, 5)):
                calls = {name: partial(way, algorithm, given) for name, way in ways.items()}
                times = in_turns({name: partial(seconds, call, 0.5, most) for name, call in calls.items()}, 3)
                times = {name: 1e3 * taken for name, taken in times.items()}
                yield Row(work, algorithm, times[OURS], times.get(_STANDARD), _STANDARD, "ms")
