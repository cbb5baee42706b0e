"""Data frames, mappings of columns and lists of cells, as a `Table` of typed columns."""

import itertools
import numbers
from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from hedgerow.arrays import Array, Integers
from hedgerow.data.inputs.frames import frame_columns, holds_text, series_values
from hedgerow.data.table import Table, Text, Values, require_distinct
from hedgerow.data.values.cells import INFINITE, CellError, as_text
from hedgerow.data.values.dates import ZONED
from hedgerow.data.values.durations import from_seconds, to_seconds
from hedgerow.errors import InputError

_SAMPLED_CELLS = 16
_LARGEST_FLOAT = float(np.finfo(np.float64).max)
_NUMBER_TYPES = (numbers.Real, Decimal, np.bool_)
_DURATION_TYPES = (timedelta, np.timedelta64)
_NULL_TYPE_NAMES = ("NoneType", "NAType", "NaTType")  # the last two are pandas's, which may not be installed


class CellTypeError(CellError, TypeError):
    """A cell holds something that no column can, such as a list."""


def as_table(source: Any, wanted: Callable[[str], bool] = lambda _: True) -> Table | None:
    """The `wanted` columns of a data frame, a mapping of columns, one dict or a list of dicts.

    None for input that has no column names.
    """
    if isinstance(source, Table):
        return source
    columns = _named_columns(source)
    if columns is None:
        return None
    return Table({name: as_values(cells, name) for name, cells in columns.items() if wanted(name)})


def frame_as_table(frame: Any, wanted: Callable[[str], bool], unread: Container[str]) -> Table | None:
    """`as_table` for a pandas or Polars frame. Those of the `unread` columns that hold text are left empty."""
    if (columns := _named_columns(frame)) is None:
        return None
    empty = Text(np.full(len(frame), -1, np.int32), [])
    kept = {name: empty if name in unread and holds_text(cells) else cells for name, cells in columns.items()}
    return as_table(kept, wanted)


def _named_columns(source: Any) -> Mapping[str, Any] | None:
    if isinstance(source, np.ndarray):
        return {name: source[name] for name in source.dtype.names} if source.dtype.names else None
    if hasattr(source, "toarray"):  # a sparse DOK matrix is a dict too
        return None
    if isinstance(source, Mapping):
        one_row = is_one_row(source)
        return {str(name): [cells] if one_row else cells for name, cells in source.items()}
    if isinstance(source, list | tuple):
        if not (source and all(isinstance(row, Mapping) for row in source)):
            return None
        names = dict.fromkeys(name for row in source for name in row)
        return {str(name): [row.get(name) for row in source] for name in names}
    columns = frame_columns(source)
    if columns is None or not any(isinstance(name, str) for name, _ in columns):
        return None
    by_name = {str(name): cells for name, cells in columns}
    if len(by_name) < len(columns):
        require_distinct(str(name) for name, _ in columns)
    return by_name


def is_one_row(source: Mapping[Any, Any]) -> bool:
    """Whether a mapping holds cells rather than columns."""
    return all(issubclass(kind, str) or not hasattr(kind, "__len__") for kind in set(map(type, source.values())))


def as_values(source: Any, name: str = "values") -> Values:
    """Any sequence of cells as one typed column. `name` is for messages."""
    if isinstance(source, Text) or (type(source) is np.ndarray and source.dtype.kind in "fiub" and source.ndim == 1):
        return source
    if isinstance(source, list | tuple):
        return _from_cells(source, name)
    if not isinstance(source, np.ndarray):
        source = series_values(source)
        if isinstance(source, Text):
            return source
    if isinstance(source, np.ma.MaskedArray):
        return _from_cells(source.tolist(), name)
    if source.ndim != 1:
        raise InputError(f"column {name!r} must be one-dimensional, not of shape {source.shape}")
    if source.dtype.kind == "c":
        raise InputError(f"column {name!r}: Complex data not supported")
    if source.dtype.kind == "m":
        return _in_fixed_unit(source)
    return source if source.dtype.kind in "fiubM" or source.dtype == ZONED else _from_cells(source.tolist(), name)


def _from_cells(cells: Sequence[Any], name: str) -> Values:
    """Python objects as numbers, booleans or durations if all of them are, and otherwise as text."""
    if str in map(type, cells[:_SAMPLED_CELLS]) and (text := _plain_text(cells)) is not None:
        return text
    types = set(map(type, cells))
    if any(kind.__name__ == "Period" for kind in types):  # pandas's month or quarter
        return _from_cells([cell.start_time if type(cell).__name__ == "Period" else cell for cell in cells], name)
    null_types = {kind for kind in types if kind.__name__ in _NULL_TYPE_NAMES}
    for kind in types - null_types:
        if not issubclass(kind, (str, bytes, date, time, np.datetime64, *_DURATION_TYPES, *_NUMBER_TYPES)):
            problem = f"each cell of the argument must be a string, a date or a number, not a {kind.__name__}"
            raise CellTypeError(name, [type(cell) for cell in cells].index(kind), problem)
    if null_types:
        cells = [None if type(cell) in null_types else cell for cell in cells]
    if any(issubclass(kind, _DURATION_TYPES) for kind in types):
        in_seconds = [_seconds(cell) if isinstance(cell, _DURATION_TYPES) else cell for cell in cells]
        if all(cell is None or cell != cell or isinstance(cell, _DURATION_TYPES) for cell in cells):
            return from_seconds(np.array(in_seconds, np.float64))
        return _from_cells(in_seconds, name)
    has_booleans = bool(types & {bool, np.bool_})
    if types and (types <= {bool, np.bool_} or types <= {int, np.int64}):
        exact = np.array(cells)
        if exact.dtype.kind in "bi":
            return exact
    if not has_booleans and all(issubclass(kind, _NUMBER_TYPES) for kind in types - null_types):
        try:
            return np.array(cells, np.float64)
        except OverflowError:
            row = next(row for row, cell in enumerate(cells) if cell is not None and abs(cell) > _LARGEST_FLOAT)
            raise CellError(name, row, INFINITE) from None
    return _without_nulls(*_factorized([None if cell is None or cell != cell else _spelling(cell) for cell in cells]))


def _plain_text(cells: Sequence[Any]) -> Text | None:
    """Cells that are all text, None or NaN, as their distinct values show; else None."""
    try:
        codes, distinct = _factorized(cells)
    except TypeError:  # a list, say
        return None
    is_plain = all(type(cell) is str or cell is None or (type(cell) is float and cell != cell) for cell in distinct)
    return _without_nulls(codes, distinct) if is_plain else None


def _factorized(cells: Sequence[Any]) -> tuple[Integers, list[Any]]:
    """Each cell's position among the distinct ones, and those in the order in which they first occur."""
    positions: defaultdict[Any, int] = defaultdict(itertools.count().__next__)
    return np.fromiter(map(positions.__getitem__, cells), np.int32, len(cells)), list(positions)


def _without_nulls(codes: Integers, distinct: list[Any]) -> Text:
    is_text = [isinstance(cell, str) for cell in distinct]
    if not all(is_text):
        codes = np.where(is_text, np.cumsum(is_text) - 1, -1).astype(np.int32).take(codes)
    return Text(codes, list(itertools.compress(distinct, is_text)))


def _seconds(cell: timedelta | np.timedelta64) -> float:
    if isinstance(cell, timedelta):
        return cell / timedelta(seconds=1)
    return float(to_seconds(_in_fixed_unit(np.asarray(cell))))


def _in_fixed_unit(durations: Array) -> Array:
    """Months and years count by the mean Gregorian year."""
    return durations.astype("timedelta64[s]") if np.datetime_data(durations.dtype)[0] in ("Y", "M") else durations


def _spelling(cell: object) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if isinstance(cell, np.datetime64):
        return str(np.datetime_as_string(cell, unit="auto"))  # as in a typed column, whatever its own unit
    return as_text(float(cell) if isinstance(cell, np.floating) else cell)
