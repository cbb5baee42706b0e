"""Memory that starts on a cache line, for compiled code."""

import numpy as np

from hedgerow.allocation import CACHE_LINE
from hedgerow.arrays import Array
from hedgerow.compiled.jit import kernel


@kernel()
def aligned_like(values: Array, size: int) -> Array:
    """`allocation.aligned` for compiled code: room for `size` numbers of the type of `values`."""
    memory = np.empty(size + CACHE_LINE, values.dtype)
    first = -np.int64(memory.ctypes.data) % CACHE_LINE // values.itemsize
    return memory[first : first + size]
