"""The quick check that spares a server the full inspection of most rows."""

from hedgerow.arrays import Floats
from hedgerow.compiled.jit import kernel


@kernel()
def is_usual(rows: Floats, ranges: Floats) -> bool:
    """Whether every cell is within its column's range in training. NumPy would take four calls to tell."""
    n_usual = 0
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            n_usual += (ranges[0, column] <= rows[row, column]) & (rows[row, column] <= ranges[1, column])
    return n_usual == rows.size
