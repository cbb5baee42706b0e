"""A table as typed columns: the one form that arrays, data frames, files and messages are all turned into."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from hedgerow.arrays import Array, Floats, Integers
from hedgerow.data.values.cells import CellError, as_text
from hedgerow.data.values.dates import ZONED
from hedgerow.data.values.durations import to_seconds
from hedgerow.errors import InputError

_MOST_VALUES_ALL_READ = 32  # reading so few takes less time than finding which of them are in use


@dataclass(frozen=True, slots=True)
class Text:
    """A column of text: row i holds `values[codes[i]]`, or nothing where the code is -1."""

    codes: Integers
    values: Sequence[str]
    declared: bool = False  # its source typed it as categorical, so it is never read as numbers or dates

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Integers) -> "Text":
        return replace(self, codes=self.codes[rows])

    def counts(self) -> Integers:
        """How many rows hold each value."""
        return np.bincount(np.add(self.codes, 1, dtype=np.intp), minlength=len(self.values) + 1)[1:]

    def used_values(self) -> dict[str, int]:
        """Each value that some row holds, with the number of such rows."""
        return {value: count for value, count in zip(self.values, self.counts().tolist(), strict=True) if count}

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))

    def read_values(self, column: str, read: Callable[[str], float]) -> Floats:
        """The number for each code in use, and last NaN for -1. A `ValueError` is given its row and column."""
        if len(self.values) <= _MOST_VALUES_ALL_READ:
            with suppress(ValueError):  # perhaps of a value that no row has
                return np.array([*map(read, self.values), math.nan])
        used, _ = codes_in_use(self.codes, len(self.values))
        readings: list[float] = []
        try:
            for code in used.tolist():
                readings.append(read(self.values[code]))
        except ValueError as error:
            raise CellError(column, self.first_row(code), str(error)) from None
        by_code = np.full(len(self.values) + 1, np.nan)
        by_code[used] = readings
        return by_code

    def to_numbers(self, column: str, read: Callable[[str], float]) -> Floats:
        """Every row's number, reading each value once."""
        return self.read_values(column, read).take(self.codes)


def codes_in_use(codes: Integers, n_values: int) -> tuple[Integers, Integers]:
    """The codes from 0 up that occur, in order, and each row's position among them. A code of -1 stays -1."""
    is_used = np.zeros(n_values + 1, bool)
    is_used[codes] = True
    used = is_used[:-1].nonzero()[0]
    if len(used) == n_values:
        return used, codes
    positions = np.empty(n_values + 1, np.int32)
    positions[used], positions[-1] = np.arange(len(used)), -1
    return used, positions.take(codes)


Values: TypeAlias = Array | Text
"""One column: text, or a one-dimensional array of floats, integers, booleans, timedelta64, datetime64 or `ZONED`.

NaN and NaT are missing. A time of day is held as its text.
"""


def is_timestamps(values: Values) -> bool:
    return not isinstance(values, Text) and (values.dtype.kind == "M" or values.dtype == ZONED)


@dataclass(frozen=True, slots=True)
class Table:
    """Named columns of equal length."""

    columns: Mapping[str, Values]

    def __post_init__(self) -> None:
        n_rows = len(self)
        for name, values in self.columns.items():
            if len(values) != n_rows:
                raise InputError(f"column {name!r} has {len(values)} rows, but the first column has {n_rows}")

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def take(self, rows: slice | Integers) -> "Table":
        return Table({name: values[rows] for name, values in self.columns.items()})


def require_distinct(names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{count} columns are named {name!r}: give each its own name")


def zoned(instants: Array, offsets: Array) -> Array:
    """Timestamps from their instants in UTC and their clocks' offsets, as datetime64 and timedelta64."""
    timestamps = np.empty(len(instants), ZONED)
    timestamps["instant"], timestamps["offset"] = instants, offsets
    return timestamps


def distinct_numbers(values: Array) -> tuple[Array, Integers]:
    """The distinct values in order, and each row's position among them as int32. Small whole numbers need no sort."""
    if values.dtype.kind in "biu" and len(values) and 0 <= values.min() <= (most := int(values.max())) <= len(values):
        used, codes = codes_in_use(values.astype(np.int32), most + 1)
        return used.astype(values.dtype), codes
    distinct, positions = np.unique(values, return_inverse=True)
    return distinct, positions.astype(np.int32)


def to_text(values: Values) -> Text:
    """Any column as text, each value spelled as it would be as a category."""
    if isinstance(values, Text):
        return values
    if values.dtype.kind in "biu":
        distinct, positions = distinct_numbers(values)
        return Text(positions, list(map(str, distinct.tolist())))
    if values.dtype == ZONED:
        values = values["instant"]
    elif values.dtype.kind == "m":
        values = to_seconds(values)
    present = values == values
    distinct, positions = np.unique(values[present], return_inverse=True)
    codes = np.full(len(values), -1, np.int32)
    codes[present] = positions
    if values.dtype.kind == "M":
        return Text(codes, np.datetime_as_string(distinct, unit="auto").tolist())
    return Text(codes, [as_text(value) for value in distinct.tolist()])
