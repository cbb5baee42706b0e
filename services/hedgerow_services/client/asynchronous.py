"""The client for asyncio."""

import asyncio
import functools
import os
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine, Iterable
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

import grpc

from hedgerow_services.client.channel import PARTS_IN_FLIGHT, methods_of
from hedgerow_services.client.client import Client
from hedgerow_services.client.exchange import exchange
from hedgerow_services.client.prediction import Extras, Prediction
from hedgerow_services.client.prediction_stream import PredictionStream
from hedgerow_services.client.timing import Deadline, Retries
from hedgerow_services.errors import HedgerowError
from hedgerow_services.files.options import Reading
from hedgerow_services.files.sources.names import names_files

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Method = TypeVar("Method", bound=Callable[..., Any])


def _documented_as_in_client(method: Method) -> Method:
    method.__doc__ = getattr(Client, method.__name__).__doc__
    return method


def _on_a_thread(
    method: Callable[Concatenate[Client, Arguments], Result],
) -> "Callable[Concatenate[AsyncClient, Arguments], Coroutine[Any, Any, Result]]":
    @functools.wraps(method)
    async def call(self: "AsyncClient", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return await asyncio.to_thread(method, self._blocking, *args, **kwargs)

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
        self._target, self._timeout = self._blocking._connection.target, timeout
        self._channel = self._target.open(grpc.aio)
        self._methods = methods_of(self._channel)

    @_documented_as_in_client
    async def close(self) -> None:
        self._blocking.close()
        await self._channel.close()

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
            return await asyncio.to_thread(
                self._blocking.predict,
                model,
                rows,
                key=key,
                timeout=timeout,
                first_row=first_row,
                reading=reading,
                **extras,
            )
        deadline = Deadline(timeout, self._timeout)
        steps = exchange(model, rows, extras, first_row, reading, key)
        try:
            calls = next(steps)
            while True:
                try:
                    responses = await self._call_each(*calls, deadline)
                except HedgerowError as error:
                    calls = steps.throw(error)
                else:
                    calls = steps.send(responses)
        except StopIteration as finished:
            prediction: Prediction = finished.value
            return prediction

    @_documented_as_in_client
    async def predict_stream(
        self, model: str, batches: AsyncIterable[Any], *, key: str = "", **extras: Unpack[Extras]
    ) -> AsyncIterator[Prediction | HedgerowError]:
        stream = PredictionStream(model, key, extras, self._timeout, self._blocking.signature)
        call, loop = self._methods["PredictStream"](metadata=self._target.metadata), asyncio.get_running_loop()

        async def send() -> None:
            try:
                async for rows in batches:
                    await call.write(stream.request(rows) or await asyncio.to_thread(stream.matched_request, rows))
            finally:
                await call.done_writing()

        sending = asyncio.create_task(send())
        try:
            with stream.watchdog.guarding(lambda: loop.call_soon_threadsafe(call.cancel)):
                stream.watchdog.start_waiting()
                async for response in call:
                    stream.watchdog.is_waiting = False  # the caller's own time does not count
                    yield stream.result(response)
                    stream.watchdog.start_waiting()
            await sending
        except grpc.RpcError as failure:
            raise self._target.error(failure) from None
        finally:
            call.cancel()
            sending.cancel()
            await asyncio.gather(sending, return_exceptions=True)

    async def _call_each(self, method: str, requests: Iterable[Any], deadline: Deadline) -> list[Any]:
        """As `Connection.call_each`."""
        pending: deque[tuple[Any, Any, Retries]] = deque()

        def start(request: Any, retries: Retries) -> tuple[Any, Any, Retries]:
            call = self._methods[method](request, timeout=retries.seconds, metadata=self._target.metadata)
            return call, request, retries

        async def oldest_response() -> Any:
            while True:
                call, request, retries = pending[0]
                try:
                    response = await call
                except grpc.RpcError as failure:
                    await asyncio.sleep(retries.pause_after(self._target.error(failure)))
                    pending[0] = start(request, retries)
                else:
                    pending.popleft()
                    return response

        responses = []
        try:
            for request in requests:
                if len(pending) == PARTS_IN_FLIGHT:
                    responses.append(await oldest_response())
                pending.append(start(request, Retries(method, deadline.remaining())))
            while pending:
                responses.append(await oldest_response())
            return responses
        finally:
            for call, *_ in pending:
                call.cancel()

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
