"""The routes that read signatures, models and jobs. Each answers with the fields of a record."""

import asyncio

from hedgerow_services.errors import InputError
from hedgerow_services.messages import Signature
from hedgerow_services.serving.http.call import Call
from hedgerow_services.serving.http.json_text import encode
from hedgerow_services.serving.http.router import PathValues, Route
from hedgerow_services.serving.runtime.gate import Role
from hedgerow_services.serving.runtime.runtime import Runtime
from hedgerow_services.store.monitoring_records import Drift, Evaluation, ModelTraffic
from hedgerow_services.store.records import AliasChange, JobRecord, ModelRecord, Record, VersionRecord

_MOST_JOBS = 2**32 - 1
_LIMIT = {"name": "limit", "in": "query", "schema": {"type": "integer", "minimum": 1, "maximum": _MOST_JOBS}}
_SINCE = {"name": "since", "in": "query", "schema": {"type": "string"}}
_JSON_LINES = "application/x-ndjson"


class ModelList(Record):
    models: list[ModelRecord]


class History(Record):
    changes: list[AliasChange]


class Evaluations(Record):
    evaluations: list[Evaluation]


class JobList(Record):
    jobs: list[JobRecord]


class RecordRoutes:
    def __init__(self, runtime: Runtime) -> None:
        self._models, self._registry, self._training = runtime.models, runtime.registry, runtime.training
        self._monitoring = runtime.monitoring

    def routes(self) -> list[Route]:
        manage = Role.MANAGE
        return [
            Route("GET", "/v1/models/{model}/signature", "GetSignature", Role.PREDICT, self.signature, Signature),
            Route("GET", "/v1/models", "ListModels", manage, self.models, ModelList),
            Route("GET", "/v1/models/{model}", "GetVersion", manage, self.version, VersionRecord),
            Route("GET", "/v1/models/{model}/history", "GetHistory", manage, self.history, History),
            Route("GET", "/v1/models/{model}/drift", "GetDrift", manage, self.drift, Drift, query=(_SINCE,)),
            Route(
                "GET", "/v1/models/{model}/traffic", "GetTraffic", manage, self.traffic, ModelTraffic, query=(_SINCE,)
            ),
            Route("GET", "/v1/models/{model}/evaluations", "GetEvaluations", manage, self.evaluations, Evaluations),
            Route("GET", "/v1/jobs", "ListJobs", manage, self.jobs, JobList, query=(_LIMIT,)),
            Route("GET", "/v1/jobs/{job}", "GetJob", manage, self.job, JobRecord),
            Route("GET", "/v1/jobs/{job}/watch", "WatchJob", manage, self.watch, JobRecord, media_type=_JSON_LINES),
        ]

    async def signature(self, path: PathValues, call: Call) -> None:
        """What the callers of a version send and get."""
        await _reply(call, (await self._models.get(path["model"])).signature())

    async def models(self, path: PathValues, call: Call) -> None:
        """Every model, with its versions and aliases."""
        await _reply(call, ModelList(models=await self._registry.models()))

    async def version(self, path: PathValues, call: Call) -> None:
        """How a version was made, and how it scored."""
        await _reply(call, await self._registry.version(path["model"]))

    async def history(self, path: PathValues, call: Call) -> None:
        """The changes of a model's aliases."""
        await _reply(call, History(changes=await self._registry.history(path["model"])))

    async def drift(self, path: PathValues, call: Call) -> None:
        """The columns that have changed since training, in the last day or `since` a span such as 6h, or a time."""
        await _reply(call, await self._monitoring.drift(path["model"], call.query().get("since", "")))

    async def traffic(self, path: PathValues, call: Call) -> None:
        """Calls, errors and latency by version and hour, and how a shadow has compared."""
        await _reply(call, await self._monitoring.traffic(path["model"], call.query().get("since", "")))

    async def evaluations(self, path: PathValues, call: Call) -> None:
        """A version's scores on labelled rows, oldest first."""
        await _reply(call, Evaluations(evaluations=await self._monitoring.evaluations(path["model"])))

    async def jobs(self, path: PathValues, call: Call) -> None:
        """Recent jobs, newest first: 100 of them, or `limit`, and never more than 1,000."""
        limit = call.query().get("limit", "100")
        if not (limit.isdecimal() and len(limit) <= len(str(_MOST_JOBS)) and 0 < int(limit) <= _MOST_JOBS):
            raise InputError("limit must be a whole number of at least 1")
        await _reply(call, JobList(jobs=await self._training.recent_jobs(int(limit))))

    async def job(self, path: PathValues, call: Call) -> None:
        """A job as it is now."""
        await _reply(call, await self._training.job(path["job"]))

    async def watch(self, path: PathValues, call: Call) -> None:
        """A job now, and after each change until it ends: one line of JSON each time."""
        lines = (_json(job) + b"\n" async for job in self._training.watch(path["job"]))
        await call.stream(lines, _JSON_LINES.encode())


async def _reply(call: Call, record: Record) -> None:
    await call.reply(await asyncio.to_thread(_json, record))  # a long reply would hold up predictions


def _json(record: Record) -> bytes:
    """A score that is not finite becomes null, where the record's own JSON would have NaN."""
    return encode(record.model_dump())
