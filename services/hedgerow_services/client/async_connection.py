"""Calls that travel on an event loop."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Iterator
from contextlib import contextmanager
from typing import Any

import grpc

from hedgerow_services.client.base_connection import BaseConnection
from hedgerow_services.client.channel import GrpcTarget
from hedgerow_services.client.timing import Watchdog


class AsyncConnection(BaseConnection):
    def __init__(self, target: GrpcTarget, timeout: float) -> None:
        super().__init__(target, timeout, target.open(grpc.aio))

    async def close(self) -> None:
        self._is_closed = True
        await self._channel.close()

    async def responses(
        self, method: str, requests: AsyncIterable[Any], watchdog: Watchdog
    ) -> AsyncGenerator[Any, None]:
        """The stream that answers a stream of requests. An error in making those is raised after the responses."""
        call, loop = self._method(method)(metadata=self.target.metadata), asyncio.get_running_loop()

        async def send() -> None:
            try:
                async for request in requests:
                    await call.write(request)
            finally:
                await call.done_writing()

        sending = asyncio.create_task(send())
        try:
            with self._failing_if_closed(), watchdog.guarding(lambda: loop.call_soon_threadsafe(call.cancel)):
                watchdog.start_waiting()
                async for response in call:
                    watchdog.is_waiting = False  # the caller's own time does not count
                    yield response
                    watchdog.start_waiting()
            await sending
        except grpc.RpcError as failure:
            raise self._error(failure) from None
        finally:
            call.cancel()
            sending.cancel()
            await asyncio.gather(sending, return_exceptions=True)

    def _start(self, method: str, request: Any, seconds: float | None) -> Any:
        return self._method(method)(request, timeout=seconds, metadata=self.target.metadata)

    async def _response(self, call: Any) -> Any:
        with self._failing_if_closed():
            return await call

    async def _pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    @contextmanager
    def _failing_if_closed(self) -> Iterator[None]:
        """Closing a channel cancels its calls, which would look to their tasks as if they had been cancelled."""
        try:
            yield
        except asyncio.CancelledError as cancellation:
            if self._is_closed and not ((task := asyncio.current_task()) and task.cancelling()):
                raise self._error(cancellation) from None
            raise
