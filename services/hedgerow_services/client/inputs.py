"""Whatever a caller holds, as rows that can be sent. Values go as they are: the model's schema gives them meaning."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow.arrays import Array
from hedgerow.data.table import Table, as_table, as_values
from hedgerow.errors import InputError
from hedgerow_services.wire import Rows, SparseRows


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def as_rows(source: Any, wanted: Callable[[str], bool] = lambda _: True) -> tuple[Rows | Array, bool]:
    """Typed columns, sparse rows or a matrix of numbers, and whether the columns came with names."""
    if isinstance(source, SparseRows):
        return source, False
    if isinstance(source, np.ndarray) and type(source) is np.ndarray and source.ndim == 2 and source.dtype.kind == "f":
        return source, False
    if (table := as_table(source, wanted)) is not None:
        return table, True
    from hedgerow.data.matrices import read_unnamed

    rows = read_unnamed(source)
    return (rows if isinstance(rows, Table | np.ndarray) else SparseRows.from_scipy(rows)), False


def training_rows(source: Any, text_columns: Sequence[str] = ()) -> tuple[Rows, Sequence[str]]:
    """The rows to upload, and the notes of the reader if they come from a file."""
    if is_path(source):
        from hedgerow_services.files import read_table

        file = read_table(source, text=text_columns)
        return file.rows, file.notes
    rows, _ = as_rows(source)
    if isinstance(rows, np.ndarray):
        return Table({f"x{position}": column for position, column in enumerate(rows.T)}), ()
    return rows, ()


def with_target(rows: Rows, name: str, cells: Any) -> Rows:
    values = as_values(cells, name)
    table = rows.columns if isinstance(rows, SparseRows) else rows
    if name in table.columns:
        raise InputError(f"the target is given as values, but the rows also have a column named {name!r}")
    if len(values) != len(rows):
        raise InputError(f"there are {len(rows)} rows, but the target has {len(values)} values")
    table = Table({**table.columns, name: values})
    return replace(rows, columns=table) if isinstance(rows, SparseRows) else table
