"""`hedgerow up` as a user runs it."""

import os
import signal
import socket
import stat
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from hedgerow_services import Client
from hedgerow_services.errors import ConfigurationError
from hedgerow_services.local import stack as stack_module
from hedgerow_services.local.processes import Service
from hedgerow_services.local.stack import running_stack
from hedgerow_services.settings import Settings
from hedgerow_services.store.store import Store
from tests.support.fleet import blobs
from tests.support.http import send
from tests.support.processes import eventually, free_port, started_redis

ROWS = {"a": [-1.0, 3.0], "b": [0.0, 1.0]}


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def up(settings):
    port = free_port()
    command = [sys.executable, "-m", "hedgerow_services", "up", "--port", str(port)]
    service = Service("up", command, os.environ | settings.as_environment())
    service.start()
    try:
        with Client(f"127.0.0.1:{port}") as client:
            eventually(lambda: Store(settings).jobs.counts()["workers"] and client.is_ready())
            yield service.process, client
    finally:
        service.ask_to_stop()
        service.await_stop(60)


def test_up_keeps_its_models_through_crashes_and_restarts_and_leaves_no_process(tmp_path):
    settings = Settings(home=tmp_path / "a home", redis_url=None, token=None, warm_up=False)
    with up(settings) as (process, client):
        client.train(blobs(), "y", "m", algorithm="forest")
        answers = client.predict("m", ROWS).probabilities
        [redis] = [child for child in psutil.Process(process.pid).children() if "-server" in child.name()]
        assert {connection.family for connection in redis.net_connections("all")} == {socket.AF_UNIX}
        assert [stat.S_IMODE(path.stat().st_mode) for path in (settings.home, settings.redis_folder)] == [0o700] * 2
        redis.kill()
        assert eventually(client.models)
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        assert len(family) >= 4
        assert not any(map(is_alive, family))
    with up(settings) as (process, client):
        assert (client.predict("m", ROWS).probabilities == answers).all()
        family = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        if sys.platform == "linux":
            eventually(lambda: not any(map(is_alive, family)))


def test_starting_a_service_runs_no_fork_handler():
    """gRPC's start threads in the child, which can crash it."""
    program = """
import os
from hedgerow_services.local.processes import Service
os.register_at_fork(before=lambda: print("forked", flush=True))
service = Service("echo", ["echo", "started"])
service.start()
service.await_stop(60)
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert (ended.stdout, ended.stderr) == ("", "started\n")


def test_a_home_in_use_is_refused(stack):
    with pytest.raises(ConfigurationError, match="already running"), running_stack(stack.settings, port=0):
        pass
    assert stack.store.jobs.counts()["workers"] == 1


def test_a_port_in_use_is_refused(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ConfigurationError, match="in use"):
        running_stack(Settings(home=tmp_path), taken.getsockname()[1]).__enter__()


def test_an_http_port_that_was_asked_for_is_never_swapped(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ConfigurationError, match="--http-port"):
        running_stack(Settings(home=tmp_path, http_port=taken.getsockname()[1]), port=0).__enter__()


def test_up_names_another_http_port_if_the_usual_one_is_taken_while_it_starts(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HEDGEROW_TLS", "true")  # a client's setting, which must not keep `up` from finding its server

    def on_ready(address, url):
        port = int(url.rpartition(":")[2])
        assert port != usual and url in capsys.readouterr().err
        assert send(port, "/v1/models").json == {"models": []}
        raise KeyboardInterrupt

    with socket.create_server(("127.0.0.1", 0)) as taken:
        usual, free_port_of = taken.getsockname()[1], stack_module._free_port
        unchecked = {usual}

        def seems_free_once(port):
            return unchecked.pop() if port in unchecked else free_port_of(port)

        monkeypatch.setattr(stack_module, "_USUAL_HTTP_PORT", usual)
        monkeypatch.setattr(stack_module, "_free_port", seems_free_once)
        stack_module.run_up(Settings(home=tmp_path, redis_url=None, token=None, warm_up=False), 0, on_ready)


def test_another_server_that_takes_the_port_meanwhile_is_not_taken_for_ours(stack, tmp_path, monkeypatch):
    free_port_of, unchecked = stack_module._free_port, [stack.settings.port]
    monkeypatch.setattr(stack_module, "_free_port", lambda port: unchecked.pop() if unchecked else free_port_of(port))
    settings = Settings(home=tmp_path, redis_url=None, warm_up=False)
    with started_redis(settings):  # a worker of an earlier run still counts as alive, so only the server is waited for
        Store(settings.model_copy(update={"lease_seconds": 600})).leases.announce("earlier", 1)
    with pytest.raises(ConfigurationError, match="in use"), running_stack(settings, stack.settings.port):
        pass


def test_a_home_too_deep_for_a_socket_path_works(tmp_path):
    settings = Settings(home=tmp_path / ("deep" * 30), redis_url=None)
    with started_redis(settings):
        assert stat.S_IMODE(settings.private_socket.parent.stat().st_mode) == 0o700
        assert Store(settings).models.all() == []
    settings.private_socket.unlink()
    settings.private_socket.parent.rmdir()


def test_a_wrong_setting_is_one_line_that_names_it():
    environment = os.environ | {"HEDGEROW_WORKER_SLOTS": "many"}
    ended = subprocess.run([sys.executable, "-m", "hedgerow_services", "worker"], env=environment, capture_output=True)
    assert ended.returncode != 0
    assert b"HEDGEROW_WORKER_SLOTS" in ended.stderr
    assert b"Traceback" not in ended.stderr
