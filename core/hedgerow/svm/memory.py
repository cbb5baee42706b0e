"""Refuse work that the machine's memory cannot hold."""

import contextlib
from pathlib import Path

import psutil

from hedgerow.errors import InputError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_ALWAYS_AVAILABLE = 2**27


def available_memory() -> int:
    """Bytes that this process could still take, within its container's limit."""
    available = int(psutil.virtual_memory().available)
    with contextlib.suppress(OSError, ValueError):  # no container, or no limit
        return min(available, int(_CONTAINER_LIMIT.read_text()) - int(psutil.Process().memory_info().rss))
    return available


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    if n_bytes > _ALWAYS_AVAILABLE and n_bytes > (available := available_memory()):
        raise InputError(
            f"{what} needs about {n_bytes / 2**30:,.1f} GB of memory, "
            f"and {available / 2**30:,.1f} GB are free: {remedy}"
        )
