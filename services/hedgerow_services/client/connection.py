"""Blocking calls on one channel, each kept within its time limit and repeated where that is safe."""

import threading
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, TypeVar

import grpc

from hedgerow_services.client.base_connection import BaseConnection
from hedgerow_services.client.channel import GrpcTarget
from hedgerow_services.client.timing import Deadline, Retries, Watchdog
from hedgerow_services.errors import UnavailableError

Result = TypeVar("Result")


def run_blocking(coroutine: Coroutine[Any, Any, Result]) -> Result:
    """The result of a coroutine that awaits only a `Connection`. It never suspends, and so needs no event loop."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        result: Result = finished.value
        return result
    raise AssertionError("a blocking call was suspended")


class Connection(BaseConnection):
    """Its coroutines block, so that code which both clients share can await either kind: see `run_blocking`."""

    def __init__(self, target: GrpcTarget, timeout: float) -> None:
        super().__init__(target, timeout, target.open(grpc))

    def close(self) -> None:
        self._is_closed = True
        self._channel.close()

    def call(self, method: str, request: Any, deadline: Deadline | None = None) -> Any:
        """The response to one request."""
        retries = Retries(method, deadline.remaining() if deadline else self.timeout)
        while True:
            try:
                return self._method(method)(request, timeout=retries.seconds, metadata=self.target.metadata)
            except grpc.RpcError as failure:
                time.sleep(retries.pause_after(self._error(failure)))

    async def call_each(self, method: str, requests: Iterable[Any], deadline: Deadline) -> list[Any]:
        requests = iter(requests)
        if len(first := list(islice(requests, 2))) == 1:  # a future would cost gRPC a thread
            return [self.call(method, first[0], deadline)]
        return await super().call_each(method, chain(first, requests), deadline)

    def upload(self, method: str, make_requests: Callable[[], Iterator[Any]]) -> Any:
        """The one response to a stream of requests. The server has `timeout` to take each, and then to answer."""

        def attempt() -> Any:
            watchdog = Watchdog(self.timeout)

            def requests() -> Iterator[Any]:
                watchdog.is_waiting = False
                for request in make_requests():
                    watchdog.start_waiting()
                    yield request
                    watchdog.is_waiting = False
                watchdog.start_waiting()

            watchdog.start_waiting()
            with self._streaming(self._method(method).future, requests(), watchdog) as future:
                return future.result()

        return self._repeated(method, attempt)

    def download(self, method: str, request: Any) -> bytes:
        """The joined data of a stream of chunks. The server has `timeout` for each."""
        return self._repeated(
            method, lambda: b"".join(chunk.data for chunk in self.responses(method, request, Watchdog(self.timeout)))
        )

    def responses(self, method: str, requests: Any, watchdog: Watchdog, seconds: float | None = None) -> Iterator[Any]:
        """The stream that answers a request, or an iterator of them, which may last `seconds` in all."""
        with self._streaming(self._method(method), requests, watchdog, seconds) as call:
            watchdog.start_waiting()
            for response in call:
                watchdog.is_waiting = False  # the caller's own time does not count
                yield response
                watchdog.start_waiting()

    def _start(self, method: str, request: Any, seconds: float | None) -> Any:
        return self._method(method).future(request, timeout=seconds, metadata=self.target.metadata)

    async def _response(self, call: Any) -> Any:
        return call.result()

    async def _pause(self, seconds: float) -> None:
        time.sleep(seconds)

    def _repeated(self, method: str, attempt: Callable[[], Result]) -> Result:
        retries = Retries(method, self.timeout)
        while True:
            try:
                return attempt()
            except UnavailableError as error:
                time.sleep(retries.pause_after(error))

    @contextmanager
    def _streaming(self, start: Any, requests: Any, watchdog: Watchdog, seconds: float | None = None) -> Iterator[Any]:
        # gRPC reads the requests on a thread of its own, and would log and hide an error in making them.
        own_errors: list[Exception] = []
        started = threading.Event()

        def guarded() -> Iterator[Any]:
            try:
                yield from requests
            except Exception as error:
                own_errors.append(error)
                started.wait()
                call.cancel()

        given = guarded() if isinstance(requests, Iterator) else requests
        call = start(given, timeout=seconds, metadata=self.target.metadata)
        started.set()
        try:
            with watchdog.guarding(call.cancel):
                yield call
        except (grpc.RpcError, grpc.FutureCancelledError) as failure:
            raise (own_errors[0] if own_errors else self._error(failure)) from None
        finally:
            call.cancel()
