"""The schema: what a model knows of its input columns, and the one encoder for training and serving."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from hedgerow.allocation import Allocate
from hedgerow.arrays import Array, Floats, Integers, Matrix, dense_rows
from hedgerow.data.columns.base import Column, Feature
from hedgerow.data.columns.category import CategoryColumn
from hedgerow.data.columns.inference import infer_input, is_identifier
from hedgerow.data.columns.number import NumberColumn
from hedgerow.data.columns.unlearned import UnlearnedColumn
from hedgerow.data.inputs.dicts import DictEncoder
from hedgerow.data.inputs.frames import frame_matrix, frame_row
from hedgerow.data.inputs.matrices import (
    infinity_error,
    is_float_matrix,
    position_name,
    read_unnamed,
    stored_values,
)
from hedgerow.data.inputs.named_rows import is_row_list, match_names, rows_to_columns
from hedgerow.data.inputs.ranges import column_ranges, count_unusual, has_infinity
from hedgerow.data.inputs.row_formats import RowFormat
from hedgerow.data.inputs.tables import as_table, frame_as_table, is_one_row
from hedgerow.data.table import Table, Text, Values
from hedgerow.data.values.cells import fold
from hedgerow.errors import InputError, require
from hedgerow.storage.tags import stored_record

Item = TypeVar("Item")


class Encoded(NamedTuple):
    """Rows as a model's features, with what was unusual in them."""

    matrix: Matrix
    unseen: dict[str, Integers]  # for each column that has any, the rows whose category training never saw
    missing: int  # cells
    out_of_range: int  # numbers and dates beyond those of training


@stored_record("Schema", shared=True)
@dataclass(frozen=True)
class Schema:
    """The input columns in training order. Input without names, such as an array, is matched by position."""

    width: int
    named: bool
    described: tuple[Column, ...] = ()  # empty for a plain matrix of numbers, which may be millions wide
    ranges: Floats | None = field(default=None, compare=False)  # (2, n_features): least and greatest in training
    span_target: Column | None = None  # what read the target, if that held values of two readings, such as 45:10

    def __post_init__(self) -> None:
        require(isinstance(self.width, int) and self.width > 0 and isinstance(self.named, bool), "the schema's size")
        require(
            isinstance(self.described, tuple)
            and all(isinstance(column, Column) for column in self.described)
            and len({column.name for column in self.described}) == len(self.described)
            and len(self.described) in (self.width, self.width * self.named),
            "the schema's columns",
        )
        require(isinstance(self.span_target, Column | None), "the reader of its target")
        if self.ranges is not None:
            require(self.ranges.dtype == np.float64 and self.ranges.shape == (2, len(self.features)), "the ranges")

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @classmethod
    def infer(cls, X: Any) -> Self:
        """The schema of input taken as it is: every column is kept, and every spelling is a category of its own."""
        return cls.of(*read_input(X))

    @classmethod
    def of(cls, rows: Table | Matrix, named: bool) -> Self:
        """`infer` for what `read_input` returned."""
        shape = (len(rows), len(rows.columns)) if isinstance(rows, Table) else rows.shape
        for count, unit in zip(shape, ("sample(s)", "feature(s)"), strict=True):
            if not count:
                raise InputError(f"X has 0 {unit} (shape={shape}) while a minimum of 1 is required.")
        if not isinstance(rows, Table):
            return cls(shape[1], False)
        columns = tuple(infer_input(name, values, merge=False)[0] for name, values in rows.columns.items())
        for column, values in zip(columns, rows.columns.values(), strict=True):
            if isinstance(values, Text) and is_identifier(column, values):
                advice = f"column {column.name!r} looks like a row identifier; consider leaving it out"
                warnings.warn(advice, stacklevel=2)
        return cls(len(columns), named, columns)

    def including(self, X: Any) -> Self:
        """This schema, with the values of further rows kept in each column whose features are still to be learned."""
        if self.is_learned:
            return self
        columns = (
            column.including(values) if isinstance(column, UnlearnedColumn) else column
            for column, values in zip(self.described, self._values_by_column(self._read(X, "the model")), strict=True)
        )
        return replace(self, described=tuple(columns))

    def with_ranges(self, matrix: Matrix) -> Self:
        """This schema, with the ranges of its encoded training rows. Sparse rows leave none."""
        if not isinstance(matrix, np.ndarray):
            return self
        return replace(self, ranges=column_ranges(matrix))

    @cached_property
    def columns(self) -> Sequence[Column]:
        return self.described or _OnDemand(self.width, _numbered_column)

    @cached_property
    def features(self) -> Sequence[Feature]:
        if not self.described:
            return _OnDemand(self.width, _numbered_feature)
        return tuple(feature for position, column in enumerate(self.described) for feature in column.features(position))

    @cached_property
    def feature_slices(self) -> list[slice]:
        """For each input column, its features."""
        return list(map(slice, self.first_features.tolist(), [*self.first_features[1:].tolist(), len(self.features)]))

    @cached_property
    def is_learned(self) -> bool:
        """Whether no column has features that are still to be learned from the target. A fitted model's is."""
        return not any(isinstance(column, UnlearnedColumn) for column in self.described)

    @cached_property
    def category_counts(self) -> np.ndarray[Any, np.dtype[np.int32]]:
        """For each feature, how many categories it has; 0 for a number."""
        if not self.described:
            return np.zeros(self.width, np.int32)
        return np.array([len(feature.categories) for feature in self.features], np.int32)

    @cached_property
    def feature_columns(self) -> Integers:
        """For each feature, the position of its input column."""
        return np.array([feature.column for feature in self.features]) if self.described else np.arange(self.width)

    @cached_property
    def first_features(self) -> Integers:
        """For each input column, the position of its first feature, which is NaN where its value is missing."""
        return np.searchsorted(self.feature_columns, np.arange(self.width))

    @cached_property
    def all_numbers(self) -> bool:
        """Whether a row of numbers is already encoded."""
        return all(column.kind == "number" for column in self.described)

    def row_format(self) -> tuple[RowFormat, object]:
        """The raw rows that compiled code can read, and what keeps alive the objects whose addresses it holds.

        The schema would not do for that: threads that race to its first encoder each make one, and it keeps the last.
        """
        if self.named and (encoder := self._dicts).is_all_plain:
            return RowFormat(len(self.features), self.all_numbers, encoder.lookups), encoder
        return RowFormat(len(self.features), self.all_numbers), None

    def encode(self, X: Any, model_name: str = "the model", empty: Allocate = np.empty) -> Matrix:
        """Rows as the model's features. A plain float array passes through uncopied."""
        row = X[0] if type(X) is list and len(X) == 1 else X
        if type(row) is dict and self.named:
            try:
                return self._dicts.inspect_row(row)[0]
            except (KeyError, InputError):  # it has other names or a wrong cell, or holds columns
                if is_one_row(row):
                    return self.inspect_row(row).matrix
        elif is_float_matrix(X):
            if X.shape[1] == self.width and self.all_numbers and not has_infinity(X):
                return X
        elif self.named and self.all_numbers and (matrix := frame_matrix(X, self._names)) is not None:
            return self.encode(matrix, model_name)
        elif self.named and (row := frame_row(X)) and is_one_row(row):
            with suppress(InputError):  # the columns' own types decide whatever is unusual
                if not (encoded := self.inspect_row(row)).unseen:
                    return encoded.matrix
        return self._encode(X, model_name, {}, empty)

    def unused_categories(self, used_features: Callable[[], Array]) -> frozenset[str]:
        """The named columns of categories that give no used feature. They refuse no text, so it need not be read."""
        pairs = zip(self.described, self.feature_slices, strict=True) if self.named else ()
        categories = [(column.name, features) for column, features in pairs if isinstance(column, CategoryColumn)]
        return frozenset(name for name, features in categories if not used_features()[features].any())

    def without_text(self, frame: Any, unread: frozenset[str]) -> Any:
        """What `encode` takes in place of a pandas or Polars frame, with the text of these columns as missing."""
        return frame_as_table(frame, self._is_wanted, unread) or frame

    def inspect(self, X: Any) -> Encoded:
        """`encode`, with the unseen categories and counts of the missing and out-of-range cells.

        Dense features are writable float64 in C order.
        """
        unseen: dict[str, Integers] = {}
        matrix = self._encode(X, "the model", unseen, np.empty)
        if not isinstance(matrix, np.ndarray):
            return Encoded(matrix, unseen, int(np.count_nonzero(np.isnan(matrix.data))), 0)
        cells = matrix = dense_rows(matrix)
        if len(self.features) > self.width:
            cells = matrix.take(self.first_features, axis=1)
        missing, out_of_range = count_unusual(cells, self.bounds)
        for position, column in enumerate(self.described if unseen else ()):
            if column.name in unseen:
                missing -= int(np.count_nonzero(np.isnan(cells[unseen[column.name], position])))
        return Encoded(matrix, unseen, missing, out_of_range)

    def inspect_row(self, row: dict[str, Any]) -> Encoded:
        """`inspect` for one row of raw values by column name, without the cost of making columns."""
        try:
            return Encoded(*self._dicts.inspect_row(row))
        except KeyError:
            row = {str(name): cell for name, cell in row.items()}
        renamed = {name: row[source] for name, source in zip(self._names, self._sources(row), strict=True)}
        return Encoded(*self._dicts.inspect_row(renamed))

    def _encode(self, X: Any, model_name: str, unseen: dict[str, Integers], empty: Allocate) -> Matrix:
        if self.named and type(X) is list and X and set(map(type, X)) == {dict}:
            with suppress(KeyError):  # other spellings of the names are matched below
                return self._finite(self._dicts.encode_rows(tuple(X), unseen))
        rows = self._read(X, model_name)
        if type(rows) is list or not self.all_numbers:
            return self._encode_columns(self._values_by_column(rows), unseen, empty)
        if has_infinity(np.atleast_2d(stored_values(rows))):
            raise infinity_error(rows, self.columns)
        return rows

    def _read(self, X: Any, model_name: str) -> list[Values] | Matrix:
        """The values of each of the schema's columns, or a matrix of as many columns."""
        if is_row_list(X) and (self.named or any(position_name(0) in row for row in X)):
            X = rows_to_columns(X, self._names)
        if is_float_matrix(X):
            rows, named = X, False
        else:
            rows, named = read_input(X, self._is_wanted) if self.named else read_input(X)
        if named and (self.named or position_name(0) in rows.columns):
            return [rows.columns[name] for name in self._sources(rows.columns)]
        width = len(rows.columns) if type(rows) is Table else rows.shape[1]
        if width != self.width:
            raise InputError(f"X has {width} features, but {model_name} is expecting {self.width} features as input")
        if type(rows) is Table:
            return list(rows.columns.values())
        if not (self.all_numbers or isinstance(rows, np.ndarray)):
            raise InputError(f"{model_name} has columns that are not numbers, so it cannot take sparse rows")
        return rows

    @staticmethod
    def _values_by_column(rows: list[Values] | Matrix) -> list[Values]:
        return rows if isinstance(rows, list) else list(rows.T)

    def _encode_columns(self, sources: list[Values], unseen: dict[str, Integers], empty: Allocate) -> Floats:
        by_feature = empty((len(self.features), len(sources[0])), np.float64)
        is_finite = True
        for column, values, features in zip(self.columns, sources, self.feature_slices, strict=True):
            if (rows := column.encode(values, out := by_feature[features])) is not None:
                unseen[column.name] = rows
            if column.is_ordered and (type(values) is not np.ndarray or values.dtype.kind == "f"):
                is_finite = is_finite and not has_infinity(out)  # now, while it is in the cache
        return by_feature.T if is_finite else self._finite(by_feature.T)

    def _finite(self, matrix: Floats) -> Floats:
        if has_infinity(matrix):
            raise infinity_error(matrix, self.features)
        return matrix

    def _sources(self, given: Mapping[str, Any]) -> list[str]:
        """For each column, its name in the input."""
        names = self._names
        if all(map(given.__contains__, names)):
            return names
        sources = match_names(names, given)
        absent = [repr(name) for name, source in zip(names, sources, strict=True) if source is None]
        if absent:
            more = f" and {len(absent) - 5} more" if len(absent) > 5 else ""
            raise InputError(f"missing column{'s' * (len(absent) > 1)} {', '.join(absent[:5])}{more}")
        return [source for source in sources if source is not None]

    def _is_wanted(self, name: str) -> bool:
        return name in self._known_names or fold(name) in self._known_names

    @cached_property
    def _names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def _known_names(self) -> frozenset[str]:
        return frozenset([*self._names, *map(fold, self._names)])

    @cached_property
    def bounds(self) -> Floats:
        """For each column, the finite range outside which a value counts as out of range."""
        largest = np.finfo(np.float64).max
        ranges = np.full((2, self.width), np.nan) if self.ranges is None else self.ranges[:, self.first_features]
        ranges[:, [position for position, column in enumerate(self.described) if not column.is_ordered]] = np.nan
        return np.array([np.nan_to_num(ranges[0], nan=-largest), np.nan_to_num(ranges[1], nan=largest)])

    @cached_property
    def _dicts(self) -> DictEncoder:
        return DictEncoder(self.columns, self.feature_slices, self.bounds)


def read_input(X: Any, wanted: Callable[[str], bool] = lambda _: True) -> tuple[Any, bool]:
    """Any input as a `Table` or a float matrix, and whether its columns came with names."""
    table = as_table(X, wanted)
    return (read_unnamed(X), False) if table is None else (table, True)


def _numbered_column(position: int) -> Column:
    return NumberColumn(position_name(position))


def _numbered_feature(position: int) -> Feature:
    return Feature(position_name(position), position)


class _OnDemand(Sequence[Item]):
    """A sequence whose items are made from their positions when asked for."""

    def __init__(self, length: int, make: Callable[[int], Item]) -> None:
        self._positions, self._make = range(length), make

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, index: Any) -> Any:
        chosen = self._positions[index]
        return tuple(map(self._make, chosen)) if isinstance(chosen, range) else self._make(chosen)
