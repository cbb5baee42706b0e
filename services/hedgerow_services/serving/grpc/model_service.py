"""`hedgerow.v1.Models`: versions and aliases."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any

from hedgerow_services.messages import to_message
from hedgerow_services.serving.grpc.router import GrpcRouter
from hedgerow_services.serving.runtime.gate import Role
from hedgerow_services.serving.runtime.registry import ModelRegistry
from hedgerow_services.store.names import LIVE
from hedgerow_services.v1 import models_pb2 as pb
from hedgerow_services.v1.prediction_pb2 import ModelRequest

SERVICE = pb.DESCRIPTOR.services_by_name["Models"]

_CHUNK_BYTES = 2**20


class ModelService:
    """A reply that can be long is built on a thread, so that it holds up no prediction."""

    def __init__(self, registry: ModelRegistry) -> None:
        self._registry = registry

    def add_to(self, router: GrpcRouter) -> None:
        handlers: dict[str, Callable[[Any], Any]] = {
            "ListModels": self.list_models,
            "GetVersion": self.get_version,
            "GetHistory": self.get_history,
            "Promote": self.promote,
            "Rollback": self.rollback,
            "RemoveAlias": self.remove_alias,
            "Annotate": self.annotate,
            "Prune": self.prune,
            "Delete": self.delete,
            "Export": partial(_download, self._registry.model_file),
            "Import": self.import_model,
            "GetReport": partial(_download, self._registry.report),
        }
        router.add_each(SERVICE, Role.MANAGE, handlers)

    async def list_models(self, request: pb.ListModelsRequest) -> pb.ListModelsResponse:
        models = (to_message(model, pb.Model) for model in await self._registry.models())
        return await asyncio.to_thread(pb.ListModelsResponse, models=models)

    async def get_version(self, request: ModelRequest) -> pb.Version:
        return await asyncio.to_thread(to_message, await self._registry.version(request.model), pb.Version)

    async def get_history(self, request: ModelRequest) -> pb.History:
        changes = (to_message(change, pb.AliasChange) for change in await self._registry.history(request.model))
        return await asyncio.to_thread(pb.History, changes=changes)

    async def promote(self, request: pb.PromoteRequest) -> pb.AliasChange:
        share, alias = request.share if request.HasField("share") else None, request.alias or LIVE
        change = await self._registry.promote(
            request.model, alias, force=request.force, share=share, shadow=request.shadow, reason=request.reason
        )
        return to_message(change, pb.AliasChange)

    async def rollback(self, request: pb.AliasRequest) -> pb.AliasChange:
        change = await self._registry.rollback(request.model, request.alias or LIVE, reason=request.reason)
        return to_message(change, pb.AliasChange)

    async def remove_alias(self, request: pb.AliasRequest) -> pb.AliasChange:
        return to_message(await self._registry.remove_alias(request.model, request.alias or LIVE), pb.AliasChange)

    async def annotate(self, request: pb.AnnotateRequest) -> pb.Version:
        record = await self._registry.annotate(
            request.model,
            note=request.note if request.HasField("note") else None,
            add_tags=request.add_tags[:],
            remove_tags=request.remove_tags[:],
        )
        return await asyncio.to_thread(to_message, record, pb.Version)

    async def prune(self, request: pb.PruneRequest) -> pb.Pruning:
        keep = request.keep if request.HasField("keep") else None
        return to_message(await self._registry.prune(request.model, keep, dry_run=request.dry_run), pb.Pruning)

    async def delete(self, request: pb.DeleteRequest) -> pb.DeleteResponse:
        version = request.version if request.HasField("version") else None
        await self._registry.delete(request.model, version, force=request.force)
        return pb.DeleteResponse()

    async def import_model(self, requests: AsyncIterator[pb.ImportRequest]) -> pb.Version:
        first = await anext(requests, pb.ImportRequest())

        async def chunks() -> AsyncIterator[bytes]:
            yield first.data
            async for request in requests:
                yield request.data

        return to_message(await self._registry.import_model(first.model, chunks()), pb.Version)


async def _download(read: Callable[[str], Awaitable[bytes]], request: ModelRequest) -> AsyncIterator[pb.Chunk]:
    content = await read(request.model)
    for start in range(0, len(content), _CHUNK_BYTES):
        yield pb.Chunk(data=content[start : start + _CHUNK_BYTES])
