"""A caller's rows, from which an upload takes only the columns that it needs."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow.data.inputs.tables import as_table, as_values
from hedgerow.data.table import Table, Values
from hedgerow.data.values.cells import find_column, match_column
from hedgerow.errors import InputError
from hedgerow_services.client.inputs import as_rows
from hedgerow_services.files.options import Reading
from hedgerow_services.files.sources.names import names_files, source_name
from hedgerow_services.wire import Rows, SparseRows

VALUES_TARGET = "target"
"""The name under which a target that is given as values is uploaded."""


class RowSource:
    """A file, a data frame or any other rows. A column that is not taken is never converted."""

    def __init__(
        self, given: Any, reading: Reading | None, as_written: Sequence[str], target: str | None = None
    ) -> None:
        self.notes: list[str] = []
        self.prefix = f"{source_name(given)}: " if names_files(given) else ""
        if names_files(given):
            from hedgerow_services.files import read_table

            parts = [part for text in as_written for part in text.split(",")]
            given, self.notes, _ = read_table(given, reading, [*as_written, *parts], target)
        given = given.collect() if hasattr(given, "collect_schema") and hasattr(given, "collect") else given
        self.names: list[str] = []
        self.is_array = False  # whose columns have no names of their own
        if isinstance(given, Table | SparseRows) or as_table(given, self._record_name) is None:
            given, named = as_rows(given)
            self.is_array = not (named or isinstance(given, SparseRows))
            if isinstance(given, np.ndarray):
                given = Table({f"x{position}": column for position, column in enumerate(given.T)})
            self.names = list(named_columns(given).columns)
        self._rows = given

    def _record_name(self, name: str) -> bool:
        self.names.append(name)
        return False

    def take(self, names: Collection[str]) -> Rows:
        """The rows with only these named columns."""
        rows: Any = as_rows(self._rows, set(names).__contains__)[0]
        return _with_columns(rows, {name: named_columns(rows).columns[name] for name in names})

    def without(self, ignore: Sequence[str]) -> Rows:
        left_out = set(column_list(ignore, self.names))
        return self.take([name for name in self.names if name not in left_out])

    def require_free_target_name(self) -> None:
        """For a target that is given as values."""
        if VALUES_TARGET in self.names:
            raise InputError(f"the target is given as values, but the rows also have a column named {VALUES_TARGET!r}")


def column_list(given: Iterable[str], names: Collection[str]) -> list[str]:
    """Columns named singly, or several with commas. A name that itself holds a comma comes first."""
    parts = (part for text in given for part in ([text] if match_column(text, names) else text.split(",")))
    return list(dict.fromkeys(find_column(part, names) for part in parts))


def with_target(rows: Rows, name: str, cells: Any) -> Rows:
    values = as_values(cells, name)
    if len(values) != len(rows) and (isinstance(rows, SparseRows) or rows.columns):  # no columns, no length
        raise InputError(f"there are {len(rows)} rows, but the target has {len(values)} values")
    return _with_columns(rows, {**named_columns(rows).columns, name: values})


def named_columns(rows: Rows) -> Table:
    return rows.columns if isinstance(rows, SparseRows) else rows


def _with_columns(rows: Rows, columns: dict[str, Values]) -> Rows:
    return replace(rows, columns=Table(columns)) if isinstance(rows, SparseRows) else Table(columns)
