"""Keeping a large table in temporary files while it is trained on.

Models read the table once, into ranks or scaled features that are larger still, and then seldom or never again. In a
file it takes memory only as the system's cache, which is given up whenever anything else needs the room.
"""

import mmap
import os
import tempfile
import threading
import time
import weakref

import numpy as np

from hedgerow.allocation import Allocate, Slabs
from hedgerow.arrays import Array
from hedgerow.memory import return_freed_memory, usable_memory
from hedgerow_services.errors import ConfigurationError

_MOST_BYTES_IN_MEMORY = 200_000_000
_RELEASE_PAGES_SECONDS = 0.2


def room_for(n_cells: int) -> Allocate:
    """Where to put arrays that hold about so many numbers in all."""
    most = min(_MOST_BYTES_IN_MEMORY, usable_memory().available // 8)
    return np.empty if 8 * n_cells <= most else Slabs(8 * n_cells, _mapped_file).empty


def _mapped_file(n_bytes: int) -> Array:
    """It has no name, and ends with the last reference to its bytes."""
    try:
        with tempfile.TemporaryFile() as file:
            # Takes the room now: a write to a mapping that finds the disk full kills the process.
            getattr(os, "posix_fallocate", lambda *_: file.truncate(n_bytes))(file.fileno(), 0, n_bytes)
            mapping = mmap.mmap(file.fileno(), n_bytes)
    except OSError as error:
        raise ConfigurationError(f"the worker cannot keep the table in its TMPDIR: {error.strerror}") from None
    threading.Thread(
        target=_release_pages_while_mapped, args=[weakref.ref(mapping)], name="page release", daemon=True
    ).start()
    return np.frombuffer(mapping, np.uint8)


def _release_pages_while_mapped(reference: "weakref.ref[mmap.mmap]") -> None:
    while (mapping := reference()) is not None:
        mapping.madvise(mmap.MADV_DONTNEED)  # the pages stay in the file, and come back when they are read
        del mapping
        return_freed_memory()
        time.sleep(_RELEASE_PAGES_SECONDS)
