"""One Redis: how to reach it, whether it is fit for use, and how to run the store's script on it."""

import itertools
import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any
from urllib.parse import quote

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from hedgerow_services.errors import ConfigurationError, StoreFullError, UnavailableError
from hedgerow_services.settings import Settings

PREFIX = "hedgerow:"
FORMAT_VERSION = 1
OLDEST_REDIS = (7, 0)
TIMEOUT_SECONDS = 5.0

# The rest of `maxmemory` is kept for leases, job records and the broker, so accepted work can always end.
_SHARE_FOR_DATA = 0.9

_SCRIPT_PARTS = ("prelude", "datasets", "models", "jobs", "parts", "dispatch")


def _read_script() -> str:
    folder = files(__package__) / "scripts"
    # allow-oom: a full Redis must still let jobs end and models be deleted. `require_room` guards what grows.
    header = f"#!lua flags=allow-oom\nlocal PREFIX = '{PREFIX}'\n"
    return header + "\n".join((folder / f"{part}.lua").read_text() for part in _SCRIPT_PARTS)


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


class Connection:
    """Safe to share between threads, and across a fork."""

    def __init__(self, settings: Settings) -> None:
        self.pool = _connection_pool(settings)
        self._client = redis.Redis.from_pool(self.pool)
        self._script = self._client.register_script(_read_script())

    @contextmanager
    def client(self) -> Iterator[Any]:
        """The Redis client, with its errors turned into ours. Their text never holds an address or a password."""
        try:
            yield self._client
        except redis.OutOfMemoryError:
            raise _full_error() from None
        except (redis.AuthenticationError, redis.exceptions.NoPermissionError):
            raise ConfigurationError("Redis refused the user or password: check HEDGEROW_REDIS_PASSWORD") from None
        except (redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError) as error:
            untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
            cause = ": its certificate is not trusted (add ?ssl_ca_certs=FILE to the URL)" if untrusted else ""
            raise UnavailableError(f"Redis cannot be reached{cause}") from None
        except redis.ResponseError as error:
            if "MISCONF" in str(error):
                raise StoreFullError("Redis cannot write to its disk, which may be full") from None
            raise

    def run(self, operation: str, /, **arguments: Any) -> Any:
        """Run one operation of the script, atomically. Arguments that are None are left out."""
        given = {name: value for name, value in arguments.items() if value is not None}
        with self.client():
            return json.loads(self._script(args=[operation, json.dumps(given)]))

    def require_room(self, n_bytes: int = 0) -> None:
        with self.client() as client:
            memory = client.info("memory")
        used = memory["used_memory"] - memory.get("mem_not_counted_for_evict", 0)
        if memory.get("maxmemory") and used + n_bytes > _SHARE_FOR_DATA * memory["maxmemory"]:
            raise _full_error()

    def check(self) -> None:
        """Refuse a Redis that could lose or misread what is stored."""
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
        if (stored := self.run("claim_format", format=FORMAT_VERSION)) != FORMAT_VERSION:
            raise ConfigurationError(
                f"Redis holds data in format {stored}, and this release reads format {FORMAT_VERSION}: upgrade Hedgerow"
            )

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
                    logging.getLogger(__name__).warning("%s; waiting for it (HEDGEROW_REDIS_URL)", error)
                time.sleep(0.1)

    def close(self) -> None:
        self._client.close()


def _full_error() -> StoreFullError:
    return StoreFullError("Redis is full: delete model versions, wait for data sets to expire, or raise its maxmemory")
