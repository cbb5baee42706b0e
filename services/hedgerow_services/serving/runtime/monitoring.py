"""The use cases of watching a version after its launch: evaluating it, and reading its drift and its traffic."""

import asyncio
import time

from hedgerow_services.serving.runtime.background import BackgroundThreads
from hedgerow_services.serving.runtime.drift import read_drift
from hedgerow_services.serving.runtime.loaded_models import LoadedModels
from hedgerow_services.store.monitoring import COUNT_HOURS, TRAFFIC_HOURS
from hedgerow_services.store.monitoring_records import (
    DEFAULT_PERIOD,
    HOUR_SECONDS,
    Drift,
    Evaluation,
    ModelTraffic,
    parse_since,
)
from hedgerow_services.store.names import parse_reference
from hedgerow_services.store.records import VersionRecord
from hedgerow_services.store.store import Store
from hedgerow_services.training.evaluation import evaluate
from hedgerow_services.training.stored_version import StoredVersion


class Monitoring:
    """A `reference` is NAME, NAME@VERSION or NAME@ALIAS, and `since` is whatever `parse_since` takes."""

    def __init__(self, store: Store, threads: BackgroundThreads, loaded: LoadedModels) -> None:
        self._store, self._run, self._loaded = store, threads.run, loaded
        self._evaluating = BackgroundThreads("evaluate", 1)  # one table in memory at a time

    async def evaluate(
        self, reference: str, dataset: str, *, target: str | None = None, by: str | None = None, source: str = ""
    ) -> Evaluation:
        """Its rows are no traffic. If the version gains a reference, this process has it when the call returns."""
        record = await self._version(reference)
        served = await self._loaded.get(f"{record.model}@{record.version}")
        version = await self._run(StoredVersion.read, self._store.models, record, served.estimator)
        evaluation = await self._evaluating.run(evaluate, self._store, version, dataset, target or "", by or "", source)
        if not record.has_reference:
            await asyncio.shield(self._loaded.follow_records())
        return evaluation

    async def evaluations(self, reference: str) -> list[Evaluation]:
        record = await self._version(reference)
        return await self._run(self._store.monitoring.evaluations, record.model, record.version)

    async def drift(self, reference: str, since: str = "") -> Drift:
        start = _start_of_period(since, COUNT_HOURS)
        return await self._run(read_drift, self._store, await self._version(reference), start)

    async def traffic(self, reference: str, since: str = "") -> ModelTraffic:
        """Of every version of a model, unless the reference names one."""
        start, name = _start_of_period(since, TRAFFIC_HOURS), parse_reference(reference).model
        await self._run(self._store.models.get, name)
        [found] = await self._run(self._store.monitoring.traffic, name, start)
        if reference == name:
            return found
        version = (await self._version(reference)).version
        parts = {
            part: [each for each in getattr(found, part) if each.version == version] for part in ("versions", "hours")
        }
        return found.model_copy(update=parts)

    async def traffic_totals(self, since: str = "") -> list[ModelTraffic]:
        """Of each model that has had any, by version, without the hours."""
        return await self._run(self._store.monitoring.traffic, None, _start_of_period(since, TRAFFIC_HOURS))

    async def _version(self, reference: str) -> VersionRecord:
        return await self._run(self._store.models.version, *parse_reference(reference))


def _start_of_period(since: str, kept_hours: int) -> float:
    """No earlier than the counts are kept, so that a reply never claims a longer period than it covers."""
    return max(parse_since(since or DEFAULT_PERIOD), time.time() - kept_hours * HOUR_SECONDS)
