"""Dates in text, and the features that a model takes from them. An instant is seconds since 1970, in UTC."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.data.cells import is_missing_word, trim

PARTS = ("days since 1970", "month", "day of month", "weekday", "hour")
SECONDS_PER_DAY = 86_400

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)}
_CLOCK = (
    r"(?:(?:t|,? )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt|(?P<zone_hours>[+-]\d\d):?(?P<zone_minutes>\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_FORMS = [
    re.compile(_WEEKDAY + form + _CLOCK, re.ASCII)
    for form in (
        r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
        r"(?P<first>\d\d?)(?P<gap>[-/]|\.(?=\d\d?\.\d{4}|\d\d\.))(?P<next>\d\d?)(?P=gap)" + _YEAR,
        r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- ]?(?P<month>[a-z]{3,9})[.,]?[- ]?" + _YEAR,
        r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? " + _YEAR,
    )
]
_PIVOT_YEAR = 69  # as in POSIX: 69 is 1969, and 68 is 2068


def parse_date(text: str, day_first: bool) -> float | None:
    """The instant that text spells, or None. `day_first` matters only for forms such as 01/02/2024."""
    text = trim(text).lower()
    match = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
    if match is None:
        return None
    found = {name: value for name, value in match.groupdict().items() if value}
    if "first" in found:
        found["day"], found["month"] = (found["first"], found["next"])[:: 1 if day_first else -1]
    year, hour = int(found["year"]), int(found.get("hour", 0))
    if len(found["year"]) == 2:
        year += 1900 if year >= _PIVOT_YEAR else 2000
    if "half" in found:
        hour = hour % 12 + 12 * (found["half"] == "pm")
    zone = found.get("zone_hours", "+00")
    offset = timedelta(hours=int(zone), minutes=int(zone[0] + found.get("zone_minutes", "0")))
    try:
        month = _MONTHS.get(found["month"]) or int(found["month"])
        moment = datetime(year, month, int(found["day"]), hour, int(found.get("minute", 0)), tzinfo=UTC)
    except ValueError:
        return None
    return moment.timestamp() - offset.total_seconds() + float(found.get("second", 0))


def is_date(text: str) -> bool:
    return parse_date(text, True) is not None or parse_date(text, False) is not None


def proven_order(texts: Iterable[str]) -> bool | None:
    """Whether the day comes first, if some date can be read in only one order."""
    for text in texts:
        if not text[:4].isdigit():
            day_first, month_first = (parse_date(text, order) is not None for order in (True, False))
            if day_first != month_first:
                return day_first
    return None


def read_date(text: str, day_first: bool | None) -> float:
    """The instant in text: NaN if missing, `ValueError` if there is none or its day and month would be a guess."""
    orders = (True, False) if day_first is None and not text[:4].isdigit() else (bool(day_first),)
    readings = {instant for order in orders if (instant := parse_date(text, order)) is not None}
    if len(readings) == 1:
        return readings.pop()
    if readings:
        raise ValueError("either number could be the month; write YYYY-MM-DD, or read the file with --date-order")
    if is_missing_word(text):
        return math.nan
    if is_date(text):
        raise ValueError(f"the column's dates have the {'day' if day_first else 'month'} first, but this one does not")
    raise ValueError("the value is not a date")


def to_instants(dates: Array) -> Floats:
    """datetime64 values as instants, with NaN for NaT."""
    instants: Floats = (dates.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    return instants


def date_parts(instants: Floats) -> Floats:
    """(n, len(PARTS)) features of n instants. Monday is weekday 1."""
    known = ~np.isnan(instants)
    day_number, seconds = np.divmod(np.where(known, instants, 0), SECONDS_PER_DAY)
    day = day_number.astype(np.int64).astype("datetime64[D]")
    month = day.astype("datetime64[M]")
    parts = np.column_stack(
        [
            instants / SECONDS_PER_DAY,
            month.astype(np.int64) % 12 + 1,
            (day - month).astype(np.int64) + 1,
            (day_number + 3) % 7 + 1,
            seconds // 3600,
        ]
    )
    parts[~known] = np.nan
    return parts
