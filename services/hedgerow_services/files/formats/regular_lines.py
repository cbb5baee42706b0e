"""Lines of a CSV file parsed by Polars, where their bytes show that it cannot misread them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hedgerow_services.files.typing.column_types import PlainNumbers

_CACHE_BYTES = 1 << 18


@dataclass(frozen=True)
class RegularParser:
    """It keeps no state, so threads may share it."""

    names: list[str]
    width: int  # with the empty fields that follow the named ones
    separator: str

    def parse(self, content: bytes, numbers: PlainNumbers) -> pl.DataFrame | None:
        """The rows if each is plainly as wide as the others, with `numbers` as floats if they all are."""
        if self.separator == " ":  # a run of spaces is one separator
            return None
        n_quotes = count_of(content, '"')
        if n_quotes % 2 or has_spaced_quotes(content, self.separator):
            return None
        frame = self._read_numbers(content, numbers)
        frame = self._read(content, {}, False) if frame is None else frame
        if frame is None or any(frame[spare].count() for spare in frame.columns[len(self.names) :]):
            return None
        if frame[:, -1].has_nulls() and self._may_have_short_rows(content, frame):
            return None
        if n_quotes and b"\r" in content and count_of(content, "\n") + (content[-1:] != b"\n") != frame.height:
            frame = frame.with_columns(pl.col(pl.String).str.replace_all("\r\n", "\n", literal=True))
        return frame[:, : len(self.names)]

    def _read_numbers(self, content: bytes, numbers: PlainNumbers) -> pl.DataFrame | None:
        """Whole numbers stay text if a field looks like a code, such as 007 or 2E1, or is too long for a float."""
        floats, whole = numbers.missing_words, numbers.could_be_codes
        if whole and not self._has_code(content):
            frame = self._read(content, floats, numbers.decimal_comma)
            if frame is None or all((most or 0) < 2.0**53 for most in frame[list(whole)].max().row(0)):
                return frame
        floats = {name: word for name, word in floats.items() if name not in whole}
        return self._read(content, floats, numbers.decimal_comma) if floats else None

    def _read(self, content: bytes, floats: dict[str, str | None], decimal_comma: bool) -> pl.DataFrame | None:
        names = [*self.names, *(f"\x01{spare}" for spare in range(len(self.names), self.width))]
        try:
            return pl.read_csv(
                content,
                has_header=False,
                separator=self.separator,
                schema={name: pl.Float64 if name in floats else pl.String for name in names},
                null_values={name: word for name, word in floats.items() if word} or None,
                decimal_comma=decimal_comma,
            )
        except pl.exceptions.PolarsError:
            return None

    def _may_have_short_rows(self, content: bytes, frame: pl.DataFrame) -> bool:
        """Polars pads a short row with nulls, which would hide a field lost from its middle."""
        separators = count_of(content, self.separator)
        if b'"' in content:
            within = frame.select(pl.col(pl.String).str.count_matches(self.separator, literal=True).sum())
            separators -= sum(within.row(0)) if within.width else 0
        if separators == frame.height * (self.width - 1):
            return False
        n_blank = len(re.findall(rb"\n(?=\r?\n)", content))
        return b'"' in content or separators != (frame.height - n_blank) * (self.width - 1)

    def _has_code(self, content: bytes) -> bool:
        """Whether some field starts with a zero and another digit, as 007 does, or has an E between digits."""
        if re.match(rb"0\d", content):
            return True
        has_exponents = b"E" in content
        for before, middle, after in _windows(content, 3):
            found = before == ord(self.separator)
            found |= before <= ord('"')  # also a line feed or a space
            found &= middle == ord("0")
            if has_exponents:
                found |= (middle == ord("E")) & (before - ord("0") < 10)
            found &= after - ord("0") < 10
            if found.any():
                return True
        return False


def count_of(content: bytes, character: str) -> int:
    """Several times as fast as `bytes.count`."""
    if character.encode() not in content:
        return 0
    return sum(int(np.count_nonzero(part == ord(character))) for (part,) in _windows(content, 1))


def has_spaced_quotes(content: bytes, separator: str) -> bool:
    """Whether a space stands between a separator and a quote."""
    return b'"' in content and any(
        ((before == ord(separator)) & (middle == ord(" ")) & (after == ord('"'))).any()
        for before, middle, after in _windows(content, 3)
    )


def _windows(content: bytes, size: int) -> Iterator[list[NDArray[np.uint8]]]:
    """Every run of `size` bytes, as an array for each place in the run, in parts that fit in the cache."""
    codes, n_runs = np.frombuffer(content, np.uint8), len(content) - size + 1
    for start in range(0, n_runs, _CACHE_BYTES):
        yield [codes[start + place : min(start + _CACHE_BYTES, n_runs) + place] for place in range(size)]
