"""`hedgerow.v1.Monitoring`: evaluations, drift and traffic."""

import asyncio
from collections.abc import Callable
from typing import Any

from hedgerow_services.messages import to_message
from hedgerow_services.serving.grpc.router import GrpcRouter
from hedgerow_services.serving.runtime.gate import Role
from hedgerow_services.serving.runtime.monitoring import Monitoring
from hedgerow_services.v1 import monitoring_pb2 as pb
from hedgerow_services.v1.prediction_pb2 import ModelRequest

SERVICE = pb.DESCRIPTOR.services_by_name["Monitoring"]


class MonitoringService:
    """Its replies can be long, and are built on a thread, so that they hold up no prediction."""

    def __init__(self, monitoring: Monitoring) -> None:
        self._monitoring = monitoring

    def add_to(self, router: GrpcRouter) -> None:
        handlers: dict[str, Callable[[Any], Any]] = {
            "Evaluate": self.evaluate,
            "GetEvaluations": self.evaluations,
            "GetDrift": self.drift,
            "GetTraffic": self.traffic,
        }
        router.add_each(SERVICE, Role.MANAGE, handlers)

    async def evaluate(self, request: pb.EvaluateRequest) -> pb.Evaluation:
        found = await self._monitoring.evaluate(
            request.model, request.dataset, target=request.target, by=request.by, source=request.source
        )
        return await asyncio.to_thread(to_message, found, pb.Evaluation)

    async def evaluations(self, request: ModelRequest) -> pb.Evaluations:
        found = (to_message(each, pb.Evaluation) for each in await self._monitoring.evaluations(request.model))
        return await asyncio.to_thread(pb.Evaluations, evaluations=found)

    async def drift(self, request: pb.PeriodRequest) -> pb.Drift:
        found = await self._monitoring.drift(request.model, request.since)
        return await asyncio.to_thread(to_message, found, pb.Drift)

    async def traffic(self, request: pb.PeriodRequest) -> pb.ModelTraffic:
        found = await self._monitoring.traffic(request.model, request.since)
        return await asyncio.to_thread(to_message, found, pb.ModelTraffic)
