"""Nothing is reported live that a server cannot load. The use cases are called directly, with no transport."""

import asyncio

import pytest

from hedgerow.memory import UsableMemory
from hedgerow.model_file import dumps
from hedgerow_services.errors import ConflictError
from hedgerow_services.serving.runtime.runtime import Runtime
from hedgerow_services.serving.settings import ServerSettings, endpoint_of
from hedgerow_services.training.versions import import_model, new_version
from tests.support.fleet import submit
from tests.support.records import blob_keys
from tests.support.servers import fruit_forest


def runtime_on(store, **options):
    settings = ServerSettings(home=store.settings.home, redis_url=None, **options)
    return Runtime(settings, endpoint_of(settings))


@pytest.fixture
def runtime(store):
    """With "m" at version 1 and a version 2, and a budget that no version fits."""
    for seed in (1, 2):
        import_model(store, "m", dumps(fruit_forest(seed)))
    return runtime_on(store, model_memory=1)


def leave_no_room(monkeypatch):
    monkeypatch.setattr("hedgerow_services.serving.runtime.loading.usable_memory", lambda: UsableMemory(2**30, 0))


async def one_chunk(content):
    yield content


def test_a_version_that_was_tried_and_evicted_is_loaded_again_before_its_promotion(runtime, store, monkeypatch):
    async def scenario():
        await runtime.models.load_live()
        (await runtime.models.get("m@2")).last_used -= 3600
        await runtime.models.follow_store()
        assert runtime.models.ready("m@2") is None
        leave_no_room(monkeypatch)
        for force in (False, True):
            with pytest.raises(ConflictError, match="too little free memory"):
                await runtime.registry.promote("m@2", "live", force=force)
        assert store.models.version("m").version == runtime.models.ready("m").version == 1
        monkeypatch.undo()
        await runtime.registry.promote("m@2", "live", force=False)
        assert runtime.models.ready("m").version == 2 and not store.models.get("m").refusals

    asyncio.run(scenario())


def test_a_live_version_that_found_no_memory_is_tried_again(runtime, store, monkeypatch):
    async def scenario():
        await runtime.models.load_live()
        monkeypatch.setattr("hedgerow_services.serving.runtime.loaded_models._NO_ROOM_SECONDS", 0)
        leave_no_room(monkeypatch)
        store.models.promote("m", 2)
        await runtime.models.follow_store()
        await runtime.models.catch_up("m")
        assert runtime.models.ready("m").version == 1
        monkeypatch.undo()
        while runtime.models.ready("m").version == 1:
            await runtime.models.follow_store()

    asyncio.run(asyncio.wait_for(scenario(), 120))


def test_a_version_that_another_host_refuses_needs_force(runtime, store):
    async def scenario():
        store.models.record_refusal("m", 2, "small-host refuses it: no room")
        with pytest.raises(ConflictError, match="small-host refuses it"):
            await runtime.registry.promote("m@2", "live", force=False)
        assert (await runtime.registry.promote("m@2", "live", force=True)).previous == 1

    asyncio.run(scenario())


def test_a_version_with_a_missing_chunk_is_refused(runtime, store):
    with store.connection.client() as client:
        client.hdel(b"hedgerow:blob:" + client.hget("hedgerow:version:m:2", "blob"), "model:0")
    with pytest.raises(ConflictError, match="incomplete"):
        asyncio.run(runtime.registry.promote("m@2", "live", force=True))


def test_a_first_import_goes_live_only_if_it_loads(runtime, store, monkeypatch):
    async def scenario():
        leave_no_room(monkeypatch)
        with pytest.raises(ConflictError, match="too little free memory"):
            await runtime.registry.import_model("new", one_chunk(dumps(fruit_forest())))
        assert ([model.model for model in store.models.all()], len(blob_keys(store))) == (["m"], 2)
        monkeypatch.undo()
        record = await runtime.registry.import_model("new", one_chunk(dumps(fruit_forest())))
        assert runtime.models.ready("new").version == store.models.version("new").version == record.version

    asyncio.run(scenario())


@pytest.mark.parametrize("has_room", [True, False])
def test_a_job_is_reported_live_only_if_its_version_loads(runtime, store, monkeypatch, has_room):
    async def scenario():
        await runtime.models.load_live()
        if not has_room:
            leave_no_room(monkeypatch)
        job = submit(store, algorithm="forest", promote=True, force=True).job
        store.leases.lead_next("worker").publish(new_version(fruit_forest(3)))
        reports = [record async for record in runtime.training.watch(job)]
        reports += [await runtime.training.job(job), *await runtime.training.recent_jobs(1)]
        assert [(report.state, report.live) for report in reports] == [("succeeded", has_room)] * 3
        assert all(has_room or "too little free memory" in report.notes[-1] for report in reports)
        assert all(len(report.notes) == (not has_room) for report in reports)
        assert runtime.models.ready("m").version == store.models.version("m").version == (3 if has_room else 1)

    asyncio.run(scenario())


def test_versions_that_are_not_live_share_a_memory_budget(runtime, store):
    for model in [fruit_forest()] * 3 + [fruit_forest(n_estimators=40, n_rows=2_000)]:
        import_model(store, "m", dumps(model))

    async def loaded_after_calls_to(*versions):
        for version in versions:
            await limited.models.route(f"m@{version}")
        return {int(key[2]) for key in limited.snapshot() if key[0] == "loaded_version"}

    async def scenario():
        await limited.models.load_live()
        assert await loaded_after_calls_to(3, 4, 3, 5) == {1, 3, 5}
        assert await loaded_after_calls_to(6) == {1, 3, 5, 6}  # which is larger than the whole budget
        await limited.registry.promote("m@6", "live", force=False)
        assert limited.models.ready("m").version == 6

    limited = runtime_on(store, model_memory=int(2.5 * asyncio.run(runtime.models.get("m@3")).size))
    asyncio.run(scenario())
