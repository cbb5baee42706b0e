"""One Redis: how to reach it, whether it is fit for use, and how to run the store's script on it."""

import itertools
import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from hedgerow_services.errors import ConfigurationError, UnavailableError
from hedgerow_services.settings import Settings
from hedgerow_services.store import disk
from hedgerow_services.store.redis_errors import NotPrimaryError, full_error, translated
from hedgerow_services.store.script import READ_ONLY, script_text

PREFIX = "hedgerow:"
FORMAT_VERSION = 1
OLDEST_REDIS = (7, 0)
TIMEOUT_SECONDS = 5.0

# The rest of `maxmemory` is kept for leases, job records and the broker, so accepted work can always end.
_SHARE_FOR_DATA = 0.9

_log = logging.getLogger(__name__)


def _connection_pool(settings: Settings) -> redis.ConnectionPool:
    url = (
        settings.redis_url.get_secret_value() if settings.redis_url else f"unix://{quote(str(settings.private_socket))}"
    )
    password = settings.redis_password and settings.redis_password.get_secret_value()
    if settings.redis_password_file:
        try:
            password = settings.redis_password_file.read_text().strip()
        except OSError as error:
            raise ConfigurationError(f"HEDGEROW_REDIS_PASSWORD_FILE cannot be read: {error.strerror}") from None
    try:
        return redis.ConnectionPool.from_url(
            url,
            password=password,
            protocol=2,
            socket_timeout=TIMEOUT_SECONDS,
            socket_connect_timeout=TIMEOUT_SECONDS,
            retry=Retry(NoBackoff(), 0),  # only the caller knows whether a write may be repeated
            max_connections=1024,
        )
    except ValueError:
        raise ConfigurationError("HEDGEROW_REDIS_URL is not a redis://, rediss:// or unix:// URL") from None


class RedisConnection:
    """Safe to share between threads, and across a fork."""

    def __init__(self, settings: Settings) -> None:
        self.pool = _connection_pool(settings)
        self._folder = settings.visible_redis_folder
        self._client = redis.Redis.from_pool(self.pool)
        self._reading_script = self._client.register_script(script_text(PREFIX, writes=False))
        self._writing_script = self._client.register_script(script_text(PREFIX, writes=True))

    @contextmanager
    def client(self) -> Iterator[Any]:
        """The Redis client, with its errors turned into ours. A sign of a failover replaces every connection."""
        try:
            yield self._client
        except redis.RedisError as error:
            if (ours := translated(error)) is None:
                raise
            if isinstance(ours, NotPrimaryError):
                self._reconnect()
            if isinstance(error, redis.ConnectionError) and self._folder and disk.is_full(self._folder):
                raise UnavailableError("Redis cannot be reached: its disk is full") from None
            raise ours from None

    def run(self, operation: str, /, **arguments: Any) -> Any:
        """Run one operation of the script, wholly or not at all. Arguments that are None are left out."""
        script = self._reading_script if operation in READ_ONLY else self._writing_script
        given = json.dumps({name: value for name, value in arguments.items() if value is not None})
        # A replica refuses before the script starts, so it is safe to try once more on a new connection.
        with suppress(NotPrimaryError), self.client():
            return json.loads(script(args=[operation, given]))
        with self.client():
            return json.loads(script(args=[operation, given]))

    def require_primary(self) -> None:
        """A replica answers reads without complaint, however far behind it is, so a reader has to ask."""
        with self.client() as client:
            role = client.info("replication")["role"]
        if role != "master":
            self._reconnect()
            raise NotPrimaryError

    def _reconnect(self) -> None:
        """Have every connection look the address up again: the idle ones now, the others when their call ends."""
        self.pool.update_active_connections_for_reconnect()
        self.pool.disconnect(inuse_connections=False)

    def require_room(self, n_bytes: int = 0) -> None:
        with self.client() as client:
            memory = client.info("memory")
        used = disk.stored_bytes(memory)
        if memory.get("maxmemory") and used + n_bytes > _SHARE_FOR_DATA * memory["maxmemory"]:
            raise full_error()
        if self._folder:
            disk.require_room(self._folder, used, n_bytes)

    def check(self) -> None:
        """Refuse a Redis that could lose or misread what is stored, or whose user lacks a permission."""
        with self.client() as client:
            info = client.info()
        version = str(info["redis_version"])
        if tuple(map(int, version.split(".")[:2])) < OLDEST_REDIS:
            raise ConfigurationError(f"Redis {version} is too old: Hedgerow needs {OLDEST_REDIS[0]} or later")
        if info.get("cluster_enabled"):
            raise ConfigurationError("Redis has cluster-enabled set, and Hedgerow needs all its keys on one server")
        if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
            raise ConfigurationError(
                f"Redis has maxmemory-policy {policy}, which may delete models and jobs: "
                "set maxmemory-policy to noeviction"
            )
        self.require_primary()
        self.run("check_permissions")
        if (stored := self.run("get_format") or self.run("claim_format", format=FORMAT_VERSION)) != FORMAT_VERSION:
            raise ConfigurationError(
                f"Redis holds data in format {stored}, and this release reads format {FORMAT_VERSION}: upgrade Hedgerow"
            )
        # Not refused, since a managed Redis may have no log and be kept durable in another way.
        if not info.get("aof_enabled"):
            _log.warning("Redis has appendonly off, so its crash can lose models and jobs: set appendonly to yes")

    def check_when_reachable(self, patience: float = 60.0) -> None:
        """`check`, waiting for a Redis that is still starting."""
        give_up = time.monotonic() + patience
        attempts = itertools.count()
        while True:
            try:
                return self.check()
            except UnavailableError as error:
                if time.monotonic() > give_up:
                    raise
                if next(attempts) == 10:
                    _log.warning("%s; waiting for it (HEDGEROW_REDIS_URL)", error)
                time.sleep(0.1)

    def close(self) -> None:
        self._client.close()
