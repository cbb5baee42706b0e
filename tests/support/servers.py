"""Real server processes for the tests, and the small models that they serve."""

import json
import os
import subprocess
import sys
import urllib.request
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from google.protobuf import json_format
from prometheus_client.parser import text_string_to_metric_families

import hedgerow
from hedgerow_services import Client
from hedgerow_services.store.store import Store
from hedgerow_services.v1.prediction_pb2 import PredictRequest
from tests.support.forking import Forked
from tests.support.processes import PATIENCE, eventually, free_port

TOKEN, PREDICT_TOKEN = "manage-8f3a1c", "predict-52be07"
AUTHORISED = [("authorization", f"Bearer {TOKEN}")]
ROW = {"size": 0.5, "count": 2, "colour": "red", "ripe": True}
COMMAND = [sys.executable, "-m", "hedgerow_services.serving"]


def _serve(environment, log_file):
    import_module("tests.support.server").main(environment, log_file)


@dataclass
class Server:
    process: subprocess.Popen | Forked
    environment: dict
    store: Store
    log_file: Path

    @property
    def address(self):
        return self.environment["HEDGEROW_ADDRESS"]

    @property
    def http_port(self):
        return int(self.environment["HEDGEROW_HTTP_PORT"])

    def client(self, **options):
        return Client(self.address, **{"token": TOKEN, "timeout": 300} | options)

    @contextmanager
    def paused(self):
        """A signal only asks. The block starts once every thread of the process has stopped."""
        (process := psutil.Process(self.process.pid)).suspend()
        try:
            eventually(lambda: all(_is_stopped(thread.id) for thread in process.threads()))
            yield
        finally:
            process.resume()

    def logs(self):
        return [json.loads(line) for line in self.log_file.read_text().split("\n")[:-1] if line.startswith("{")]

    def metrics(self):
        """Each sample's value, by its name and the values of its labels in the order of their names."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self.environment['HEDGEROW_METRICS_PORT']}/metrics") as page:
            families = text_string_to_metric_families(page.read().decode())
        samples = (sample for family in families for sample in family.samples)
        return {(name, *(labels[key] for key in sorted(labels))): value for name, labels, value, *_ in samples}


def _is_stopped(thread):
    with suppress(psutil.NoSuchProcess):  # it has ended, or the system does not show threads as processes
        return psutil.Process(thread).status() == psutil.STATUS_STOPPED
    return True


def server_environment(settings, **overrides):
    ours = {"address": f"127.0.0.1:{free_port()}", "metrics_port": free_port(), "http_port": free_port()}
    ours |= {"token": TOKEN, "predict_token": PREDICT_TOKEN, "stall_seconds": PATIENCE} | overrides
    return os.environ | settings.as_environment() | {f"HEDGEROW_{key.upper()}": str(ours[key]) for key in ours}


@contextmanager
def running_server(settings, wait=True, **overrides):
    """A server on the settings' Redis. `overrides` are its own settings."""
    environment, log_file = server_environment(settings, **overrides), settings.home / f"{uuid.uuid4().hex}.log"
    with log_file.open("w") as log:
        if "processes" in overrides:  # a supervisor starts its own
            process = subprocess.Popen(COMMAND, env=environment, stderr=log)
        else:
            (process := Forked(target=_serve, args=[environment, log_file])).start()
    server = Server(process, environment, Store(settings), log_file)
    try:
        with server.client() as client:
            eventually(lambda: not wait or process.poll() is not None or client.is_ready())
        assert process.poll() is None, log_file.read_text()
        yield server
    finally:
        process.terminate()
        assert process.wait(60) is not None


def fruit(n_rows=300, seed=0):
    """A table with numbers, a category and a boolean; a label; and a number to predict."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows),
            "count": rng.integers(0, 5, n_rows),
            "colour": rng.choice(["red", "blue", 'a,"b"\n<b>'], n_rows),
            "ripe": rng.random(n_rows) < 0.5,
        }
    )
    price = (table["size"] + table["count"] / 2 + (table["colour"] == "red") + rng.normal(0, 0.5, n_rows)).to_numpy()
    return table, np.array(["apple", "pear", "plum"])[np.digitize(price, [0.7, 2])], price


@cache
def fruit_forest(seed=0, n_estimators=10, n_rows=300):
    table, kinds, _ = fruit(n_rows)
    return hedgerow.RandomForestClassifier(n_estimators=n_estimators, random_state=seed).fit(table, kinds)


def unique_name():
    return f"model-{uuid.uuid4().hex[:8]}"


def served(client, model):
    """The name under which a fitted model is now live."""
    return client.import_model(unique_name(), model).model


def ask_in_json(methods, **request):
    message = json_format.Parse(json.dumps(request), PredictRequest())
    response = methods["Predict"](message.SerializeToString(), metadata=AUTHORISED)
    return json_format.MessageToDict(response, preserving_proto_field_name=True)
