"""Which of two classes is the positive one: the class that thresholds, recall and raw scores refer to."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow.arrays import Array, Floats, Integers
from hedgerow.errors import InputError, unknown_name

_AFFIRMATIVE = {1.0, "t", "yes", "y", "positive", "pos", "on"}
_NEGATIVE = {0.0, -1.0, "f", "no", "n", "negative", "neg", "off"}
_TRUTH_VALUES = {"true": 1.0, "false": 0.0}


def positive_position(positive_class: Any, classes: Array, y: Integers, weights: Floats | None = None) -> int:
    """The position among two `classes` of the one that is named, or else of the default one for the rows `y`."""
    if positive_class is not None:
        return named_position(positive_class, classes)
    return default_position(classes.tolist(), y, weights) if len(classes) == 2 else 1


def named_position(positive_class: Any, classes: Array) -> int:
    """The position of a class that a user named. Raises `InputError` unless it is one of exactly two."""
    labels = classes.tolist()
    if len(labels) != 2:
        raise InputError(f"a positive class needs two classes, and there are {len(labels)}")
    if (position := find_label(positive_class, labels)) is None:
        raise InputError(unknown_name("positive class", positive_class, labels))
    return position


def find_label(label: Any, labels: Sequence[Any]) -> int | None:
    """A label's position, by its exact text or else by its meaning, under which 1, "1.0" and "TRUE" are the same."""
    for spell in (str, _meaning):
        if spell(label) in (spelled := [spell(each) for each in labels]):
            return spelled.index(spell(label))
    return None


def default_position(labels: Sequence[Any], y: Integers, weights: Floats | None = None) -> int:
    """Of two labels, the affirmative one of a pair such as yes and no. Otherwise the rarer class of the rows `y`.

    A weight counts as that many rows. Between equal weights the number of rows decides, and then the second class.
    """
    meanings = [_meaning(label) for label in labels]
    for position in (0, 1):
        if meanings[position] in _AFFIRMATIVE and meanings[1 - position] in _NEGATIVE:
            return position
    for first, second in (np.bincount(y, weights, 2), np.bincount(y if weights is None else y[weights > 0], None, 2)):
        if not math.isclose(first, second):
            return int(second < first)
    return 1


def facing_class(parameters: Any, position: int, *, are_directions: bool = False) -> Any:
    """A job's JSON parameters as an estimator's, or the reverse, given the position of the positive class.

    A job's `monotonic_cst`, also that of a member, binds its positive class, and an estimator's the second class.
    """
    if position == 1:
        return parameters
    if isinstance(parameters, dict):
        return {
            name: facing_class(value, position, are_directions=are_directions or str(name).endswith("monotonic_cst"))
            for name, value in parameters.items()
        }
    if isinstance(parameters, list | tuple):
        return type(parameters)(facing_class(item, position, are_directions=are_directions) for item in parameters)
    return -parameters if are_directions and parameters else parameters


def _meaning(label: Any) -> float | str:
    text = str(label).strip().casefold()
    try:
        number = float(_TRUTH_VALUES.get(text, text))
    except ValueError:
        return text
    return number if abs(number) < 2**53 else text  # beyond that, different integers would be one float
