"""Timeouts hold and waiting outlasts outages, against servers that fail on purpose."""

import asyncio
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import grpc
import numpy as np
import pytest

from hedgerow_services import AsyncClient, Client
from hedgerow_services.client import jobs, timing
from hedgerow_services.client.channel import DeadlineError
from hedgerow_services.errors import HedgerowError, InputError, NotFoundError, UnavailableError
from hedgerow_services.v1 import models_pb2, prediction_pb2, training_pb2
from hedgerow_services.wire import fill_array
from tests.support.processes import free_port


@contextmanager
def scripted_server(behave, address=None):
    """A server on which every method is `behave(requests, context)`, a generator of response messages."""

    class Everything(grpc.GenericRpcHandler):
        def service(self, _):
            return grpc.stream_stream_rpc_method_handler(behave, None, lambda message: message.SerializeToString())

    address = address or f"127.0.0.1:{free_port()}"
    with ThreadPoolExecutor(8) as threads:
        server = grpc.server(threads, [Everything()])
        server.add_insecure_port(address)
        server.start()
        try:
            yield address
        finally:
            server.stop(None)


def silent(_, context):
    ended = threading.Event()
    if context.add_callback(ended.set):
        ended.wait(30)
    yield from ()


def job(state):
    spec = {
        "model": "m",
        "dataset": "d",
        "target": "y",
        "algorithm": "cart",
        "parameters_json": "{}",
        "grid_json": "{}",
    }
    return training_pb2.Job(job="j", state=state, spec=spec | {"calibrate": False})


def answer():
    response = prediction_pb2.PredictResponse(model="m", version=1)
    fill_array(response.packed.predictions, np.ones(1))
    return response


async def on_the_loop(address, method, *arguments, timeout=30, is_closed=False):
    async def each(batches):
        for batch in batches:
            yield batch

    async with AsyncClient(address, timeout=timeout) as client:
        if is_closed:
            await client.close()
        if method == "predict_stream":
            return [result async for result in client.predict_stream(arguments[0], each(arguments[1]))]
        return await getattr(client, method)(*arguments)


CALLS = {
    "models": (),
    "export": ("m",),
    "report": ("m",),
    "import_model": ("m", bytes(8) + b'{"' + bytes(2**24)),
    "upload": (np.zeros((10, 2)),),
    "predict": ("m", np.zeros((40_000, 1))),
    "predict_stream": ("m", [{"x": 1}]),
}


@pytest.mark.parametrize("method", CALLS)
def test_every_call_gives_up_on_a_silent_server(method):
    with scripted_server(silent) as address:
        with Client(address, timeout=0.05) as client, pytest.raises(DeadlineError):
            list(getattr(client, method)(*CALLS[method]))
        with pytest.raises(DeadlineError):
            asyncio.run(on_the_loop(address, method, *CALLS[method], timeout=0.05))


@pytest.fixture
def clock(monkeypatch):
    """The client's time passes only when a test moves it on."""
    stopped = SimpleNamespace(now=0.0, sleep=lambda _: time.sleep(0.01))
    stopped.monotonic = lambda: stopped.now
    stopped.adding = lambda seconds: lambda _: setattr(stopped, "now", stopped.now + seconds)
    for module in (timing, jobs):
        monkeypatch.setattr(module, "time", stopped)
    return stopped


def test_a_stream_may_outlast_the_timeout_while_no_answer_is_overdue(clock):
    is_answered = threading.Event()

    def slow_rows():
        yield {"x": 1}
        is_answered.wait(30)
        for _ in range(10):  # the watchdog wakes meanwhile, and finds the client waiting
            clock.now += 60
            time.sleep(0.02)
        yield {"x": 1}

    def answer_each(requests, _):
        return (answer() for _ in requests)

    with scripted_server(answer_each) as address, Client(address, timeout=0.02) as client:
        results = client.predict_stream("m", slow_rows())
        assert next(results).version == 1
        is_answered.set()
        assert [result.version for result in results] == [1]


def failing_at_first(n_failures, response, calls):
    counting = threading.Lock()

    def behave(requests, context):
        received = list(requests)
        with counting:
            calls.append(received)
            fails = len(calls) <= n_failures
        if fails:
            context.abort(grpc.StatusCode.UNAVAILABLE, "Redis is away")
        yield response

    return behave


@pytest.mark.parametrize(
    ("method", "response"),
    [("models", models_pb2.ListModelsResponse()), ("export", models_pb2.Chunk(data=b"x")), ("predict", answer())],
)
def test_an_unavailable_server_is_tried_again(method, response, short_pauses):
    with scripted_server(failing_at_first(2, response, calls := [])) as address, Client(address) as client:
        getattr(client, method)(*CALLS[method])
        n_calls = len(calls)
        calls.clear()
        asyncio.run(on_the_loop(address, method, *CALLS[method]))
    assert n_calls == len(calls) == 2 + (3 if method == "predict" else 1)


def test_what_could_act_twice_is_never_repeated():
    with scripted_server(failing_at_first(9, None, calls := [])) as address, Client(address) as client:
        for call in (client.rollback, client.delete, lambda name: client.import_model(name, bytes(8) + b'{"')):
            with pytest.raises(UnavailableError):
                call("m")
    assert len(calls) == 3


def test_an_empty_alias_is_not_sent_since_the_server_would_take_it_for_live():
    with scripted_server(failing_at_first(9, None, calls := [])) as address, Client(address) as client:
        for call in (partial(client.promote, version=2), client.rollback, client.remove_alias):
            with pytest.raises(InputError):
                call("m", alias="")
    assert not calls


@pytest.mark.parametrize("method", CALLS)
def test_a_closed_client_says_so(method):
    (client := Client(f"127.0.0.1:{free_port()}")).close()
    with pytest.raises(HedgerowError, match="closed"):
        list(getattr(client, method)(*CALLS[method]))
    with pytest.raises(HedgerowError, match="closed"):
        asyncio.run(on_the_loop(f"127.0.0.1:{free_port()}", method, *CALLS[method], is_closed=True))


@pytest.mark.parametrize("method", ["predict", "predict_stream"])
@pytest.mark.parametrize("is_cancelled", [False, True])
def test_closing_the_asyncio_client_fails_a_call_under_way_and_does_not_cancel_its_task(method, is_cancelled):
    has_arrived = threading.Event()

    async def one_row():
        yield {"x": 1}

    async def call(client):
        if method == "predict":
            return await client.predict("m", {"x": 1})
        return await anext(client.predict_stream("m", one_row()))

    async def close_meanwhile(address):
        async with AsyncClient(address) as client:
            task = asyncio.create_task(call(client))
            assert await asyncio.to_thread(has_arrived.wait, 30)
            if is_cancelled:
                task.cancel()
        [error] = await asyncio.gather(task, return_exceptions=True)
        assert task.cancelled() if is_cancelled else str(error) == "the client was closed"

    with scripted_server(lambda *given: has_arrived.set() or silent(*given)) as address:
        asyncio.run(close_meanwhile(address))


def test_waiting_for_jobs_holds_up_no_other_call_of_the_asyncio_client():
    is_cancelled = threading.Event()

    def behave(requests, _):
        if training_pb2.JobRequest.FromString(next(requests)).job == "cancels":
            is_cancelled.set()
        yield job("cancelled" if is_cancelled.wait(10) else "failed")

    async def wait_and_cancel(address):
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        async with AsyncClient(address) as client:
            return await asyncio.gather(client.wait("waits"), client.cancel("cancels"))

    with scripted_server(behave) as address:
        assert [record.state for record in asyncio.run(wait_and_cancel(address))] == ["cancelled"] * 2


def test_waiting_may_begin_during_an_outage():
    address, began = f"127.0.0.1:{free_port()}", threading.Event()
    with Client(address) as client, ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(client.wait, "j", timeout=30, on_outage=lambda _: began.set())
        assert began.wait(30)
        with scripted_server(lambda *_: iter([job("succeeded")]), address):
            assert waiting.result().state == "succeeded"


def test_an_outage_is_counted_from_its_start_and_not_from_the_jobs_last_change(clock):
    calls = []

    def behave(_, context):
        calls.append(None)
        if len(calls) == 1:
            yield job("queued")
        if len(calls) <= 2:
            context.abort(grpc.StatusCode.UNAVAILABLE, "the server is stopping")
        yield job("succeeded")

    with scripted_server(behave) as address, Client(address) as client:
        assert client.wait("j", on_progress=clock.adding(3600)).state == "succeeded"


def test_waiting_ends_with_its_timeout_a_long_outage_or_a_real_error(clock):
    with Client(f"127.0.0.1:{free_port()}") as client:
        with pytest.raises(DeadlineError, match="30 seconds; the server is unavailable"):
            client.wait("j", timeout=30, on_outage=clock.adding(30))
        with pytest.raises(UnavailableError):
            client.wait("j", on_outage=clock.adding(121))
    refusing = scripted_server(lambda _, context: context.abort(grpc.StatusCode.NOT_FOUND, "no such job"))
    with refusing as address, Client(address) as client, pytest.raises(NotFoundError):
        client.wait("j")


EMPTY_SERVER = """
import concurrent.futures, grpc
server = grpc.server(concurrent.futures.ThreadPoolExecutor(1))
port = server.add_insecure_port("127.0.0.1:0")
server.start()
print(port, flush=True)
server.wait_for_termination()
"""


@pytest.mark.parametrize("method", ["wait", "export"])
def test_a_stream_that_opens_as_its_server_is_killed_ends(method, short_pauses):
    errors = []

    def call():
        process.kill()
        try:
            client.wait("j", timeout=0.5) if method == "wait" else client.export("m")
        except HedgerowError as error:
            errors.append(type(error))

    with subprocess.Popen([sys.executable, "-c", EMPTY_SERVER], stdout=subprocess.PIPE, text=True) as process:
        client = Client(f"127.0.0.1:{process.stdout.readline().strip()}")
        client.is_ready()  # opens the connection
        (thread := threading.Thread(target=call, daemon=True)).start()
        thread.join(20)
    assert errors == [DeadlineError if method == "wait" else UnavailableError]
    client.close()
