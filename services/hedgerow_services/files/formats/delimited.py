"""CSV and its relatives, a block at a time.

Polars reads each regular block. The csv module reads the top of the file, where the header must be found, and any
block that Polars refuses or might misread, since it can say which row is at fault.
"""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import IO, NamedTuple

import polars as pl

from hedgerow.errors import InputError
from hedgerow_services.files.blocks import Block, numbered, to_block
from hedgerow_services.files.formats.header import SAMPLE_ROWS, filled, find_header
from hedgerow_services.files.formats.regular_lines import RegularParser, count_of, has_spaced_quotes
from hedgerow_services.files.formats.separators import find_separator, given_separator, split
from hedgerow_services.files.options import Reading
from hedgerow_services.files.sources.content import size_of
from hedgerow_services.files.typing.column_types import ColumnTypes, PlainNumbers

FIRST_BLOCK_BYTES = 1 << 16
BLOCK_BYTES = 1 << 23

_DECLARATION = re.compile(rb'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_MOST_BLANK_BYTES = 1 << 23
_LONGEST_FIELD = 1 << 24
_MOST_LINES_IN_A_FIELD = 1000
_BLOCKS_AHEAD = 3


class _ParsedAhead(NamedTuple):
    content: bytes
    end: int  # its place in the file
    numbers: PlainNumbers
    frame: Future[pl.DataFrame | None]


def delimited_blocks(file: IO[bytes], reading: Reading, types: ColumnTypes, notes: list[str]) -> Iterator[Block]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_FIELD))
    return _Parser(file, reading, types, notes).blocks()


class _Parser:
    def __init__(self, file: IO[bytes], reading: Reading, types: ColumnTypes, notes: list[str]) -> None:
        self.file, self.types = file, types
        declared = _DECLARATION.fullmatch(file.readline())
        start = file.seek(file.tell() if declared else 0)
        lines = [line.decode(errors="replace") for line in islice(file, max(SAMPLE_ROWS, reading.header_row or 0))]
        self.separator = given_separator(reading) or (declared[1].decode() if declared else find_separator(lines))
        types.expect_separator(self.separator)
        sample = split(lines, self.separator)
        above, self.names = find_header(sample, reading.header_row, notes)
        if reading.header_row != 0 and _has_row_names(sample[above:], "".join(lines[above:]).lstrip(), len(self.names)):
            self.names.insert(0, "Unnamed: 0")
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
        """While one block is typed, the next are parsed. One is parsed again if the types have changed meanwhile."""
        yield self._read_with_care(self._next_lines(FIRST_BLOCK_BYTES))
        parse = RegularParser(self.names, self.width, self.separator).parse
        threads, ahead = ThreadPoolExecutor(_BLOCKS_AHEAD), deque[_ParsedAhead]()
        while True:
            while len(ahead) < _BLOCKS_AHEAD and (content := self._next_lines(BLOCK_BYTES)):
                numbers = self.types.plain_numbers(has_points=b"." in content)
                ahead.append(_ParsedAhead(content, self.file.tell(), numbers, threads.submit(parse, content, numbers)))
            if not ahead:
                return
            content, end, assumed, parsed = ahead.popleft()
            if len(content) > _MOST_BLANK_BYTES and content.isspace():
                raise InputError(f"over {_MOST_BLANK_BYTES >> 20} MiB of blank lines follow row {self.next_row - 1}")
            numbers = self.types.plain_numbers(has_points=b"." in content)
            frame = parsed.result() if numbers == assumed else parse(content, numbers)
            if frame is None:  # its last record may reach into the next block
                ahead.clear()
                self.file.seek(end)
                yield self._read_with_care(content)
            else:
                self.next_row += frame.height
                yield numbered(frame, self.next_row - frame.height)

    def _next_lines(self, size: int) -> bytes:
        """About `size` bytes of whole lines, ending outside quotes where that can be told."""
        start = self.file.tell()
        self.file.seek(start + size)
        self.file.readline()
        length = self.file.tell() - start
        self.file.seek(start)
        parts = [self.file.read(length)]
        n_quotes = count_of(parts[0], '"')
        while n_quotes % 2 and len(parts) < _MOST_LINES_IN_A_FIELD:
            parts.append(self.file.readline())
            n_quotes += parts[-1].count(b'"')
        return b"".join(parts)

    def _read_with_care(self, content: bytes) -> Block:
        records = [(row, record) for row, record in self._records(content) if filled(record)]
        width, last = len(self.names), len(records)
        if self.file.tell() >= size_of(self.file):  # a closing line of words is a row whose other cells are blank
            while last and len(closing := records[last - 1][1]) == 1 and " " in closing[0].strip():
                last -= 1
        for position, (row, record) in enumerate(records):
            if len(record) != width:
                if position < last:
                    self._check_width(row, record)
                record[:] = [*record[:width], *[""] * (width - len(record))]
        return to_block(self.names, records)

    def _check_width(self, row: int, record: list[str]) -> None:
        """Refuse a row of another width, unless it differs by a separator at its end."""
        n_named = len(self.names) - (self.names[-1] == f"Unnamed: {len(self.names) - 1}")
        if filled(record[len(self.names) :]):
            advice = f"put quotes around a value that holds {self.separator!r}, or pass --separator or --header-row"
        elif len(record) < n_named:
            advice = "the row is cut short, has lost a field, or is a remark that must be removed"
        else:
            return
        self.types.bad_rows.refuse(row, f"row {row} has {len(record)} fields, but the header has {n_named}: {advice}")

    def _records(self, content: bytes) -> Iterator[tuple[int, list[str]]]:
        """The numbered records that start in `content`. The last one is completed from the file."""
        lines = content.splitlines(keepends=True)
        texts = (line.decode().replace("\r\n", "\n") for line in chain(lines, self.file))
        if self.separator == " ":
            texts = (text.rstrip() + "\n" for text in texts)
        elif b'" ' in content:
            texts = (self._space_after_quote.sub('"', text) for text in texts)
        spaced = self.separator == " " or has_spaced_quotes(content, self.separator)
        reader = csv.reader(texts, delimiter=self.separator, skipinitialspace=spaced, strict=True)
        try:
            while reader.line_num < len(lines):
                yield self.next_row, next(reader)
                self.next_row += 1
        except csv.Error:
            raise InputError(f"row {self.next_row} has a quote that is not closed where its field ends") from None
        except UnicodeDecodeError:
            raise InputError(f"row {self.next_row} is not valid UTF-8: name the encoding with --encoding") from None


def _has_row_names(records: list[list[str]], line: str, n_names: int) -> bool:
    """Whether every row starts with a name of its own that the header has no field for, as R writes a table."""
    rows = [record for record in records if filled(record)]
    if not rows or any(len(row) != n_names + 1 for row in rows) or not any(row[-1].strip() for row in rows):
        return False
    names = [row[0] for row in rows]
    are_counted = len(names) > 2 and names == [str(number + 1) for number in range(len(names))]
    return are_counted or (line.startswith('"') and len(set(names)) == len(names))
