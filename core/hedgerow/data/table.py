"""A table as typed columns: the one form that arrays, data frames, files and messages are all turned into."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np

from hedgerow.arrays import Array, Integers
from hedgerow.errors import InputError


@dataclass(frozen=True, slots=True)
class Text:
    """A column of text: row i holds `values[codes[i]]`, or nothing where the code is -1."""

    codes: Integers
    values: Sequence[str]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Integers) -> "Text":
        return Text(self.codes[rows], self.values)


Values: TypeAlias = Array | Text
"""One column: text, or a one-dimensional array of floats (NaN is missing), integers, booleans or datetime64."""


@dataclass(frozen=True, slots=True)
class Table:
    """Named columns of equal length."""

    columns: Mapping[str, Values]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def take(self, rows: slice | Integers) -> "Table":
        return Table({name: values[rows] for name, values in self.columns.items()})


def as_table(source: Any) -> Table | None:
    """The columns of a data frame or a mapping; None for input that has no column names."""
    if isinstance(source, Table):
        return source
    if isinstance(source, Mapping) and not hasattr(source, "toarray"):  # a sparse DOK matrix is a dict too
        return Table({str(name): as_values(values) for name, values in source.items()})
    frame = nw.from_native(source, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame) and all(isinstance(name, str) for name in frame.columns):
        return Table({name: as_values(frame[name].to_numpy()) for name in frame.columns})
    return None


def as_values(source: Any) -> Values:
    """Any sequence of cells as one typed column."""
    if isinstance(source, Text):
        return source
    array = np.asarray(source)
    if array.ndim != 1:
        raise InputError(f"a column must be one-dimensional, not of shape {array.shape}")
    if array.dtype.kind in "fiubM":
        return array
    cells = [None if cell is None or cell != cell else cell for cell in array.tolist()]
    if not any(isinstance(cell, str) for cell in cells):
        return np.array([np.nan if cell is None else float(cell) for cell in cells])
    positions: dict[str, int] = {}
    codes = [-1 if cell is None else positions.setdefault(str(cell), len(positions)) for cell in cells]
    return Text(np.array(codes, np.int32), list(positions))
