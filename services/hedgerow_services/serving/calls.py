"""What surrounds every method: the token, the limit on calls in flight, the status of an error, and the clock."""

import asyncio
import hmac
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from enum import Enum
from time import perf_counter
from typing import Any, TypeAlias

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message_factory import GetMessageClass

from hedgerow_services.serving.metrics import CallTimes
from hedgerow_services.serving.statuses import Failure, Refused, failure_of

Context: TypeAlias = "grpc.aio.ServicerContext[bytes, bytes]"
RawHandler: TypeAlias = Callable[[bytes], Awaitable[bytes]]

_log = logging.getLogger(__name__)

_READ_AHEAD = 4  # messages of a stream


class Role(Enum):
    """Who may call a method."""

    ANYONE = "anyone"  # probes of liveness and readiness
    PREDICT = "predict"
    MANAGE = "manage"


class Calls:
    """The methods of a server. They take and return bytes, so that an unreadable request is an ordinary error."""

    def __init__(self, token: str | None, predict_token: str | None, max_in_flight: int) -> None:
        self._token, self._predict_token = (secret.encode() if secret else None for secret in (token, predict_token))
        self._max_in_flight = max_in_flight
        self.in_flight = 0
        self.times: dict[str, CallTimes] = defaultdict(CallTimes)
        self.handlers: dict[str, dict[str, Any]] = defaultdict(dict)  # by service and method

    def add_raw(self, method: MethodDescriptor, role: Role, handler: RawHandler) -> None:
        """Add a unary method that does its own decoding and encoding."""
        self._add(method, role, lambda payload, _: handler(payload), self.times[method.name])

    def add(self, method: MethodDescriptor, role: Role, handler: Callable[[Any], Any]) -> None:
        """Add a method from a request, or an iterator of them, to a response, or an iterator of them.

        A response is a message, or the dictionary of its fields.
        """
        parse = GetMessageClass(method.input_type).FromString
        response_type = GetMessageClass(method.output_type)

        def serialise(response: Any) -> bytes:
            return (response_type(**response) if isinstance(response, dict) else response).SerializeToString()

        async def call(given: Any, context: Context) -> bytes | None:
            request = (parse(payload) async for payload in given) if method.client_streaming else parse(given)
            if not method.server_streaming:
                return serialise(await handler(request))
            async for response in handler(request):
                await context.write(serialise(response))
            return None

        self._add(method, role, call, self.times[method.name])

    def add_conversation(
        self, method: MethodDescriptor, role: Role, handler: RawHandler, on_failure: Callable[[bytes, Failure], bytes]
    ) -> None:
        """Add a stream that answers each message in turn, and outlives the failure of any."""
        times = self.times[method.name]

        async def converse(_: AsyncIterator[bytes], context: Context) -> None:
            # The next read is under way during each write, so one turn of the event loop completes both.
            waiting: asyncio.Queue[Any] = asyncio.Queue(_READ_AHEAD)
            reading = asyncio.create_task(_read_into(waiting, context))
            try:
                while (payload := await waiting.get()) is not _END:
                    start = perf_counter()
                    try:
                        reply = await handler(payload)
                    except Exception as error:
                        reply = on_failure(payload, _counted(error, method, times))
                    times.observe(perf_counter() - start)
                    await context.write(reply)
            finally:
                reading.cancel()

        self._add(method, role, converse, self.times[f"{method.name} (whole)"])

    def _add(
        self, method: MethodDescriptor, role: Role, call: Callable[[Any, Context], Awaitable[Any]], times: CallTimes
    ) -> None:
        is_open = role is Role.ANYONE
        needs_token = not is_open and bool(self._token or self._predict_token)
        is_logged = role is Role.MANAGE

        async def handle(given: Any, context: Context) -> Any:
            start, code = perf_counter(), "OK"
            self.in_flight += 1
            try:
                if needs_token:
                    self._authorise(context, role)
                if self.in_flight > self._max_in_flight and not is_open:
                    raise Refused(
                        grpc.StatusCode.RESOURCE_EXHAUSTED, f"{self._max_in_flight} calls are in flight already"
                    )
                return await call(given, context)
            except Exception as error:
                failure = _counted(error, method, times)
                code = failure.code.name
                context.set_code(failure.code)
                context.set_details(failure.message)
                context.set_trailing_metadata(failure.metadata)
                return None
            except asyncio.CancelledError:
                code = "DEADLINE_EXCEEDED" if context.time_remaining() == 0 else "CANCELLED"
                times.failures[code] += 1
                raise
            finally:
                self.in_flight -= 1
                times.observe(seconds := perf_counter() - start)
                if is_logged:
                    _log.info("call", extra={"method": method.name, "code": code, "seconds": round(seconds, 4)})

        sides = ("stream" if streams else "unary" for streams in (method.client_streaming, method.server_streaming))
        make_handler = getattr(grpc, "{}_{}_rpc_method_handler".format(*sides))
        self.handlers[method.containing_service.full_name][method.name] = make_handler(handle)

    def _authorise(self, context: Context, role: Role) -> None:
        presented = b""
        for key, value in context.invocation_metadata() or ():
            if key == "authorization" and isinstance(value, str) and value[:7].lower() == "bearer ":
                presented = value[7:].encode(errors="replace")
        if self._predict_token and hmac.compare_digest(presented, self._predict_token):
            if role is not Role.PREDICT:
                raise Refused(grpc.StatusCode.PERMISSION_DENIED, "this token may only predict")
        elif not (self._token and hmac.compare_digest(presented, self._token)):
            problem = "the token is wrong" if presented else "this server needs a bearer token"
            raise Refused(grpc.StatusCode.UNAUTHENTICATED, f"{problem}: set HEDGEROW_TOKEN")


_END: Any = grpc.aio.EOF


async def _read_into(waiting: asyncio.Queue[Any], context: Context) -> None:
    payload = None
    while payload is not _END:
        try:
            payload = await context.read()
        except grpc.aio.BaseError:  # the call has ended
            payload = _END
        await waiting.put(payload)


def _counted(error: Exception, method: MethodDescriptor, times: CallTimes) -> Failure:
    failure = failure_of(error)
    times.failures[failure.code.name] += 1
    if failure.code is grpc.StatusCode.INTERNAL:
        _log.error("call failed", extra={"method": method.name}, exc_info=error)
    return failure
