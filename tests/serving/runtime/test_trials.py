"""Canaries, shadows and the counts that several servers merge."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

import hedgerow
from hedgerow_services import AsyncClient
from hedgerow_services.errors import ConflictError
from hedgerow_services.serving.runtime.metrics import VersionCounts
from hedgerow_services.serving.runtime.served_model import ServedModel
from hedgerow_services.serving.runtime.shadows import Shadows
from hedgerow_services.training.versions import new_version
from tests.support.processes import eventually
from tests.support.servers import ROW, TOKEN, fruit, fruit_forest, running_server, served

KEYS = [f"customer {number}" for number in range(100)]


@pytest.fixture
def name(client):
    name = served(client, fruit_forest())
    client.import_model(name, fruit_forest(seed=1, n_estimators=2))
    return name


def canary_keys(client, name):
    return {key for key in KEYS if client.predict(name, ROW, key=key).version == 2}


def test_a_canary_gets_its_share_and_keeps_its_keys(server, client, http, name, tmp_path):
    client.promote(name, 2, share=0.4)
    few = canary_keys(client, name)
    assert 12 < len(few) < 70 and 12 < sum(client.predict(name, ROW).version == 2 for _ in KEYS) < 70
    assert {client.signature(name).version for _ in range(20)} == {client.predict(f"{name}@1", ROW).version} == {1}
    table = fruit(3_500)[0]  # more than one part
    table[:10].to_csv(file := tmp_path / "rows.csv", index=False)
    tensors = [
        {"name": k, "shape": [1], "datatype": "BYTES", "data": [json.dumps(v).strip('"')]} for k, v in ROW.items()
    ]

    async def asynchronously(key):
        async with AsyncClient(server.address, token=TOKEN) as other:
            return (await other.predict(name, ROW, key=key)).version

    for key, version in ((min(few), 2), (min(set(KEYS) - few), 1)):
        assert http(f"/v1/models/{name}/predict", {"rows": [ROW], "key": key}).json["version"] == version
        standard = http(f"/v2/models/{name}/infer", {"inputs": tensors, "parameters": {"key": key}})
        assert int(standard.json["model_version"]) == asyncio.run(asynchronously(key)) == version
        assert client.predict(name, table, key=key).version == client.predict(name, file, key=key).version == version
        assert client.predict_file(name, file, tmp_path / "answers.csv", key=key).version == version
        assert [each.version for each in client.predict_stream(name, [ROW] * 3, key=key)] == [version] * 3
    client.promote(name, 2, share=0.8)
    assert canary_keys(client, name) > few
    assert client.rollback(name).action == "end canary" and not canary_keys(client, name)


def test_a_trial_must_suit_the_callers_and_ends_when_its_alias_moves(client, name):
    table, kinds, _ = fruit()
    client.import_model(name, hedgerow.DecisionTreeClassifier().fit(table[["size"]], kinds))
    for version, alias, problem in ((3, "live", "no longer used"), (1, "live", "already"), (2, "other", "no version")):
        with pytest.raises(ConflictError, match=problem):
            client.promote(name, version, alias=alias, share=0.5)
    client.promote(name, 2, share=0.5)
    client.promote(name, 2)
    assert [each.action for each in client.history(name)] == ["promote", "canary", "end canary", "promote"]
    assert client.rollback(name).version == 1 and not canary_keys(client, name)


def test_changes_of_share_under_load_fail_no_call(client, name):
    table, stop, versions = fruit(40)[0], threading.Event(), []
    expected = {1: fruit_forest().predict_proba(table), 2: fruit_forest(seed=1, n_estimators=2).predict_proba(table)}

    def call(rows, n_rows):
        while not stop.is_set():
            answer = client.predict(name, rows)
            np.testing.assert_allclose(answer.probabilities, expected[answer.version][:n_rows])
            versions.append(answer.version)

    def counted():
        return {each.version: (each.calls, each.errors) for each in client.traffic(name).versions}

    with ThreadPoolExecutor(3) as pool:
        callers = [pool.submit(call, *each) for each in ((table, 40), (table[:1], 1), (table.to_dict("records")[0], 1))]
        try:
            for share in np.random.default_rng(0).uniform(0.1, 0.9, 20):
                client.promote(name, 2, share=share)
            eventually(lambda: {1, 2} <= set(versions) or any(caller.done() for caller in callers))
        finally:
            stop.set()
    assert [caller.exception() for caller in callers] == [None] * 3
    eventually(lambda: counted() == {version: (versions.count(version), 0) for version in (1, 2)})


def test_a_shadow_changes_no_reply_and_records_its_disagreement(server, client, http, name):
    table = fruit(400, seed=5)[0]
    live, other = fruit_forest().predict_proba(table), fruit_forest(seed=1, n_estimators=2).predict_proba(table)
    client.promote(name, 2, shadow=True)
    answers = [client.predict(name, rows) for rows in (table[:390], *table[390:].to_dict("records"))]
    np.testing.assert_allclose(np.concatenate([each.probabilities for each in answers]), live)
    eventually(lambda: [each.shadow.rows for each in client.traffic(f"{name}@2").versions] == [400])
    second = http(f"/v1/models/{name}/traffic?since=3h").json["versions"][1]
    apart = abs(live - other).sum(axis=1) / 2
    assert second["shadow"]["disagreed"] == (live.argmax(axis=1) != other.argmax(axis=1)).sum() > 0
    assert [second["shadow"][f"{kind}_difference"] for kind in ("mean", "most")] == pytest.approx(
        [apart.mean(), apart.max()]
    )
    assert (
        second["calls"] == second["rows"] == 0 and server.metrics()["hedgerow_shadow_compared_total", name, "2"] == 400
    )


def test_a_shadow_that_falls_behind_is_shed():
    model, shadow = (ServedModel(new_version(fruit_forest()).record, fruit_forest(), VersionCounts()) for _ in range(2))
    model.shadows, shadows, answers = (shadow,), Shadows(), model.answer(ROW, 1)
    for _ in range(50):
        shadows.offer(model, ROW, answers, 2**20)
    assert shadow.counts.shadowed["shed"] == 50 - 32


def test_two_servers_route_alike_and_merge_their_counts_after_an_outage(own_redis):
    settings, redis = own_redis
    table, kinds, _ = fruit(600, seed=3)
    with running_server(settings) as one, one.client() as first, ExitStack() as later:
        for seed in (0, 1):
            first.import_model("shared", fruit_forest(seed))
        first.evaluate("shared", table, target=kinds)
        # Started now, it loads the version with its reference, which it might else not have fetched before the outage.
        two = later.enter_context(running_server(settings))
        second = later.enter_context(two.client())
        first.promote("shared", 2, share=0.5)
        expected = canary_keys(first, "shared")
        eventually(lambda: canary_keys(second, "shared") == expected)
        redis.kill()
        assert canary_keys(second, "shared") == expected
        first.predict("shared@1", table.assign(size=None))
        second.predict("shared@1", table.assign(colour="a secret colour"))
        eventually(
            lambda: all(any(line.get("loop") == "storing traffic" for line in each.logs()) for each in (one, two))
        )
        redis.start()

        def problems():
            return {each.column: each.problems for each in first.drift("shared").columns}

        eventually(lambda: "gaps" in problems()["size"] and "unseen categories" in problems()["colour"])
        assert eventually(lambda: two.metrics().get(("hedgerow_column_drift", "size", "shared", "gaps", "1"))) > 0.2
        with one.store.connection.client() as raw:
            stored = b"".join(value for key in raw.keys("hedgerow:counts:*") for value in raw.hvals(key))
            assert stored and b"secret" not in stored
            first.delete("shared", force=True)
            assert raw.keys("*shared*") == []
