"""Labelled rows, read for a model that is already fitted."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hedgerow.arrays import Array, Floats, Integers, Matrix
from hedgerow.data.columns.base import Column
from hedgerow.data.columns.category import BooleanColumn, CategoryColumn
from hedgerow.data.columns.unlearned import UnlearnedColumn
from hedgerow.data.dataset import Dataset
from hedgerow.data.inputs.matrices import position_name
from hedgerow.data.inputs.tables import as_values
from hedgerow.data.preparation import Roles, checked_amounts, checked_weights, target_reader
from hedgerow.data.schema import Schema
from hedgerow.data.table import Table, Values, to_text
from hedgerow.data.targets.missing_labels import blank_missing_words
from hedgerow.data.training_input import make_dataset
from hedgerow.data.values.cells import find_column, match_column
from hedgerow.errors import InputError
from hedgerow.estimator import Classifier, Estimator


@dataclass(frozen=True)
class Labelled:
    """`data` is like the model's training rows: it keeps every category and text, for `encoded_by` to encode."""

    data: Dataset  # a class that the model does not know has the position after its last
    rows: Integers  # of the table: those that have a target
    notes: list[str]

    @property
    def has_known_class(self) -> Array:
        return self.data.y < self.data.n_classes if self.data.n_classes else np.ones(len(self.data), bool)


def read_labelled(model: Estimator, table: Table, matrix: Matrix | None, target: str, roles: Roles) -> Labelled:
    """The rows of a table, or of a sparse `matrix` beside it. A weight or a group that it lacks is done without."""
    columns, schema = table.columns, _keeping_values(model.schema_)
    values = columns[target := find_column(target, columns)]
    weight, group = (name and match_column(name, columns) for name in (roles.weight, roles.group))
    exposure, notes = None, []
    if isinstance(model, Classifier):
        positions = class_positions(target, values, model.classes_)
        is_present = ~np.isnan(positions)
        y = np.where(positions < 0, len(model.classes_), positions)[is_present]
        notes += _unknown_class_notes(target, values, positions, model.classes_)
    else:
        reader = target_reader(target, values, Roles("regression")).as_in_training(schema.span_target)
        y, is_present = reader.read(values)
        exposure = checked_amounts(reader, values, columns, Roles(exposure=roles.exposure))
    if not len(rows := np.flatnonzero(is_present)):
        raise InputError(f"no row has a value for the target {target!r}")
    if n_skipped := len(table) - len(rows):
        notes.append(f"skipped {n_skipped:,} row{'s' * (n_skipped > 1)} without a value for {target!r}")
    if roles.weight and not weight:
        notes.append(f"every row counts alike, since there is no column {roles.weight!r} of weights")
    inputs = _inputs(schema, columns, target) if matrix is None else _widened(matrix, schema.width)
    schema = schema.including(inputs)
    encoded = schema.encode(inputs)  # every row, so that an error names the right one
    data = make_dataset(
        np.zeros((len(rows), 1)),
        y,
        classify=False,
        sample_weight=checked_weights(weight, columns[weight], is_present) if weight else None,
        groups=columns[group][rows] if group else None,
        exposure=exposure,
    )
    data = replace(data, schema=schema, X=encoded[rows] if n_skipped else encoded)
    if isinstance(model, Classifier):
        data = replace(data, y=data.y.astype(np.int32), classes=model.classes_)
    return Labelled(data, rows, notes)


def class_positions(name: str, values: Values, classes: Array) -> Floats:
    """Each label's position among the classes, however it is spelled: NaN if it is missing, and negative if unknown."""
    spelled = to_text(as_values(classes))
    column = CategoryColumn(name, tuple(spelled.values[code] for code in spelled.codes))
    values = blank_missing_words(values, spelled.values)
    if classes.dtype.kind != "b":
        return column.read(values)
    truth = BooleanColumn(name).read(values)
    by_truth = np.array([column.read_text(word) for word in BooleanColumn(name).categories])
    return np.where(truth >= 0, by_truth[(truth > 0).astype(np.intp)], truth)


def _unknown_class_notes(name: str, values: Values, positions: Floats, classes: Array) -> list[str]:
    if not len(unknown := np.flatnonzero(positions < 0)):
        return []
    text = to_text(values)
    example = text.values[text.codes[unknown[0]]][:100]
    if not (positions >= 0).any():
        known = ", ".join(map(repr, classes[:8].tolist()))
        raise InputError(f"column {name!r} holds none of the model's classes ({known}), but {example!r}")
    return [f"{len(unknown):,} rows have a class that the model does not know, such as {example!r}, and count as wrong"]


def _keeping_values(schema: Schema) -> Schema:
    def keeping(column: Column) -> Column:
        if column.kind not in ("category", "text"):
            return column
        return UnlearnedColumn(column.name, column.categories or ("",), column.kind == "text", bool(column.categories))

    return replace(schema, described=tuple(map(keeping, schema.described)), ranges=None)


def _inputs(schema: Schema, columns: Mapping[str, Values], target: str) -> Table:
    """A model whose columns have no names takes those other than the target, in order."""
    if schema.named or position_name(0) in columns:
        return Table(columns)
    inputs = [values for name, values in columns.items() if name != target]
    if len(inputs) != schema.width:
        raise InputError(
            f"the model takes {schema.width} columns by position, and there are {len(inputs)} besides {target!r}"
        )
    return Table({position_name(position): values for position, values in enumerate(inputs)})


def _widened(matrix: Any, width: int) -> Matrix:
    """A LIBSVM file is as wide as its last feature, which differs from file to file."""
    matrix = matrix.copy()
    matrix.resize(matrix.shape[0], width)
    return matrix
