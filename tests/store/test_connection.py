"""Every state of a real Redis is a clear error that changes nothing, and that passes when the state does."""

import os
import re
import threading
from contextlib import suppress
from pathlib import Path

import pytest
import redis

from hedgerow_services.errors import ConfigurationError, StoreFullError, UnavailableError
from hedgerow_services.local.private_redis import private_redis
from hedgerow_services.settings import Settings
from hedgerow_services.store.permissions import ACL_RULES, OTHER_CALLS, SCRIPT_CALLS
from hedgerow_services.store.script import script_text
from hedgerow_services.store.store import Store
from tests.support.algorithms import register
from tests.support.failover import administrator, started_pair
from tests.support.fleet import Fleet
from tests.support.processes import eventually, started_redis
from tests.support.records import new_version


@pytest.fixture
def own(tmp_path):
    """A store with two versions on a Redis of its own, and that Redis's administrator."""
    settings = Settings(home=tmp_path, redis_url=None, warm_up=False)
    with started_redis(settings, appendonly="no"):
        store = Store(settings)
        store.connection.check()
        for _ in range(2):
            store.models.publish("m", new_version())
        yield store, administrator(settings)


def as_user(store, admin, rules):
    admin.execute_command("ACL", "SETUSER", "h", "reset", "on", ">pw", *rules.split())
    url = f"unix://h:pw@{store.settings.private_socket}"
    return Store(Settings(home=store.settings.home, redis_url=url, warm_up=False))


def contents(admin):
    return {key: admin.dump(key) for key in admin.scan_iter()}


def break_snapshots(admin):
    (Path(admin.config_get("dir")["dir"]) / "dump.rdb").mkdir()
    admin.config_set("save", "3600 1")
    admin.bgsave()
    eventually(lambda: admin.info("persistence")["rdb_last_bgsave_status"] == "err")


@pytest.mark.parametrize(
    ("harm", "cure", "error", "cause"),
    [
        (
            "CONFIG SET min-replicas-to-write 1",
            "CONFIG SET min-replicas-to-write 0",
            UnavailableError,
            "fewer replicas",
        ),
        ("REPLICAOF 127.0.0.1 0", "REPLICAOF NO ONE", UnavailableError, "read-only replica"),
        (break_snapshots, "CONFIG SET stop-writes-on-bgsave-error no", StoreFullError, "its disk"),
    ],
)
def test_reading_goes_on_while_redis_refuses_writes(own, harm, cure, error, cause):
    store, admin = own
    harm(admin) if callable(harm) else admin.execute_command(*harm.split())
    for write in (lambda: store.models.promote("m", 2), lambda: store.models.publish("m", new_version())):
        with pytest.raises(error, match=cause):
            write()
    assert store.models.content(store.models.version("m")) == b"model"
    assert (store.models.all()[0].versions, len(store.models.history("m"))) == ([1, 2], 1)
    assert (store.jobs.recent(), store.jobs.counts()["queued"], store.leases.workers()) == ([], 0, [])
    admin.execute_command(*cure.split())
    assert store.models.promote("m", 2).previous == 1


def test_a_service_can_start_while_redis_lacks_replicas(own):
    store, admin = own
    admin.config_set("min-replicas-to-write", 1)
    store.connection.check()


def test_a_replica_that_hides_stale_data_is_unavailable(own):
    store, admin = own
    admin.config_set("replica-serve-stale-data", "no")
    admin.replicaof("127.0.0.1", 0)
    with pytest.raises(UnavailableError, match="replica"):
        store.models.all()


def test_a_busy_redis_is_unavailable_and_flushed_scripts_are_sent_again(own):
    store, admin = own
    admin.config_set("busy-reply-threshold", 10)

    def hog():
        with suppress(redis.ResponseError):
            administrator(store.settings).eval("while true do end", 0)

    (thread := threading.Thread(target=hog)).start()
    with pytest.raises(UnavailableError, match="busy"):
        while thread.is_alive():
            store.models.all()
    admin.script_kill()
    thread.join()
    admin.script_flush()
    assert store.models.promote("m", 2).version == 2


def test_a_redis_that_is_loading_is_unavailable(own):
    store, admin = own
    admin.mset({f"filler:{number}": os.urandom(1024) for number in range(3000)})
    admin.save()
    admin.shutdown(nosave=True)
    slowly = {"appendonly": "no", "key-load-delay": "20000", "loading-process-events-interval-bytes": "1024"}
    restarted = private_redis(store.settings, **slowly)

    def cause():
        with pytest.raises(UnavailableError) as refusal:
            store.models.all()
        return str(refusal.value)

    restarted.start()
    try:
        eventually(lambda: cause() == "Redis is loading its data")
        admin.config_set("key-load-delay", 0)
        assert eventually(store.models.all)[0].versions == [1, 2]
    finally:
        restarted.kill()


def test_the_first_write_after_a_failover_reaches_the_new_primary(tmp_path):
    with started_pair(tmp_path) as pair:
        store = Store(pair.settings)
        for _ in range(2):
            store.models.publish("m", new_version())
        pair.swap(resync=False)
        store.models.promote("m", 2)
        assert (pair.primary.hget("hedgerow:aliases:m", "live"), store.models.version("m").version) == (b"2", 2)


def test_every_command_of_the_script_is_among_those_checked_beforehand():
    used = set(re.findall(r"redis\.p?call\(([^,)]+)", script_text("hedgerow:", writes=True)))
    assert used and used <= {repr(call[0]) for call in SCRIPT_CALLS}


def test_whatever_permission_is_missing_is_named_at_start_and_no_operation_half_applies(own):
    store, admin = own
    before = contents(admin)
    lacks = {f"{ACL_RULES} -{call[0]}": call[0] for call in SCRIPT_CALLS}
    lacks["~hedgerow:* +@all"] = "PUBLISH"
    lacks["%R~hedgerow:* ~hedgerow:aliases:* ~hedgerow:blob:* &* +@all"] = "HSET"
    for rules, command in lacks.items():
        user = as_user(store, admin, rules)
        for call in (user.connection.check, lambda user=user: user.models.promote("m", 2)):
            with pytest.raises(ConfigurationError, match="ACL rules") as refusal:
                call()
            assert call != user.connection.check or command in str(refusal.value)
        user.connection.close()
    assert contents(admin) == before
    for command, *_ in OTHER_CALLS:
        admin.script_flush()
        with pytest.raises(ConfigurationError, match=command):
            as_user(store, admin, f"{ACL_RULES} -{command}").connection.check()


def test_the_documented_user_can_run_a_job(own, monkeypatch):
    register(monkeypatch)
    store, admin = own
    assert f">PASSWORD {ACL_RULES}\n" in (Path(__file__).parents[2] / "docs/redis-format.md").read_text()
    fleet = Fleet(as_user(store, admin, ACL_RULES).settings, None)
    try:
        assert fleet.staffed(1).run(model="trained").version == 1
    finally:
        fleet.workers[0].kill()
    assert admin.acl_log() == []
