"""The calls that carry no rows: on jobs and on stored models. They import no NumPy, so commands start quickly."""

import json
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeAlias

import grpc
from grpc_health.v1 import health_pb2

from hedgerow_services.client.channel import PART_BYTES, Deadline, DeadlineError, Target, methods_of
from hedgerow_services.errors import HedgerowError, InputError, UnavailableError
from hedgerow_services.messages import Signature, record_fields, to_message
from hedgerow_services.store.names import LIVE
from hedgerow_services.store.records import AliasChange, JobRecord, JobSpec, ModelRecord, VersionRecord
from hedgerow_services.v1 import models_pb2, training_pb2
from hedgerow_services.v1.prediction_pb2 import ModelRequest

OnProgress: TypeAlias = Callable[[JobRecord], None]

_OUTAGE_SECONDS = 120  # how long `wait` outlasts a server or a Redis that is away


class JobFailedError(HedgerowError):
    """A job that was waited for did not succeed."""

    def __init__(self, job: JobRecord) -> None:
        super().__init__(f"job {job.job} {job.state}" + (f": {job.error}" if job.error else ""))
        self.job = job


class Manager:
    """A connection to a Hedgerow server. `Client` adds uploads and predictions, and describes the arguments."""

    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        tls: bool | None = None,
        tls_ca: str | os.PathLike[str] | None = None,
        timeout: float = 120,
    ) -> None:
        self.target, self.timeout = Target(address, token, tls, tls_ca), timeout
        self._channel = self.target.open(grpc)
        self._methods = methods_of(self._channel)

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def is_ready(self) -> bool:
        """Whether the server answers, and has loaded its live models."""
        try:
            reply = self._methods["Check"](health_pb2.HealthCheckRequest(), timeout=self.timeout)
        except grpc.RpcError:
            return False
        return bool(reply.status == reply.SERVING)

    def signature(self, model: str) -> Signature:
        """What a version takes and returns. A predict-only token is enough."""
        return Signature(**self._call("GetSignature", ModelRequest(model=model)))

    def submit(self, /, dataset: str, target: str, name: str, **options: Any) -> JobRecord:
        """Queue a job on an uploaded table. `options` are those of `JobSpec`."""
        options["idempotency_key"] = options.get("idempotency_key") or uuid.uuid4().hex
        spec = JobSpec.checked(model=name, dataset=dataset, target=target, **options)
        try:
            message = to_message(spec, training_pb2.JobSpec)
        except (TypeError, ValueError) as error:
            raise InputError(f"a job takes only values that JSON can hold: {error}") from None
        return JobRecord(**self._call("SubmitJob", message))

    def job(self, job: str) -> JobRecord:
        return JobRecord(**self._call("GetJob", training_pb2.JobRequest(job=job)))

    def jobs(self, limit: int = 100) -> list[JobRecord]:
        """The latest jobs, newest first."""
        if not 0 < limit < 2**31:
            raise InputError("the limit must be a positive number of jobs")
        return [JobRecord(**job) for job in self._call("ListJobs", training_pb2.ListJobsRequest(limit=limit))["jobs"]]

    def cancel(self, job: str) -> JobRecord:
        return JobRecord(**self._call("CancelJob", training_pb2.JobRequest(job=job)))

    def wait(self, job: str, *, timeout: float | None = None, on_progress: OnProgress | None = None) -> JobRecord:
        """The job once it has ended, in whatever state. Waiting outlasts a restart of the server or of Redis."""
        deadline = Deadline(timeout, None)
        last_heard = None
        while True:
            try:
                with self._stream("WatchJob", training_pb2.JobRequest(job=job), deadline.remaining()) as updates:
                    for update in updates:
                        record, last_heard = JobRecord(**record_fields(update)), time.monotonic()
                        if on_progress:
                            on_progress(record)
                        if record.is_final:
                            return record
            except UnavailableError:
                if last_heard is None or time.monotonic() - last_heard > _OUTAGE_SECONDS:
                    raise
                time.sleep(0.2)
            except DeadlineError:
                raise DeadlineError(f"job {job} has not ended within {timeout} seconds; it goes on") from None

    def models(self) -> list[ModelRecord]:
        return [ModelRecord(**model) for model in self._call("ListModels", models_pb2.ListModelsRequest())["models"]]

    def describe(self, model: str) -> VersionRecord:
        """A version's columns, classes, parameters and scores."""
        return VersionRecord(**self._call("GetVersion", ModelRequest(model=model)))

    def history(self, name: str) -> list[AliasChange]:
        """The changes of a model's aliases, oldest first."""
        return [AliasChange(**change) for change in self._call("GetHistory", ModelRequest(model=name))["changes"]]

    def promote(self, name: str, version: int | str, *, alias: str = LIVE, force: bool = False) -> AliasChange:
        """Point an alias at a version. Unless forced, a change of columns or classes raises `ConflictError`."""
        request = models_pb2.PromoteRequest(model=f"{name}@{version}", alias=alias, force=force)
        return AliasChange(**self._call("Promote", request))

    def rollback(self, name: str, *, alias: str = LIVE) -> AliasChange:
        return AliasChange(**self._call("Rollback", models_pb2.AliasRequest(model=name, alias=alias)))

    def remove_alias(self, name: str, alias: str) -> AliasChange:
        return AliasChange(**self._call("RemoveAlias", models_pb2.AliasRequest(model=name, alias=alias)))

    def delete(self, name: str, version: int | None = None, *, force: bool = False) -> None:
        """Delete a version that no alias points to, or a whole model; `force` removes that model's aliases first."""
        if version is not None and not 0 < version < 2**32:
            raise InputError("versions count from 1")
        self._call("Delete", models_pb2.DeleteRequest(model=name, version=version, force=force))

    def export(self, model: str) -> bytes:
        """The content of a version's model file, which `hedgerow.load` reads."""
        return self._download("Export", model)

    def import_model(self, name: str, source: Any) -> VersionRecord:
        """Add a version from a fitted estimator, a model file or its bytes."""
        if isinstance(source, str | os.PathLike):
            source = Path(source).read_bytes()
        elif not isinstance(source, bytes):
            from hedgerow.storage.model_file import dumps

            source = dumps(source)
        starts = range(0, len(source) or 1, PART_BYTES)
        chunks = (models_pb2.ImportRequest(model=name, data=source[start : start + PART_BYTES]) for start in starts)
        with self._stream("Import", chunks) as version:
            return VersionRecord(**record_fields(version))

    def report(self, model: str) -> Any:
        """The data that a version's report is drawn from; None for an imported model."""
        return json.loads(self._download("GetReport", model))

    def _download(self, method: str, model: str) -> bytes:
        with self._stream(method, ModelRequest(model=model)) as chunks:
            return b"".join(chunk.data for chunk in chunks)

    def _call(self, method: str, request: Any) -> dict[str, Any]:
        try:
            return record_fields(self._methods[method](request, timeout=self.timeout, metadata=self.target.metadata))
        except grpc.RpcError as failure:
            raise self.target.error(failure) from None

    @contextmanager
    def _stream(self, method: str, requests: Any, timeout: float | None = None) -> Iterator[Any]:
        """The response, or the responses, of a streaming call. Such a call takes as long as its data needs."""
        # gRPC reads the requests on a thread of its own, and would log and hide an error in making them.
        own_errors: list[Exception] = []

        def guarded() -> Iterator[Any]:
            try:
                yield from requests
            except Exception as error:
                own_errors.append(error)
                started.wait()
                call.cancel()

        started = threading.Event()
        stub = self._methods[method]
        has_one_response = isinstance(stub, grpc.StreamUnaryMultiCallable)
        given = guarded() if isinstance(requests, Iterator) else requests
        call = (stub.future if has_one_response else stub)(given, timeout=timeout, metadata=self.target.metadata)
        started.set()
        try:
            yield call.result() if has_one_response else call
        except (grpc.RpcError, grpc.FutureCancelledError) as failure:
            raise (own_errors[0] if own_errors else self.target.error(failure)) from None
        finally:
            call.cancel()
