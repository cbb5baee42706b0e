"""Keeping a large table in a temporary file while it is trained on.

Models read the table once, into ranks or scaled features that are larger still, and then seldom or never again. In a
file it takes memory only as the system's cache, which is given up whenever anything else needs the room.
"""

import mmap
import tempfile
import threading
import time
import weakref
from dataclasses import replace

import numpy as np

from hedgerow.data.dataset import Dataset
from hedgerow_services.allocator import return_freed_memory
from hedgerow_services.errors import ConfigurationError

_MOST_BYTES_IN_MEMORY = 200_000_000
_TIDYING_SECONDS = 0.2


def spilled_if_large(data: Dataset) -> Dataset:
    """The same rows in the same order in memory. The file has no name, and ends with the last reference to them."""
    X = data.X
    if not isinstance(X, np.ndarray) or X.nbytes <= _MOST_BYTES_IN_MEMORY:
        return data
    try:
        with tempfile.TemporaryFile(buffering=1 << 20) as file:
            file.write(X.ravel("A").data)
            file.flush()
            mapping = mmap.mmap(file.fileno(), X.nbytes)
    except OSError as error:
        raise ConfigurationError(f"the worker cannot keep the table in its TMPDIR: {error.strerror}") from None
    threading.Thread(target=_tidy_while_mapped, args=[weakref.ref(mapping)], name="tidying", daemon=True).start()
    return replace(data, X=np.ndarray(X.shape, X.dtype, mapping, order="F" if np.isfortran(X) else "C"))


def _tidy_while_mapped(reference: "weakref.ref[mmap.mmap]") -> None:
    while (mapping := reference()) is not None:
        mapping.madvise(mmap.MADV_DONTNEED)  # the pages stay in the file, and come back when they are read
        del mapping
        return_freed_memory()
        time.sleep(_TIDYING_SECONDS)
