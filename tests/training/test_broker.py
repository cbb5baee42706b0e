"""Celery's side of a worker: whose settings it follows, and what it outlives."""

import itertools
import os
import sys

import pytest

from hedgerow_services.local.processes import Service
from hedgerow_services.store.store import Store
from hedgerow_services.training import broker
from tests.support.failover import administrator, started_pair
from tests.support.fleet import ROOT, Fleet, HeldJob, submit
from tests.support.processes import eventually

FOREIGN = {
    **dict.fromkeys(["CELERY_BROKER_URL", "CELERY_BROKER_READ_URL", "CELERY_BROKER_WRITE_URL"], "memory://"),
    **dict.fromkeys(["CELERY_RESULT_BACKEND", "CELERY_LOADER", "DJANGO_SETTINGS_MODULE"], "no_such_module"),
    "CELERY_CONFIG_MODULE": "celeryconfig",
    "CELERY_WORKER_REVOKES_MAX": "many",
    "REMAP_SIGTERM": "SIGQUIT",
}


def test_another_applications_celery_settings_steer_neither_server_nor_worker(fleet, tmp_path, monkeypatch):
    (tmp_path / "celeryconfig.py").write_text("open(__file__ + '.imported', 'w')\ntask_default_queue = 'theirs'")
    monkeypatch.syspath_prepend(tmp_path)
    environment = os.environ | FOREIGN | fleet.settings.as_environment()
    environment["PYTHONPATH"] = os.pathsep.join([str(ROOT), *sys.path])
    fleet.staffed(0)
    for name, value in FOREIGN.items():
        monkeypatch.setenv(name, value)
    with fleet.store.connection.client() as client:
        client.delete("hedgerow:celery:training")
        job = submit(fleet.store, model="among-foreign-settings")
        assert client.llen("hedgerow:celery:training") == 1
        fleet.workers.append(Service("worker", [sys.executable, "-m", "tests.support.worker"], environment))
        fleet.workers[0].start()  # not forked, since Celery reads some of the variables as it is imported
        assert fleet.version(job).version == 1
        eventually(lambda: not client.llen("hedgerow:celery:training"))
    assert not (tmp_path / "celeryconfig.py.imported").exists()
    fleet.cancel_all()
    fleet.staffed(0)


def await_attempts(redis):
    """Until a worker has looked for room a few times, to publish, and an idle one's wait for a message has ended."""

    def calls(found, command):
        return found.get(f"cmdstat_{command}", {}).get("calls", 0)

    before, own_calls = redis.info("everything"), itertools.count(1)

    def have_tried():
        now = redis.info("everything")
        has_looked = calls(now, "info") - next(own_calls) > calls(before, "info") + 3
        return has_looked and (not now["blocked_clients"] or calls(now, "brpop") > calls(before, "brpop"))

    eventually(have_tried)


@pytest.mark.parametrize(
    ("refusing", "accepting"),
    [
        ("CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0"),
        ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 1gb"),
        ("REPLICAOF 127.0.0.1 0", "REPLICAOF NO ONE"),
    ],
    ids=["NOREPLICAS", "OOM", "READONLY"],
)
def test_a_worker_and_its_job_outlast_a_redis_that_refuses_writes(fleet, tmp_path, refusing, accepting):
    held, redis = HeldJob(fleet.staffed(2), tmp_path), administrator(fleet.settings)
    held.pid()
    redis.execute_command(*refusing.split())
    try:
        held.let_go()
        await_attempts(redis)
        assert held.record.state == "running"
    finally:
        redis.execute_command(*accepting.split())
    held.assert_publishes_once(attempts=1)
    assert all(worker.is_running for worker in fleet.workers)
    eventually(lambda: redis.info("clients")["blocked_clients"] == 2)  # both wait for messages again


def test_a_worker_and_a_sender_follow_a_failover(tmp_path):
    with started_pair(tmp_path) as pair:
        fleet = Fleet(pair.settings, None)
        worker, app = fleet.add_worker(), broker.create_app(Store(pair.settings).connection)
        try:
            broker.wake(app, broker.LEAD)
            held = HeldJob(fleet, tmp_path)
            held.pid()
            pair.swap()
            for _ in range(2):  # the first is refused by the former primary
                broker.wake(app, broker.HELP, "after-the-failover")
            assert b"hedgerow.help" in b"".join(pair.primary.lrange("hedgerow:celery:training", 0, -1))
            held.assert_publishes_once(attempts=1)
            pair.swap()
            assert fleet.run(model="after-two").version == 1
            assert worker.is_running
        finally:
            worker.kill()
