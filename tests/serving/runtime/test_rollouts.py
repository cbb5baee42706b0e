"""Promotions, refusals, outages and the memory budget."""

import dataclasses
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hedgerow
from hedgerow.model_file import dumps
from hedgerow_services.errors import ConflictError, NotFoundError, UnavailableError
from hedgerow_services.serving.runtime.loading import load_version
from hedgerow_services.serving.runtime.metrics import VersionCounts
from hedgerow_services.store.store import Store
from hedgerow_services.training.versions import import_model, new_version
from tests.support.processes import eventually, started_redis
from tests.support.servers import ROW, fruit, fruit_forest, running_server, unique_name


def two_versions(store, name):
    for seed in (1, 2):
        import_model(store, name, dumps(fruit_forest(seed)))
    return name


def publish_unreproducible(store, name):
    """A version whose stored answers are slightly other than those that it gives here."""
    version = new_version(fruit_forest(3))
    probes = json.loads(version.probes)
    probes["outputs"][3][0] += 0.001
    return store.models.publish(name, dataclasses.replace(version, probes=json.dumps(probes).encode())).version


def test_promotions_under_load_give_no_failed_or_mixed_reply(server, client):
    name, table, done = two_versions(server.store, unique_name()), fruit(7_000)[0], threading.Event()
    expected = {version: fruit_forest(version).predict_proba(table) for version in (1, 2)}
    assert not np.allclose(*expected.values())

    def load(n_rows):
        while not done.is_set():
            answer = client.predict(name, table[:n_rows])
            assert_allclose(answer.probabilities, expected[answer.version][:n_rows], atol=1e-5)

    with ThreadPoolExecutor() as threads:
        callers = [threads.submit(load, n_rows) for n_rows in (1, 1, 7_000)]
        try:
            for version in [2, 1] * 10:
                client.promote(name, version)
                assert client.predict(name, ROW).version == version
        finally:
            done.set()
    assert [caller.exception() for caller in callers] == [None] * 3


def test_aliases_rollback_export_and_deletion_take_effect_at_once(server, client):
    name = two_versions(server.store, unique_name())
    client.promote(name, 2, alias="canary")
    assert [client.predict(name + suffix, ROW).version for suffix in ("", "@canary", "@2", "@02")] == [1, 2, 2, 2]
    client.promote(name, "canary")
    assert client.rollback(name).version == client.predict(name, ROW).version == 1
    assert [change.action for change in client.history(name)] == ["promote"] * 3 + ["rollback"]
    assert client.export(f"{name}@2") == dumps(fruit_forest(2))
    assert client.report(name) is None
    with pytest.raises(ConflictError, match="canary"):
        client.delete(name, 2)
    client.remove_alias(name, "canary")
    client.delete(name, 2)
    for gone in ("canary", "2"):
        with pytest.raises(NotFoundError):
            client.predict(f"{name}@{gone}", ROW)
    client.delete(name, force=True)
    with pytest.raises(NotFoundError):
        client.predict(name, ROW)


def test_a_change_of_columns_is_shown_and_needs_force(client):
    (table, kinds, _), name = fruit(), unique_name()
    client.import_model(name, fruit_forest())
    client.import_model(name, hedgerow.DecisionTreeClassifier().fit(table.rename(columns={"size": "mass"}), kinds))
    with pytest.raises(ConflictError, match="'mass' is newly required"):
        client.promote(name, 2)
    client.promote(name, 2, force=True)
    assert client.signature(name).columns[0].name == "mass"


def test_a_version_that_fails_its_probes_is_refused_and_the_old_one_kept(server, client):
    name = two_versions(server.store, unique_name())
    bad = publish_unreproducible(server.store, name)
    for force in (False, True):
        with pytest.raises(ConflictError, match="probe rows"):
            client.promote(name, bad, force=force)
    assert server.store.models.version(name).version == 1
    server.store.models.promote(name, bad)  # as a server that can run it would
    eventually(lambda: server.metrics().get(("hedgerow_stale_alias", "live", name)) == 1)
    [record] = [record for record in client.models() if record.model == name]
    assert record.aliases == {"live": bad} and "probe rows" in record.refusals[bad]
    assert client.predict(name, ROW).version == client.predict("fruit", ROW).version == 1
    server.store.models.promote(name, 2)  # as another server would
    eventually(lambda: client.predict(name, ROW).version == 2)
    assert server.metrics()["hedgerow_stale_alias", "live", name] == 0
    with pytest.raises(ConflictError, match=r"probe rows.*Promote another version"):
        client.rollback(name)
    assert server.store.models.version(name).version == 2


def test_a_load_that_fails_while_the_server_stops_is_no_refusal(store):
    record = store.models.version("cut", publish_unreproducible(store, "cut"))
    (stopping := threading.Event()).set()
    with pytest.raises(UnavailableError):
        load_version(store.models, record, VersionCounts(), None, stopping)
    assert not store.models.get("cut").refusals


def test_a_server_outlasts_redis_and_catches_up_afterwards(own_redis, short_pauses):
    settings, redis = own_redis
    store = Store(settings)
    two_versions(store, "steady")
    two_versions(store, "troubled")
    store.models.promote("troubled", publish_unreproducible(store, "troubled"))
    store.models.start_trial("troubled", 2, "live", None)  # a version that was only tried is nothing to fall back on
    store.models.end_trial("troubled", "live")
    with running_server(settings) as server, server.client() as client:
        redis.kill()
        # Neither has been asked for yet: both were loaded before the server said that it was ready.
        assert [client.predict(name, ROW).version for name in ("steady", "steady@1", "troubled")] == [1, 1, 1]
        for call in (lambda: client.predict("steady@2", ROW), lambda: client.predict("other", ROW), client.models):
            with pytest.raises(UnavailableError):
                call()
        with pytest.raises(UnavailableError):
            client.rollback("steady")
        metrics = server.metrics()
        assert client.is_ready() and metrics["hedgerow_store_up",] == 0
        attempts = [metrics["hedgerow_calls_total", "UNAVAILABLE", method] for method in ("ListModels", "Rollback")]
        assert attempts == [5, 1]  # only what is safe to repeat is tried again

        with server.paused():  # so that it hears no notification
            redis.start()
            eventually(lambda: store.models.promote("steady", 2))
        eventually(lambda: client.predict("steady", ROW).version == 2)

        redis.kill()
        with started_redis(settings, **{"min-replicas-to-write": "1"}), store.connection.client() as raw:
            eventually(lambda: raw.pubsub_numsub("hedgerow:revision")[0][1] and client.models())
            raw.config_set("min-replicas-to-write", 0)
            store.models.rollback("steady")
            eventually(lambda: client.predict("steady", ROW).version == 1)
            store.models.promote("steady", 2)
        redis.start()
        eventually(lambda: store.models.all() and client.predict("steady", ROW).version == 2)

        with server.paused(), store.connection.client() as raw:  # the same numbers come to mean other models
            raw.flushall()
            for seed in (4, 5):
                import_model(store, "steady", dumps(fruit_forest(seed)))
            store.models.promote("steady", 2)
        table = fruit()[0]
        expected = fruit_forest(5).predict_proba(table)
        eventually(lambda: np.allclose(client.predict("steady", table).probabilities, expected, atol=1e-5))
