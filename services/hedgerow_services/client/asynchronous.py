"""The client for asyncio."""

import asyncio
import functools
import os
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine, Iterable
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

import grpc

from hedgerow_services.client.channel import Deadline, methods_of
from hedgerow_services.client.client import Client
from hedgerow_services.client.prediction import (
    PARTS_IN_FLIGHT,
    Extras,
    Prediction,
    exchange,
    single_request,
    stream_result,
)
from hedgerow_services.errors import HedgerowError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _on_a_thread(
    method: Callable[Concatenate[Client, Arguments], Result],
) -> "Callable[Concatenate[AsyncClient, Arguments], Coroutine[Any, Any, Result]]":
    @functools.wraps(method)
    async def call(self: "AsyncClient", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return await asyncio.to_thread(method, self._blocking, *args, **kwargs)

    return call


class AsyncClient:
    """`Client`'s methods as coroutines. Make it inside the event loop that will use it.

    Predictions travel on the loop itself. The other methods run `Client`'s on a thread, where their callbacks run too.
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
        self._target = self._blocking.target
        self._channel = self._target.open(grpc.aio)
        self._methods = methods_of(self._channel)

    async def close(self) -> None:
        self._blocking.close()
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def predict(
        self, model: str, rows: Any, *, timeout: float | None = None, first_row: int = 0, **extras: Unpack[Extras]
    ) -> Prediction:
        """See `Client.predict`."""
        deadline = Deadline(timeout, self._blocking.timeout)
        steps = exchange(model, rows, extras, first_row)
        try:
            calls = next(steps)
            while True:
                try:
                    responses = await self._call_each(*calls, deadline)
                except grpc.RpcError as failure:
                    calls = steps.throw(self._target.error(failure))
                else:
                    calls = steps.send(responses)
        except StopIteration as finished:
            prediction: Prediction = finished.value
            return prediction

    async def predict_stream(
        self, model: str, batches: AsyncIterable[Any], **extras: Unpack[Extras]
    ) -> AsyncIterator[Prediction | HedgerowError]:
        """See `Client.predict_stream`."""
        call = self._methods["PredictStream"](metadata=self._target.metadata)

        async def send() -> None:
            try:
                async for rows in batches:
                    await call.write(single_request(model, rows, extras))
            finally:
                await call.done_writing()

        sending = asyncio.create_task(send())
        try:
            async for response in call:
                yield stream_result(response)
            await sending
        except grpc.RpcError as failure:
            raise self._target.error(failure) from None
        finally:
            call.cancel()
            sending.cancel()
            await asyncio.gather(sending, return_exceptions=True)

    async def _call_each(self, method: str, requests: Iterable[Any], deadline: Deadline) -> list[Any]:
        call, responses = self._methods[method], []
        pending: deque[Any] = deque()
        try:
            for request in requests:
                if len(pending) == PARTS_IN_FLIGHT:
                    responses.append(await pending.popleft())
                pending.append(call(request, timeout=deadline.remaining(), metadata=self._target.metadata))
            return responses + [await started for started in pending]
        finally:
            for started in pending:
                started.cancel()

    is_ready = _on_a_thread(Client.is_ready)
    signature = _on_a_thread(Client.signature)
    train = _on_a_thread(Client.train)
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
