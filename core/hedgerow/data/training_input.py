"""From the arguments of `fit` to a `Dataset`."""

from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.data.dataset import Dataset
from hedgerow.data.schema import Schema
from hedgerow.data.target import encode_labels, encode_numbers
from hedgerow.errors import InputError


def make_dataset(
    X: Any,
    y: Any,
    *,
    classify: bool,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    validation: tuple[Any, Any] | None = None,
    schema: Schema | None = None,
    classes: Array | None = None,
) -> Dataset:
    """Check and encode training rows. The schema and the classes are inferred unless given."""
    if y is None:
        raise InputError("fitting requires y to be passed, but the target y is None")
    if sum(rule is not None for rule in (groups, time, validation)) > 1:
        raise InputError("give only one of groups, time and validation")
    schema = schema or Schema.infer(X)
    matrix = schema.encode(X)
    classes, targets = encode_labels(y, classes) if classify else (None, encode_numbers(y))
    data = Dataset(
        schema,
        matrix,
        targets,
        classes,
        weights=None if sample_weight is None else _checked_weights(sample_weight, len(targets)),
        groups=None if groups is None else np.unique(np.asarray(groups), return_inverse=True)[1],
        time=None if time is None else np.unique(np.asarray(time), return_inverse=True)[1].astype(np.float64),
    )
    for name, values in (("y", data.y), ("sample_weight", data.weights), ("groups", data.groups), ("time", data.time)):
        if values is not None and values.shape != matrix.shape[:1]:
            raise InputError(f"X has {matrix.shape[0]} rows, but {name} has shape {values.shape}")
    if validation is None:
        return data
    return replace(data, validation=make_dataset(*validation, classify=classify, schema=schema, classes=classes))


def _checked_weights(sample_weight: Any, n_rows: int) -> Floats:
    weights = np.asarray(sample_weight, np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise InputError("sample_weight must be finite and not negative")
    if not weights.any():
        raise InputError("every sample weight is zero; at least one must be positive")
    return weights
