"""Typed parameters. An estimator's annotated fields are the only statement of what it accepts."""

import dataclasses
import functools
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeAlias, get_type_hints

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from hedgerow.errors import InputError, unknown_name

Count: TypeAlias = Annotated[int, Field(ge=1, lt=2**31)]
Positive: TypeAlias = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative: TypeAlias = Annotated[float, Field(ge=0, allow_inf_nan=False)]
# For a solver that squares it, or multiplies it by weights and targets
Magnitude: TypeAlias = Annotated[float, Field(ge=1e-100, le=1e100)]
MagnitudeOrZero: TypeAlias = Annotated[float, Field(ge=0, le=1e100)]
Share: TypeAlias = Annotated[float, Field(gt=0, le=1)]
ProperShare: TypeAlias = Annotated[float, Field(gt=0, lt=1)]
# How many, or (fitted, held-out) row numbers
Folds: TypeAlias = Annotated[int, Field(ge=2, lt=2**31)] | Annotated[list[tuple[Any, Any]], Field(min_length=1)]
Seed: TypeAlias = Annotated[int, Field(ge=0)] | np.random.RandomState | np.random.Generator | None
ClassWeight: TypeAlias = Literal["balanced"] | dict[Any, MagnitudeOrZero] | None


def parameter_names(estimator_class: type) -> list[str]:
    return [field.name for field in dataclasses.fields(estimator_class)]


@functools.cache
def _validators(estimator_class: type) -> dict[str, TypeAdapter[Any]]:
    hints = get_type_hints(estimator_class, include_extras=True)
    config = ConfigDict(strict=True, arbitrary_types_allowed=True)
    return {name: TypeAdapter(hints[name], config=config) for name in parameter_names(estimator_class)}


def check_parameters(estimator_class: type, parameters: Mapping[str, Any]) -> None:
    """Raise `InputError`, in one line, for the first parameter that is unknown or has a wrong value."""
    types = _validators(estimator_class)
    for name, value in parameters.items():
        if name not in types:
            raise InputError(unknown_name("parameter", name, types))
        if value is getattr(estimator_class, name, dataclasses.MISSING):  # its default
            continue
        try:
            types[name].validate_python(_plain(value))
        except ValidationError as error:
            expected = dict.fromkeys(_expectation(detail["msg"]) for detail in error.errors())
            raise InputError(f"parameter {name!r} cannot be {value!r}: expected {' or '.join(expected)}") from None


def _expectation(message: str) -> str:
    """Pydantic writes a bound such as 1e100 with all of its digits."""
    return re.sub(r"[\d.]{30,}", lambda bound: f"{float(bound[0]):g}", message.removeprefix("Input should be "))


def _plain(value: Any) -> Any:
    """NumPy numbers and arrays, as search grids give them, in the Python types that the annotations name."""
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.ndim):
        return value.tolist()
    return {key: _plain(item) for key, item in value.items()} if isinstance(value, dict) else value
