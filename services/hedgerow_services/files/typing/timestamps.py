"""Columns of timestamps in a block. Polars has one zone for a column, so those with offsets are pairs."""

import math
from collections.abc import Mapping

import polars as pl

from hedgerow.data.values.cells import MISSING_WORDS
from hedgerow.data.values.dates import Timestamp

NAIVE = pl.Datetime("us")
ZONED = pl.Struct({"instant": NAIVE, "offset": pl.Duration("us")})

_ISO_8601 = (
    r"(?-u)^\d{4}-\d\d-\d\d(?:[T ](?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d{1,9})?)?"
    r" ?(?:Z|UTC|[+-]\d\d:?(?:\d\d)?)?)?$"
)


def zoned(instants: pl.Series, offsets: pl.Series) -> pl.Series:
    """From instants in UTC, and the seconds by which their clocks are ahead."""
    ahead = (offsets.cast(pl.Int64) * 1_000_000).cast(pl.Duration("us"))
    return pl.DataFrame({"instant": instants.cast(NAIVE), "offset": ahead}).to_struct(instants.name)


def as_zoned(column: pl.Series) -> pl.Series:
    """Dates or timestamps of any type. One without a zone is in UTC."""
    if column.dtype == ZONED:
        return column
    if not getattr(column.dtype, "time_zone", None):
        return zoned(column, pl.repeat(0, len(column), eager=True))
    instants = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return zoned(instants, (column.dt.replace_time_zone(None) - instants).dt.total_seconds())


def as_written(column: pl.Series) -> pl.Series:
    """Pairs as ISO 8601 text, and any other column as it is."""
    if column.dtype != ZONED:
        return column
    instants, offsets = column.struct.unnest()
    zones = offsets.abs().to_physical().cast(NAIVE).dt.to_string("%H:%M")
    signs = (offsets.dt.total_seconds() < 0).replace_strict({True: "-", False: "+"}, default=None)
    return ((instants + offsets).dt.to_string("%Y-%m-%dT%H:%M:%S%.f") + signs + zones).alias(column.name)


def iso_timestamps(cells: pl.Series) -> pl.Series | None:
    """The timestamps, if every cell is missing or in ISO 8601, where each part has its fixed place."""
    is_other = ~cells.str.contains(_ISO_8601).fill_null(True)
    others = cells.filter(is_other)
    if len(others) == cells.count() > 0 or not others.str.to_lowercase().is_in(list(MISSING_WORDS)).all():
        return None
    cells = cells.set(is_other, None)
    days = cells.str.head(10).str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)
    if days.null_count() > cells.null_count():
        return None
    if not (cells.str.len_bytes() > 10).any():
        return days
    rest = cells.str.slice(11)
    zones = rest.str.strip_chars_start("0123456789:.")
    times = rest.str.head(rest.str.len_bytes() - zones.str.len_bytes())
    hours, minutes, seconds = (
        times.str.slice(*place).cast(pl.Float64, strict=False).fill_null(0) for place in ((0, 2), (3, 2), (6, 9))
    )
    microseconds = ((3600 * hours + 60 * minutes + seconds) * 1e6).round().cast(pl.Int64)
    offsets = {zone: _offset_seconds(zone) for zone in zones.drop_nulls().unique()}
    clocks = days + microseconds.cast(pl.Duration("us"))
    return _from_clocks(clocks, zones.replace_strict(offsets, default=0, return_dtype=pl.Int64))


def _offset_seconds(zone: str) -> int:
    digits = "".join(filter(str.isdigit, zone)).ljust(4, "0")
    return (-60 if "-" in zone else 60) * (60 * int(digits[:2]) + int(digits[2:]))


def as_timestamps(cells: pl.Series, timestamps: Mapping[str, Timestamp]) -> pl.Series:
    """The cells, given what each distinct one means."""
    known = {cell: each for cell, each in timestamps.items() if not math.isnan(each.clock)}
    microseconds = {cell: round(each.clock * 1e6) for cell, each in known.items()}
    clocks = cells.replace_strict(microseconds, default=None, return_dtype=pl.Int64).cast(NAIVE)
    offsets = {cell: round(each.offset) for cell, each in known.items() if each.offset}
    return _from_clocks(clocks, cells.replace_strict(offsets, default=0, return_dtype=pl.Int64)) if offsets else clocks


def _from_clocks(clocks: pl.Series, offsets: pl.Series) -> pl.Series:
    if not (offsets != 0).any():
        return clocks
    return zoned(clocks - (offsets * 1_000_000).cast(pl.Duration("us")), offsets)
