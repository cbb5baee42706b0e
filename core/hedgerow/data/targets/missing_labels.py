"""Telling a word for a missing label, such as the NA that R writes, from a class that is spelled like one."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from hedgerow.data.columns.spelled import is_number
from hedgerow.data.table import Text, Values
from hedgerow.data.values.cells import fold, is_missing_word

_OPPOSITES = [set(pair.split()) for pair in ("true false", "t f", "yes no", "y n", "good bad", "pass fail", "ok ko")]
_REGIONS = {"eu", "emea", "apac", "latam"}
_CODE_SHAPES = {"NA": re.compile(r"[A-Z]{2}"), "Na": re.compile(r"[A-Z][a-z]?")}  # of countries, and of elements


def words_meant_as_classes(values: Values) -> list[str]:
    """The spellings of a missing value that this target evidently uses as classes, judged by its other labels."""
    if not isinstance(values, Text):
        return []
    used = [word for word in values.used_values() if fold(word)]
    doubtful = [word for word in used if is_missing_word(word)]
    if values.declared or not doubtful:
        return doubtful
    others = {word.strip() for word in used if not is_missing_word(word)}
    if all(map(is_number, others)) or set(map(fold, others)) in _OPPOSITES:
        return []
    return [word for word in doubtful if _belongs_with(word.strip(), others)]


def _belongs_with(word: str, others: set[str]) -> bool:
    if fold(word) in ("none", "nil"):  # as in none, mild and severe
        return True
    if fold(word) == "missing":  # as in present and missing
        return len(others) == 1
    if not word.strip("-"):  # as in +, - and --
        return "+" in others
    if fold(word) == "na" and not _REGIONS.isdisjoint(map(fold, others)):
        return True
    shape = _CODE_SHAPES.get(word)
    return shape is not None and all(map(shape.fullmatch, others)) and any(len(other) == 2 for other in others)


def blank_missing_words(values: Values, classes: Collection[str]) -> Values:
    """The labels with nothing in place of each spelling of a missing value that is not one of `classes`."""
    if not isinstance(values, Text):
        return values
    kept = set(map(fold, classes))
    codes = [
        -1 if is_missing_word(word) and fold(word) not in kept else code for code, word in enumerate(values.values)
    ]
    return replace(values, codes=np.array([*codes, -1], np.int32)[values.codes]) if -1 in codes else values
