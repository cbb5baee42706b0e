"""A table's target column as labels or numbers, and the task that it implies."""

from dataclasses import replace
from typing import Literal, NamedTuple, Self

import numpy as np

from hedgerow.arrays import Array
from hedgerow.data.columns.base import Column
from hedgerow.data.columns.inference import infer_column
from hedgerow.data.columns.number import NumberColumn
from hedgerow.data.table import Text, Values, to_text
from hedgerow.data.targets.missing_labels import blank_missing_words, words_meant_as_classes
from hedgerow.errors import InputError
from hedgerow.tasks import Task

_MOST_NUMBERED_CLASSES = 20
_HIGHEST_RATING = 10
_TIME_SPANS = ("duration", "time")


class Target(NamedTuple):
    task: Task
    column: Column  # reads the target of further rows, such as validation rows
    label_type: Literal["number", "integer", "boolean", "text"]
    notes: list[str]

    @property
    def is_time_span(self) -> bool:
        return self.column.kind in _TIME_SPANS

    def as_in_training(self, span_target: Column | None) -> Self:
        """Only a whole column shows whether 45:10 has hours, so a model's own column decides that for further rows."""
        if span_target is None or not self.is_time_span:
            return self
        return self._replace(column=replace(span_target, name=self.column.name))

    def read(self, values: Values) -> tuple[Array, Array]:
        """The labels or numbers of the rows that have a target, and a mask of those rows."""
        classes = self.column.categories if self.label_type == "text" else ()
        numbers = self.column.read(blank_missing_words(values, classes))
        self.column.require_finite(numbers)
        if self.column.kind == "time":  # as text, a duration under a day cannot be told from a time of day
            numbers = np.round(3600 * numbers, 6)
        present = ~np.isnan(numbers)
        if self.column.categories and (numbers < 0).any():
            row = int((numbers < 0).argmax()) + 1
            raise InputError(f"row {row}, column {self.column.name!r}: no training row has this class")
        if self.label_type == "text":
            return np.array(self.column.categories, object)[numbers[present].astype(np.intp)], present
        if self.label_type == "integer" and isinstance(values, np.ndarray) and values.dtype.kind in "iu":
            return values, present
        dtype = {"number": np.float64, "integer": np.int64, "boolean": np.bool_}[self.label_type]
        return numbers[present].astype(dtype), present


def infer_target(name: str, values: Values, task: Task | None = None, *, merge: bool = True) -> Target:
    """How to read the target column. Classes keep the type and the spelling that they have in the table.

    With `merge`, text is also read for what it means: true and false are booleans, and NA is no target.
    """
    kept = words_meant_as_classes(values) if merge else []
    values = blank_missing_words(values, kept) if merge else values
    column, notes = infer_column(name, values, merge=merge, categorical=bool(kept))
    notes += [f"took {word!r} as a class of {name!r} (--missing {word} skips those rows)" for word in kept]
    is_time_span = column.kind in _TIME_SPANS
    if is_time_span and (task == "regression" or (not task and len(to_text(values).values) > _MOST_NUMBERED_CLASSES)):
        return Target("regression", column, "number", [f"the target {name!r} is predicted in seconds"])
    if task == "regression":
        return Target(task, NumberColumn(name), "number", [])
    if is_time_span and not isinstance(values, Text):
        column = NumberColumn(name)
    if column.kind == "date" and task is None:
        raise InputError(f"the target {name!r} holds dates: make it a number, or ask for classification")
    if column.kind == "boolean" and (merge or not isinstance(values, Text)):
        return Target("classification", column, "boolean", notes)
    if column.kind == "number":
        numbers = column.read(values)
        numbers = numbers[np.isfinite(numbers)]
        whole = bool((numbers == np.floor(numbers)).all())
        if task is None and not (whole and _are_class_numbers(numbers)):
            return Target("regression", column, "number", notes)
        if whole and not isinstance(values, Text):
            return Target("classification", column, "integer", notes)
    if column.kind != "category":
        column, notes = infer_column(name, values, merge=merge, categorical=True)
    return Target("classification", column, "text", notes)


def _are_class_numbers(numbers: Array) -> bool:
    """Whether whole numbers are few and repeat, as the numbers of classes do, and are not counts."""
    values, frequencies = np.unique(numbers, return_counts=True)
    is_few = len(values) <= min(_MOST_NUMBERED_CLASSES, len(numbers) // 3)
    return len(values) <= 2 or (is_few and not _are_counts(values, frequencies))


def _are_counts(values: Array, frequencies: Array) -> bool:
    """Whether ascending whole numbers fall from one peak to a thin tail, which labels have no reason to do.

    Ratings may do so too. But they end by 10, and vary less than counts do, whose variance is at least their mean.
    """
    peak, n_rows = int(frequencies.argmax()), frequencies.sum()
    if len(values) < 4 or values[0] < 0 or np.median(np.diff(values[: peak + 4])) != 1:
        return False
    if frequencies[-1] > min(max(0.01 * n_rows, 5), frequencies[peak] / 4):
        return False
    beyond_first = frequencies[1:]  # there may be any number of zeros
    steps = np.diff(beyond_first) / np.sqrt(beyond_first[1:] + beyond_first[:-1])  # in standard deviations
    if (np.where(np.arange(len(steps)) < beyond_first.argmax(), -steps, steps) > 3).any():
        return False
    if (beyond_first[1:] > 10 * beyond_first[:-1] + 30).any():  # nor do counts leap
        return False
    mean = np.average(values, weights=frequencies)
    variance, third_moment = (np.average((values - mean) ** power, weights=frequencies) for power in (2, 3))
    return bool(values[-1] > _HIGHEST_RATING or (variance > 0.7 * mean and third_moment > 0.1 * variance**1.5))
