"""Dates, months and timestamps, in text and typed."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.data.values.cells import is_missing_word, trim

SECONDS_PER_DAY = 86_400

ZONED = np.dtype([("instant", "datetime64[us]"), ("offset", "timedelta64[s]")])
"""A timestamp with a time zone: its instant in UTC, and how far its own clock is ahead of UTC."""

ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
"""How far each named zone is ahead of UTC. The American names are those of RFC 2822."""
ZONE_HOURS |= {"edt": -4, "est": -5, "cdt": -5, "cst": -6, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)}
_CLOCK = (
    r"(?:(?:t|,? )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?:(?P<half>[ap])\.?m\.?)?"
    rf" ?(?:(?P<zone>{'|'.join(ZONE_HOURS)})"
    r"|(?:utc|gmt|(?=[+-]\d\d))(?P<zone_hours>[+-]\d\d?):?(?:(?P<zone_minutes>\d\d)(?::(?P<zone_seconds>\d\d))?)?)?)?"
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
_MONTH_YEAR = r"(?P<year>(?:18|19|20|21)\d\d)"  # other numbers of four digits are more likely codes
_MONTH_FORMS = [
    re.compile(form, re.ASCII)
    for form in (
        _MONTH_YEAR + r"(?:[-/]|-?m)(?P<month>\d\d?)",
        _MONTH_YEAR + r"年(?P<month>\d\d?)月",
        _MONTH_YEAR + r"[-/ ]?(?P<month>[a-z]{3,9})",
        _MONTH_YEAR + r"[- ]?q(?P<quarter>[1-4])",
        r"(?P<month>\d\d?)[-/]" + _MONTH_YEAR,
        r"(?P<month>[a-z]{3,9})[.,]?[-/ ]?" + _MONTH_YEAR,
        r"(?P<month>[a-z]{3,9})(?:-| ?')(?P<year>\d\d)",  # a spreadsheet writes a month as Apr-24, a day as 24-Apr
        r"q(?P<quarter>[1-4])[-/ ]" + _MONTH_YEAR,
    )
]
_PIVOT_YEAR = 69  # as in POSIX: 69 is 1969, and 68 is 2068


class Timestamp(NamedTuple):
    clock: float  # seconds since 1970 by the date and the time as they are written
    offset: float = 0.0  # seconds by which that clock is ahead of UTC; 0 if no zone is written

    @property
    def instant(self) -> float:
        return self.clock - self.offset


def parse_date(text: str, day_first: bool) -> Timestamp | None:
    """What text spells, or None. `day_first` matters only for forms such as 01/02/2024."""
    return _parse(text, _FORMS, day_first)


def parse_month(text: str) -> Timestamp | None:
    """The first day of the month or the quarter that text spells, or None."""
    return _parse(text, _MONTH_FORMS, True)


def _parse(text: str, forms: list[re.Pattern[str]], day_first: bool) -> Timestamp | None:
    text = trim(text).lower()
    match = next(filter(None, (form.fullmatch(text) for form in forms)), None)
    if match is None:
        return None
    found = {name: value for name, value in match.groupdict().items() if value}
    if "first" in found:
        found["day"], found["month"] = (found["first"], found["next"])[:: 1 if day_first else -1]
    if "quarter" in found:
        found["month"] = str(3 * int(found["quarter"]) - 2)
    year, hour = int(found["year"]), int(found.get("hour", 0))
    if len(found["year"]) == 2:
        year += 1900 if year >= _PIVOT_YEAR else 2000
    if "half" in found:
        hour = hour % 12 + 12 * (found["half"] == "p")
    zone = found.get("zone_hours") or f"{ZONE_HOURS[found.get('zone', 'utc')]:+}"
    past_hour = 60 * int(found.get("zone_minutes", 0)) + int(found.get("zone_seconds", 0))
    offset = 3600 * int(zone) + (-past_hour if zone[0] == "-" else past_hour)
    try:
        month = _MONTHS.get(found["month"]) or int(found["month"])
        moment = datetime(year, month, int(found.get("day", 1)), hour, int(found.get("minute", 0)), tzinfo=UTC)
    except ValueError:
        return None
    return Timestamp(moment.timestamp() + float(found.get("second", "0").replace(",", ".")), offset)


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


def read_date(text: str, day_first: bool | None) -> Timestamp:
    """The date or month in text: NaN if missing, `ValueError` if there is none or its order would be a guess."""
    orders = (True, False) if day_first is None and not text[:4].isdigit() else (bool(day_first),)
    readings = {timestamp for order in orders if (timestamp := parse_date(text, order)) is not None}
    if len(readings) == 1:
        return readings.pop()
    if readings:
        raise ValueError("either number could be the month; write YYYY-MM-DD, or read the file with --date-order")
    if month := parse_month(text):
        return month
    if is_missing_word(text):
        return Timestamp(math.nan)
    if is_date(text):
        raise ValueError(f"the column's dates have the {'day' if day_first else 'month'} first, but this one does not")
    raise ValueError("the value is not a date")


def to_seconds(timestamps: Array, *, as_written: bool) -> Floats:
    """The `clock` of each datetime64 or `ZONED` value, or else its `instant`; NaN for NaT."""
    if timestamps.dtype == ZONED:
        timestamps = timestamps["instant"] + timestamps["offset"] if as_written else timestamps["instant"]
    seconds: Floats = (timestamps.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    return seconds
