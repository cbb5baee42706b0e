"""A real server follows the store through every state of Redis, and shows when it cannot."""

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from hedgerow.model_file import dumps
from hedgerow_services.errors import UnavailableError
from hedgerow_services.training.versions import import_model
from tests.support.failover import started_pair
from tests.support.processes import eventually
from tests.support.servers import ROW, fruit_forest, running_server, unique_name


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with started_pair(tmp_path_factory.mktemp("pair")) as pair:
        yield pair


@pytest.fixture(scope="module")
def follower(pair):
    """It has a Redis user of its own, so that a test can withdraw its permissions and keep its own."""
    for redis in (pair.primary, pair.replica):
        redis.execute_command("ACL", "SETUSER", "follower", "on", ">secret", "~*", "&*", "+@all")
    url = pair.settings.redis_url.get_secret_value().replace("://", "://follower:secret@")
    with running_server(pair.settings, redis_url=url) as server:
        yield server


@pytest.fixture
def name(follower):
    """A model whose version 1 is being served, and whose version 2 has never been loaded."""
    name = unique_name()
    for seed in (1, 2):
        import_model(follower.store, name, dumps(fruit_forest(seed)))
    assert version_served(follower, name) == 1
    return name


def version_served(server, name):
    with server.client() as client:
        return client.predict(name, ROW).version


def follows(server):
    """What health says of the store. Whatever that is, a load balancer is told that the server predicts."""
    with grpc.insecure_channel(server.address) as channel:
        check = health_pb2_grpc.HealthStub(channel).Check
        *predicting, store = (
            check(health_pb2.HealthCheckRequest(service=service)).status == health_pb2.HealthCheckResponse.SERVING
            for service in ("", "hedgerow.v1.Prediction", "hedgerow.store")
        )
    assert all(predicting)
    return store


def test_a_server_that_reconnects_while_writes_are_refused_sees_the_next_rollback(pair, follower, name):
    follower.store.models.promote(name, 2)
    eventually(lambda: version_served(follower, name) == 2)
    pair.primary.config_set("min-replicas-to-write", 2)
    pair.primary.script_flush()
    for kind in ("pubsub", "normal"):  # as a restart would
        pair.primary.client_kill_filter(_type=kind)
    eventually(lambda: pair.primary.pubsub_numsub("hedgerow:revision")[0][1] and follows(follower))
    with follower.client() as client:
        assert name in [model.model for model in client.models()]
        with pytest.raises(UnavailableError, match="min-replicas-to-write"):
            client.rollback(name)
    pair.primary.config_set("min-replicas-to-write", 0)
    eventually(lambda: follower.store.models.rollback(name))
    eventually(lambda: version_served(follower, name) == 1)


@pytest.mark.parametrize("command", ["get", "hmget"])  # of the watcher; of reading a model file
def test_a_server_that_cannot_follow_says_so_answers_meanwhile_and_catches_up(pair, follower, name, command):
    pair.primary.execute_command("ACL", "SETUSER", "follower", f"-{command}")
    try:
        if command == "get":  # a poll that is past its GET may still read the store, and would find the promotion
            eventually(lambda: not follows(follower))
        follower.store.models.promote(name, 2)
        eventually(lambda: not follows(follower) and follower.metrics().get(("hedgerow_stale_processes",)) == 1)
        assert version_served(follower, name) == 1
        assert any(command.upper() in entry.get("reason", "") for entry in follower.logs())
    finally:
        pair.primary.execute_command("ACL", "SETUSER", "follower", "+@all")
    eventually(lambda: version_served(follower, name) == 2 and follows(follower))
    assert follower.metrics()["hedgerow_stale_processes",] == 0 and not follower.store.models.get(name).refusals


@pytest.mark.parametrize("resync", [True, False])
def test_a_server_leaves_a_demoted_primary_though_it_only_reads(pair, follower, name, resync):
    follower.metrics()
    pair.swap(resync=resync)
    follower.store.models.promote(name, 2)
    eventually(lambda: version_served(follower, name) == 2 and follows(follower))
    eventually(lambda: follower.metrics().get(("hedgerow_alias_version", "live", name)) == 2)
    eventually(lambda: pair.replica.pubsub_channels() == [])
    with follower.client() as client:
        assert client.rollback(name).version == 1
