"""What the blocking connection and that for asyncio share: the channel, and keeping several requests in flight."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import grpc

from hedgerow_services.client.channel import PARTS_IN_FLIGHT, GrpcTarget, LimitError, methods_of
from hedgerow_services.client.timing import Deadline, Retries
from hedgerow_services.errors import HedgerowError

_CLOSED = "the client was closed"


class BaseConnection(ABC):
    """Methods are named as in the .proto files. Every failure of a call is raised as a `HedgerowError`."""

    def __init__(self, target: GrpcTarget, timeout: float, channel: Any) -> None:
        self.target, self.timeout = target, timeout
        self._channel, self._methods = channel, methods_of(channel)
        self._is_closed = False

    async def call_each(self, method: str, requests: Iterable[Any], deadline: Deadline) -> list[Any]:
        """The responses in order, with a few requests in flight so that sending and computing overlap."""
        pending: deque[tuple[Any, Any, Retries]] = deque()

        def start(request: Any, retries: Retries) -> tuple[Any, Any, Retries]:
            return self._start(method, request, retries.seconds), request, retries

        async def oldest_response() -> Any:
            while True:
                call, request, retries = pending[0]
                try:
                    response = await self._response(call)
                except grpc.RpcError as failure:
                    await self._pause(retries.pause_after(self._error(failure)))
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
        except LimitError:  # the others are about to be refused too; if cancelled, they would count as failures
            for call, *_ in pending:
                with suppress(grpc.RpcError):
                    await self._response(call)
            raise
        finally:
            for call, *_ in pending:
                call.cancel()

    @abstractmethod
    def _start(self, method: str, request: Any, seconds: float | None) -> Any:
        """A call that is under way, and can be cancelled."""

    @abstractmethod
    async def _response(self, call: Any) -> Any: ...

    @abstractmethod
    async def _pause(self, seconds: float) -> None: ...

    def _method(self, name: str) -> Any:
        if self._is_closed:
            raise HedgerowError(_CLOSED)
        return self._methods[name]

    def _error(self, failure: Any) -> HedgerowError:
        return HedgerowError(_CLOSED) if self._is_closed else self.target.error(failure)
