"""The console's pages over a full store, and one-row predictions while a browser uploads a large file."""

import json
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import Row, seconds
from hedgerow.data.inputs.tables import as_table
from hedgerow.data.preparation import prepare
from hedgerow.selection.recipe import Recipe
from hedgerow.selection.training import train
from hedgerow_services.report.data import report_data
from hedgerow_services.settings import Settings
from hedgerow_services.store.store import Store
from hedgerow_services.training.job import _training_facts
from hedgerow_services.training.references import reference_of
from hedgerow_services.training.versions import new_version
from tests.support.http import send
from tests.support.processes import eventually, started_redis
from tests.support.servers import ROW, fruit, running_server

_PAUSE_SECONDS = 0.001  # between predictions


def run(data_dir: Path | None, quick: bool) -> Iterator[Row]:
    n_models, n_versions, megabytes = (5, 20, 2) if quick else (300, 1000, 200)
    with TemporaryDirectory(prefix="hedgerow-") as name:
        settings = Settings(home=Path(name), redis_url=None, warm_up=False)
        with started_redis(settings, appendonly="no"):
            names = _fill(Store(settings), n_models, n_versions)
            # With `processes` it is the real command, and not the tests' server, which counts traffic more often.
            with running_server(settings, token="", predict_token="", processes=1) as server:
                yield from _pages(server.http_port, names, f"{n_models} models, {n_versions:,} versions")
                yield from _upload(server.http_port, names[0], _table_file(Path(name), megabytes))


def _fill(store: Store, n_models: int, n_versions: int) -> list[str]:
    """The first model has all the versions beyond each one's first."""
    table, kinds, _ = fruit()
    data = prepare(as_table(table.assign(kind=kinds)), "kind").data
    trained = train(Recipe("forest", {"n_estimators": 10}), data)
    report = json.dumps(report_data(trained, data)).encode()
    facts = _training_facts(trained) | {"job": "job", "target": "kind", "rows": len(data)}
    new = new_version(trained.model, report, reference_of(trained, data, report, is_training_data=True), **facts)
    names = [f"model-{number}" for number in range(n_models)]
    for name in names + names[:1] * (n_versions - n_models):
        store.models.publish(name, new)
    return names


def _pages(port: int, names: list[str], note: str) -> Iterator[Row]:
    """Every model has had traffic. A page's first time includes compiling its template."""

    def fetch(path: str) -> bytes:
        if (reply := send(port, path, token=None)).status != 200:
            raise RuntimeError(f"{path}: status {reply.status}")
        return reply.body

    for name in names:
        send(port, f"/v1/models/{name}/predict", {"rows": [ROW] * 20}, token=None)
    eventually(lambda: b"Idle" not in fetch("/"))
    root = f"/models/{names[0]}"
    pages = ["", "/versions/1", "/compare", "/promote?version=2", "/try?cell.size=1", "/watch"]
    for path in ["/", "/watch", *(root + page for page in pages), "/train"]:
        times = [1e3 * seconds(partial(fetch, path), most=1) for _ in range(7)]
        details = f"{note}; slowest of {len(times)}: {max(times):.0f} ms"
        yield Row("console page", path, statistics.median(times), unit="ms", note=details)


def _table_file(folder: Path, megabytes: int) -> Path:
    table, kinds, _ = fruit(20_000)
    numbers = {f"x{position}": column for position, column in enumerate(np.random.default_rng(0).random((16, 20_000)))}
    header, rows = table.assign(colour="red", **numbers, kind=kinds).to_csv(index=False).encode().split(b"\n", 1)
    with (path := folder / "table.csv").open("wb") as file:
        file.writelines([header, b"\n", *[rows] * -(-megabytes * 10**6 // len(rows))])
    return path


def _upload(port: int, name: str, file: Path) -> Iterator[Row]:
    """The browser is a process of its own, so that it does not share the caller's interpreter."""
    size = f"{file.stat().st_size / 1e6:.0f} MB"
    with ProcessPoolExecutor(1, get_context("spawn")) as browser:
        browser.submit(_read, port, "/").result()
        start = time.monotonic()
        yield _p99(port, name, "at rest", lambda: time.monotonic() > start + 2)
        sending = browser.submit(_send_file, port, file)
        yield _p99(port, name, f"while {size} arrive", sending.done)
        reading = browser.submit(_read, port, f"{sending.result()}?target=kind")
        yield _p99(port, name, f"while {size} are read and previewed", reading.done)
        reading.result()


def _p99(port: int, name: str, case: str, is_over: Callable[[], bool]) -> Row:
    body, times, began = json.dumps({"rows": [ROW]}).encode(), [], time.perf_counter()
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        while not (times and is_over()):
            start = time.perf_counter()
            connection.request("POST", f"/v1/models/{name}/predict", body)
            reply = connection.getresponse().read()
            times.append(1e3 * (time.perf_counter() - start))
            if b'"predictions"' not in reply:
                raise RuntimeError(reply)
            time.sleep(_PAUSE_SECONDS)
    note = f"{len(times):,} calls in {time.perf_counter() - began:.1f} s; slowest {max(times):.1f} ms"
    return Row("prediction p99", case, float(np.quantile(times, 0.99)), unit="ms", note=note)


def _send_file(port: int, file: Path) -> str:
    headers = {"Sec-Fetch-Site": "same-origin", "Content-Length": str(file.stat().st_size)}
    with file.open("rb") as body:
        pieces = iter(partial(body.read, 1 << 18), b"")
        return send(port, f"/train?file={file.name}", pieces, headers, token=None).body.decode()


def _read(port: int, path: str) -> None:
    if (status := send(port, path, token=None).status) != 200:
        raise RuntimeError(f"{path}: status {status}")
