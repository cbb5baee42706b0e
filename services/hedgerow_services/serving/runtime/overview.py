"""The use cases that look at many models at once, or ahead at a change, and alter nothing."""

from collections.abc import Sequence
from typing import NamedTuple

from hedgerow_services.serving.runtime.background import BackgroundThreads
from hedgerow_services.store import overview
from hedgerow_services.store.names import LIVE
from hedgerow_services.store.records import ModelRecord, VersionRecord
from hedgerow_services.store.store import Store


class Capacity(NamedTuple):
    jobs: dict[str, int]  # as `Jobs.counts` gives them
    workers: list[str]
    space: overview.Space


def leading_version(model: ModelRecord) -> int:
    """The live version, or else the latest."""
    return model.aliases.get(LIVE, model.versions[-1])


class Overview:
    def __init__(self, store: Store, threads: BackgroundThreads) -> None:
        self._store, self._run = store, threads.run

    async def models(self) -> list[ModelRecord]:
        """Without their sizes, for which Redis would look at every version."""
        return await self._run(self._store.models.all)

    async def model(self, name: str) -> ModelRecord:
        return await self._run(self._store.models.get, name)

    async def leading_versions(self, models: Sequence[ModelRecord]) -> dict[str, VersionRecord]:
        wanted = [(model.model, leading_version(model)) for model in models]
        found = await self._run(overview.find_versions, self._store.connection, wanted)
        return {name: record for (name, _), record in found.items()}

    async def versions(self, name: str, numbers: Sequence[int]) -> list[VersionRecord]:
        found = await self._run(overview.find_versions, self._store.connection, [(name, each) for each in numbers])
        return list(found.values())

    async def plan_rollback(self, name: str, alias: str) -> tuple[int, int]:
        return await self._run(self._store.models.plan_rollback, name, alias)

    async def capacity(self) -> Capacity:
        def read() -> Capacity:
            store = self._store
            return Capacity(store.jobs.counts(), sorted(store.leases.workers()), overview.space(store.connection))

        return await self._run(read)
