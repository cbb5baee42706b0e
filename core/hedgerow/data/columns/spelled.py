"""Whether a column of text spells numbers, dates, times of day or durations."""

import re
from collections.abc import Callable, Iterable

from hedgerow.data.table import Text
from hedgerow.data.values import dates, durations
from hedgerow.data.values.cells import CellError, is_code, is_exponent_code, is_missing_word, parse_number

_EXACT_DIGITS = 15
_SAMPLE = 1000  # distinct values
_MOST_SIZES = 20  # such as "16 GB" and "32 GB", which serve as categories
_MEASUREMENT = re.compile(r"\s*-?(?:\d[\d.,]*\s+|\d+[.,]\d+)([^\W\d_]{1,6}|°[CF]?)\s*")
_DIGIT_OR_INFINITY = re.compile(r"\d|inf", re.IGNORECASE)
_DECIMAL = re.compile(r"\s*-?(?:0|[1-9]\d*)[.,]\d+\s*")
_POINT_OR_SIGN = re.compile(r"\s*+(?=.*[-+.,])[-+]?[\d.,]*\d(?:[eE][-+]?\d+)?\s*")


class StrayValueError(CellError):
    """A word among numbers, dates or times: a slip, an unusual word for missing, or a sign that they are categories."""

    def __str__(self) -> str:
        return f"{super().__str__()}; correct it, or make the column categorical"


def may_hold_quantities(words: Iterable[str]) -> bool:
    """A quick test, which spares a column of words the others: they all need a digit, or a spelling of infinity."""
    return any(not word.isascii() or _DIGIT_OR_INFINITY.search(word) for word in words)


def holds_numbers(name: str, text: Text) -> bool:
    """Whether text spells numbers. A stray word among numbers is an error, never a reason for categories."""
    return not holds_codes(text) and _holds(name, text, "number", is_number)


def holds_dates(name: str, text: Text) -> bool:
    return _holds_months(text) or _holds(name, text, "date", dates.is_date)


def holds_times_of_day(name: str, text: Text) -> bool:
    """A value such as 36:15, which only a duration can be, makes durations of those such as 9:30."""

    def is_time(word: str) -> bool:
        return durations.parse_time_of_day(word) is not None

    if not any(map(is_time, text.values[:_SAMPLE])):
        return False
    only_durations = (word for word in text.values if not is_time(word) and durations.parse_duration(word) is not None)
    return not any(only_durations) and _holds(name, text, "time of day", is_time, _MOST_SIZES)


def holds_durations(name: str, text: Text) -> bool:
    def is_duration(word: str) -> bool:
        return word.strip() == "0" or durations.parse_duration(word) is not None

    proofs = (word for word in text.values[:_SAMPLE] if durations.parse_duration(word) is not None)
    if not any(map(durations.proves_duration, proofs)) or any(map(durations.counts_months_or_years, text.values)):
        return False
    return _holds(name, text, "duration", is_duration, _MOST_SIZES)


def _holds_months(text: Text) -> bool:
    """Whether every value is a month or a date, and some month is no season: 2010-11 may be either."""

    def proves_months(word: str) -> bool:
        is_season = word[:4].isdecimal() and word.endswith(f"{(int(word[:4]) + 1) % 100:02}")
        return not is_season and dates.parse_month(word) is not None

    def fits(word: str) -> bool:
        return dates.parse_month(word) is not None or is_missing_word(word) or dates.is_date(word)

    return any(map(proves_months, text.values[:_SAMPLE])) and all(map(fits, text.values))


def is_number(word: str) -> bool:
    return parse_number(word, ".") is not None or parse_number(word, ",") is not None


def collide_as_floats(words: Iterable[str]) -> bool:
    """Whether some of these distinct words are strings of digits that a float cannot tell apart."""
    long = [word for word in words if len(word) > _EXACT_DIGITS and word.isascii() and word.isdigit()]
    return len(set(map(float, long))) < len(long)


def refuse_measurements(name: str, text: Text) -> None:
    """Many values that are each a number and the same unit would make useless categories."""
    units, last = set(), 0
    for position, word in enumerate(text.values if len(text.values) > _MOST_SIZES else ()):
        if measurement := _MEASUREMENT.fullmatch(word):
            units.add(measurement[1])
            last = position
        elif not is_missing_word(word):
            return
    if len(units) == 1 and text.counts()[last]:
        problem = f"every value is a number in {units.pop()!r}: remove the unit, or make the column categorical"
        raise CellError(name, text.first_row(last), problem)


def holds_codes(text: Text) -> bool:
    """A leading zero marks a code, unless it is a rare slip among numbers with decimals.

    So does 2E1, unless some value has the point or the sign of a measurement.
    """
    if any(map(is_exponent_code, text.values)) and not any(map(_POINT_OR_SIGN.fullmatch, text.values)):
        return True
    coded = [position for position, word in enumerate(text.values) if is_code(word)]
    if not coded:
        return collide_as_floats(text.values)
    counts = text.counts()
    is_rare = counts[coded].sum() <= max(1, 0.01 * counts.sum())
    return not (is_rare and 2 * sum(map(bool, map(_DECIMAL.fullmatch, text.values))) > len(text.values))


def _holds(name: str, text: Text, kind: str, fits: Callable[[str], bool], most_categories: int = 0) -> bool:
    """Beside a word that does not fit, up to `most_categories` values that do are categories, as "1 hour" may be."""
    if len(text.values) <= _SAMPLE and not any(map(fits, text.values)):  # spares a pass over the rows
        return False
    counts = text.counts().tolist()
    n_rows = sum(counts)
    strays: list[int] = []
    n_stray_rows = n_fitting_rows = n_fitting = 0
    for code, (word, count) in enumerate(zip(text.values, counts, strict=True)):
        if count and fits(word):
            n_fitting, n_fitting_rows = n_fitting + 1, n_fitting_rows + count
        elif count and not is_missing_word(word):
            strays.append(code)
            n_stray_rows += count
            if len(strays) > 3 and n_stray_rows > 0.05 * n_rows:
                return False
    if not strays:
        return n_fitting > 0
    if n_fitting <= most_categories:
        return False
    # A scale such as 1, 2, 3, "4+" has few numbers and uses its word often. Measurements do neither.
    share = n_stray_rows / (n_stray_rows + n_fitting_rows)
    if share <= 0.01 or (n_stray_rows == 1 and n_fitting_rows >= 3) or (n_fitting > 10 and share < 0.5):
        problem = f"the value is not a {kind}, though {n_fitting_rows} others in the column are"
        raise StrayValueError(name, min(map(text.first_row, strays[:100])), problem)
    return False
