"""gRPC's methods by path, each behind the gate."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from time import perf_counter
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from hedgerow_services.errors import MAX_ROWS_KEY
from hedgerow_services.serving.runtime.errors import Failure
from hedgerow_services.serving.runtime.gate import Gate, Handler, Role, Transport

Context: TypeAlias = "grpc.aio.ServicerContext[bytes, bytes]"

_READ_AHEAD = 4  # messages of a stream
_END: Any = grpc.aio.EOF


async def _abort(failure: Failure, context: Context) -> None:
    trailers = () if failure.max_rows is None else ((MAX_ROWS_KEY, str(failure.max_rows)),)
    with suppress(grpc.aio.InternalError):  # the caller has gone
        await context.abort(grpc.StatusCode[failure.code], failure.message, trailers)


_GRPC = Transport(
    disconnect_errors=(grpc.aio.BaseError,),
    decode_errors=(DecodeError,),
    is_past_deadline=lambda context: context.time_remaining() == 0,
    respond_with=_abort,
)


class _Method(NamedTuple):
    handler: Any
    role: Role | None = None  # None if it needs no token
    name: str = ""  # in metrics and logs


_UNKNOWN = _Method(None)


class GrpcRouter(grpc.GenericRpcHandler):
    """The methods of a server. They take and return bytes, so that an unreadable request is an ordinary error."""

    def __init__(self, gate: Gate) -> None:
        self._gate, self._token_error = gate, gate.token_error
        self._methods: dict[str, _Method] = {}  # by path

    @property
    def services(self) -> list[str]:
        return sorted({path.split("/")[1] for path in self._methods})

    def service(self, handler_call_details: Any) -> Any:
        """The handler of a call that has just begun. A caller without the right token is refused unread."""
        handler, role, name = self._methods.get(handler_call_details.method, _UNKNOWN)
        if role is None:
            return handler
        authorization = ""
        for key, value in handler_call_details.invocation_metadata:
            if key == "authorization":
                authorization = value
        if (error := self._token_error(role, authorization)) is None:
            return handler
        refuse: Any = self._gate.refusing(name, role, error, _GRPC)
        return grpc.stream_stream_rpc_method_handler(refuse)

    def add_standard(self, add_to_server: Callable[[Any, Any], None], servicer: Any) -> None:
        """Add one of gRPC's own services, open to anyone, by its generated `add_..._to_server`.

        Given the real server, that function would register each method with gRPC, whose main loop then waits on one
        more future for each of them in every call.
        """

        def add_methods(service: str, handlers: dict[str, Any]) -> None:
            self._methods |= {f"/{service}/{name}": _Method(handler) for name, handler in handlers.items()}

        server = SimpleNamespace(add_registered_method_handlers=add_methods, add_generic_rpc_handlers=lambda _: None)
        add_to_server(servicer, server)

    def add_raw(self, method: MethodDescriptor, role: Role, handler: Handler) -> None:
        """Add a unary method that does its own decoding and encoding."""
        self._add(method, role, handler, method.name)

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

        self._add(method, role, call, method.name)

    def add_each(self, service: ServiceDescriptor, role: Role, handlers: dict[str, Callable[[Any], Any]]) -> None:
        """`add` every method of a service, with the handler that has its name."""
        for method in service.methods:
            self.add(method, role, handlers[method.name])

    def add_conversation(
        self, method: MethodDescriptor, role: Role, handler: Handler, on_failure: Callable[[bytes, Failure], bytes]
    ) -> None:
        """Add a stream that answers each message in turn, and outlives the failure of any."""
        times = self._gate.times[method.name]

        async def converse(_: AsyncIterator[bytes], context: Context) -> None:
            # The next read is under way during each write, so one turn of the event loop completes both.
            waiting: asyncio.Queue[Any] = asyncio.Queue(_READ_AHEAD)
            reading = asyncio.create_task(_read_into(waiting, context))
            try:
                while (payload := await waiting.get()) is not _END:
                    start = perf_counter()
                    try:
                        reply = await handler(payload, context)
                    except Exception as error:
                        reply = on_failure(payload, self._gate.count_failure(method.name, error, _GRPC))
                    times.observe(perf_counter() - start)
                    await context.write(reply)
            finally:
                reading.cancel()

        self._add(method, role, converse, f"{method.name} (whole)")

    def _add(self, method: MethodDescriptor, role: Role, call: Handler, name: str) -> None:
        sides = ("stream" if streams else "unary" for streams in (method.client_streaming, method.server_streaming))
        handler = getattr(grpc, "{}_{}_rpc_method_handler".format(*sides))(self._gate.guarded(name, role, call, _GRPC))
        path = f"/{method.containing_service.full_name}/{method.name}"
        self._methods[path] = _Method(handler, role if self._gate.needs_token(role) else None, name)


async def _read_into(waiting: asyncio.Queue[Any], context: Context) -> None:
    payload = None
    while payload is not _END:
        try:
            payload = await context.read()
        except grpc.aio.BaseError:  # the call has ended
            payload = _END
        await waiting.put(payload)
