"""From stored row groups back to one table, and from that to a job's training rows."""

from collections.abc import Collection
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from hedgerow.allocation import Allocate
from hedgerow.arrays import Array
from hedgerow.data.dataset import Dataset
from hedgerow.data.preparation import Roles, prepare
from hedgerow.data.table import Table, Text, Values, to_text
from hedgerow.data.values.cells import find_column
from hedgerow.errors import InputError
from hedgerow_services.store.datasets import Datasets
from hedgerow_services.store.records import DatasetRecord, JobLayout, JobSpec
from hedgerow_services.training.recipes import roles_of
from hedgerow_services.training.spilling import room_for
from hedgerow_services.wire import SparseRows


class _ColumnBuilder:
    """One column, filled in place so that the table is in memory once. Row groups may differ in its type."""

    def __init__(self, name: str, n_rows: int, empty: Allocate) -> None:
        self._name, self._n_rows, self._empty, self._filled = name, n_rows, empty, 0
        self._cells: Array | None = None
        self._codes: dict[str, int] | None = None  # set once the column is known to be text
        self._declared = False

    def add(self, values: Values) -> None:
        if isinstance(values, Text) and self._codes is None:
            earlier = None if self._cells is None else self._cells[: self._filled]
            self._cells, self._codes, self._filled = None, {}, 0
            if earlier is not None:
                self.add(earlier)
        cells = values if isinstance(values, np.ndarray) and self._codes is None else self._coded(to_text(values))
        if self._cells is None:
            self._cells = self._empty(self._n_rows, cells.dtype)
        elif (held := _held(cells)) != (held_before := _held(self._cells)):
            raise InputError(f"column {self._name!r} holds {held} in some row groups and {held_before} in others")
        self._cells = self._cells.astype(np.promote_types(self._cells.dtype, cells.dtype), copy=False)
        self._cells[self._filled : self._filled + len(cells)] = cells
        self._filled += len(cells)

    def finish(self) -> Values:
        assert self._cells is not None
        return self._cells if self._codes is None else Text(self._cells, list(self._codes), self._declared)

    def _coded(self, text: Text) -> Array:
        assert self._codes is not None
        self._declared |= text.declared
        codes = [self._codes.setdefault(value, len(self._codes)) for value in text.values]
        return np.array([*codes, -1], np.int32)[text.codes]


def _held(cells: Array) -> str:
    return {"M": "dates", "V": "timestamps with a time zone", "m": "durations"}.get(cells.dtype.kind, "numbers")


def read_table(datasets: Datasets, record: DatasetRecord, only: Collection[str] | None = None) -> tuple[Table, Any]:
    """A data set's columns, and its sparse matrix if it has one. With `only`, just those columns."""
    names = record.columns if only is None else only
    empty = room_for(record.rows * len(names))
    builders = {name: _ColumnBuilder(name, record.rows, empty) for name in names}
    blocks = []
    for rows in datasets.row_groups(record):
        if isinstance(rows, SparseRows) and only is None:
            blocks.append(rows.to_csr())
        columns = rows.columns.columns if isinstance(rows, SparseRows) else rows.columns
        for name, builder in builders.items():
            builder.add(columns[name])
    table = Table({name: builder.finish() for name, builder in builders.items()})
    return table, sparse.vstack(blocks, format="csr") if blocks else None


def training_rows(datasets: Datasets, spec: JobSpec, layout: JobLayout) -> tuple[Dataset, list[str]]:
    """The job's encoded rows, and what the user should be told about them. Every worker gets the same."""
    table, matrix = read_table(datasets, datasets.get(spec.dataset))
    validation: Any = None
    if spec.validation:
        validation, validation_matrix = read_table(datasets, datasets.get(spec.validation))
        if matrix is not None:
            # A LIBSVM file is as wide as its last feature, which differs from file to file.
            validation_matrix.resize(len(validation), matrix.shape[1])
            validation = (validation_matrix, validation.columns[find_column(spec.target, validation.columns)])
    roles = roles_of(spec)
    if matrix is None:
        empty = room_for(len(table) * len(table.columns))
        prepared = prepare(table, spec.target, roles, validation, layout.columns, layout.classes, empty)
        # These may be views of the raw columns, and would keep all of them.
        prepared = prepared._replace(
            data=replace(prepared.data, y=prepared.data.y.copy(), time=copy(prepared.data.time))
        )
    else:
        prepared = prepare(
            matrix,
            table.columns[spec.target],
            Roles(spec.task, target_sign=roles.target_sign),
            validation,
            (),
            layout.classes,
        )
    return prepared.data, prepared.notes
