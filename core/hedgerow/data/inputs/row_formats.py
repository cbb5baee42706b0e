"""The single rows that compiled code reads and checks without Python: an array, a dict, or a list of one dict."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.matrix import NO_VIEW, View, float64_cells, holds_infinity
from hedgerow.compiled.objects import ARRAY, DICT, LIST, TYPES, list_item, list_size, row_at, type_of, view_of
from hedgerow.data.inputs.dicts import LOOKUP, read_plain_cells


class RowFormat(NamedTuple):
    n_features: int
    takes_arrays: bool = True  # as rows that are already encoded
    lookups: Array = np.empty(0, LOOKUP)  # of a `DictEncoder` whose columns are all plain; without them, no dicts
    types: Array = TYPES


RowFunction: TypeAlias = Callable[[Any], Floats | None]
"""It takes any object, and gives a model's outputs if that is one row of its format, and otherwise None."""


class Shortcut(NamedTuple):
    """A model's ways to answer rows that have not been checked. Each gives None where it cannot."""

    for_row: Callable[[RowFormat, object, int], RowFunction]
    """From a format, the owner of the objects that it names, and the number of dimensions that the outputs get."""
    answer_batch: Callable[[Array, int | None], Floats | None]
    """From encoded rows and `n_jobs`, (n_rows, n_outputs). Each block is checked as it is answered, while cached."""
    used_features: Callable[[], Array] | None = None
    """It gives a flag for each feature: whether any answer depends on it."""


@subroutine(inline=True)
def room_to_read(row_format: RowFormat) -> int:
    """The words that `read_row` needs."""
    return len(row_format.lookups)


@subroutine(inline=True)
def read_row(row_format: RowFormat, source: int, room: Array) -> View:
    """An object's features, (1, n_features). It is `NO_VIEW` wherever the schema has more to do, or to refuse."""
    types = row_format.types
    if type_of(source) == types[ARRAY]:
        row = view_of(source)
        is_plain = row_format.takes_arrays and row.n_rows == 1 and row.width == row_format.n_features
        return row if is_plain and not holds_infinity(row) else NO_VIEW
    if type_of(source) == types[LIST] and list_size(source) == 1:
        source = list_item(source, 0)
    if type_of(source) != types[DICT] or len(row_format.lookups) == 0:
        return NO_VIEW
    row = row_at(room, row_format.n_features)
    return NO_VIEW if read_plain_cells(source, row_format.lookups, types, float64_cells(row))[0] else row
