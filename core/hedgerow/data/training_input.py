"""From the arguments of `fit` to a `Dataset`."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow.allocation import Allocate
from hedgerow.arrays import Array, Floats, Integers, Matrix
from hedgerow.data.columns.date import DateColumn
from hedgerow.data.columns.inference import infer_column
from hedgerow.data.columns.number import NumberColumn
from hedgerow.data.dataset import Dataset
from hedgerow.data.inputs.tables import as_values
from hedgerow.data.leakage.validation import with_validation
from hedgerow.data.schema import Schema, read_input
from hedgerow.data.table import Table, Text, to_text
from hedgerow.data.targets.encoding import encode_labels, encode_numbers
from hedgerow.data.targets.exposure import require_exposure, require_sign
from hedgerow.data.values.cells import CellError
from hedgerow.errors import InputError

_EXACT_IN_FLOAT32 = 2**24  # every smaller whole number is exact in float32


def make_dataset(
    X: Any,
    y: Any,
    *,
    classify: bool,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    exposure: Any = None,
    validation: tuple[Any, ...] | None = None,
    schema: Schema | None = None,
    classes: Array | None = None,
    empty: Allocate = np.empty,
) -> Dataset:
    """Check and encode training rows. The schema and the classes are inferred unless given."""
    if y is None:
        raise InputError("fitting requires y to be passed, but the target y is None")
    if validation is not None and not (groups is None and time is None):
        raise InputError("give only one of validation and groups or time: validation rows are the only split")
    precision: type = np.float64
    if schema is None:
        X, named = read_input(X)
        schema = Schema.of(X, named)
        precision = _precision(schema, X)
    matrix = schema.encode(X, empty=lambda shape, _: empty(shape, precision))
    if not matrix.shape[0]:
        raise InputError("X has no rows")
    classes, targets = encode_labels(y, classes) if classify else (None, encode_numbers(y))
    data = Dataset(
        schema.with_ranges(matrix) if schema.ranges is None else schema,
        matrix,
        targets,
        classes,
        weights=None if sample_weight is None else _checked_weights(sample_weight, len(targets)),
        groups=None if groups is None else _group_numbers(groups),
        time=None if time is None else _instants(time),
    )
    for name, values in (("y", data.y), ("sample_weight", data.weights), ("groups", data.groups), ("time", data.time)):
        if values is not None and values.shape != matrix.shape[:1]:
            raise InputError(f"X has {matrix.shape[0]} rows, but {name} has shape {values.shape}")
    if exposure is not None:
        data = _as_rates(data, exposure)
    if validation is None:
        return data
    if not (isinstance(validation, tuple | list) and len(validation) == (2 if exposure is None else 3)):
        shape = "a pair (X, y)" if exposure is None else "(X, y, exposure), since the training rows have an exposure"
        raise InputError(f"validation must be {shape}")
    held_X, held_y, held_exposure = (*validation, None)[:3]
    schema = data.schema.including(held_X)
    try:
        held = make_dataset(held_X, held_y, classify=classify, exposure=held_exposure, schema=schema, classes=classes)
    except CellError as error:
        raise InputError(f"validation rows: {error}") from None
    if data.X.dtype == np.float32:
        held = replace(held, X=_in_float32_if_exact(held.X))
    data, notes = with_validation(data, held)
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return data


def _precision(schema: Schema, rows: Table | Matrix) -> type:
    """A table of float32 stays float32, as such an array does, if that also holds its other columns exactly."""
    if not isinstance(rows, Table):
        return np.float64
    numbers = [
        values for column, values in zip(schema.columns, rows.columns.values(), strict=True) if not column.categories
    ]
    dtypes = {np.dtype(object) if isinstance(values, Text) else values.dtype for values in numbers}
    is_exact = all(np.can_cast(dtype, np.float32) for dtype in dtypes)
    is_exact &= max(len(column.categories) for column in schema.columns) < _EXACT_IN_FLOAT32
    return np.float32 if is_exact and np.dtype(np.float32) in dtypes else np.float64


def _in_float32_if_exact(matrix: Matrix) -> Matrix:
    if not isinstance(matrix, np.ndarray) or matrix.dtype == np.float32:
        return matrix
    with np.errstate(over="ignore"):
        narrow = matrix.astype(np.float32)
    return narrow if np.array_equal(narrow, matrix, equal_nan=True) else matrix


def _as_rates(data: Dataset, given: Any) -> Dataset:
    if data.classes is not None:
        raise InputError("an exposure is for regression only")
    cells = np.asarray(given)
    if cells.shape != data.y.shape:
        raise InputError(f"X has {len(data)} rows, but exposure has shape {cells.shape}")
    exposure = NumberColumn("exposure").read(as_values(cells, "exposure"))
    require_sign("y", data.y, "not negative")
    require_exposure("exposure", exposure, data.y)
    return replace(data, y=data.y / exposure, weights=_checked_weights(data.row_weights * exposure, len(data)))


def _checked_weights(sample_weight: Any, n_rows: int) -> Floats:
    weights = np.array(np.asarray(sample_weight), np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise InputError("sample_weight must be finite and not negative")
    if not weights.any():
        raise InputError("every sample weight is zero; at least one must be positive")
    return weights


def _group_numbers(groups: Any) -> Integers:
    """A number for each group. The rows that have none stay together, as one group."""
    text = to_text(as_values(groups, "groups"))
    column, _ = infer_column("groups", text, merge=True, categorical=True)
    return np.unique(column.read(text), return_inverse=True)[1]


def _instants(time: Any) -> Floats:
    """Numbers in the order of the rows' times. Text is read as dates, never sorted as text."""
    values = as_values(time, "time")
    if isinstance(values, np.ndarray) and values.dtype.kind in "iu":
        return np.unique(values, return_inverse=True)[1].astype(np.float64)
    if isinstance(values, Text):
        values = replace(values, declared=False)
    column, _ = infer_column("time", values, merge=True)
    if column.categories:
        raise InputError("time must hold numbers or dates")
    instants = (replace(column, as_written=False) if isinstance(column, DateColumn) else column).read(values)
    if np.isnan(instants).any():
        raise CellError("time", int(np.isnan(instants).argmax()), "every row needs a time")
    return instants
