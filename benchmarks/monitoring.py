"""What watching for drift costs: one model served twice by one server, with a reference and without. Needs h2load.

The model is small, so that the rest of a call hides as little as it can. Each turn of requests outlasts a merge into
Redis. Both versions count their calls and latency, which takes two readings of the clock.
"""

import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.datasets import make_classification

import hedgerow
from benchmarks import servers
from benchmarks.harness import Row
from benchmarks.servers.load import Call, h2load
from benchmarks.serving import PREDICT
from benchmarks.turns import in_turns
from hedgerow_services import Client
from hedgerow_services.serving.runtime.traffic import MERGE_SECONDS
from hedgerow_services.settings import Settings
from hedgerow_services.v1.prediction_pb2 import PredictRequest
from hedgerow_services.wire import fill_array
from tests.support.processes import eventually, started_redis

MODELS = ("watched", "plain")


def run(data_dir: Path | None, quick: bool) -> list[Row]:
    X, y = make_classification(12_000, 16, n_informative=10, random_state=0)
    model = hedgerow.GradientBoostingClassifier(n_estimators=50, random_state=0).fit(X[:2000], y[:2000])
    seconds, n_rounds = (0.1, 1) if quick else (MERGE_SECONDS, 4)
    with ExitStack() as stack:
        settings = Settings(home=Path(stack.enter_context(tempfile.TemporaryDirectory())), redis_url=None)
        stack.enter_context(started_redis(settings))
        address, _ = stack.enter_context(servers.hedgerow_server(settings))
        client = stack.enter_context(Client(address, token=servers.TOKEN))
        calls = {}
        for name in MODELS:
            client.import_model(name, model)
            fill_array((request := PredictRequest(model=name)).matrix, X[:1])
            calls[name] = Call(address, PREDICT, request.SerializeToString())
        client.evaluate("watched", X[2000:4000], target=y[2000:4000])
        for name in MODELS:
            client.predict(name, X[2000:])
            h2load(calls[name], 200)
        count = max(100, int(seconds * h2load(calls["plain"], 200 if quick else 3000).per_second))

        def batches(name: str) -> float:
            start, n_batches = time.perf_counter(), 0
            while (spent := time.perf_counter() - start) < seconds:
                client.predict(name, X[2000:])
                n_batches += 1
            return spent / n_batches

        def requests(name: str) -> float:
            return h2load(calls[name], count).per_second

        # A turn's last merge falls into the next, so with an even number each model goes first equally often.
        rates, times = (
            in_turns({name: partial(measure, name) for name in MODELS}, n_rounds).values()
            for measure in (requests, batches)
        )
        assert np.array_equal(*(client.predict(name, X[:100]).probabilities for name in MODELS))
        note = f"{eventually(lambda: client.drift('watched').rows, 60):,} rows counted"
    return [
        Row("monitoring, requests", "one row", *rates, "ours unwatched", "/s", higher_is_better=True, note=note),
        Row("monitoring, batch", "10,000 rows", *times, "ours unwatched"),
    ]
