"""Keeping the versions in memory in step with the store. Only the event loop changes any of it.

A version is loaded, checked and warmed on a thread. Only then does one assignment route an alias to it, so a call
gets the old version or the new, and a version that is refused changes nothing.
"""

import asyncio
import logging
import math
import threading
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from hedgerow_services.errors import HedgerowError, NotFoundError
from hedgerow_services.loops import Loop
from hedgerow_services.serving.runtime.background import BackgroundThreads
from hedgerow_services.serving.runtime.errors import NoRoomForVersionError, VersionRefusedError
from hedgerow_services.serving.runtime.loading import load_reference, load_version
from hedgerow_services.serving.runtime.metrics import Snapshot, VersionCounts, version_snapshot
from hedgerow_services.serving.runtime.model_cache import ModelCache
from hedgerow_services.serving.runtime.served_model import ServedModel
from hedgerow_services.store.names import LIVE, VersionAddress, parse_reference
from hedgerow_services.store.overview import find_versions
from hedgerow_services.store.records import ModelRecord
from hedgerow_services.store.store import Store
from hedgerow_services.store.watching import POLL_SECONDS, ModelWatcher

_log = logging.getLogger(__name__)

_NO_ROOM_SECONDS = 30  # after which a version that found no memory is tried again


class _Refusal(NamedTuple):
    message: str
    checksum: str  # of the bytes that were refused
    expiry: float


class LoadedModels:
    def __init__(self, store: Store, memory_budget: int, shared_folder: Path | None) -> None:
        self._store, self._connection = store.models, store.connection
        self._watcher, self._shared_folder = ModelWatcher(store.connection), shared_folder
        self._reading, self._loading = BackgroundThreads("read-models", 4), BackgroundThreads("load-models", 4)
        self._watching, self._following = BackgroundThreads("watch-models", 1), Loop("following the store")
        self._records: dict[str, ModelRecord] = {}  # the store, as last read
        self._cache = ModelCache(memory_budget, lambda name: self._target(VersionAddress(name, LIVE)))
        self._routes, self.ready = self._cache.routes, self._cache.ready
        self._pending: dict[VersionAddress, asyncio.Task[ServedModel]] = {}
        self._refusals: dict[VersionAddress, _Refusal] = {}
        self._stalled: dict[VersionAddress, Exception] = {}  # aliases whose load failed through no fault of the version
        self._counts: dict[VersionAddress, VersionCounts] = defaultdict(VersionCounts)
        self._refreshing = asyncio.Lock()  # so that an older reading never replaces a newer one
        self._must_refresh = False
        self._stopping = threading.Event()
        self.next_change = asyncio.Event()  # of the stored models; each is set once, and then replaced

    @property
    def follows_store(self) -> bool:
        """Whether a promotion made now would reach this process."""
        return self._following.failure is None

    def stop(self) -> None:
        self._stopping.set()

    async def get(self, text: str) -> ServedModel:
        """The model for NAME[@VERSION|@ALIAS], loaded if need be. It is never an alias's canary."""
        reference = parse_reference(text)
        if reference in self._routes:
            return self._routes[reference]
        if isinstance(reference.version, str) and self._target(reference) is None:
            await self._reading.run(self._store.version, *reference)  # says what is wrong with the name, if anything
            await self._refresh()
        return self._routes.get(reference) or await asyncio.shield(self._start(reference))

    async def route(self, text: str, key: str = "") -> ServedModel:
        """The model that answers a call, loaded if need be. `ready` is quicker for one that is in memory."""
        model = await self.get(text)
        return self.ready(text, key) or model

    def counts(self) -> list[tuple[VersionAddress, VersionCounts, ServedModel | None]]:
        """Of each version that has been loaded, with its model if that is still in memory."""
        return [(version, counts, self._routes.get(version)) for version, counts in self._counts.items()]

    @asynccontextmanager
    async def promoting(self, name: str, version: int) -> AsyncIterator[None]:
        """Load a version, hold it while the block points an alias at it, and then switch to it.

        A version that was refused before gets another chance. If it is refused now, the block does not run.
        """
        reference = VersionAddress(name, version)
        self._refusals.pop(reference, None)
        with self._cache.pinned(reference):
            if reference not in self._routes:
                await asyncio.shield(self._start(reference))
            yield
            await self.catch_up(name)

    async def catch_up(self, name: str) -> None:
        """Wait until this process reflects a change of a model's aliases, so that its author's next call sees it."""
        with suppress(HedgerowError):  # the change is made, and `follow_store` will find it
            await self._settle(name)

    async def refusal(self, name: str, version: int) -> str | None:
        """Why this server or another will not serve a version, once this one has tried to load what is live."""
        await self._settle(name)
        if stalled := self._stalled.get(VersionAddress(name, LIVE)):
            raise stalled.with_traceback(None)
        if own := self._refusals.get(VersionAddress(name, version)):
            return own.message
        return self._records[name].refusals.get(version) if name in self._records else None

    async def load_live(self) -> None:
        """Load or refuse every live version. Raises the store's error if it cannot be read meanwhile."""
        await self._refresh()
        await asyncio.gather(*self._pending.values(), return_exceptions=True)
        self._raise_if_stalled()

    async def follow_store(self) -> None:
        """Wait a moment for a change in the store, and act on it. It never raises: see `follows_store`."""
        with self._following.attempt():
            if self._cache.is_over_budget:
                self._cache.evict()
            if has_changed := await self._watching.run(self._watcher.wait_for_change):
                self.next_change.set()
                self.next_change = asyncio.Event()
            if has_changed or self._must_refresh or not self.follows_store or self._forget_expired_refusals():
                self._must_refresh = False
                await self._refresh()
                await self.follow_records()
            self._raise_if_stalled()
        if not self.follows_store:
            await asyncio.sleep(POLL_SECONDS)

    def snapshot(self) -> Snapshot:
        """For metrics; safe from any thread."""
        routes, snapshot = dict(self._routes), version_snapshot(dict(self._counts))
        snapshot |= {("loaded_version", model.name, str(model.version)): 1 for model in routes.values()}
        for alias in self._live_aliases() | {reference for reference in routes if isinstance(reference.version, str)}:
            is_current = alias in routes and routes[alias].version == self._target(alias)
            snapshot["stale_alias", alias.model, str(alias.version)] = not is_current
        return snapshot

    async def _settle(self, name: str) -> None:
        await self._refresh()
        if tasks := [task for reference, task in self._pending.items() if reference.model == name]:
            await asyncio.wait(tasks)

    async def _refresh(self) -> None:
        """Read the store, forget what it no longer has, and start moving each alias that is in use."""
        async with self._refreshing:
            self._records = {record.model: record for record in await self._reading.run(self._store.all)}
        for reference in [reference for reference in self._routes if self._target(reference) is None]:
            self._cache.unroute(reference)
        for version in [version for version in self._counts if not (self._target(version) or version in self._pending)]:
            del self._counts[version]
        trials = {
            VersionAddress(name, each.alias): each for name, record in self._records.items() for each in record.trials
        }
        self._cache.set_trials(trials)
        tried = {VersionAddress(alias.model, trial.version) for alias, trial in trials.items()}
        self._refusals = {version: why for version, why in self._refusals.items() if self._target(version)}
        behind = {
            reference
            for reference in self._live_aliases() | self._routes.keys() | trials.keys() | tried
            if reference not in self._routes or self._routes[reference].version != self._target(reference)
        }
        self._stalled = {alias: error for alias, error in self._stalled.items() if alias in behind}
        for reference in behind:
            self._start(reference)

    async def follow_records(self) -> None:
        """Give loaded versions the references that they have gained, and reload any that is no longer the stored one.

        A Redis that was emptied, restored or failed over can give a loaded version's number to another model.
        """

        def find_replaced(models: set[ServedModel]) -> set[ServedModel]:
            replaced = set()
            records = find_versions(self._connection, [(model.name, model.version) for model in models])
            for model in models:
                record = records.get((model.name, model.version))
                if record and record.checksum != model.record.checksum:
                    replaced.add(model)
                elif record and record.has_reference != model.record.has_reference:
                    load_reference(self._store, model, record)
            return replaced

        if replaced := await self._reading.run(find_replaced, set(self._routes.values())):
            for model in replaced:
                self._cache.drop(model)
            await self._refresh()

    def _raise_if_stalled(self) -> None:
        for error in self._stalled.values():
            raise error.with_traceback(None)

    def _forget_expired_refusals(self) -> bool:
        expired = [version for version, refusal in self._refusals.items() if refusal.expiry < monotonic()]
        for version in expired:
            del self._refusals[version]
        return bool(expired)

    def _live_aliases(self) -> set[VersionAddress]:
        return {VersionAddress(name, LIVE) for name, record in self._records.items() if LIVE in record.aliases}

    def _target(self, reference: VersionAddress) -> int | None:
        """The number of the version that a reference stood for when the store was last read."""
        if (record := self._records.get(reference.model)) is None:
            return None
        if isinstance(reference.version, str):
            return record.aliases.get(reference.version)
        return reference.version if reference.version in record.versions else None

    def _start(self, reference: VersionAddress) -> asyncio.Task[ServedModel]:
        """The one task that routes this reference, however many wait for it."""
        if reference not in self._pending:
            task = self._pending[reference] = asyncio.create_task(self._run_pending(reference))
            task.add_done_callback(lambda done: done.cancelled() or done.exception())  # it may have no waiter
        return self._pending[reference]

    async def _run_pending(self, reference: VersionAddress) -> ServedModel:
        is_alias, stalled_by = isinstance(reference.version, str), None
        try:
            return await (self._route_alias if is_alias else self._route_version)(reference)
        except Exception as error:
            if is_alias and not isinstance(error, VersionRefusedError | NotFoundError):
                stalled_by = error
            elif not isinstance(error, VersionRefusedError | NotFoundError):
                self._must_refresh = True  # it may be a trial's, which nobody else would ask for again
            raise
        finally:
            del self._pending[reference]
            self._stalled.pop(reference, None)
            if stalled_by is not None:
                self._stalled[reference] = stalled_by

    async def _route_version(self, reference: VersionAddress) -> ServedModel:
        record = await self._reading.run(self._store.version, *reference)
        if (known := self._refusals.get(reference)) and known.checksum == record.checksum:
            raise VersionRefusedError(known.message)
        self._refusals.pop(reference, None)
        counts = self._counts[reference]
        try:
            model = await self._loading.run(
                load_version, self._store, record, counts, self._shared_folder, self._stopping
            )
        except VersionRefusedError as error:
            seconds = _NO_ROOM_SECONDS if isinstance(error, NoRoomForVersionError) else math.inf
            self._refusals[reference] = _Refusal(str(error), record.checksum, monotonic() + seconds)
            raise
        self._cache.route(reference, model)
        self._must_refresh = True  # it may have been deleted meanwhile
        return model

    async def _route_alias(self, alias: VersionAddress) -> ServedModel:
        while (target := self._target(alias)) is not None:
            try:
                model = await self._version(alias.model, target)
            except VersionRefusedError as refusal:
                model = self._routes.get(alias) or await self._predecessor(alias, refusal)
            except NotFoundError:  # it was deleted, so the alias has moved on
                await self._refresh()
                if self._target(alias) == target:
                    raise
                continue
            if self._target(alias) == target:  # or else it has moved on during the load
                if self._routes.get(alias) is not model:
                    fields = {"model": alias.model, "alias": alias.version, "version": model.version}
                    _log.info("alias served", extra=fields)
                self._cache.route(alias, model)
                return model
        raise NotFoundError(f"model {alias.model!r} has no alias {alias.version!r}")

    async def _version(self, name: str, version: int) -> ServedModel:
        return self._routes.get(VersionAddress(name, version)) or await self._start(VersionAddress(name, version))

    async def _predecessor(self, alias: VersionAddress, refusal: VersionRefusedError) -> ServedModel:
        """What a process that had been running all along would have kept: the alias's last acceptable version."""
        for change in reversed(await self._reading.run(self._store.history, alias.model)):
            if change.alias == alias.version and change.is_move and change.previous is not None:
                with suppress(VersionRefusedError, NotFoundError):
                    return await self._version(alias.model, change.previous)
        raise refusal
