"""What the store asks of the Redis server: room, no eviction, a password, TLS, and backups."""

import os
import shutil
import subprocess

import pytest

from hedgerow_services.errors import ConfigurationError, StoreFullError, UnavailableError
from hedgerow_services.local.redis_program import find_redis
from hedgerow_services.settings import Settings
from hedgerow_services.store.store import Store
from tests.support.algorithms import register
from tests.support.fleet import blobs, started_fleet, submit, upload
from tests.support.processes import eventually, free_port, started_redis
from tests.support.records import blob_keys, new_version


def test_a_full_redis_refuses_new_work_damages_nothing_and_recovers(tmp_path, monkeypatch):
    register(monkeypatch)
    with started_fleet(tmp_path, redis_memory=12_000_000) as fleet:
        store, content = fleet.store, os.urandom(1_000_000)
        dataset = upload(store, blobs())
        accepted = submit(store, dataset=dataset)
        with pytest.raises(StoreFullError, match="Redis is full"):
            while True:
                store.models.publish("big", new_version(content))
        versions = store.models.get("big").versions
        assert len(blob_keys(store)) == len(versions) + 1
        with store.connection.client() as client:
            client.config_set("maxmemory", 3_000_000)  # now Redis itself refuses every write that could grow it
        with pytest.raises(StoreFullError):
            submit(store, dataset=dataset)
        with pytest.raises(StoreFullError):
            upload(store, blobs())
        assert [job.job for job in store.jobs.recent()] == [accepted.job]
        assert all(store.models.content(store.models.version("big", version)) == content for version in versions)
        store.models.delete_model("big", force=True)
        assert fleet.staffed(1).version(accepted).version == 1


@pytest.mark.parametrize("policy", ["allkeys-lru", "volatile-ttl"])
def test_a_redis_that_may_evict_is_refused_by_the_name_of_its_setting(tmp_path, policy):
    settings = Settings(home=tmp_path, redis_url=None)
    refusal = pytest.raises(ConfigurationError, match=f"maxmemory-policy {policy}")
    with started_redis(settings, **{"maxmemory-policy": policy}), refusal:
        Store(settings).connection.check_when_reachable()


@pytest.mark.parametrize("appendonly", ["yes", "no"])
def test_a_redis_without_a_log_is_warned_of(tmp_path, caplog, appendonly):
    settings = Settings(home=tmp_path, redis_url=None)
    with started_redis(settings, appendonly=appendonly):
        Store(settings).connection.check_when_reachable()
    assert ("set appendonly to yes" in caplog.text) == (appendonly == "no")


def test_data_in_a_later_format_is_refused(store):
    store.connection.check()
    with store.connection.client() as client:
        assert client.incr("hedgerow:format") == 2
    with pytest.raises(ConfigurationError, match="format 2"):
        store.connection.check()


def test_a_job_runs_through_a_redis_with_a_password_and_tls(tmp_path, monkeypatch):
    register(monkeypatch)
    key, certificate, port, password = tmp_path / "key.pem", tmp_path / "cert.pem", free_port(), "p@ss/w:rd#%41"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    (tmp_path / "password").write_text(f"{password}\n")
    url = f"rediss://127.0.0.1:{port}/3"
    settings = Settings(
        home=tmp_path,
        redis_url=f"{url}?ssl_ca_certs={certificate}",
        redis_password_file=tmp_path / "password",
        warm_up=False,
    )
    tls = {"tls-port": port, "tls-cert-file": certificate, "tls-key-file": key, "tls-auth-clients": "no"}
    options = {name: str(value) for name, value in tls.items()} | {"bind": "127.0.0.1", "requirepass": password}
    with started_fleet(tmp_path, options, **settings.model_dump(exclude={"home"})) as fleet:
        assert fleet.staffed(1).run().version == 1
        with pytest.raises(UnavailableError, match="certificate is not trusted"):
            Store(Settings(redis_url=url, redis_password=password)).connection.check()
        with pytest.raises(ConfigurationError, match="password") as refusal:
            Store(Settings(redis_url=settings.redis_url, redis_password="wrong-secret")).connection.check()
        assert "wrong-secret" not in str(refusal.value)


def test_a_backup_taken_while_running_restores_as_the_manual_says(tmp_path):
    original, restored = (Settings(home=tmp_path / name, redis_url=None) for name in ("original", "restored"))
    cli = shutil.which("redis-cli") or shutil.which("valkey-cli") or find_redis().with_name("redis-cli")
    with started_redis(original):
        models = Store(original).models
        for content in (b"one", b"two"):
            models.publish("m", new_version(content))
        models.promote("m", 2)
        subprocess.run([cli, "-s", original.private_socket, "--rdb", tmp_path / "backup.rdb"], check=True)
    restored.redis_folder.mkdir(parents=True)
    shutil.copy(tmp_path / "backup.rdb", restored.redis_folder / "appendonly.aof")
    with started_redis(restored) as redis:
        models = Store(restored).models
        assert models.content(models.version("m")) == b"two"
        assert (models.rollback("m").version, models.publish("m", new_version()).version) == (1, 3)
        redis.start()
        assert eventually(lambda: models.get("m")).versions == [1, 2, 3]
