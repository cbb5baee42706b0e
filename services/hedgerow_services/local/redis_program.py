"""Finding a Redis server program, or fetching one."""

import asyncio
import fcntl
import re
import shutil
import subprocess
import sys
from pathlib import Path

import platformdirs

from hedgerow_services.errors import ConfigurationError
from hedgerow_services.store.connection import OLDEST_REDIS


def find_redis() -> Path:
    """A recent enough Redis or Valkey on PATH, or else conda-forge's build, which is fetched once for each user."""
    for name in ("redis-server", "valkey-server"):
        if (found := shutil.which(name)) and _version(Path(found)) >= OLDEST_REDIS:
            return Path(found)
    prefix = platformdirs.user_cache_path("hedgerow") / "redis"
    program, whole = prefix / "bin" / "redis-server", prefix / "installed"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with prefix.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # another stack may be fetching it too
        if not whole.exists():
            print(f"No Redis on PATH: fetching redis-server from conda-forge into {prefix}", file=sys.stderr)
            asyncio.run(_install(prefix))
            whole.touch()
    return program


def _version(program: Path) -> tuple[int, ...]:
    printed = subprocess.run([program, "--version"], capture_output=True, text=True, check=False).stdout
    found = re.search(r"v=(\d+)\.(\d+)", printed)
    return tuple(map(int, found.groups())) if found else ()


async def _install(prefix: Path) -> None:
    import rattler

    try:
        wanted = [f"redis-server >={OLDEST_REDIS[0]}"]
        packages = await rattler.solve(["conda-forge"], wanted, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(packages, prefix, show_progress=False)
    except Exception as error:  # rattler's errors share no base class
        raise ConfigurationError(
            f"Redis could not be fetched ({str(error).splitlines()[0]}): "
            f"install redis-server {OLDEST_REDIS[0]} or later, or valkey-server, on PATH"
        ) from None
