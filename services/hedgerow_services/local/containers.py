"""What docker-compose.yml runs besides the services: making its secrets, and its health checks."""

import secrets
import socket
import sys
from pathlib import Path

from hedgerow_services.client.client import Client
from hedgerow_services.settings import Settings
from hedgerow_services.store.store import Store


def make_secrets(folder: Path) -> None:
    """Write a random token and Redis password, unless they are there."""
    for name in ("token", "redis-password"):
        if not (folder / name).exists():
            _write_private(folder / name, secrets.token_hex(32))
    _write_private(folder / "redis.conf", f"requirepass {(folder / 'redis-password').read_text().strip()}\n")


def _write_private(path: Path, text: str) -> None:
    partial = path.with_suffix(".partial")
    partial.touch(0o600)
    partial.write_text(text)
    partial.replace(path)


def _main(arguments: list[str]) -> bool:
    match arguments:
        case ["secrets", folder]:
            make_secrets(Path(folder))
            return True
        case ["server-is-ready"]:
            with Client(timeout=5) as client:
                return client.is_ready()
        case ["worker-is-alive"]:
            return any(name.startswith(f"{socket.gethostname()}:") for name in Store(Settings()).leases.workers())
    raise SystemExit("usage: secrets FOLDER | server-is-ready | worker-is-alive")


if __name__ == "__main__":
    sys.exit(not _main(sys.argv[1:]))
