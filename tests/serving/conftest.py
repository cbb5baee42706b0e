from functools import partial

import grpc
import pytest

from hedgerow_services.client.channel import methods_of
from hedgerow_services.settings import Settings
from tests.support.http import send
from tests.support.processes import started_redis
from tests.support.servers import fruit_forest, running_server

LISTED = "https://App.example.com:443/, http://localhost:3000"


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    settings = Settings(home=tmp_path_factory.mktemp("serving"), redis_url=None)
    with (
        started_redis(settings, appendonly="no"),
        running_server(settings, max_rows=3000, max_message="8MiB", max_calls=64, max_import="3MiB") as server,
    ):
        with server.client() as client:
            client.import_model("fruit", fruit_forest())
        yield server


@pytest.fixture(scope="module")
def server(shared_server):
    """It has both tokens, metrics, low limits and no worker. Each module finds the model "fruit" alone, and no job."""
    yield shared_server
    for job in shared_server.store.jobs.recent(1000):
        shared_server.store.jobs.cancel(job.job)
    for record in shared_server.store.models.all():
        if record.model != "fruit":
            shared_server.store.models.delete_model(record.model, force=True)


@pytest.fixture(scope="module")
def client(server):
    with server.client() as client:
        yield client


@pytest.fixture(scope="module")
def channel(server):
    with grpc.insecure_channel(server.address) as channel:
        yield channel


@pytest.fixture(scope="module")
def methods(channel):
    return methods_of(channel)


@pytest.fixture
def own_redis(tmp_path):
    """The settings of a Redis that the test may kill, and that Redis."""
    settings = Settings(home=tmp_path, redis_url=None)
    with started_redis(settings, appendfsync="no") as redis:
        yield settings, redis


@pytest.fixture(scope="module")
def http(server):
    return partial(send, server.http_port)


@pytest.fixture(scope="module")
def open_server(server):
    """A server without a token, which takes few calls at once. It has the models of `server`."""
    own = {"token": "", "predict_token": "", "cors_origins": LISTED, "max_calls": 4}
    with running_server(server.store.settings, max_message="8MiB", **own) as running:
        yield running
