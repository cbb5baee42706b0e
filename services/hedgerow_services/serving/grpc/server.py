"""The services on one `grpc.aio` server, with standard health and reflection."""

import logging
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2_grpc

from hedgerow_services.errors import ConfigurationError
from hedgerow_services.serving.grpc import model_service, monitoring_service, training_service
from hedgerow_services.serving.grpc.open_inference import OpenInferenceService
from hedgerow_services.serving.grpc.prediction_service import PredictionService
from hedgerow_services.serving.grpc.router import GrpcRouter
from hedgerow_services.serving.runtime.runtime import Health, Runtime
from hedgerow_services.serving.settings import Endpoint
from hedgerow_services.settings import FIXED_WINDOW

_NEED_THE_STORE = (
    "hedgerow.store",
    *(each.SERVICE.full_name for each in (model_service, monitoring_service, training_service)),
)
"""The names whose health is NOT_SERVING while the process cannot follow the store."""


class _HealthService(health.aio.HealthServicer):  # type: ignore[misc]
    async def List(self, request: Any, context: Any) -> None:
        """The base class lacks this method, and would log an error for anyone who calls it."""
        await context.abort(grpc.StatusCode.UNIMPLEMENTED, "use Check or Watch")


def _is_a_fault(record: logging.LogRecord) -> bool:
    """gRPC logs an error when a caller leaves just as its reply is sent, which is no fault of the server."""
    return not (record.exc_info and isinstance(record.exc_info[1], grpc.aio.InternalError))


class GrpcServer:
    """Make it on the event loop that will run it."""

    def __init__(self, runtime: Runtime, endpoint: Endpoint, max_message_bytes: int, *, shares_port: bool) -> None:
        logging.getLogger("grpc._cython.cygrpc").addFilter(_is_a_fault)
        self._endpoint, self._health, self._router = endpoint, _HealthService(), GrpcRouter(runtime.gate)
        for service in (
            PredictionService(runtime.models, runtime.predictor),
            OpenInferenceService(runtime),
            training_service.TrainingService(runtime.training),
            model_service.ModelService(runtime.registry),
            monitoring_service.MonitoringService(runtime.monitoring),
        ):
            service.add_to(self._router)
        self._router.add_standard(health_pb2_grpc.add_HealthServicer_to_server, self._health)
        # The Open Inference Protocol is not in the default pool, and its clients do not use reflection.
        described = [name for name in self._router.services if not name.startswith("inference.")]
        reflection_service = reflection.aio.ReflectionServicer([*described, reflection.SERVICE_NAME])
        self._router.add_standard(reflection_pb2_grpc.add_ServerReflectionServicer_to_server, reflection_service)
        self._server = grpc.aio.server(
            handlers=[self._router],
            options=[
                ("grpc.so_reuseport", int(shares_port)),
                ("grpc.max_receive_message_length", int(max_message_bytes)),
                *FIXED_WINDOW,
                ("grpc.enable_channelz", 0),  # statistics that nothing serves
                # Tolerate the keep-alive pings of clients, and notice clients that have vanished.
                ("grpc.keepalive_permit_without_calls", 1),
                ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
                ("grpc.keepalive_time_ms", 60_000),
            ],
        )

    async def start(self) -> None:
        address, pair = self._endpoint.address, self._endpoint.key_and_certificate
        try:
            if pair is None:
                self._server.add_insecure_port(address)
            else:
                self._server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
        except RuntimeError:
            raise ConfigurationError(f"cannot listen on {address}") from None
        await self._server.start()

    async def show_health(self, state: Health) -> None:
        statuses = health_pb2.HealthCheckResponse
        for name in {"", *self._router.services, *_NEED_THE_STORE}:
            is_serving = state.is_ready and (state.follows_store or name not in _NEED_THE_STORE)
            await self._health.set(name, statuses.SERVING if is_serving else statuses.NOT_SERVING)

    async def stop(self, drain_seconds: float) -> None:
        await self._health.enter_graceful_shutdown()
        await self._server.stop(drain_seconds)
