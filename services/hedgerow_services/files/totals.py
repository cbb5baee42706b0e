"""The rows of a training file that are proved to be totals: their numbers are what other rows add up to.

A name proves nothing, since Total is a company and Mean Girls a film. It only says which rows are worth adding up for.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np
import polars as pl

from hedgerow.arrays import Floats
from hedgerow.data.table import Text, Values
from hedgerow.data.values.cells import is_missing_word
from hedgerow_services.files.formats.header import is_value

_FEWEST_ROWS = 5  # fewer can add up to another row by chance
_MOST_ROWS_PER_PROOF = 5  # among more rows with one label, one may add up by chance
_LONGEST_LABEL = 80
_MOST_SECTIONS = 200  # that a total other than the last may span
_SUM_ROUNDING, _MEAN_ROUNDING = 1e-3, 2e-2
_TOTAL = (
    r"(?:(?:grand|sub)[- ]?)?"
    r"(?:totals?|totale|totaal|sum|summe|somme|suma|gesamt\w*|zwischensumme|[合总小總][计計]|итого)"
)
_STATISTICS: dict[str, Callable[..., Floats]] = {
    "average|avg|mean|平均": np.nanmean,
    "median": np.nanmedian,
    "min|minimum": np.nanmin,
    "max|maximum": np.nanmax,
    "count": lambda cells, axis: np.isfinite(cells).sum(axis),
}
_LABEL = rf"(?i)\b{_TOTAL}\b|^\W*(?:{'|'.join(_STATISTICS)})\W*$"


@np.errstate(over="ignore", invalid="ignore")
def find_totals(columns: Mapping[str, Values]) -> list[int]:
    """The positions of the totals among one file's rows."""
    numbers = [each for each in columns.values() if not isinstance(each, Text) and each.dtype == np.float64]
    texts = [each for each in columns.values() if isinstance(each, Text)]
    if not numbers or not len(numbers[0]):
        return []
    labelled = _labelled_rows(texts)
    totals: list[int] = []
    if labelled:
        cells = np.column_stack(numbers)
        counts = Counter(labelled.values())  # a label that repeats, such as Max, is a name
        sums = _sums_above(cells, labelled, texts)
        proved = Counter(labelled[row] for row in sums)
        names = {label for label, count in counts.items() if count > _MOST_ROWS_PER_PROOF * proved[label]}
        totals = [row for row in sums if labelled[row] not in names or row == len(cells) - 1]
        others = np.delete(cells, [*labelled], axis=0)
        single = (row for row in labelled.keys() - totals if counts[labelled[row]] == 1)
        totals += [row for row in single if _sums_up_table(cells[row], labelled[row], others)]
    last = len(numbers[0]) - 1
    if last >= _FEWEST_ROWS and last not in totals and _adds_up_unlabelled(numbers, _words(texts, last), totals):
        totals.append(last)
    return sorted(totals)


def is_grand_total(word: str) -> bool:
    """Whether a cell can hardly be the name of an example."""
    return _is("(?:grand|sub)[- ]?total", word)


def _labelled_rows(texts: list[Text]) -> dict[int, str]:
    """The rows whose last word is a label. Only a bare one, as in "North, Total", may follow other words."""
    rows: set[int] = set()
    for text in texts:
        short = pl.Series([value if len(value) < _LONGEST_LABEL else None for value in text.values], dtype=pl.String)
        codes = short.str.contains(_LABEL).arg_true().to_numpy()
        rows.update(np.flatnonzero(np.isin(text.codes, codes)).tolist() if len(codes) else ())
    found = ((row, _words(texts, row)) for row in sorted(rows))
    return {
        row: words[-1]
        for row, words in found
        if words and re.search(_LABEL, words[-1]) and (len(words) == 1 or _is(_TOTAL, words[-1]))
    }


def _words(texts: list[Text], row: int) -> list[str]:
    cells = (text.values[text.codes[row]].strip() for text in texts if text.codes[row] >= 0)
    return [cell for cell in cells if not (is_missing_word(cell) or is_value(cell) or cell.lower() == "all")]


def _is(pattern: str, label: str) -> bool:
    return re.fullmatch(rf"\W*(?:{pattern})\W*", label, re.IGNORECASE) is not None


def _sums_above(cells: Floats, labelled: dict[int, str], texts: list[Text]) -> list[int]:
    """The rows that add up all those since the top, or since an earlier total."""
    running = np.cumsum(np.column_stack([np.nan_to_num(cells), np.ones(len(cells))]), axis=0)
    dropped = np.zeros(running.shape[1])  # each vector here is the columns' sums, and then the number of rows
    marks, totals = [dropped.copy()], []
    for row, label in labelled.items():
        above = running[row - 1] - dropped if row else marks[0]
        spans = above - np.array([marks[0], *marks[-_MOST_SECTIONS:]])
        closes_run = row and any(label.lower() == f"{word} total".lower() for word in _words(texts, row - 1))
        fewest = 1 if closes_run else 2 if _is(_TOTAL, label) else _FEWEST_ROWS
        spans = spans[spans[:, -1] >= fewest]
        if _is_total(cells[row], spans[:, :-1], spans[:, -1:]):
            totals.append(row)
            marks.append(above)
            dropped = running[row] - above
    return totals


def _is_total(row: Floats, sums: Floats, n_rows: Floats | int) -> bool:
    """Whether, for some span of rows, a number other than 0 or 1 is its sum, and most are its sums or means."""
    is_sum = np.abs(row - sums) <= _SUM_ROUNDING * np.abs(sums)
    agrees = is_sum | (np.abs(row * n_rows - sums) <= _MEAN_ROUNDING * np.abs(sums))
    return bool(
        ((is_sum & ~np.isin(row, (0, 1))).any(axis=1) & (2 * agrees.sum(axis=1) > np.isfinite(row).sum())).any()
    )


def _sums_up_table(row: Floats, label: str, others: Floats) -> bool:
    """Whether a row, wherever it stands, holds what its label says of all the rows that have none."""
    given = np.isfinite(row) & np.isfinite(others).any(axis=0)
    if len(others) < _FEWEST_ROWS or not given.any():
        return False
    if _is(_TOTAL, label):
        return _is_total(row, np.nansum(others, axis=0, keepdims=True), len(others))
    named = (statistic(others[:, given], axis=0) for names, statistic in _STATISTICS.items() if _is(names, label))
    return any(np.allclose(row[given], expected, _MEAN_ROUNDING, 0) for expected in named)


def _adds_up_unlabelled(numbers: list[Floats], words: list[str], totals: list[int]) -> bool:
    """Whether each number of the last row is the sum of its column. 0 and 1 add up by chance, and prove nothing."""
    given = [column for column in numbers if np.isfinite(column[-1])]
    n_needed = 1 if len(given) < len(numbers) and not words else 2
    if len(words) > 1 or sum(column[-1] not in (0, 1) for column in given) < n_needed:
        return False
    return all(np.isclose(column[-1], np.nansum(column[:-1]) - np.nansum(column[totals]), 1e-4, 0) for column in given)
