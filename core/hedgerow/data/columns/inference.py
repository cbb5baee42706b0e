"""Deciding what a column is from its training values."""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import filterfalse, groupby
from operator import itemgetter

import numpy as np

from hedgerow.arrays import Array
from hedgerow.data.columns import spelled
from hedgerow.data.columns.base import Column
from hedgerow.data.columns.category import BooleanColumn, CategoryColumn, are_many
from hedgerow.data.columns.date import DateColumn
from hedgerow.data.columns.duration import DurationColumn, TimeOfDayColumn
from hedgerow.data.columns.number import NumberColumn
from hedgerow.data.columns.unlearned import UnlearnedColumn
from hedgerow.data.table import Text, Values, is_timestamps, to_text
from hedgerow.data.values import dates, durations
from hedgerow.data.values.cells import TRUTH_WORDS, category_key, fold, is_code, is_exponent_code, is_missing_word

_FEWEST_ROWS_TO_JUDGE = 20  # below this, distinct text says nothing about being an identifier
_LEAST_DISTINCT_SHARE = 0.95  # of an identifier's values
_MOST_MERGES_SHOWN = 3
_PHRASE_SAMPLE = 500
_LEAST_SHARE_OF_PHRASES = 0.3
_WITHOUT_SPACES = (
    r"\u0e00-\u109f\u1780-\u17ff\u1950-\u1aaf\u1b00-\u1b7f\ua980-\ua9df"  # Thai to Myanmar, Khmer, Tai, Bali, Java
    r"\u3040-\u30ff\uff66-\uff9f\u3400-\u9fff\ua000-\ua48f"  # kana of full and half width, Chinese, Yi
)
# Two words of letters, or a run of a script that is written without spaces. Ethiopic has a space of its own.
_PHRASE = re.compile(rf"[^\W\d_]\S{{0,40}}[\s\u1361].{{0,40}}?[^\W\d_]|[{_WITHOUT_SPACES}]{{3}}")
_IDENTIFIER_NAME = re.compile(
    r"(?i:(?:.*[\W_])?(?:id|uuid|guid)|id[\W_].*|row[\W_]?(?:id|no|num|number|names?)?|index|idx|key|pid|#"
    r"|(?:.*[\W_])?(?:no|nr|serial)\.?"
    r"|unnamed: ?\d+|__index_level_\d+__"
    r"|(?:account|case|customer|employee|invoice|order|passenger|patient|record|sample|serial|user)"
    r"[\W_]?(?:id|no|number)|.*(?:编号|序号))|.*[a-z](?:Id|ID)"
)


def infer_input(name: str, values: Values, *, merge: bool, categorical: bool = False) -> tuple[Column, list[str]]:
    """`infer_column` for an input of a model, which may also be text or have many categories."""
    is_text = False
    if isinstance(values, Text) and not (categorical or values.declared):
        counts = values.used_values()
        if column := _spelled_column(name, values, counts):
            return column, []
        texts = list(filter(str.strip, counts))
        is_text = are_many(len(texts), len(values)) and _are_phrases(texts) and not _IDENTIFIER_NAME.fullmatch(name)
        if is_text and 2 * len(texts) > sum(counts.values()):
            return UnlearnedColumn(name, tuple(texts), is_text=True, repeats=False), []
        column, notes = _words_as_categories(name, counts, merge)
    else:
        column, notes = infer_column(name, values, merge=merge, categorical=categorical)
    if are_many(len(column.categories), len(values)):
        column = UnlearnedColumn(name, column.categories, is_text, repeats=True)
    return column, notes


def infer_column(name: str, values: Values, *, merge: bool, categorical: bool = False) -> tuple[Column, list[str]]:
    """The column that reads each training value as one number, and notes on what the user should know of it.

    With `merge`, spellings that differ only in spacing and letter case are one category.
    """
    if categorical or (isinstance(values, Text) and values.declared):
        return _categories(name, to_text(values).used_values(), merge)
    if isinstance(values, Text):
        column = _spelled_column(name, values, counts := values.used_values())
        return (column, []) if column else _words_as_categories(name, counts, merge)
    if is_timestamps(values):
        return _date_column(name, values, None), []
    return {"b": BooleanColumn, "m": DurationColumn}.get(values.dtype.kind, NumberColumn)(name), []


def spelled_column(name: str, text: Text) -> Column | None:
    """The column of the values that text spells, if it spells any."""
    return _spelled_column(name, text, text.used_values())


def _spelled_column(name: str, text: Text, used: Collection[str]) -> Column | None:
    may_be_quantities = spelled.may_hold_quantities(used)
    if not any(_present(used)) or (may_be_quantities and spelled.holds_numbers(name, text)):
        return NumberColumn(name)
    if all(fold(word) in TRUTH_WORDS for word in _present(used)):
        return BooleanColumn(name)
    if not may_be_quantities:
        return None
    if spelled.holds_dates(name, text):
        return _date_column(name, text, dates.proven_order(_present(used)))
    if spelled.holds_times_of_day(name, text):
        return TimeOfDayColumn(name)
    if spelled.holds_durations(name, text):
        return DurationColumn(name, durations.proves_minutes_first(_present(used)))
    spelled.refuse_measurements(name, text)
    return None


def _words_as_categories(name: str, counts: dict[str, int], merge: bool) -> tuple[Column, list[str]]:
    """`_categories`, with a note on why values that look like numbers are not."""
    column, notes = _categories(name, counts, merge)
    words = list(_present(counts)) if spelled.may_hold_quantities(counts) else []
    if any(map(is_code, words)):
        notes.append(f"column {name!r} has leading zeros, so it holds codes and not numbers")
    elif code := next(filter(is_exponent_code, words), None):
        notes.append(f"column {name!r} has values such as {code.strip()!r}, so it holds codes and not numbers")
    elif 2 * sum(counts[word] for word in words if spelled.is_number(word)) > sum(counts[word] for word in words):
        notes.append(f"column {name!r} mixes numbers and words, so each value is a category")
    return column, notes


def _are_phrases(values: list[str]) -> bool:
    """Rather than codes or single words."""
    sample = values[:: 1 + len(values) // _PHRASE_SAMPLE]
    return sum(_PHRASE.search(value[:200]) is not None for value in sample) >= _LEAST_SHARE_OF_PHRASES * len(sample)


def _present(words: Iterable[str]) -> Iterator[str]:
    return filterfalse(is_missing_word, words)


def _date_column(name: str, values: Values, day_first: bool | None) -> Column:
    clocks = DateColumn(name, day_first).read(values)
    return DateColumn(name, day_first, has_clock=bool((clocks % dates.SECONDS_PER_DAY > 0).any()))


def _categories(name: str, counts: dict[str, int], merge: bool) -> tuple[Column, list[str]]:
    """Categories in an order that spacing and case do not change."""
    spellings = sorted([(key, word) for word in counts if (key := category_key(word))])
    categories, notes = _merged(name, spellings, counts) if merge else ([word for _, word in spellings], [])
    return (CategoryColumn(name, tuple(categories)) if categories else NumberColumn(name)), notes


def _merged(name: str, spellings: list[tuple[str, str]], counts: dict[str, int]) -> tuple[list[str], list[str]]:
    """Of the sorted (key, word) pairs, the commonest word for each key, and a note on the others."""
    categories, merges = [], []
    for _, alike in groupby(spellings, itemgetter(0)):
        words = [word for _, word in alike]
        categories.append(max(words, key=counts.__getitem__).strip())
        if len(words) > 1:
            others = ", ".join(repr(word) for word in words if word != categories[-1])
            merges.append(f"{others} into {categories[-1]!r}")
    if len(merges) > _MOST_MERGES_SHOWN:
        merges[_MOST_MERGES_SHOWN:] = [f"and the spellings of {len(merges) - _MOST_MERGES_SHOWN} more categories"]
    return categories, [f"column {name!r}: merged {'; '.join(merges)} (--exact keeps them apart)"] if merges else []


def counts_rows(numbers: Array) -> bool:
    """Whether a column numbers its rows from 0 or 1. In a table sorted by its target, that gives the target away."""
    if numbers.dtype.kind not in "fiu" or len(numbers) < _FEWEST_ROWS_TO_JUDGE:
        return False
    return bool(numbers[0] in (0, 1) and (np.diff(numbers) == 1).all())


def is_identifier(column: Column, values: Values) -> bool:
    """Whether a column names its rows, and so can teach nothing about new ones.

    Numbers are an identifier only under a name that says so: distinct whole numbers may as well be prices or days.
    """
    named_as_identifier = _IDENTIFIER_NAME.fullmatch(column.name) is not None
    if column.kind == "number" and named_as_identifier:
        numbers = column.read(values)
        numbers = numbers[~np.isnan(numbers)]
        distinct = len(numbers) > 2 and len(np.unique(numbers)) >= _LEAST_DISTINCT_SHARE * len(numbers)
        return bool(distinct and (numbers == np.floor(numbers)).all())
    if column.kind != "category" or not isinstance(values, Text) or values.declared:
        return False
    fewest_rows = 3 if named_as_identifier else _FEWEST_ROWS_TO_JUDGE
    most_rows = len(column.categories) / _LEAST_DISTINCT_SHARE
    if most_rows < fewest_rows:
        return False
    counts = values.used_values()
    return fewest_rows <= sum(counts[word] for word in _present(counts)) <= most_rows
