"""HTTP and JSON, on the letter forest, beside MLServer's REST server with ONNX Runtime.

It needs what `serving` does. Each server is one process; ours has a token and metrics switched on.
"""

import json
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

import hedgerow
from benchmarks import servers
from benchmarks.harness import BATCH_ROWS, Row
from benchmarks.servers.load import Call, h2load, h2load_json
from benchmarks.serving import MLSERVER, ROUNDS, letters, one_row_calls, onnx_forest
from benchmarks.turns import in_turns
from hedgerow_services import Client
from hedgerow_services.settings import Settings
from tests.support.http import send
from tests.support.processes import free_port, started_redis

PREDICT, INFER = "/v1/models/forest/predict", "/v2/models/forest/infer"

Post = tuple[int, str, bytes]  # a port, a path and a body


def run(data_dir: Path | None, quick: bool) -> list[Row]:
    data, scale = letters(data_dir, quick), 0.05 if quick else 1.0
    forest = hedgerow.RandomForestClassifier(random_state=0).fit(data.X_train, data.y_train)
    rows = np.resize(data.arrays(np.float64)[1], (BATCH_ROWS, forest.n_features_in_))
    columns, port, peer_port = list(data.X_train), free_port(), free_port()

    def posts(n_rows: int) -> dict[str, Post]:
        named = {"rows": [dict(zip(columns, row, strict=True)) for row in rows[:n_rows].tolist()]}
        tensor = {"name": "X", "datatype": "FP32", "shape": [n_rows, len(columns)]}
        standard = json.dumps({"inputs": [tensor | {"data": rows[:n_rows].ravel().tolist()}]}).encode()
        ours = {"named rows": (port, PREDICT, json.dumps(named).encode()), "Open Inference": (port, INFER, standard)}
        return ours | ({MLSERVER: (peer_port, INFER, standard)} if servers.MLSERVER else {})

    with ExitStack() as stack:
        converting = stack.enter_context(ThreadPoolExecutor(1)).submit(lambda: servers.MLSERVER and onnx_forest(data))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings = Settings(home=folder, redis_url=None)
        stack.enter_context(started_redis(settings))
        address, _ = stack.enter_context(servers.hedgerow_server(settings, port))
        stack.enter_context(Client(address, token=servers.TOKEN, timeout=600)).import_model("forest", forest)
        without_http, _ = stack.enter_context(servers.hedgerow_server(settings))
        if servers.MLSERVER:
            stack.enter_context(servers.mlserver({"forest": converting.result()}, folder / "mlserver", peer_port))
        one, batch = posts(1), posts(BATCH_ROWS)
        reply = send(*batch["named rows"], token=servers.TOKEN).json
        np.testing.assert_array_equal(reply["probabilities"], forest.predict_proba(rows))
        over_grpc = one_row_calls(address, rows[0], columns)["Predict, packed"]
        return [
            *_throughput(one, scale),
            *_latency("HTTP median latency, one row", one, int(400 * scale), ROUNDS),
            *_latency(f"HTTP median latency, {BATCH_ROWS:,} rows", batch, 1, 3),
            _beside_batches(one["named rows"], batch["named rows"], int(2_000 * scale)),
            _grpc_beside_http(over_grpc, without_http, int(4_000 * scale)),
        ]


def _throughput(posts: dict[str, Post], scale: float) -> Iterator[Row]:
    def rate(name: str) -> float:
        return h2load_json(*posts[name], int((1_600 if name == MLSERVER else 8_000) * scale)).per_second

    rates = in_turns({name: partial(rate, name) for name in posts}, ROUNDS)
    theirs = rates.pop(MLSERVER, None)
    for name, ours in rates.items():
        yield Row("HTTP requests", name, ours, theirs, MLSERVER, "/s", higher_is_better=True)


def _latency(work: str, posts: dict[str, Post], count: int, n_rounds: int) -> Iterator[Row]:
    measures = {name: lambda post=post: h2load_json(*post, count, 1).median_us for name, post in posts.items()}
    medians = in_turns(measures, n_rounds)
    theirs = medians.pop(MLSERVER, None)
    for name, ours in medians.items():
        yield Row(work, name, ours / 1e3, theirs and theirs / 1e3, MLSERVER, "ms")


def _beside_batches(small: Post, large: Post, count: int) -> Row:
    done = threading.Event()

    def send_batches() -> None:
        while not done.is_set():
            assert send(*large, token=servers.TOKEN).status == 200

    with ThreadPoolExecutor(1) as thread:
        sender = thread.submit(send_batches)
        try:
            load = h2load_json(*small, count, 1)
        finally:
            done.set()
        sender.result()
    case, note = f"beside {BATCH_ROWS:,}-row batches", f"median {load.median_us / 1e3:.2f} ms"
    return Row("HTTP p99", case, load.p99_us / 1e3, unit="ms", note=note)


def _grpc_beside_http(call: Call, without_http: str, count: int) -> Row:
    calls = {"with": call, "without": call._replace(address=without_http)}
    rates = in_turns({name: lambda call=call: h2load(call, count).per_second for name, call in calls.items()}, ROUNDS)
    return Row(
        "gRPC requests",
        "with an HTTP port",
        rates["with"],
        rates["without"],
        "ours without",
        "/s",
        higher_is_better=True,
    )
