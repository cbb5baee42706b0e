"""Columns of categories, and of booleans."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import ClassVar

import numpy as np

from hedgerow.arrays import Floats, Integers
from hedgerow.data.columns.base import UNSEEN, Column, Kind
from hedgerow.data.table import Values, to_text
from hedgerow.data.values.cells import (
    TRUTH_WORDS,
    as_text,
    category_key,
    is_exponent_code,
    is_missing_word,
    parse_number,
)
from hedgerow.data.values.dates import read_date
from hedgerow.data.values.durations import parse_duration, parse_time_of_day, proves_duration
from hedgerow.errors import require
from hedgerow.storage.tags import stored_record

MOST_PLAIN_CATEGORIES = 100
"""Of more categories than these, a model never gets the rare ones."""

_FEWEST_RARE_CATEGORIES = 20
_FEWEST_ROWS_PER_PLAIN_CATEGORY = 10  # on average
_MAY_BE_A_TIME = re.compile(  # spares most codes the parsers
    r"\d[-/.:年]\d|\d ?[adhmnpsuwµ]|q[1-4]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE
)
_BOOLEAN_WORDS: dict[Hashable, float] = {
    word: float(truth) for truth, words in enumerate(["false f no n 0", "true t yes y 1"]) for word in words.split()
}


@stored_record("CategoryColumn", stored_as={"listed": "categories"})
@dataclass(frozen=True)
class CategoryColumn(Column):
    """A category is read as its position among those of training, which is its feature. An unseen one is missing."""

    listed: tuple[str, ...]

    is_ordered = False
    _unseen_reading: ClassVar[float] = math.nan  # what a new category is encoded as

    def __post_init__(self) -> None:
        super().__post_init__()
        is_text = isinstance(self.listed, tuple) and all(map(isinstance, self.listed, repeat(str)))
        require(is_text and len(set(self.listed)) == len(self.listed) > 0, f"the categories of column {self.name!r}")

    @property
    def kind(self) -> Kind:
        return "category"

    @property
    def categories(self) -> tuple[str, ...]:
        return self.listed

    @cached_property
    def positions(self) -> dict[str, float]:
        return {category: float(position) for position, category in enumerate(self.listed)}

    def read_text(self, text: str) -> float:
        position = self.positions.get(text)
        return self._closest_category(text) if position is None else position

    def read_object(self, cell: object) -> float:
        if type(cell) in (int, bool, float):
            return self.read_text(as_text(cell)) if cell == cell else math.nan
        return super().read_object(cell)

    def encode(self, values: Values, out: Floats) -> Integers | None:
        text, unseen = to_text(values), None
        exact = list(map(self.positions.get, text.values)) if len(text.values) <= len(text) else [None]
        if None not in exact:
            features = self._features_of(np.array([*exact, math.nan]))
        else:
            readings = text.read_values(self.name, self.read_text)
            is_unseen = readings == UNSEEN
            if is_unseen.any() and len(rows := is_unseen.take(text.codes).nonzero()[0]):
                unseen = rows
            readings[is_unseen] = self._unseen_reading
            features = self._features_of(readings)
        features.astype(out.dtype, copy=False).take(text.codes, axis=1, out=out, mode="wrap")  # unbuffered in this mode
        return unseen

    def _features_of(self, readings: Floats) -> Floats:
        """(n_features, n_readings)"""
        return readings[None]

    def encode_cell(self, cell: object) -> tuple[float, Sequence[float]]:
        reading = self.read_cell(cell)
        return reading, (math.nan if reading == UNSEEN else reading,)

    def _closest_category(self, text: str) -> float:
        """The one category that differs only in spacing and case, or else the one that means the same."""
        key = category_key(text)
        if not key:
            return math.nan
        if key in self._by_key:
            return self._by_key[key]
        meaning = _meaning(text)
        if meaning in self._by_meaning:
            return self._by_meaning[meaning]
        # One of the two may have been rounded to float32. Two numbers that merely round alike stay apart.
        return self._by_float32.get(meaning, self._by_meaning.get(_fraction_in_float32(meaning), UNSEEN))

    @cached_property
    def _by_key(self) -> dict[Hashable, float]:
        return _unique_positions(map(category_key, self.listed))

    @cached_property
    def _by_meaning(self) -> dict[Hashable, float]:
        return _unique_positions(map(_meaning, self.listed))

    @cached_property
    def _by_float32(self) -> dict[Hashable, float]:
        return _unique_positions(_fraction_in_float32(_meaning(category)) for category in self.listed)


@stored_record("BooleanColumn")
@dataclass(frozen=True)
class BooleanColumn(CategoryColumn):
    """The categories "false" and "true", in any of their usual spellings."""

    listed: tuple[str, ...] = field(default=tuple(TRUTH_WORDS), init=False)

    kind = "boolean"

    def _closest_category(self, text: str) -> float:
        return math.nan if is_missing_word(text) else _BOOLEAN_WORDS.get(category_key(text), UNSEEN)


def are_many(n_categories: int, n_rows: int) -> bool:
    """Whether the categories are too many, or too rare, for a model to tell their effects from chance by itself."""
    are_rare = n_categories >= _FEWEST_RARE_CATEGORIES and n_rows < _FEWEST_ROWS_PER_PLAIN_CATEGORY * n_categories
    return are_rare or n_categories > MOST_PLAIN_CATEGORIES


def _meaning(text: str) -> Hashable:
    """The number, the seconds on a clock or the instant that a category spells, or None.

    Text, objects and typed columns each spell these in their own way, and a typed duration is spelled as its seconds.
    """
    if (number := parse_number(text, ".")) is not None:
        # The code 20E1 is not the code 2E2, and long codes that differ in their last digits would be the same float.
        return None if is_exponent_code(text) or abs(number) >= 2**53 else number
    if not _MAY_BE_A_TIME.search(text):
        return None
    for parse in (parse_time_of_day, parse_duration):
        if (seconds := parse(text)) is not None:
            return seconds if proves_duration(text) else None
    try:
        return "instant", read_date(text, None).instant
    except ValueError:
        return None


def _fraction_in_float32(meaning: Hashable) -> float | None:
    """The nearest float32 to a number, unless that is whole: the code 16777217 is not the code 16777216."""
    if not isinstance(meaning, float) or meaning.is_integer():
        return None
    nearest = float(np.float32(meaning))
    return None if nearest.is_integer() else nearest


def _unique_positions(keys: Iterable[Hashable]) -> dict[Hashable, float]:
    """The position of each key that occurs once."""
    listed = list(keys)
    counts = Counter(listed)
    return {key: float(position) for position, key in enumerate(listed) if key is not None and counts[key] == 1}
