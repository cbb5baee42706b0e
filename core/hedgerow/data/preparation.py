"""From a whole table, as people bring it, to training rows: what a job does and a library user does by hand."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hedgerow.allocation import Allocate
from hedgerow.arrays import Array, Floats, Matrix
from hedgerow.data.columns.inference import counts_rows, infer_input, is_identifier
from hedgerow.data.columns.number import NumberColumn
from hedgerow.data.dataset import Dataset
from hedgerow.data.leakage.leaks import leak_notes
from hedgerow.data.leakage.validation import with_validation
from hedgerow.data.schema import Schema
from hedgerow.data.table import Table, Text, Values
from hedgerow.data.targets.exposure import Sign, require_exposure, require_sign
from hedgerow.data.targets.task import Target, infer_target
from hedgerow.data.training_input import make_dataset
from hedgerow.data.values.cells import CellError, find_column, fold, match_column
from hedgerow.data.values.durations import has_two_readings
from hedgerow.errors import InputError
from hedgerow.tasks import Task


@dataclass(frozen=True)
class Roles:
    """What the user says of a table's columns. Names match whatever their spacing and letter case."""

    task: Task | None = None
    ignore: Collection[str] = ()
    categorical: Collection[str] = ()
    exact: Collection[str] = ()  # columns taken as they are: never left out, their spellings never merged
    weight: str | None = None  # the weight, the exposure and the group are not inputs of the model; the time is
    time: str | None = None
    group: str | None = None
    exposure: str | None = None
    target_sign: Sign | None = None  # that the loss or the metric needs

    def matched(self, names: Collection[str]) -> "Roles":
        """These roles under the table's own spelling of each name."""

        def several(given: Collection[str]) -> set[str]:
            return {find_column(name, names) for name in given}

        single: dict[str, Any] = {
            role: (name := getattr(self, role)) and find_column(name, names)
            for role in ("weight", "time", "group", "exposure")
        }
        return replace(
            self,
            ignore=several(self.ignore),
            categorical=several(self.categorical),
            exact=several(self.exact),
            **single,
        )


class Prepared(NamedTuple):
    data: Dataset
    task: Task
    notes: list[str]  # for the user: rows skipped, columns left out, spellings merged, copies and leaks
    table: Table | Matrix  # the rows of `data`, not yet encoded


def prepare(
    X: Table | Matrix,
    target: str | Values,
    roles: Roles | None = None,
    validation: Table | tuple[Matrix, Values] | None = None,
    column_order: Sequence[str] = (),
    class_order: Sequence[Any] = (),
    empty: Allocate = np.empty,
) -> Prepared:
    """Training rows from a table and the name of its target, or from sparse rows and their targets.

    Columns and classes named in `column_order` and `class_order` come first, in that order. `empty` makes the
    array of encoded rows.
    """
    columns = dict(X.columns) if isinstance(X, Table) else {}
    roles = (roles or Roles()).matched(columns)
    name = find_column(target, columns) if isinstance(target, str) else "label"
    values = columns[name] if isinstance(target, str) else target
    reader = target_reader(name, values, roles)
    y, present, rows = _labelled_rows(reader, X, values)
    n_skipped = len(present) - len(y)
    notes = [f"skipped {n_skipped} row{'s' * (n_skipped > 1)} without a value for {name!r}"] if n_skipped else []
    exposure = checked_amounts(reader, values, columns, roles)
    weights = None if roles.weight is None else checked_weights(roles.weight, columns[roles.weight], present)
    with _table_row_numbers(present):
        schema = None
        if isinstance(rows, Table):
            inputs = [other for other in columns if not (isinstance(target, str) and other == name)]
            schema = _infer_schema(rows, _in_order(inputs, column_order), roles, _row_counter(X, inputs), notes)
        data = make_dataset(
            rows,
            y,
            classify=reader.task == "classification",
            sample_weight=weights,
            groups=rows.columns[roles.group] if roles.group else None,
            time=rows.columns[roles.time] if roles.time else None,
            exposure=exposure,
            schema=schema,
            empty=empty,
        )
    if reader.is_time_span and isinstance(values, Text) and any(map(has_two_readings, values.used_values())):
        data = replace(data, schema=replace(data.schema, span_target=reader.column))
    if data.classes is not None:
        data = _with_class_order(data, class_order)
    if validation is not None:
        if roles.time or roles.group:
            raise InputError("give only one of validation and group or time: validation rows are the only split")
        data, validation_notes = with_validation(data, _validation_rows(validation, reader, data, roles))
        notes += validation_notes
    data = data.with_copies()
    notes += [*_copy_notes(data), *leak_notes(data, name)]
    return Prepared(data, reader.task, [*reader.notes, *notes], rows)


def target_reader(name: str, values: Values, roles: Roles) -> Target:
    """A target with an exposure is a number, however few values it has."""
    task = roles.task or ("classification" if name in roles.categorical else "regression" if roles.exposure else None)
    if roles.exposure and task != "regression":
        raise InputError("an exposure is for regression only")
    return infer_target(name, values, task, merge=name not in roles.exact)


def checked_amounts(reader: Target, values: Values, columns: Mapping[str, Values], roles: Roles) -> Floats | None:
    """Check the targets' sign and their exposures, naming rows as the table numbers them.

    Returns the exposures of the rows that have a target, if there is such a column.
    """
    sign = roles.target_sign or ("not negative" if roles.exposure else None)
    if sign is None or reader.task != "regression":
        return None
    y, present = reader.read(values)
    targets = np.full(len(present), np.nan)
    targets[present] = y
    require_sign(reader.column.name, targets, sign)
    if not roles.exposure:
        return None
    name = find_column(roles.exposure, columns)
    exposure = NumberColumn(name).read(columns[name])
    require_exposure(name, exposure, targets)
    kept: Floats = exposure[present]
    return kept


def _copy_notes(data: Dataset) -> list[str]:
    n_copies = 0 if data.copies is None else len(data) - np.count_nonzero(np.bincount(data.copies))
    note = f"{n_copies} of the {len(data)} rows repeat another: all are fitted, but none is scored against its copy"
    return [note] if n_copies else []


def _labelled_rows(reader: Target, X: Any, values: Values) -> tuple[Array, Array, Any]:
    """The targets, a mask of the rows that have one, and those rows."""
    y, present = reader.read(values)
    if not len(y):
        raise InputError(f"no row has a value for the target {reader.column.name!r}")
    if present.all():
        return y, present, X
    kept = np.flatnonzero(present)
    return y, present, X.take(kept) if isinstance(X, Table) else X[kept]


@contextmanager
def _table_row_numbers(present: Array) -> Iterator[None]:
    """An error in one of the rows that are `present` names it by its place in the whole table."""
    try:
        yield
    except CellError as error:
        raise type(error)(error.column, int(np.flatnonzero(present)[error.row]), error.problem) from None


def checked_weights(name: str, values: Values, present: Array) -> Floats:
    """The weights of the rows that have a target."""
    weights = NumberColumn(name).read(values)
    bad = present & ~(np.isfinite(weights) & (weights >= 0))
    if bad.any():
        raise CellError(name, int(bad.argmax()), "a weight must be a number that is not negative")
    kept: Floats = weights[present]
    return kept


def _in_order(names: list[str], first: Sequence[str]) -> list[str]:
    ranks = {fold(name): rank for rank, name in enumerate(first)}
    return sorted(names, key=lambda name: ranks.get(fold(name), len(ranks)))


def _row_counter(table: Table, inputs: list[str]) -> str | None:
    """The first column, if it only numbers the rows and there are other inputs."""
    name, values = next(iter(table.columns.items()))
    is_counter = len(inputs) > 1 and isinstance(values, np.ndarray) and counts_rows(values)
    return name if is_counter else None


def _infer_schema(table: Table, names: list[str], roles: Roles, counter: str | None, notes: list[str]) -> Schema:
    columns = []
    for name in names:
        if name in roles.ignore or name in (roles.weight, roles.group, roles.exposure):
            continue
        values, categorical = table.columns[name], name in roles.categorical
        column, column_notes = infer_input(name, values, merge=name not in roles.exact, categorical=categorical)
        is_wanted = categorical or name in roles.exact or name == roles.time
        if not is_wanted and (name == counter or is_identifier(column, values)):
            reason = "a row number" if name == counter else "a row identifier"
            notes.append(f"left out column {name!r}: it looks like {reason} (--exact keeps it)")
        else:
            columns.append(column)
            notes += column_notes
    if not columns:
        raise InputError("; ".join(["no column is left to learn from", *notes]))
    return Schema(len(columns), True, tuple(columns))


def _with_class_order(data: Dataset, first: Sequence[Any]) -> Dataset:
    assert data.classes is not None
    ranks = {str(label): rank for rank, label in enumerate(first)}
    order = np.argsort([ranks.get(str(label), len(ranks)) for label in data.classes.tolist()], kind="stable")
    return replace(data, classes=data.classes[order], y=np.argsort(order).astype(np.int32)[data.y])


def _validation_rows(given: Table | tuple[Matrix, Values], reader: Target, data: Dataset, roles: Roles) -> Dataset:
    try:
        columns = given.columns if isinstance(given, Table) else {}
        X, values = (given, columns[find_column(reader.column.name, columns)]) if isinstance(given, Table) else given
        y, present, rows = _labelled_rows(reader, X, values)
        weight = roles.weight and match_column(roles.weight, columns)
        weights = checked_weights(weight, columns[weight], present) if weight else None
        exposure = checked_amounts(reader, values, columns, roles)
        with _table_row_numbers(present):
            return make_dataset(
                rows,
                y,
                classify=data.classes is not None,
                sample_weight=weights,
                exposure=exposure,
                schema=data.schema.including(rows),
                classes=data.classes,
            )
    except InputError as error:
        raise InputError(f"validation rows: {error}") from None
