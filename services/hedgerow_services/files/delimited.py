"""CSV and its relatives, a block at a time.

Polars reads each regular block. The csv module reads the top of the file, where the header must be found, and any
block that Polars refuses or might misread, since it can say which row is at fault.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow_services.files.column_types import ColumnTypes
from hedgerow_services.files.grid import SAMPLE_ROWS, Block, filled, find_header, is_value, numbered, to_block
from hedgerow_services.files.options import Reading
from hedgerow_services.files.summaries import FOOTER_ROWS, could_be_footer

FIRST_BLOCK_BYTES = 1 << 16
BLOCK_BYTES = 1 << 24

_SEPARATORS = "\t;|,"  # in order of preference: a comma is the likeliest to be part of a value
_DECLARATION = re.compile(rb'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_COMMENT = re.compile(r"#(?!\w*\d\w*$)")  # but #1042 is an identifier
_LONGEST_FIELD = 1 << 24
_MOST_LINES_IN_A_FIELD = 1000
_CACHE_BYTES = 1 << 18


def delimited_blocks(path: Path, reading: Reading, types: ColumnTypes, notes: list[str]) -> Iterator[Block]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_FIELD))
    with path.open("rb") as file:
        yield from _Parser(file, reading, types, notes).blocks()


class _Parser:
    def __init__(self, file: io.BufferedReader, reading: Reading, types: ColumnTypes, notes: list[str]) -> None:
        self.file, self.types, self._has_shown_zeros = file, types, False
        declared = _DECLARATION.fullmatch(file.readline())
        start = file.seek(file.tell() if declared else 0)
        lines = [line.decode(errors="replace") for line in islice(file, max(SAMPLE_ROWS, reading.header_row or 0))]
        self.separator = _given_separator(reading) or (declared[1].decode() if declared else _find_separator(lines))
        types.expect_separator(self.separator)
        sample = _split(lines, self.separator)
        above, self.names = find_header(sample, reading.header_row, notes)
        # Empty fields after the last name come from separators at the ends of the rows.
        widths = Counter(len(record) for record in sample[above:] if filled(record))
        self.width = max(len(self.names), *(width for width, _ in widths.most_common(1)), 0)
        file.seek(start)
        texts = (line.decode(errors="replace") for line in file)
        list(islice(csv.reader(texts, delimiter=self.separator, skipinitialspace=True), above))
        self.next_row = above + 1 + bool(declared)
        self._space_after_quote = re.compile(
            rf'(?<=[^"{re.escape(self.separator)}])" +(?={re.escape(self.separator)}|$)'
        )

    def blocks(self) -> Iterator[Block]:
        yield self._read_with_care(self._next_lines(FIRST_BLOCK_BYTES))
        while content := self._next_lines(BLOCK_BYTES):
            block = self._read_regular(content)
            yield self._read_with_care(content) if block is None else block

    def _next_lines(self, size: int) -> bytes:
        """About `size` bytes of whole lines, ending outside quotes where that can be told."""
        start = self.file.tell()
        self.file.seek(start + size)
        self.file.readline()
        length = self.file.tell() - start
        self.file.seek(start)
        parts = [self.file.read(length)]
        n_quotes = _count(parts[0], '"')
        while n_quotes % 2 and len(parts) < _MOST_LINES_IN_A_FIELD:
            parts.append(self.file.readline())
            n_quotes += parts[-1].count(b'"')
        return b"".join(parts)

    def _read_regular(self, content: bytes) -> Block | None:
        """The block if every row is plainly as wide as the others, with known columns of numbers parsed."""
        if self.separator == " ":  # a run of spaces is one separator
            return None
        if b'"' in content:
            if _count(content, '"') % 2 or self._has_spaced_quotes(content):
                return None
            content = content.replace(b"\r\n", b"\n") if b"\r" in content else content
        frame = self._parse_numbers(content, self.types.plain_numbers(b"." in content))
        frame = self._parse(content, {}) if frame is None else frame
        if frame is None or any(frame[spare].count() for spare in frame.columns[len(self.names) :]):
            return None
        if frame[:, -1].has_nulls() and self._may_have_short_rows(content, frame):
            return None
        self.next_row += frame.height
        return numbered(frame[:, : len(self.names)], self.next_row - frame.height)

    def _parse_numbers(self, content: bytes, plain: dict[str, str | None]) -> pl.DataFrame | None:
        """Whole numbers are parsed only while no field of the file has shown a leading zero, which they would lose."""
        surely = {name: word for name, word in plain.items() if not self.types.could_be_codes(name)}
        if len(surely) < len(plain) and not self._has_shown_zeros:
            with ThreadPoolExecutor(1) as thread:
                scan, frame = thread.submit(self._has_leading_zero, content), self._parse(content, plain)
            self._has_shown_zeros = scan.result()
            if not self._has_shown_zeros:
                return frame
        return self._parse(content, surely) if surely else None

    def _parse(self, content: bytes, plain: dict[str, str | None]) -> pl.DataFrame | None:
        names = [*self.names, *(f"\x01{spare}" for spare in range(len(self.names), self.width))]
        try:
            return pl.read_csv(
                content,
                has_header=False,
                separator=self.separator,
                schema={name: pl.Float64 if name in plain else pl.String for name in names},
                null_values={name: word for name, word in plain.items() if word} or None,
                decimal_comma=self.types.decimal == ",",
            )
        except pl.exceptions.PolarsError:
            return None

    def _may_have_short_rows(self, content: bytes, frame: pl.DataFrame) -> bool:
        """Polars pads a short row with nulls, which would hide a field lost from its middle."""
        separators = _count(content, self.separator)
        if b'"' in content:
            within = frame.select(pl.col(pl.String).str.count_matches(self.separator, literal=True).sum())
            separators -= sum(within.row(0)) if within.width else 0
        if separators == frame.height * (self.width - 1):
            return False
        n_blank = len(re.findall(rb"\n(?=\r?\n)", content))
        return b'"' in content or separators != (frame.height - n_blank) * (self.width - 1)

    def _has_leading_zero(self, content: bytes) -> bool:
        """Whether some field starts with a zero and another digit."""
        codes = np.frombuffer(content, np.uint8)
        if re.match(rb"0\d", content):
            return True
        for start in range(0, len(codes), _CACHE_BYTES):
            part = codes[start : start + _CACHE_BYTES + 2]
            found = part[:-2] == ord(self.separator)
            found |= part[:-2] <= ord('"')  # also a line feed or a space
            found &= part[1:-1] == ord("0")
            found &= part[2:] - ord("0") < 10
            if found.any():
                return True
        return False

    def _has_spaced_quotes(self, content: bytes) -> bool:
        return f'{self.separator} "'.encode() in content

    def _read_with_care(self, content: bytes) -> Block:
        records = [(row, record) for row, record in self._records(content) if filled(record)]
        footer = {row for row, _ in records[-FOOTER_ROWS:]} if not self.file.peek(1).strip() else set()
        width = len(self.names)
        fitted = []
        for row, record in records:
            if len(record) != width:
                if len(record) < width and _COMMENT.match(record[0]):
                    continue
                self._require_harmless(row, record, row in footer)
                record = [*record[:width], *[""] * (width - len(record))]
            fitted.append((row, record))
        return to_block(self.names, fitted)

    def _require_harmless(self, row: int, record: list[str], is_last: bool) -> None:
        """Refuse a row of another width, unless it differs by a separator at its end or is a remark at the bottom."""
        n_named = len(self.names) - (self.names[-1] == f"Unnamed: {len(self.names) - 1}")
        if filled(record[len(self.names) :]):
            advice = f"put quotes around a value that holds {self.separator!r}, or pass --separator or --header-row"
        elif len(record) < n_named and not (is_last and could_be_footer(record)):
            advice = "the row is cut short or has lost a field"
        else:
            return
        raise InputError(f"row {row} has {len(record)} fields, but the header has {n_named}: {advice}")

    def _records(self, content: bytes) -> Iterator[tuple[int, list[str]]]:
        """The numbered records that start in `content`. The last one is completed from the file."""
        lines = content.splitlines(keepends=True)
        texts = (line.decode().replace("\r\n", "\n") for line in chain(lines, self.file))
        if self.separator != " " and b'" ' in content:
            texts = (self._space_after_quote.sub('"', text) for text in texts)
        spaced = self.separator == " " or self._has_spaced_quotes(content)
        reader = csv.reader(texts, delimiter=self.separator, skipinitialspace=spaced, strict=True)
        try:
            while reader.line_num < len(lines):
                yield self.next_row, next(reader)
                self.next_row += 1
        except csv.Error:
            raise InputError(f"row {self.next_row} has a quote that is not closed where its field ends") from None
        except UnicodeDecodeError:
            raise InputError(f"row {self.next_row} is not valid UTF-8: name the encoding with --encoding") from None


def _count(content: bytes, character: str) -> int:
    if character.encode() not in content:
        return 0
    return int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord(character)))


def _given_separator(reading: Reading) -> str | None:
    separator = "\t" if reading.separator in ("tab", "\\t") else reading.separator
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise InputError("--separator must be one ASCII character, or tab")
    return separator


def _split(lines: list[str], separator: str) -> list[list[str]]:
    try:
        return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"the top of the file is not a table ({error})") from None


def _find_separator(lines: list[str]) -> str:
    """The separator that gives the most rows one width, a header among them. With none, the file is one column."""

    def rows_in_agreement(separator: str) -> int:
        records = [record for record in _split(lines, separator) if filled(record)]
        widths = Counter(len(record) for record in records if len(record) > 1)
        if not widths:
            return 0
        width, count = widths.most_common(1)[0]
        first = next(record for record in records if len(record) > 1)
        is_one_column = len(records[0]) == 1 and is_value(separator.join(first))  # a name above decimal commas
        return 0 if is_one_column else count + (len(first) == width - 1)

    return max(_SEPARATORS, key=rows_in_agreement)
