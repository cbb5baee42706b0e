"""The machine's memory, and the threads of its linear algebra library."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from pathlib import Path

import psutil
from threadpoolctl import ThreadpoolController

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


class _SerialBlas:
    """Holds BLAS to one thread while any caller is inside. Its limit is global, so callers are counted.

    Work is split over our own threads instead, in pieces that do not depend on their number.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit = contextlib.ExitStack()

    @functools.cached_property
    def _libraries(self) -> ThreadpoolController:
        return ThreadpoolController().select(user_api="blas")

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limit.enter_context(self._libraries.limit(limits=1))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.close()


serial_blas = _SerialBlas()
