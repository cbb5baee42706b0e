"""Versions and aliases, on a real Redis."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from hedgerow_services.errors import ConflictError, InputError, ModelFileError, NotFoundError
from hedgerow_services.store.blobs import CHUNK_BYTES
from hedgerow_services.store.names import parse_reference
from hedgerow_services.store.records import ColumnRecord
from hedgerow_services.store.watching import ModelWatcher
from tests.support.records import blob_keys, new_version


def publish(store, count, name="m"):
    return [store.models.publish(name, new_version(bytes([n]))) for n in range(count)]


def live(store):
    return store.models.version("m").version


def test_the_first_version_is_live_and_later_ones_wait(store):
    assert [record.version for record in publish(store, 2)] == [1, 2]
    assert store.models.get("m").aliases == {"live": 1}


def test_a_large_model_comes_back_whole_from_small_chunks(store):
    content = bytes(range(256)) * (CHUNK_BYTES // 100)
    record = store.models.publish("m", new_version(content))
    assert (store.models.content(record), record.size_bytes) == (content, len(content))
    with store.connection.client() as client:
        assert max(map(len, client.hvals(*blob_keys(store)))) <= CHUNK_BYTES


def test_damaged_bytes_are_noticed(store):
    [record] = publish(store, 1)
    with store.connection.client() as client:
        client.hset(*blob_keys(store), "model:0", b"other")
    with pytest.raises(ModelFileError, match="damaged"):
        store.models.content(record)


def test_concurrent_publishes_get_distinct_versions(store):
    with ThreadPoolExecutor(8) as pool:
        records = list(pool.map(lambda n: store.models.publish("m", new_version(bytes([n]))), range(24)))
    assert sorted(record.version for record in records) == list(range(1, 25))
    assert [store.models.content(record) for record in records] == [bytes([n]) for n in range(24)]


def test_rollback_retraces_the_promotions_and_not_the_version_numbers(store):
    publish(store, 4)
    for version in (4, 2, 2, 3):
        store.models.promote("m", version)
    assert [store.models.rollback("m").version for _ in range(3)] == [2, 4, 1]
    with pytest.raises(ConflictError, match="no earlier version"):
        store.models.rollback("m")
    history = [(change.action, change.previous, change.version) for change in store.models.history("m")]
    assert history[:2] == [("promote", None, 1), ("promote", 1, 4)]
    assert history[-1] == ("rollback", 4, 1)


def test_rollback_passes_over_a_deleted_version(store):
    publish(store, 3)
    store.models.promote("m", 2)
    store.models.promote("m", 3)
    store.models.delete_version("m", 2)
    assert store.models.rollback("m").version == live(store) == 1


def test_a_version_is_not_deleted_while_any_alias_points_to_it(store):
    publish(store, 2)
    store.models.promote("m", 2, "canary")
    for version, alias in ((1, "live"), (2, "canary")):
        with pytest.raises(ConflictError, match=alias):
            store.models.delete_version("m", version)
    with pytest.raises(ConflictError, match="alias"):
        store.models.delete_model("m")
    store.models.remove_alias("m", "canary")
    store.models.delete_version("m", 2)
    assert (store.models.get("m").versions, len(blob_keys(store))) == ([1], 1)


def test_version_numbers_are_never_reused(store):
    publish(store, 2)
    store.models.delete_model("m", force=True)
    assert (store.models.all(), blob_keys(store)) == ([], [])
    assert publish(store, 1)[0].version == live(store) == 3


def columns(**kinds):
    return {"columns": [ColumnRecord(name=name, kind=kind) for name, kind in kinds.items()], "width": len(kinds)}


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        (columns(a="number", b="number", c="number"), "column 'c' is newly required"),
        (columns(a="number"), "column 'b' is no longer used"),
        (columns(a="number", b="category"), "column 'b' was a number and is a category"),
        (columns(b="number", a="number"), "column 'b' moved from position 2 to 1"),
        ({"columns": []}, "2 named columns and is 2 unnamed"),
        ({"classes": ["no", "yes", "maybe"]}, "added 'maybe'"),
        ({"classes": ["yes", "no"]}, "another order"),
        ({"task": "regression", "classes": []}, "was classification and is regression"),
    ],
)
def test_promote_shows_and_refuses_what_would_break_callers_unless_forced(store, change, difference):
    publish(store, 1)
    store.models.publish("m", new_version(**change))
    with pytest.raises(ConflictError, match=difference):
        store.models.promote("m", 2)
    assert live(store) == 1
    store.models.promote("m", 2, force=True)
    assert live(store) == 2


def test_what_is_missing_is_named_with_the_nearest(store):
    publish(store, 1, "penguins")
    for name, version, message in [
        ("pengins", 1, "'penguins'"),
        ("penguins", "lve", "'live'"),
        ("penguins", 9, "is 1"),
    ]:
        with pytest.raises(NotFoundError, match=message):
            store.models.version(name, version)


@pytest.mark.parametrize("name", ["", "a:1", "../a", "a/b", "a b", "a\n", "*", "{a}", ".a", "-a", "a@b", "a" * 81])
def test_no_name_can_leave_its_key(store, name):
    publish(store, 1)
    with pytest.raises(InputError, match="cannot name"):
        store.models.publish(name, new_version())
    with pytest.raises(InputError, match="cannot name"):
        store.models.promote("m", 1, name)
    assert len(blob_keys(store)) == 1


def test_a_name_may_be_in_any_script_and_digits_refer_only_to_a_version(store):
    publish(store, 1, "西瓜-2.0")
    assert [model.model for model in store.models.all()] == ["西瓜-2.0"]
    assert [parse_reference(text) for text in ("m", "m@12", "m@v1")] == [("m", "live"), ("m", 12), ("m", "v1")]
    with pytest.raises(InputError, match="version number"):
        store.models.promote("西瓜-2.0", 1, "2")


def test_a_refusal_is_listed_until_it_is_withdrawn(store):
    publish(store, 1)
    store.models.record_refusal("m", 1, "its probes differ")
    assert store.models.all()[0].refusals == {1: "its probes differ"}
    store.models.record_load("m", 1, withdraws_refusal=True)
    assert store.models.get("m").refusals == {}


@pytest.mark.parametrize("by", ["notification", "polling"])
def test_a_watcher_learns_of_a_promotion_in_either_way_alone(store, monkeypatch, by):
    if by == "notification":
        monkeypatch.setattr("redis.Redis.get", lambda *_: b"1")
    else:
        monkeypatch.setattr("redis.client.PubSub.subscribe", lambda self, _: self.psubscribe("elsewhere"))
    publish(store, 2)
    watcher = ModelWatcher(store.connection)
    assert [watcher.wait_for_change(seconds) for seconds in (30, 0)] == [True, False]
    store.models.promote("m", 2)
    assert [watcher.wait_for_change(seconds) for seconds in (30 * (by == "notification"), 0)] == [True, False]
    watcher.close()


def test_a_rollback_goes_only_to_the_version_that_was_checked(store):
    publish(store, 3)
    store.models.promote("m", 2)
    assert store.models.plan_rollback("m") == (2, 1)
    store.models.promote("m", 3)
    with pytest.raises(ConflictError, match="changed during the rollback"):
        store.models.rollback("m", only_to=1)
    assert live(store) == 3
