"""Whatever a caller holds, as rows that can be sent. Values go as they are: the model's schema gives them meaning."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hedgerow.arrays import Array
from hedgerow.data.inputs.named_rows import is_row_list, rows_to_columns
from hedgerow.data.inputs.tables import as_table
from hedgerow.data.table import Table
from hedgerow.data.values.cells import fold
from hedgerow.errors import InputError
from hedgerow_services.client.channel import PART_BYTES
from hedgerow_services.wire import Rows, SparseRows

_BYTES_PER_COLUMN = 2**13
_LARGEST_PART = 7 * 2**20  # within the least limit that a server can have


def part_bytes(rows: Rows | Array) -> int:
    """Each column of each part has a fixed cost, so a wide table goes in larger parts."""
    n_columns = len(rows.columns) if isinstance(rows, Table) else 0
    return min(max(PART_BYTES, n_columns * _BYTES_PER_COLUMN), _LARGEST_PART)


def as_rows(source: Any, wanted: Callable[[str], bool] = lambda _: True) -> tuple[Rows | Array, bool]:
    """Typed columns, sparse rows or a matrix of numbers, and whether the columns came with names."""
    if isinstance(source, SparseRows):
        return source, False
    if isinstance(source, np.ndarray) and type(source) is np.ndarray and source.ndim == 2 and source.dtype.kind == "f":
        return source, False
    if (table := as_table(source, wanted)) is not None:
        return table, True
    from hedgerow.data.inputs.matrices import read_unnamed

    rows = read_unnamed(source)
    return (rows if isinstance(rows, Table | np.ndarray) else SparseRows.from_scipy(rows)), False


def prediction_rows(source: Any, signature: Any = None, first_row: int = 0) -> tuple[Rows | Array, bool]:
    """`as_rows` for a model to answer. With its `signature`, named rows keep only the model's columns.

    Without, the `InputError` for a cell that cannot be sent, or for rows that differ in their keys, may be needless.
    """
    if isinstance(source, list) and not source:
        return Table({}), True
    if signature is None:
        if is_row_list(source) and any(row.keys() != source[0].keys() for row in source):
            raise InputError("the rows differ in their keys")
        return as_rows(source)
    names = [column.name for column in signature.columns]
    if is_row_list(source):
        if not names and signature.width > max(map(len, source)):
            raise InputError(f"the model needs {signature.width} columns: x0 to x{signature.width - 1}")
        names = names or [f"x{position}" for position in range(signature.width)]
        return as_rows(rows_to_columns(source, names, first_row))
    needed = set(map(fold, names))
    if needed and isinstance(source, Mapping):  # a list in an extra cell would make one row look like columns
        source = {name: cells for name, cells in source.items() if fold(str(name)) in needed}
    return as_rows(source, lambda name: not needed or fold(name) in needed)
