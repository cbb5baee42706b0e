"""Real processes for the tests: a Redis, and the whole stack."""

import os

import pytest

from hedgerow_services import Client
from hedgerow_services.client import timing
from hedgerow_services.local.stack import running_stack
from hedgerow_services.settings import Settings
from hedgerow_services.store.store import Store
from tests.support.data_servers import started_postgresql
from tests.support.processes import Stack, free_port, started_redis

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads it as it starts, and would else report to Microsoft


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    settings = Settings(home=tmp_path_factory.mktemp("redis"), redis_url=None, warm_up=False)
    with started_redis(settings, appendonly="no"):
        yield settings


@pytest.fixture
def store(shared_redis):
    """An empty store on a real Redis, with no worker. `store.settings.as_environment()` points a process at it."""
    store = Store(shared_redis)
    with store.connection.client() as client:
        client.flushall()
    yield store
    store.connection.close()


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """Redis, a worker and a server, as `hedgerow up` runs them. It is shared, so give each model its own name."""
    settings = Settings(home=tmp_path_factory.mktemp("stack"), redis_url=None, token=None, warm_up=False)
    http_port = free_port()
    with running_stack(settings.model_copy(update={"http_port": http_port}), free_port()) as address:
        yield Stack(settings.model_copy(update={"address": address}), http_port)


@pytest.fixture(scope="session")
def client(stack):
    with Client(stack.address, timeout=300) as client:
        yield client


@pytest.fixture(scope="session")
def postgresql():
    """The address of a real PostgreSQL, with its password."""
    with started_postgresql() as address:
        yield address


@pytest.fixture
def short_pauses(monkeypatch):
    """A client repeats a call as often as ever, but without waiting for the server to return."""
    monkeypatch.setattr(timing, "_PAUSE_SECONDS", [0.001] * len(timing._PAUSE_SECONDS))


class StoppedClock:
    def __init__(self):
        self.now = 1e9

    def time(self):
        return self.now


@pytest.fixture
def stopped_clock(monkeypatch):
    """No fit of `auto` is cut short because the machine is busy."""
    from hedgerow.auto import clock

    stopped = StoppedClock()
    monkeypatch.setattr(clock, "time", stopped)
    monkeypatch.setattr(clock._compilations(), "_periods", [])
    return stopped


@pytest.fixture
def quick_auto(monkeypatch, stopped_clock):
    """`auto` fits one member of each kind, for a few steps."""
    from hedgerow.auto import cross_fit, portfolio

    monkeypatch.setattr(portfolio, "WAVES", portfolio.WAVES[:2])
    monkeypatch.setattr(cross_fit, "_LEAST_GAIN", 1.0)
