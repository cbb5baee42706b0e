"""A server's process: its port, TLS, logs and shutdown."""

import json
import queue
import runpy
import socket
import ssl
from contextlib import suppress
from http.client import HTTPSConnection

import numpy as np
import pytest
import trustme

from hedgerow.model_file import dumps
from hedgerow_services.client.channel import AccessError, DeadlineError
from hedgerow_services.errors import InputError, UnavailableError
from hedgerow_services.store.store import Store
from hedgerow_services.training.versions import import_model
from tests.support.http import send
from tests.support.processes import eventually
from tests.support.servers import (
    PREDICT_TOKEN,
    ROW,
    TOKEN,
    fruit,
    fruit_forest,
    running_server,
    server_environment,
)


def test_logs_are_json_and_hold_no_secret_or_value(server, client):
    with pytest.raises(InputError):
        client.predict("fruit", ROW | {"size": "private-value"})
    batch = fruit(9_000)[0]
    for timeout in np.geomspace(1e-4, 0.03, 20):  # callers who leave at every stage of a call
        with suppress(DeadlineError):
            client.predict("fruit", batch, timeout=timeout)
        stream = client.predict_stream("fruit", [ROW] * 50)
        next(stream)
        stream.close()
    with server.client(token="wrong-secret") as stranger, pytest.raises(AccessError):
        stranger.models()
    eventually(lambda: any(entry.get("code") == "UNAUTHENTICATED" for entry in server.logs()))
    text = server.log_file.read_text()
    assert all(json.loads(line)["event"] for line in text.split("\n")[:-1])
    assert not any(word in text for word in (TOKEN, PREDICT_TOKEN, "wrong-secret", "private-value", "Traceback"))
    assert not [entry for entry in server.logs() if entry["level"] == "error" and entry["event"] != "version refused"]


@pytest.mark.parametrize(("processes", "is_http"), [(1, False), (2, False), (2, True)])
def test_a_port_in_use_is_an_error_even_if_its_owner_would_share_it(store, monkeypatch, processes, is_http):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as owner:
        address = f"127.0.0.1:{owner.getsockname()[1]}"
        taken = {"http_port": owner.getsockname()[1]} if is_http else {"address": address}
        for name, value in server_environment(store.settings, processes=processes, **taken).items():
            monkeypatch.setenv(name, value)
        with pytest.raises(SystemExit, match=f"^error: cannot listen on {address}: Address already in use$"):
            runpy.run_module("hedgerow_services.serving", run_name="__main__")


def test_a_tls_server_waits_for_redis_and_drains_on_sigterm(own_redis, tmp_path):
    settings, redis = own_redis
    import_model(Store(settings), "fruit", dumps(fruit_forest()))
    redis.kill()
    authority, ca, pem = trustme.CA(), tmp_path / "ca.pem", tmp_path / "server.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    with (
        running_server(settings, wait=False, tls_cert=pem, tls_key=pem, drain_seconds=60) as server,
        server.client(tls_ca=ca) as client,
    ):
        eventually(lambda: any(entry["event"] == "waiting for Redis" for entry in server.logs()))
        assert not client.is_ready()
        https = HTTPSConnection("127.0.0.1", server.http_port, context=ssl.create_default_context(cafile=ca))

        def status(path):
            https.request("GET", path)
            with https.getresponse() as response:
                return response.read() and response.status

        assert (status("/v2/health/live"), status("/v2/health/ready")) == (200, 503)
        redis.start()
        eventually(client.is_ready)
        assert status("/v2/health/ready") == 200
        with pytest.raises(ConnectionError):
            send(server.http_port, "/v2/health/live")
        for options in ({}, {"tls": True}):
            with server.client(**options) as untrusting:
                assert not untrusting.is_ready()
                with pytest.raises(UnavailableError, match="HEDGEROW_TLS and HEDGEROW_TLS_CA"):
                    untrusting.predict("fruit", ROW)

        feed = queue.Queue()
        stream = client.predict_stream("fruit", iter(feed.get, None))
        feed.put(ROW)
        next(stream)
        body = json.dumps({"rows": [ROW]}).encode()
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Length": len(body)}
        https.request("POST", "/v1/models/fruit/predict", body[:9], headers)
        eventually(lambda: server.metrics().get(("hedgerow_calls_in_flight",)) == 2)
        server.process.terminate()
        eventually(lambda: not client.is_ready())
        https.send(body[9:])
        with https.getresponse() as response:
            assert (json.load(response)["version"], response.headers["connection"]) == (1, "close")
        feed.put(ROW)
        feed.put(None)
        assert [answer.version for answer in stream] == [1]
        assert server.process.wait(60) == 0
