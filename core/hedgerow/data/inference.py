"""Deciding what a column is from its training values."""

import re
from collections import defaultdict

import numpy as np

from hedgerow.arrays import Array
from hedgerow.data import dates
from hedgerow.data.cells import TRUTH_WORDS, category_key, fold, is_code, is_missing_word
from hedgerow.data.column import Column
from hedgerow.data.spelled import holds_dates, holds_numbers, is_number
from hedgerow.data.table import Text, Values, to_text

_FEWEST_ROWS_TO_JUDGE = 20  # below this, distinct text says nothing about being an identifier
_IDENTIFIER_NAME = re.compile(
    r"(?i:(?:.*[\W_])?(?:id|uuid|guid)|id[\W_].*|row[\W_]?(?:id|no|num|number|names?)?|index|idx|key|pid|#"
    r"|(?:.*[\W_])?(?:no|nr|serial)\.?"
    r"|unnamed: ?\d+|__index_level_\d+__"
    r"|(?:account|case|customer|employee|invoice|order|passenger|patient|record|sample|serial|user)"
    r"[\W_]?(?:id|no|number)|.*(?:编号|序号))|.*[a-z](?:Id|ID)"
)


def infer_column(name: str, values: Values, *, merge: bool, categorical: bool = False) -> tuple[Column, list[str]]:
    """The column that training values make, and notes on what the user should know of it.

    With `merge`, spellings that differ only in spacing and letter case are one category.
    """
    if categorical or (isinstance(values, Text) and values.declared):
        return _categories(name, to_text(values), merge)
    if not isinstance(values, Text):
        if values.dtype.kind == "M":
            return _date_column(name, values, None), []
        return (_boolean_column(name) if values.dtype.kind == "b" else Column(name, "number")), []
    words = _present_words(values)
    if not words:
        return Column(name, "number"), []
    if all(fold(word) in TRUTH_WORDS for word in words):
        return _boolean_column(name), []
    if holds_numbers(name, values):
        return Column(name, "number"), []
    if holds_dates(name, values):
        return _date_column(name, values, dates.proven_order(words)), []
    column, notes = _categories(name, values, merge)
    if any(map(is_code, words)):
        notes.append(f"column {name!r} has leading zeros, so it holds codes and not numbers")
    elif 2 * sum(count for word, count in words.items() if is_number(word)) > sum(words.values()):
        notes.append(f"column {name!r} mixes numbers and words, so each value is a category")
    return column, notes


def _present_words(text: Text) -> dict[str, int]:
    pairs = zip(text.values, text.counts().tolist(), strict=True)
    return {word: count for word, count in pairs if count and not is_missing_word(word)}


def _boolean_column(name: str) -> Column:
    return Column(name, "boolean", tuple(TRUTH_WORDS))


def _date_column(name: str, values: Values, day_first: bool | None) -> Column:
    instants = Column(name, "date", day_first=day_first).read(values)
    return Column(name, "date", day_first=day_first, has_clock=bool((instants % dates.SECONDS_PER_DAY > 0).any()))


def _categories(name: str, text: Text, merge: bool) -> tuple[Column, list[str]]:
    """Categories in an order that spacing and case do not change. Merged spellings take the commonest one."""
    spellings: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for word, count in zip(text.values, text.counts().tolist(), strict=True):
        if count and (key := category_key(word)):
            spellings[key][word] = count
    categories, notes = [], []
    for _, counts in sorted(spellings.items()):
        if not merge:
            categories += sorted(counts)
            continue
        commonest = max(sorted(counts), key=counts.__getitem__)
        categories.append(commonest.strip())
        if len(counts) > 1:
            others = ", ".join(repr(word) for word in sorted(counts) if word != categories[-1])
            notes.append(f"column {name!r}: merged {others} into {categories[-1]!r} (--exact keeps them apart)")
    return (Column(name, "category", tuple(categories)) if categories else Column(name, "number")), notes


def counts_rows(numbers: Array) -> bool:
    """Whether a column numbers its rows from 0 or 1. In a table sorted by its target, that gives the target away."""
    if numbers.dtype.kind not in "fiu" or len(numbers) < _FEWEST_ROWS_TO_JUDGE:
        return False
    return bool(numbers[0] in (0, 1) and (np.diff(numbers) == 1).all())


def why_useless(column: Column, values: Values) -> str | None:
    """What a column is, if it can teach nothing about new rows: "a row identifier" or "free text".

    Numbers are an identifier only under a name that says so: distinct whole numbers may as well be prices or days.
    """
    named_as_identifier = _IDENTIFIER_NAME.fullmatch(column.name) is not None
    if column.kind == "number" and named_as_identifier:
        numbers = column.read(values)
        numbers = numbers[~np.isnan(numbers)]
        distinct = len(numbers) > 2 and len(np.unique(numbers)) >= 0.95 * len(numbers)
        return "a row identifier" if distinct and (numbers == np.floor(numbers)).all() else None
    if column.kind != "category" or not isinstance(values, Text) or values.declared:
        return None
    n_rows = sum(_present_words(values).values())
    distinct_share = len(column.categories) / max(n_rows, 1)
    sample = column.categories[:1000]
    is_prose = sum(len(text.split()) >= 4 or len(text) > 40 for text in sample) >= len(sample) / 2
    if n_rows >= _FEWEST_ROWS_TO_JUDGE and is_prose and distinct_share > 0.5:
        return "free text"
    enough_rows = n_rows >= (3 if named_as_identifier else _FEWEST_ROWS_TO_JUDGE)
    return "a row identifier" if enough_rows and distinct_share >= 0.95 else None
