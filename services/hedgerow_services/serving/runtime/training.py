"""The use cases of training: uploading tables, and submitting and following jobs."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from hedgerow_services.errors import UnavailableError
from hedgerow_services.serving.runtime.background import BackgroundThreads
from hedgerow_services.serving.runtime.gate import Gate
from hedgerow_services.serving.runtime.loaded_models import LoadedModels
from hedgerow_services.store.jobs import unless_refused
from hedgerow_services.store.records import DatasetRecord, JobRecord, JobSpec, RetrainingPlan
from hedgerow_services.store.store import Store
from hedgerow_services.training.repetition import plan_retraining
from hedgerow_services.training.submission import Submitter

# A job that succeeds changes the stored models, which is heard at once. Its other changes are polled.
_FIRST_POLL_SECONDS, _LAST_POLL_SECONDS, _POLL_GROWTH = 0.02, 0.2, 1.2


class Training:
    """A job is reported `live` only once this process serves its version, and never if a server refuses that."""

    def __init__(self, store: Store, threads: BackgroundThreads, loaded: LoadedModels, gate: Gate) -> None:
        self._store, self._run, self._loaded, self._gate = store, threads.run, loaded, gate
        self._submitter = Submitter(store)

    async def upload(self, row_groups: AsyncIterator[bytes]) -> DatasetRecord:
        """Store a table, given as `wire.encode_rows` writes its parts."""
        upload = self._store.datasets.upload()
        try:
            async for row_group in row_groups:
                await self._run(upload.add, row_group)
            return await self._run(upload.finish)
        finally:
            await asyncio.shield(self._run(upload.discard))

    async def submit(self, spec: JobSpec) -> JobRecord:
        return await self._as_served(await self._run(self._submitter.submit, spec))

    async def plan_retraining(self, name: str, options: dict[str, Any] | None = None) -> RetrainingPlan:
        """The job that repeats the live version's. Give its spec a `dataset`, and `submit` it."""
        return await self._run(plan_retraining, self._store, name, options or {})

    async def job(self, job_id: str) -> JobRecord:
        return await self._as_served(await self._run(self._store.jobs.get, job_id))

    async def cancel(self, job_id: str) -> JobRecord:
        return await self._as_served(await self._run(self._store.jobs.cancel, job_id))

    async def recent_jobs(self, limit: int) -> list[JobRecord]:
        """Newest first. A listing waits for no load, and goes by the refusals that are on record."""

        def listed() -> list[JobRecord]:
            jobs = self._store.jobs.recent(limit)
            refusals = {
                (model.model, version): refusal
                for model in self._store.models.all()
                for version, refusal in model.refusals.items()
            }
            return [unless_refused(job, refusals.get((job.model, job.version or 0))) for job in jobs]

        return await self._run(listed)

    async def watch(self, job_id: str) -> AsyncIterator[JobRecord]:
        """The job now, and after each change, until it ends."""
        last, pause = None, _FIRST_POLL_SECONDS
        while not self._gate.is_draining:
            models_changed = self._loaded.next_change
            job = await self.job(job_id)
            if job != last:
                yield job
            if job.is_final:
                return
            last, pause = job, min(pause * _POLL_GROWTH, _LAST_POLL_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await models_changed.wait()
        raise UnavailableError("the server is stopping; the job goes on")

    async def _as_served(self, job: JobRecord) -> JobRecord:
        if not job.live or job.version is None:
            return job
        return unless_refused(job, await self._loaded.refusal(job.model, job.version))
