"""Everything in a serving process that its transports share."""

import asyncio
import gc
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from hedgerow.model_file import import_estimators
from hedgerow.threads import thread_count
from hedgerow_services.errors import ConfigurationError, HedgerowError
from hedgerow_services.serving.runtime.background import BackgroundThreads
from hedgerow_services.serving.runtime.gate import Gate
from hedgerow_services.serving.runtime.loaded_models import LoadedModels
from hedgerow_services.serving.runtime.metrics import Snapshot
from hedgerow_services.serving.runtime.monitoring import Monitoring
from hedgerow_services.serving.runtime.overview import Overview
from hedgerow_services.serving.runtime.predictor import Predictor
from hedgerow_services.serving.runtime.registry import ModelRegistry
from hedgerow_services.serving.runtime.traffic import TrafficRecorder
from hedgerow_services.serving.runtime.training import Training
from hedgerow_services.serving.settings import Endpoint, ServerSettings
from hedgerow_services.store.store import Store

_log = logging.getLogger(__name__)

_STORE_RETRY_SECONDS = 0.2


class Health(NamedTuple):
    """The two are apart because every server loses Redis at once, and a load balancer must not then drop them all."""

    is_ready: bool  # to predict: the live versions have been loaded, and the process is not draining
    follows_store: bool


class Runtime:
    """A transport passes each call through `gate` to a use case: `predictor`, `registry`, `training`, `monitoring`."""

    def __init__(self, settings: ServerSettings, endpoint: Endpoint, shared_folder: Path | None = None) -> None:
        self._store, self._store_threads = Store(settings), BackgroundThreads("store", 16)
        self._has_loaded = False
        self.gate = Gate(endpoint.token, endpoint.predict_token, settings.max_calls)
        self.models = LoadedModels(self._store, settings.model_memory, shared_folder)
        predict_threads = BackgroundThreads("predict", max(2, thread_count(None)))
        self.predictor = Predictor(predict_threads, settings.max_rows, settings.max_message)
        self.registry = ModelRegistry(self._store, self._store_threads, self.models, settings.max_import)
        self.overview = Overview(self._store, self._store_threads)
        self.training = Training(self._store, self._store_threads, self.models, self.gate)
        self.monitoring = Monitoring(self._store, self._store_threads, self.models)
        self.ended_sessions = self._store.ended_sessions
        self._traffic = TrafficRecorder(self._store.monitoring, self.models)

    @property
    def health(self) -> Health:
        return Health(self._has_loaded and not self.gate.is_draining, self._has_loaded and self.models.follows_store)

    def snapshot(self) -> Snapshot:
        """For metrics; safe from any thread."""
        return self.gate.snapshot() | self.models.snapshot() | {("stale_processes",): not self.health.follows_store}

    async def become_ready(self, *, waits_if_unfit: bool) -> None:
        """Wait for Redis, and load every live version. Unless waited for, an unfit Redis raises an error."""
        await self._store_threads.run(import_estimators)
        has_waited = False
        while True:
            try:
                await self._store_threads.run(self._store.connection.check)
                await self.models.load_live()
                break
            except HedgerowError as error:
                if isinstance(error, ConfigurationError) and not waits_if_unfit:
                    raise
                if not has_waited:
                    _log.warning("waiting for Redis", extra={"reason": str(error)})
                has_waited = True
                await asyncio.sleep(_STORE_RETRY_SECONDS)
        gc.collect()
        gc.freeze()  # or every full collection would stop all calls to walk the libraries' objects
        self._has_loaded = True

    async def follow_store(self) -> AsyncIterator[Health]:
        """Keep up with the store until cancelled, giving the health after each change of it."""
        while True:
            before = self.health
            await self.models.follow_store()
            if self.health != before:
                yield self.health

    @asynccontextmanager
    async def recording_traffic(self) -> AsyncIterator[None]:
        """Run shadows and merge counts into the store during the block, and merge what is left at its end."""
        tasks = [asyncio.create_task(work.run()) for work in (self._traffic, self.predictor.shadows)]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await self._traffic.finish()

    def start_draining(self) -> None:
        self.gate.start_draining()
        self.models.stop()
