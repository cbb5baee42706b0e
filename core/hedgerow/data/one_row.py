"""One row of raw values by column name as features, without the cost of making columns."""

import math
import operator
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from hedgerow.arrays import Floats
from hedgerow.data.cells import CellError, as_text
from hedgerow.data.column import INFINITE, Column
from hedgerow.data.ranges import has_infinity
from hedgerow.data.table import as_values

_NUMBER_TYPES = frozenset([float, int, np.float64, np.int64])


class PlainRows:
    """Encodes, with no Python for each cell, a row that needs no reading: numbers or NaN, and exact categories."""

    def __init__(self, columns: Sequence[Column]) -> None:
        numbers, others = ([each for each in columns if (each.kind == "number") == wanted] for wanted in (True, False))
        places = {column.name: place for place, column in enumerate(numbers + others)}
        self._cells, self._n_numbers = _getter(list(places)), len(numbers)
        self._positions = [column.positions for column in others]  # a date is found among no categories
        self._in_order = _getter([places[column.name] for column in columns])
        self._shape, self._write = (1, len(columns)), struct.Struct(f"{len(columns)}d").pack_into

    def encode(self, row: Mapping[str, Any]) -> Floats | None:
        """None for any other row."""
        features = np.empty(self._shape)
        try:
            cells = self._cells(row)
            numbers, others = cells[: self._n_numbers], cells[self._n_numbers :]
            if not _NUMBER_TYPES.issuperset(map(type, numbers)):
                return None
            self._write(features.data, 0, *self._in_order((*numbers, *map(operator.getitem, self._positions, others))))
        except (KeyError, TypeError, struct.error):
            return None
        return None if has_infinity(features) else features


def _getter(keys: list[Any]) -> Callable[[Any], tuple[Any, ...]]:
    return operator.itemgetter(*keys) if len(keys) > 1 else lambda source: (source[keys[0]],)


def read_cell(column: Column, cell: object) -> float:
    """`Column.read` for one value."""
    try:
        if cell is None:
            return math.nan
        if isinstance(cell, str):
            value = column.read_text(cell)
        elif column.kind == "number" and isinstance(cell, int | float):
            value = float(cell)
        elif column.categories and type(cell) in (int, bool, float):
            value = column.read_text(as_text(cell)) if cell == cell else math.nan
        else:
            value = float(column.read(as_values([cell], column.name))[0])
    except CellError:
        raise
    except (ValueError, OverflowError) as error:
        raise CellError(column.name, 0, str(error)) from None
    if math.isinf(value):
        raise CellError(column.name, 0, INFINITE)
    return value
