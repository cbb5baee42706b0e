"""Nested Python values as one JSON tree plus a list of plain arrays, and back. Nothing here runs stored code."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from hedgerow.arrays import Array
from hedgerow.errors import InputError, ModelFileError

Class = TypeVar("Class", bound=type)

_STORED_CLASSES: dict[str, type] = {}
_NARROWER = {"i": ("u1", "i1", "u2", "i2", "u4", "i4"), "u": ("u1", "u2", "u4"), "f": ("u1", "u2", "f2", "f4")}


def stored_record(cls: Class) -> Class:
    """Let instances of a dataclass be stored, under the name of the class.

    A record is rebuilt from its init fields, so its `__post_init__` validates what was loaded. A class with
    `get_state` also stores the dictionary which that returns, and is handed it back through `set_state`.
    """
    _STORED_CLASSES.setdefault(cls.__name__, cls)
    return cls


def require(condition: object, what: str) -> None:
    """Refuse loaded state that breaks an invariant. Compiled loops check no bounds, so every index needs this."""
    if not condition:
        raise ModelFileError(f"the model is damaged: {what}")


def flatten(value: Any, arrays: list[Array]) -> Any:
    """`value` as JSON, with its numeric arrays appended to `arrays`. Every JSON object is {tag: content}."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [flatten(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": flatten(list(value), arrays)}
    if isinstance(value, Mapping):
        return {"dict": [flatten([key, value[key]], arrays) for key in value]}
    if isinstance(value, np.ndarray):
        return _flatten_array(value, arrays)
    name = type(value).__name__
    if _STORED_CLASSES.get(name) is not type(value):
        raise InputError(f"a {name} cannot be stored in a model file")
    fields = {
        field.name: getattr(value, field.name) for field in dataclasses.fields(_STORED_CLASSES[name]) if field.init
    }
    state = value.get_state() if hasattr(value, "get_state") else None
    return {"record": [name, flatten(fields, arrays), flatten(state, arrays)]}


def _flatten_array(array: Array, arrays: list[Array]) -> Any:
    """Numbers go in the narrowest exact type or, if few are distinct, as positions in a palette."""
    if array.dtype.names:
        return {"columns": [[name, _flatten_array(array[name], arrays)] for name in array.dtype.names]}
    if array.dtype.kind in "OU":
        return {"cells": [array.dtype.kind, flatten(array.tolist(), arrays)]}
    narrow = _narrowest(array)
    may_shrink = narrow.size > 1000 and (narrow.itemsize == 4 or narrow.dtype == np.float64)  # each fits a float64
    if may_shrink and len(np.unique(narrow.flat[:: narrow.size // 500])) < 250:
        from hedgerow.compiled.hashing import palette_of  # not for those who only read tables

        if palette := palette_of(np.require(array, np.float64, ["C", "A", "W"]).ravel()):
            distinct, positions = palette[0].astype(array.dtype), palette[1].reshape(array.shape)
            return {"palette": [_stored(distinct, arrays), _stored(positions, arrays)]}
    return _stored(array, arrays, narrow)


def _stored(array: Array, arrays: list[Array], narrow: Array | None = None) -> Any:
    arrays.append(_narrowest(array) if narrow is None else narrow)
    return {"array": [len(arrays) - 1, array.dtype.name]}


def _narrowest(array: Array) -> Array:
    """The array in the smallest type that holds every value exactly."""
    sample = array.flat[:: array.size // 256 + 1]
    with np.errstate(all="ignore"):
        for dtype in map(np.dtype, _NARROWER.get(array.dtype.kind, ())):
            may_fit = dtype.itemsize < array.itemsize and _exactly(sample, dtype) is not None
            if may_fit and (narrow := _exactly(array, dtype)) is not None:
                return narrow
    return np.asarray(array, order="C")


def _exactly(array: Array, dtype: np.dtype[Any]) -> Array | None:
    narrow = array.astype(dtype, order="C")
    is_exact = np.array_equal(narrow, array) or (dtype.kind == "f" and np.array_equal(narrow, array, equal_nan=True))
    return narrow if is_exact else None


def rebuild(node: Any, read_array: Callable[[int], Array]) -> Any:
    """The inverse of `flatten`."""
    if isinstance(node, list):
        return [rebuild(item, read_array) for item in node]
    if not isinstance(node, dict):
        return node
    match next(iter(node.items())):
        case "float", str(text):
            return float(text)
        case "tuple", list(items):
            return tuple(rebuild(items, read_array))
        case "dict", list(pairs):
            return dict(rebuild(pairs, read_array))
        case "array", [int(position), str(dtype)] if np.dtype(dtype).kind in "biuf":
            return np.require(read_array(position), dtype, ["C", "A", "W"])
        case "palette", [distinct, positions]:
            return rebuild(distinct, read_array)[rebuild(positions, read_array)]
        case "cells", ["O" | "U" as kind, list(cells)]:
            return np.array(rebuild(cells, read_array), dtype=kind)
        case "columns", list(pairs):
            return _structured(dict(rebuild(pairs, read_array)))
        case "record", [str(name), fields, state] if name in _STORED_CLASSES:
            record = _STORED_CLASSES[name](**rebuild(fields, read_array))
            if state is not None:
                record.set_state(rebuild(state, read_array))
            return record
    raise ModelFileError("the model is damaged: it holds a value of an unknown kind")


def _structured(columns: dict[str, Array]) -> Array:
    (shape,) = {column.shape for column in columns.values()}
    array = np.zeros(shape, np.dtype([(name, column.dtype) for name, column in columns.items()], align=True))
    for name, column in columns.items():
        array[name] = column
    return array
