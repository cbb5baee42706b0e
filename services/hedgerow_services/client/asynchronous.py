"""The client for asyncio."""

import asyncio
import functools
import os
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from contextvars import copy_context
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from hedgerow_services.client.async_connection import AsyncConnection
from hedgerow_services.client.client import Client
from hedgerow_services.client.exchange import empty_request, exchange
from hedgerow_services.client.prediction import Extras, Prediction
from hedgerow_services.client.prediction_stream import PredictionStream
from hedgerow_services.errors import HedgerowError
from hedgerow_services.files.options import Reading
from hedgerow_services.files.sources.names import names_files

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Method = TypeVar("Method", bound=Callable[..., Any])

# The loop's own pool has a few threads, which waiting for as many jobs would take from every other call for hours.
_MOST_THREADS = 1024


def _documented_as_in_client(method: Method) -> Method:
    method.__doc__ = getattr(Client, method.__name__).__doc__
    return method


def _on_a_thread(
    method: Callable[Concatenate[Client, Arguments], Result],
) -> "Callable[Concatenate[AsyncClient, Arguments], Coroutine[Any, Any, Result]]":
    @functools.wraps(method)
    async def call(self: "AsyncClient", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return await self._run(method, self._blocking, *args, **kwargs)

    return call


class AsyncClient:
    """`Client`'s methods as coroutines. Make it inside the event loop that will use it.

    Predictions of rows in memory travel on the loop itself. All else runs `Client`'s method on a thread, where its
    callbacks run too.

    The arguments are those of `Client`. So is each method's documentation, whose example needs an `await` here.

    Examples
    --------
    >>> async def first_answer():
    ...     async with AsyncClient() as client:
    ...         return (await client.predict("penguins", "penguins.csv")).predictions[0]
    >>> asyncio.run(first_answer())
    'Adelie'
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        tls: bool | None = None,
        tls_ca: str | os.PathLike[str] | None = None,
        timeout: float = 120,
    ) -> None:
        self._blocking = Client(address, token=token, tls=tls, tls_ca=tls_ca, timeout=timeout)
        self._connection = AsyncConnection(self._blocking._connection.target, timeout)
        self._threads = ThreadPoolExecutor(_MOST_THREADS, "hedgerow-client")

    @_documented_as_in_client
    async def close(self) -> None:
        self._blocking.close()
        await self._connection.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @_documented_as_in_client
    async def predict(
        self,
        model: str,
        rows: Any,
        *,
        key: str = "",
        timeout: float | None = None,
        first_row: int = 0,
        reading: Reading | None = None,
        **extras: Unpack[Extras],
    ) -> Prediction:
        if names_files(rows):  # reading them would hold up the loop
            options: dict[str, Any] = {"key": key, "timeout": timeout, "first_row": first_row, "reading": reading}
            return await self._run(self._blocking.predict, model, rows, **options, **extras)
        return await exchange(self._connection, empty_request(model, extras, first_row, key), rows, timeout, reading)

    @_documented_as_in_client
    async def predict_stream(
        self, model: str, batches: AsyncIterable[Any], *, key: str = "", **extras: Unpack[Extras]
    ) -> AsyncIterator[Prediction | HedgerowError]:
        stream = PredictionStream(model, key, extras, self._connection.timeout, self._blocking.signature)
        requests = (stream.request(rows) or await self._run(stream.matched_request, rows) async for rows in batches)
        async with aclosing(self._connection.responses("PredictStream", requests, stream.watchdog)) as responses:
            async for response in responses:
                yield stream.result(response)

    async def _run(
        self, work: Callable[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        return await asyncio.wrap_future(self._threads.submit(copy_context().run, lambda: work(*args, **kwargs)))

    is_ready = _on_a_thread(Client.is_ready)
    signature = _on_a_thread(Client.signature)
    predict_file = _on_a_thread(Client.predict_file)
    compare = _on_a_thread(Client.compare)
    train = _on_a_thread(Client.train)
    retrain = _on_a_thread(Client.retrain)
    evaluate = _on_a_thread(Client.evaluate)
    evaluations = _on_a_thread(Client.evaluations)
    drift = _on_a_thread(Client.drift)
    traffic = _on_a_thread(Client.traffic)
    annotate = _on_a_thread(Client.annotate)
    prune = _on_a_thread(Client.prune)
    upload = _on_a_thread(Client.upload)
    submit = _on_a_thread(Client.submit)
    job = _on_a_thread(Client.job)
    jobs = _on_a_thread(Client.jobs)
    cancel = _on_a_thread(Client.cancel)
    wait = _on_a_thread(Client.wait)
    models = _on_a_thread(Client.models)
    describe = _on_a_thread(Client.describe)
    history = _on_a_thread(Client.history)
    promote = _on_a_thread(Client.promote)
    rollback = _on_a_thread(Client.rollback)
    remove_alias = _on_a_thread(Client.remove_alias)
    delete = _on_a_thread(Client.delete)
    export = _on_a_thread(Client.export)
    import_model = _on_a_thread(Client.import_model)
    report = _on_a_thread(Client.report)
