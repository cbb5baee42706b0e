"""Rows that are dicts, as features, without the cost of making columns.

A compiled loop looks up the *plain* cells: numbers, exact categories, None and NaN. Every other cell is left to its
column's encoder.
"""

import math
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from hedgerow.arrays import Array, Floats, Integers, Record
from hedgerow.compiled import objects
from hedgerow.compiled.jit import entry_point, kernel, subroutine
from hedgerow.compiled.objects import BOOL, FLOAT, FLOAT64, INT, INT64, NONE, STR, TYPES
from hedgerow.compiled.pointers import refer, skip
from hedgerow.data.columns.base import UNSEEN, Column
from hedgerow.data.columns.category import BooleanColumn, CategoryColumn
from hedgerow.data.columns.number import NumberColumn
from hedgerow.data.inputs.tables import as_values

Inspected: TypeAlias = tuple[Floats, dict[str, Integers], int, int]
"""The fields of `schema.Encoded`."""

_PLAIN_COLUMNS = (NumberColumn, CategoryColumn, BooleanColumn)  # whose one feature is their reading
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_LEFT = math.inf  # marks a cell that is not plain, since no feature is infinite

LOOKUP = np.dtype(
    [
        ("name", np.intp),
        ("positions", np.intp),  # a dict from each category to its position, or 0 for a column of numbers
        ("takes_booleans", np.intp),
        ("feature", np.intp),
        ("low", np.float64),
        ("high", np.float64),
    ]
)


class DictEncoder:
    """`bounds`, (2, n_columns), is the range outside which a value counts as out of range."""

    def __init__(self, columns: Sequence[Column], feature_slices: Sequence[slice], bounds: Floats) -> None:
        self._columns, self._slices, self._bounds = list(columns), feature_slices, bounds.T.tolist()
        self._n_features = feature_slices[-1].stop
        is_plain = np.array([type(column) in _PLAIN_COLUMNS for column in self._columns])
        self._plain, self._never_plain = is_plain.nonzero()[0], (~is_plain).nonzero()[0].tolist()
        self._positions = {place: _positions(self._columns[place]) for place in self._plain.tolist()}
        self.lookups = np.array([self._lookup(place) for place in self._positions], LOOKUP)
        self._read = compiled_reader()

    @property
    def is_all_plain(self) -> bool:
        return not self._never_plain

    def _lookup(self, place: int) -> tuple[Any, ...]:
        """It holds addresses, so this encoder keeps their objects alive."""
        column, positions = self._columns[place], self._positions[place]
        table = id(positions) if positions else 0
        return id(column.name), table, column.kind != "category", self._slices[place].start, *self._bounds[place]

    def inspect_row(self, row: dict[str, Any]) -> Inspected:
        """Raises `KeyError` if the row lacks a column."""
        features, rows = np.empty((1, self._n_features)), (row,)
        unseen: dict[str, Integers] = {}
        n_left, missing, out_of_range = self._read(id(rows), self.lookups, TYPES, features)
        for place in self._unfinished(features) if n_left else self._never_plain:
            column, (low, high) = self._columns[place], self._bounds[place]
            reading, own_features = column.encode_cell(row[column.name])
            features[0, self._slices[place]] = own_features
            if reading == UNSEEN and column.categories:
                unseen[column.name] = np.zeros(1, np.intp)
            missing += reading != reading
            out_of_range += own_features[0] < low or own_features[0] > high
        return features, unseen, missing, out_of_range

    def encode_rows(self, rows: tuple[dict[str, Any], ...], unseen: dict[str, Integers]) -> Floats:
        """Raises `KeyError` if a row lacks a column. The features may be infinite."""
        features = np.empty((len(rows), self._n_features))
        n_left, _, _ = self._read(id(rows), self.lookups, TYPES, features)
        for place in self._unfinished(features) if n_left else self._never_plain:
            column = self._columns[place]
            values = as_values([row[column.name] for row in rows], column.name)
            if (found := column.encode(values, features.T[self._slices[place]])) is not None:
                unseen[column.name] = found
        return features

    def _unfinished(self, features: Floats) -> list[int]:
        """The columns that have a cell that is not plain, in order."""
        has_left = (features == _LEFT).any(axis=0)[self.lookups["feature"]]
        return sorted([*self._plain[has_left].tolist(), *self._never_plain])


def _positions(column: Column) -> dict[Any, float]:
    """A category that spells a whole number is also found by that number."""
    if not isinstance(column, CategoryColumn):
        return {}
    numbered = {int(text): position for text, position in column.positions.items() if _WHOLE_NUMBER.fullmatch(text)}
    return {**column.positions, **numbered}


@cache
def compiled_reader() -> Callable[..., tuple[int, int, int]]:
    return entry_point(_read_plain_rows, 0, np.empty(0, LOOKUP), TYPES, np.empty((0, 0)))


@kernel(nogil=False)
def _read_plain_rows(rows: int, lookups: Array, types: Integers, out: Floats) -> tuple[int, int, int]:
    """`read_plain_cells` for a tuple of dicts, into `out`, (n_rows, n_features)."""
    n_left = n_missing = n_out_of_range = 0
    for number in range(len(out)):
        features = skip(refer(out), number * out.shape[1])
        counts = read_plain_cells(objects.tuple_item(rows, number), refer(lookups), refer(types), features)
        n_left, n_missing, n_out_of_range = n_left + counts[0], n_missing + counts[1], n_out_of_range + counts[2]
    return n_left, n_missing, n_out_of_range


@subroutine(inline=True)
def read_plain_cells(row: int, lookups: Array, types: Integers, features: Floats) -> tuple[int, int, int]:
    """Write the reading of each cell of a dict, or `_LEFT`. Returns how many are left, missing and out of range.

    `types` is `TYPES`. The caller holds the GIL, and no reference to any object is kept.
    """
    n_left = n_missing = n_out_of_range = 0
    for place in range(len(lookups)):
        lookup = lookups[place]
        cell = objects.dict_item(row, lookup["name"])
        reading = features[lookup["feature"]] = _plain_reading(cell, lookup, types) if cell else _LEFT
        n_left += reading == _LEFT
        n_missing += reading != reading
        n_out_of_range += (reading < lookup["low"]) | ((lookup["high"] < reading) & (reading < _LEFT))
    return n_left, n_missing, n_out_of_range


@subroutine(inline=True)
def _plain_reading(cell: int, lookup: Record, types: Integers) -> float:
    kind = objects.type_of(cell)
    if kind == types[NONE]:
        return math.nan
    if kind == types[BOOL]:
        return float(objects.integer_as_float(cell)) if lookup["takes_booleans"] else _LEFT
    if kind != types[STR]:
        number = _number(cell, kind, types)
        if math.isinf(number):
            return _LEFT
        if number != number or not lookup["positions"]:
            return number
    position = objects.dict_item(lookup["positions"], cell) if lookup["positions"] else 0
    return objects.float_value(position) if position else _LEFT


@subroutine(inline=True)
def _number(cell: int, kind: int, types: Integers) -> float:
    """The value of a cell of a plain type of number, or else `_LEFT`."""
    if kind in (types[FLOAT], types[FLOAT64]):
        return objects.float_value(cell)
    if kind not in (types[INT], types[INT64]):
        return _LEFT
    number: float = objects.integer_as_float(cell) if kind == types[INT] else objects.as_float(cell)
    if number == -1 and objects.error_raised():  # an integer too large for a float
        objects.clear_error()
        return _LEFT
    return number
