"""The memory that this process may use: the machine's, or less under a container's or a service's limit."""

import ctypes
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_LEAST_CHECKED_BYTES = 1 << 24  # asking reads several files
_MEMBERSHIP = Path("/proc/self/cgroup")
_CONTROL_GROUPS = Path("/sys/fs/cgroup")

# For version 2 and version 1 of control groups: the files of the limit and the usage, and the prefix in memory.stat.
_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


class UsableMemory(NamedTuple):
    total: int
    """Bytes in all."""
    available: int
    """Bytes that could still be taken now."""


def usable_memory() -> UsableMemory:
    """The least that the machine, this process's control group and any group above that one allow."""
    machine = psutil.virtual_memory()
    totals, availables = zip((machine.total, machine.available), *_group_limits(), strict=True)
    return UsableMemory(min(totals), max(0, min(availables)))


def memory_shortage(n_bytes: float) -> str | None:
    """None if so much can be taken now, and otherwise the words for that, to follow the name of the work."""
    if n_bytes > _LEAST_CHECKED_BYTES and n_bytes > (available := usable_memory().available):
        return f"needs about {n_bytes / 2**30:,.1f} GiB of memory, and {available / 2**30:,.1f} GiB are free"
    return None


def require_memory(n_bytes: int) -> None:
    """Raise `MemoryError` unless so much can be taken. Past a container's limit, the kernel would kill the process."""
    if shortage := memory_shortage(n_bytes):
        raise MemoryError(f"this {shortage}")


def return_freed_memory() -> None:
    """Give back what loading or fitting a model used, which nothing may need again. Only the GNU C library keeps it."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _group_limits() -> Iterator[UsableMemory]:
    for folder, (limit_file, usage_file, prefix) in _own_groups():
        with suppress(OSError, ValueError):  # the group is outside the container, or its limit is "max"
            limit = int((folder / limit_file).read_text())
            yield UsableMemory(limit, limit - _unreclaimable_bytes(folder, usage_file, prefix))


def _own_groups() -> Iterator[tuple[Path, tuple[str, str, str]]]:
    """A container may see its own group mounted as the root, while its membership names the host's path."""
    with suppress(OSError):  # not Linux
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            group = Path(path.lstrip("/"))
            for controller in _FILES.keys() & controllers.split(","):
                for ancestor in (group, *group.parents):
                    yield _CONTROL_GROUPS / controller / ancestor, _FILES[controller]


def _unreclaimable_bytes(folder: Path, usage_file: str, prefix: str) -> int:
    """What all the group's processes hold, without the cached files that the kernel would drop to make room."""
    try:
        counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
        cached = sum(int(counts.get(prefix + name, 0)) for name in ("active_file", "inactive_file"))
        return int((folder / usage_file).read_text()) - cached
    except OSError:  # some sandboxes show only the limit
        return int(psutil.Process().memory_info().rss)
