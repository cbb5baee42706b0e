"""Which character separates the fields of a CSV file."""

import csv
from collections import Counter

from hedgerow.errors import InputError
from hedgerow_services.files.formats.header import filled, is_value
from hedgerow_services.files.options import Reading

_SEPARATORS = "\t;|,"  # in order of preference: a comma is the likeliest to be part of a value


def given_separator(reading: Reading) -> str | None:
    separator = "\t" if reading.separator in ("tab", "\\t") else reading.separator
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise InputError("--separator must be one ASCII character, or tab")
    return separator


def split(lines: list[str], separator: str) -> list[list[str]]:
    lines = [line.rstrip() + "\n" for line in lines] if separator == " " else lines
    try:
        return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"the top of the file is not a table ({error})") from None


def find_separator(lines: list[str]) -> str:
    """The separator that gives the most rows one width, a header among them. With none, the file is one column."""

    def rows_in_agreement(separator: str) -> int:
        records = [record for record in split(lines, separator) if filled(record)]
        widths = Counter(len(record) for record in records if len(record) > 1)
        if not widths:
            return 0
        width, count = widths.most_common(1)[0]
        first = next(record for record in records if len(record) > 1)
        is_one_column = len(records[0]) == 1 and is_value(separator.join(first))  # a name above decimal commas
        return 0 if is_one_column else count + (len(first) == width - 1)

    best = max(_SEPARATORS, key=rows_in_agreement)
    return " " if _is_spaced(lines, rows_in_agreement(best)) else best


def _is_spaced(lines: list[str], n_rows_otherwise: int) -> bool:
    """Spaces also stand within names and dates, so they separate only rows of one width that each have a number."""
    if 2 * n_rows_otherwise > len(lines):
        return False
    header, *rows = [record for record in split(lines, " ") if filled(record) and record[0][:1] != "#"] or [[]]
    widths = {len(row) for row in rows}
    agree = len(header) > 1 and widths in ({len(header)}, {len(header) + 1})
    return agree and all(any(map(is_value, row)) for row in rows) and not is_value(" ".join(rows[0]))
