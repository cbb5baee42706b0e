"""`hedgerow.v1.Training`: uploads and jobs."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any

from hedgerow_services.errors import InputError
from hedgerow_services.messages import record_fields, to_message
from hedgerow_services.serving.grpc.router import GrpcRouter
from hedgerow_services.serving.runtime.gate import Role
from hedgerow_services.serving.runtime.training import Training
from hedgerow_services.store.records import JobSpec
from hedgerow_services.v1 import training_pb2
from hedgerow_services.v1.rows_pb2 import RowGroup
from hedgerow_services.v1.training_pb2 import Dataset, Job, JobRequest, ListJobsRequest, ListJobsResponse

SERVICE = training_pb2.DESCRIPTOR.services_by_name["Training"]


class TrainingService:
    def __init__(self, training: Training) -> None:
        self._training = training

    def add_to(self, router: GrpcRouter) -> None:
        handlers: dict[str, Callable[[Any], Any]] = {
            "Upload": self.upload,
            "SubmitJob": self.submit,
            "PlanRetraining": self.plan_retraining,
            "GetJob": self.get,
            "WatchJob": self.watch,
            "ListJobs": self.list_jobs,
            "CancelJob": self.cancel,
        }
        router.add_each(SERVICE, Role.MANAGE, handlers)

    async def upload(self, groups: AsyncIterator[RowGroup]) -> Dataset:
        return to_message(await self._training.upload(group.SerializeToString() async for group in groups), Dataset)

    async def submit(self, request: training_pb2.JobSpec) -> Job:
        spec = JobSpec.checked(**{name: value for name, value in record_fields(request).items() if value is not None})
        return to_message(await self._training.submit(spec), Job)

    async def plan_retraining(self, request: training_pb2.RetrainingRequest) -> training_pb2.RetrainingPlan:
        options = record_fields(request)["options"]
        if not isinstance(options, dict | None):
            raise InputError("options_json must be an object")
        return to_message(await self._training.plan_retraining(request.model, options), training_pb2.RetrainingPlan)

    async def get(self, request: JobRequest) -> Job:
        return to_message(await self._training.job(request.job), Job)

    def watch(self, request: JobRequest) -> AsyncIterator[Job]:
        return (to_message(job, Job) async for job in self._training.watch(request.job))

    async def list_jobs(self, request: ListJobsRequest) -> ListJobsResponse:
        jobs = (to_message(job, Job) for job in await self._training.recent_jobs(request.limit or 100))
        return await asyncio.to_thread(ListJobsResponse, jobs=jobs)  # a long reply would hold up predictions

    async def cancel(self, request: JobRequest) -> Job:
        return to_message(await self._training.cancel(request.job), Job)
