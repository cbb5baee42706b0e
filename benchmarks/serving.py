"""Serving, on the letter forest, beside an empty `grpc.aio` handler and MLServer with ONNX Runtime.

Needs h2load. MLServer is measured when the variable MLSERVER names its program; see docs/benchmarks.md.
"""

import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from tritonclient.grpc.service_pb2 import ModelInferRequest

import hedgerow
from benchmarks import servers
from benchmarks.harness import BATCH_ROWS, Row, Split, available, seconds, split
from benchmarks.peers import onnx_of
from benchmarks.servers.load import Call, h2load
from benchmarks.turns import in_turns
from hedgerow.model_file import dumps
from hedgerow_services import Client
from hedgerow_services.settings import Settings
from hedgerow_services.v1.prediction_pb2 import PredictRequest
from hedgerow_services.wire import fill_array
from tests.support.processes import started_redis

PREDICT = "/hedgerow.v1.Prediction/Predict"
INFER = "/inference.GRPCInferenceService/ModelInfer"
MLSERVER = "MLServer + ONNX Runtime"
EMPTY = "our empty handler"
ROLLOUT_VERSIONS = 10
ROUNDS = 5


def run(data_dir: Path | None, quick: bool) -> list[Row]:
    data = letters(data_dir, quick)
    scale = 0.02 if quick else 1.0
    forest = hedgerow.RandomForestClassifier(random_state=0).fit(data.X_train, data.y_train)
    rows = np.resize(data.arrays(np.float64)[1], (BATCH_ROWS, forest.n_features_in_))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings = Settings(home=folder, redis_url=None)
        stack.enter_context(started_redis(settings))
        address, pid = stack.enter_context(servers.hedgerow_server(settings))
        client = stack.enter_context(Client(address, token=servers.TOKEN, timeout=600))
        client.import_model("forest", forest)
        empty = stack.enter_context(servers.empty_server())
        peer = None
        if servers.MLSERVER:
            peer = stack.enter_context(servers.mlserver({"forest": onnx_forest(data)}, folder / "mlserver"))
        calls = one_row_calls(address, rows[0], list(data.X_train))
        beside = {EMPTY: calls["Predict, packed"]._replace(address=empty)}
        if peer:
            beside[MLSERVER] = calls["Open Inference"]._replace(address=peer)
        return [
            *_latency(calls, beside, int(500 * scale)),
            *_throughput(calls, beside, int(3_000 * scale)),
            *_client_beside_library(client, forest, rows, data, 1 if quick else ROUNDS),
            _beside_batches(calls["Predict, packed"], rows, int(5_000 * scale)),
            _memory(calls["Predict, packed"], pid, int(100_000 * scale)),
            _promotions(client, settings, forest, rows[:1], max(4, int(30 * scale))),
        ]


def letters(data_dir: Path | None, quick: bool) -> Split:
    data = next(available(["letter"], data_dir), None) or _letter_like()
    return split(data.name, data.X_test, data.y_test, False) if quick else data


def _letter_like() -> Split:
    X, y = make_classification(20_000, 16, n_informative=12, n_classes=26, n_clusters_per_class=1, random_state=0)
    return split("generated", X, y, False)


def onnx_forest(data: Split) -> bytes:
    rows = data.arrays()[0]
    forest = RandomForestClassifier(n_jobs=-1, random_state=0).fit(rows, data.y_train)
    return onnx_of(forest, rows[:1])


def one_row_calls(address: str, row: np.ndarray, columns: list[str]) -> dict[str, Call]:
    packed = PredictRequest(model="forest")
    fill_array(packed.matrix, row[None])
    named = PredictRequest(model="forest", rows=[dict(zip(columns, row.tolist(), strict=True))])
    standard = ModelInferRequest(model_name="forest", raw_input_contents=[row.astype(np.float32).tobytes()])
    standard.inputs.add(name="X", datatype="FP32", shape=[1, len(row)])
    return {
        "Predict, packed": Call(address, PREDICT, packed.SerializeToString()),
        "Predict, named": Call(address, PREDICT, named.SerializeToString()),
        "Open Inference": Call(address, INFER, standard.SerializeToString()),
    }


def _latency(calls: dict[str, Call], beside: dict[str, Call], count: int) -> Iterator[Row]:
    for work, measure in (
        ("gRPC median latency, Python caller", lambda call: statistics.median(call.latencies(count))),
        ("gRPC median latency, h2load", lambda call: h2load(call, count, 1, 1).median_us),
    ):
        medians = in_turns({name: partial(measure, call) for name, call in (calls | beside).items()}, ROUNDS)
        note = f"{MLSERVER}: {medians[MLSERVER]:.0f} µs" if MLSERVER in medians else ""
        for name in calls:
            yield Row(work, name, medians[name], medians[EMPTY], EMPTY, "µs", note=note)


def _throughput(calls: dict[str, Call], beside: dict[str, Call], count: int) -> Iterator[Row]:
    loads = {name: partial(h2load, call, count) for name, call in (calls | beside).items()}
    loads["stream"] = partial(h2load, calls["Predict, packed"], count, stream_path=f"{PREDICT}Stream")
    rates = in_turns({name: lambda load=load: load().per_second for name, load in loads.items()}, ROUNDS)
    note = f"{EMPTY}: {rates[EMPTY]:,.0f} /s"
    for name in calls:
        yield Row(
            "gRPC requests", name, rates[name], rates.get(MLSERVER), MLSERVER, "/s", higher_is_better=True, note=note
        )
    yield Row(
        "gRPC stream", "one stream", rates["stream"], rates["Predict, packed"], "our unary", "/s", higher_is_better=True
    )


def _client_beside_library(client: Client, forest: Any, rows: np.ndarray, data: Split, n_rounds: int) -> Iterator[Row]:
    frame = data.X_test.iloc[np.arange(len(rows)) % len(data.X_test)]
    for case, given in (("array", rows), ("data frame", frame)):
        np.testing.assert_allclose(client.predict("forest", given).probabilities, forest.predict_proba(given))
        ways = {"client": partial(client.predict, "forest", given), "library": partial(forest.predict_proba, given)}
        times = in_turns({name: partial(seconds, way) for name, way in ways.items()}, n_rounds)
        yield Row("client, 10,000 rows", case, times["client"], times["library"], "our library")


def _send_batches(address: str, token: str, rows: np.ndarray, started: Any, done: Any) -> None:
    with Client(address, token=token) as client:
        while not done.is_set():
            client.predict("forest", rows)
            started.set()


def _beside_batches(call: Call, rows: np.ndarray, count: int) -> Row:
    context = multiprocessing.get_context("spawn")
    started, done = context.Event(), context.Event()
    arguments = (call.address, servers.TOKEN, np.tile(rows, (10, 1)), started, done)
    sender = context.Process(target=_send_batches, args=arguments)
    sender.start()
    try:
        if not started.wait(120):
            raise RuntimeError("no batch was answered")
        times = np.array(call.latencies(count)) / 1e3
    finally:
        done.set()
        sender.join()
    if sender.exitcode:
        raise RuntimeError("the batches failed")
    note = f"median {np.median(times):.2f} ms, worst {times.max():.1f} ms"
    return Row("gRPC p99", "beside 100,000-row batches", np.quantile(times, 0.99), unit="ms", note=note)


def _memory(call: Call, pid: int, count: int) -> Row:
    sizes = []
    for n_calls in (count // 10, count):
        h2load(call, n_calls)
        sizes.append(psutil.Process(pid).memory_info().rss / 2**20)
    return Row("server memory", f"after {count:,} calls", sizes[1], sizes[0], "our figure before them", "MB")


def _promotions(client: Client, settings: Settings, forest: Any, row: np.ndarray, count: int) -> Row:
    """Promote some versions in turn through one server, and watch another under load. Each has to be loaded once."""
    content = dumps(forest)
    versions = [client.import_model("rollout", content).version for _ in range(min(count, ROLLOUT_VERSIONS))]
    expected, delays, is_done = forest.predict_proba(row), [], False
    with servers.hedgerow_server(settings) as (address, _), Client(address, token=servers.TOKEN) as other:

        def load() -> int:
            """Any failed or wrong reply ends the benchmark."""
            n_calls = 0
            while not is_done:
                np.testing.assert_allclose(other.predict("rollout", row).probabilities, expected)
                n_calls += 1
            return n_calls

        with ThreadPoolExecutor() as threads:
            callers = [threads.submit(load) for _ in range(2)]
            try:
                for version in islice(cycle(versions), 1, count + 1):
                    promoted = client.promote("rollout", version).time
                    while other.predict("rollout", row).version != version:
                        time.sleep(0.005)
                    delays.append(time.time() - promoted)
            finally:
                is_done = True
    note = (
        f"median {statistics.median(delays):.2f} s; {sum(caller.result() for caller in callers):,} calls, none failed"
    )
    return Row("promotion reaches another server", f"worst of {count}", max(delays), note=note)
