"""Durations and times of day in text, as seconds."""

import re
from collections.abc import Iterable

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.data.values.cells import trim
from hedgerow.data.values.dates import ZONE_HOURS

_TIME_OF_DAY = re.compile(
    r"t?(?P<hour>\d\d?)"
    r"(?:(?= ?[ap])|(?::|\.(?=\d\d ?[ap]))(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?)"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?"
    rf"(?:{'|'.join(ZONE_HOURS)}|(?(second)[+-]|\+)(?:0\d|1[0-4])(?::?\d\d)?)?",  # 08:00-12:00 is a range
    re.ASCII,
)
# As Python, pandas, spreadsheets and .NET write one: "2 days, 3:04:05", "-1 days +23:00:00", "36:15:00", "2.03:04:05".
_ON_A_CLOCK = re.compile(
    r"(?:(?P<days>-?\d+)(?: ?(?:days?|d),? ?|(?P<joined>[.:])(?=[0-2]\d:\d\d:)))?"
    r"(?P<sign>[+-]?)(?P<first>\d+):(?P<next>[0-5]\d(?:\.\d+)?)(?::(?P<last>[0-5]\d(?:[.,]\d+)?))?",
    re.ASCII,
)
_AMOUNT = r"\d+(?:\.\d+|,\d\d?)?"  # a comma before three digits could separate thousands
# Months and years have no fixed length, so they are no units.
_UNITS = {
    "w wk wks week weeks": 604_800.0,
    "d day days": 86_400.0,
    "h hr hrs hour hours": 3600.0,
    "m min mins minute minutes": 60.0,
    "s sec secs second seconds": 1.0,
    "ms millisecond milliseconds": 1e-3,
    "us µs microsecond microseconds": 1e-6,
    "ns nanosecond nanoseconds": 1e-9,
}
_SECONDS = {name: seconds for names, seconds in _UNITS.items() for name in names.split()}
_TERM = re.compile(rf"({_AMOUNT}) ?({'|'.join(sorted(_SECONDS, key=len, reverse=True))})(?![a-z])\.?")
_IN_UNITS = re.compile(rf"-?{_TERM.pattern}(?:(?:,? |,? and )?{_TERM.pattern})*")
_ISO_8601 = re.compile(rf"(-?)p(?=.)(?:0y)?(?:0m)?((?:{_AMOUNT}[wd])*)(?:t((?:{_AMOUNT}[hms])+))?")
_HOURS_AND_MINUTES = re.compile(r"\d+ ?h ?[0-5]\d")
# 14D is a seat, 5m a length, 60W a power, the 1980s a decade, and 3d a film.
_AMBIGUOUS = re.compile(rf"{_AMOUNT} ?(?:[DSwWmM]|(?i:us))|\d*0s|\dd")
_CALENDAR_SPAN = re.compile(r"\d ?(?:months?|mos?|years?|yrs?)\b", re.IGNORECASE)


def parse_time_of_day(text: str) -> float | None:
    """The seconds since midnight that text such as 14:30 or 2:30 PM spells, or None. A time zone is passed over."""
    match = _TIME_OF_DAY.fullmatch(trim(text).lower())
    if match is None:
        return None
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "p") if hour <= 12 else 25
    seconds = 3600 * hour + 60 * int(match["minute"] or 0) + _number(match["second"])
    return seconds if seconds <= 86_400 else None


def parse_duration(text: str, minutes_first: bool = False) -> float | None:
    """The seconds that text spells, or None. 3:45 is hours and minutes, unless `minutes_first`; 3:45.2 never is."""
    text = trim(text).lower()
    if match := _ON_A_CLOCK.fullmatch(text):
        seconds = 3600 * float(match["first"]) + 60 * float(match["next"]) + _number(match["last"])
        if not (match["last"] or match["days"]) and (minutes_first or "." in match["next"]):
            seconds = 60 * float(match["first"]) + float(match["next"])
        is_negative = match["sign"] == "-" or (match["joined"] and text.startswith("-"))
        return 86_400 * _number(match["days"]) + (-seconds if is_negative else seconds)
    if match := _ISO_8601.fullmatch(text):
        text = "".join(match.groups(""))
    elif _HOURS_AND_MINUTES.fullmatch(text):
        text += "m"
    if not _IN_UNITS.fullmatch(text):
        return None
    seconds = sum(_number(amount) * _SECONDS[unit] for amount, unit in _TERM.findall(text))
    return -seconds if text.startswith("-") else seconds


def proves_duration(text: str) -> bool:
    """Whether text that `parse_duration` reads can be nothing else."""
    return _AMBIGUOUS.fullmatch(trim(text)) is None


def counts_months_or_years(text: str) -> bool:
    return _CALENDAR_SPAN.search(text) is not None


def has_two_readings(text: str) -> bool:
    """Whether text could be hours and minutes, or minutes and seconds, as 45:10 could."""
    return text.count(":") == 1 and parse_duration(text) != parse_duration(text, minutes_first=True)


def proves_minutes_first(texts: Iterable[str]) -> bool:
    """A stopwatch writes 59:10 and then 1:02:03, where a clock keeps to one form."""
    return {text.count(":") for text in texts} >= {1, 2}


def to_seconds(durations: Array) -> Floats:
    """timedelta64 values in seconds, with NaN for NaT."""
    seconds: Floats = durations / np.timedelta64(1, "s")
    return seconds


def from_seconds(seconds: Floats) -> Array:
    """The inverse of `to_seconds`, in a unit coarse enough for the longest duration."""
    longest = np.fmax.reduce(np.abs(seconds), initial=0)
    unit, per_second = ("ns", 1e9) if longest < 1e6 else ("us", 1e6) if longest < 1e12 else ("s", 1.0)
    return np.rint(seconds * per_second).astype(f"timedelta64[{unit}]")


def _number(text: str | None) -> float:
    return float((text or "0").replace(",", "."))
