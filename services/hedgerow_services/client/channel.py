"""How a client reaches a server: address, TLS, token, and the errors that statuses stand for."""

import os
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health_pb2

from hedgerow_services.credentials import read_setting_file, read_token
from hedgerow_services.errors import (
    MAX_ROWS_KEY,
    ConflictError,
    HedgerowError,
    InputError,
    NotFoundError,
    UnavailableError,
)
from hedgerow_services.settings import FIXED_WINDOW, Settings
from hedgerow_services.v1 import models_pb2, monitoring_pb2, prediction_pb2, training_pb2

PART_BYTES = 2**21
"""The most that one request carries. Each part has a fixed cost, but a larger one would hold up other callers."""

PARTS_IN_FLIGHT = 3

SERVER_METHODS = [
    method
    for module in (prediction_pb2, training_pb2, models_pb2, monitoring_pb2, health_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
]

_SENT_AS_BYTES = ("Predict", "PredictStream", "Upload")
_OPTIONS = [
    # With gRPC's own retries, a stream that opens just as its server dies can hang past its deadline. See `timing`.
    ("grpc.enable_retries", 0),
    ("grpc.max_receive_message_length", -1),
    *FIXED_WINDOW,
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.use_local_subchannel_pool", 1),  # a connection for each client, so that clients spread over processes
]


class DeadlineError(HedgerowError, TimeoutError):
    """The call was not answered in time."""


class AccessError(HedgerowError):
    """The token is absent, wrong, or of a role that may not do this."""


class LimitError(HedgerowError):
    """The request is past one of the server's limits, or the store is full."""

    max_rows: int | None = None


_ERRORS: dict[str, type[HedgerowError]] = {
    "INVALID_ARGUMENT": InputError,
    "NOT_FOUND": NotFoundError,
    "FAILED_PRECONDITION": ConflictError,
    "UNAVAILABLE": UnavailableError,
    "CANCELLED": UnavailableError,  # by a server that is stopping
    "DEADLINE_EXCEEDED": DeadlineError,
    "UNAUTHENTICATED": AccessError,
    "PERMISSION_DENIED": AccessError,
    "RESOURCE_EXHAUSTED": LimitError,
}


class ClientSettings(Settings):
    token_file: Path | None = None
    tls: bool = False  # trust the system's certificate authorities
    tls_ca: Path | None = None  # trust this one


class GrpcTarget:
    """A server, and how to present oneself to it. What is not given comes from the environment."""

    def __init__(
        self, address: str | None, token: str | None, tls: bool | None, tls_ca: str | os.PathLike[str] | None
    ) -> None:
        given: dict[str, Any] = {"address": address, "token": token, "tls": tls, "tls_ca": tls_ca}
        settings = ClientSettings(**{name: value for name, value in given.items() if value is not None})
        self.address = settings.address
        secret = read_token(settings.token, settings.token_file, "HEDGEROW_TOKEN")
        self.metadata = (("authorization", f"Bearer {secret}"),) if secret else None
        self._credentials = None
        if settings.tls or (settings.tls_ca and tls is not False):
            authority = read_setting_file(settings.tls_ca, "HEDGEROW_TLS_CA") if settings.tls_ca else None
            self._credentials = grpc.ssl_channel_credentials(authority)

    def open(self, library: Any) -> Any:
        """A channel of `grpc` or of `grpc.aio`."""
        is_local = self.address.startswith(("127.", "localhost:", "[::1]"))
        options = [*_OPTIONS, ("grpc.enable_http_proxy", int(not is_local))]  # gRPC would proxy even loopback
        if self._credentials is None:
            return library.insecure_channel(self.address, options)
        return library.secure_channel(self.address, self._credentials, options)

    def error(self, failure: Any) -> HedgerowError:
        """Our error for one of gRPC's."""
        trailers = dict(tuple(failure.trailing_metadata() or ()))
        message = failure.details()
        if failure.code() is grpc.StatusCode.UNAVAILABLE and message.startswith("failed to connect"):
            cause = message.rpartition("last error: ")[2]
            advice = f"check HEDGEROW_ADDRESS, HEDGEROW_TLS and HEDGEROW_TLS_CA ({cause})"
            if "refused" in cause:
                advice = "start one with `hedgerow up`, or check HEDGEROW_ADDRESS"
            message = f"no server answers at {self.address}: {advice}"
        error = error_for(failure.code().name, message)
        if isinstance(error, LimitError) and MAX_ROWS_KEY in trailers:
            error.max_rows = int(trailers[MAX_ROWS_KEY])
        return error


def error_for(code: str, message: str) -> HedgerowError:
    return _ERRORS.get(code, HedgerowError)(message)


def methods_of(channel: Any) -> dict[str, Any]:
    """Every method of the server on this channel, by name. Those that carry rows take serialised requests."""
    methods = {}
    for method in SERVER_METHODS:
        sides = ("stream" if streams else "unary" for streams in (method.client_streaming, method.server_streaming))
        serialise = GetMessageClass(method.input_type).SerializeToString
        methods[method.name] = getattr(channel, "_".join(sides))(
            f"/{method.containing_service.full_name}/{method.name}",
            request_serializer=None if method.name in _SENT_AS_BYTES else serialise,
            response_deserializer=GetMessageClass(method.output_type).FromString,
            _registered_method=True,
        )
    return methods
