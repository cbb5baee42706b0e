"""Whole files as one table for training, typed by their own values."""

from bisect import bisect_right
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from hedgerow.data.columns.date import DateColumn
from hedgerow.data.columns.inference import spelled_column
from hedgerow.data.columns.spelled import StrayValueError, holds_dates, holds_numbers
from hedgerow.data.table import Table, Text, Values, to_text
from hedgerow.data.values import dates
from hedgerow.data.values.cells import CellError, fold, match_column
from hedgerow.errors import InputError
from hedgerow_services.files.blocks import ROW, BadRows, Block, FileTable, data_columns
from hedgerow_services.files.formats.header import is_unnamed
from hedgerow_services.files.opening import OpenFile, opened
from hedgerow_services.files.options import Reading
from hedgerow_services.files.skipping import rows_note, without_remarks
from hedgerow_services.files.sources.content import size_of
from hedgerow_services.files.sources.locations import Location, locate
from hedgerow_services.files.sources.names import Paths, source_name
from hedgerow_services.files.totals import find_totals, is_grand_total
from hedgerow_services.files.typing.collecting import WholeFile, as_type, common_type, is_single_values, to_values
from hedgerow_services.files.typing.column_types import ColumnTypes, MarksAcrossFiles
from hedgerow_services.files.typing.timestamps import as_timestamps
from hedgerow_services.wire import SparseRows


def read_table(
    path: Paths, reading: Reading | None = None, text: Collection[str] = (), target: str | None = None
) -> FileTable:
    """Read files, or the result of a query, as one table.

    Parameters
    ----------
    path : path, address or list of them
        Files, folders, globs, s3:// or https:// addresses, or a database.
    reading : Reading, optional
        How to read a file that does not speak for itself, and the query for a database.
    text : list of str, optional
        Columns to leave as they are written.
    target : str, optional
        The column to predict, which tells a remark from an example.

    Returns
    -------
    FileTable
        The `rows`, and `notes` on what was skipped or assumed.
    """
    with ExitStack() as stack:
        return _TableReader(locate(path, stack), reading or Reading(), text, target).read(source_name(path))


@dataclass
class _FilePart:
    """One file's share of the table."""

    location: Location
    start: int = 0
    n_rows: int = 0
    is_grid: bool = False
    totals: list[int] = field(default_factory=list)  # by the file's own numbers
    notes: list[str] = field(default_factory=list)


class _TableReader:
    """Most files are read once. They are read again where a late row changes a column's type, or totals must go."""

    def __init__(self, locations: list[Location], reading: Reading, text: Collection[str], target: str | None) -> None:
        self._parts = list(map(_FilePart, locations))
        self._reading, self._text, self._target = reading, set(map(fold, text)), target
        partitions = [location.partition for location in locations]
        keys = dict.fromkeys(key for each in partitions for key in each)
        self._partition_keys = [key for key in keys if len({each.get(key) for each in partitions}) > 1]
        self._sparse: list[SparseRows] = []
        self._stored_as_text: set[str] = set()
        self._notes: list[str] = []

    def read(self, name: str) -> FileTable:
        self._read_all(name)
        if self._sparse:
            from hedgerow_services.files.formats.libsvm import joined

            if len(self._sparse) < len(self._parts):
                raise InputError(f"{name}: LIBSVM files cannot be joined with files of another format")
            return FileTable(joined(self._sparse), self._all_notes())
        if not len(self._row_numbers):
            raise InputError(f"{name}: the {'query gave' if self._reading.query else 'file has'} no rows of data")
        grids = [part for part in self._parts if part.is_grid]
        for part in grids:
            rows = slice(part.start, part.start + part.n_rows)
            positions = find_totals({name: values[rows] for name, values in self._columns.items()})
            part.totals = [self._row_numbers[part.start + position] for position in positions]
        if any(part.totals for part in grids):
            self._read_all(name)
        for part in grids:
            self._check_last_row(part)
        columns = {name: self._settled(name, values) for name, values in self._columns.items()}
        return FileTable(Table(columns), self._all_notes())

    def _all_notes(self) -> list[str]:
        several = len(self._parts) > 1
        own = (f"{part.location.name}: " * several + note for part in self._parts for note in part.notes)
        return list(dict.fromkeys([*own, *self._notes]))

    def _read_all(self, name: str) -> None:
        self._columns: dict[str, Values] = {}
        casts: dict[str, pl.DataType] = {}
        while (whole := self._read_once(casts)).mixed:
            if whole.mixed.keys() <= casts.keys() and all(casts[each] == pl.String for each in whole.mixed):
                raise InputError(f"{name}: column {next(iter(whole.mixed))!r} has types that cannot be joined")
            casts |= {column: common_type(types) for column, types in whole.mixed.items()}
        kept = [column for column, dtype in whole.dtypes.items() if is_single_values(dtype) and column != ROW]
        self._notes = [
            f"left out column {column!r}: it holds {dtype}, not single values"
            for column, dtype in whole.dtypes.items()
            if not is_single_values(dtype)
        ]
        self._row_numbers = whole.row_numbers
        self._columns = {name: each for name, each in whole.columns(kept) if not (is_unnamed(name) and _is_empty(each))}

    def _read_once(self, casts: dict[str, pl.DataType]) -> WholeFile:
        self._sparse = []
        self._marks = MarksAcrossFiles()
        spellings: dict[str, str] = {}  # by their folded names, the columns of the first file that has rows
        with WholeFile() as whole:
            for part in self._parts:
                with opened(part.location, self._reading) as file:
                    part.start, part.n_rows, part.is_grid, part.notes = whole.n_rows, 0, file.is_grid, file.notes
                    whole.expected_bytes += size_of(file.content) if file.content else 0
                    names: list[str] = []
                    for block in self._blocks(file, part, casts, spellings):
                        whole.add(block)
                        part.n_rows, names = part.n_rows + block.height, data_columns(block)
                    if part.n_rows and len(self._parts) > 1 and file.format != "jsonl":
                        _require_same_columns(names, spellings)
        return whole

    def _blocks(
        self, file: OpenFile, part: _FilePart, casts: dict[str, pl.DataType], spellings: dict[str, str]
    ) -> Iterator[Block]:
        if file.content and file.format == "libsvm":
            from hedgerow_services.files.formats.libsvm import read_sparse

            self._sparse.append(read_sparse(file.content, self._reading.first_index))
            return
        as_text = [name for name, dtype in casts.items() if dtype == pl.String]
        types = ColumnTypes(self._reading, None, [*self._text, *as_text], BadRows())
        partition = part.location.partition
        for block in file.blocks(types, {key: partition.get(key) for key in self._partition_keys}):
            if part.totals:
                block = block.filter(~block[ROW].is_in(part.totals))
            if self._target and file.is_grid:
                block = without_remarks(block, self._target, file.notes)
            if not block.height:
                continue
            block = types.apply(block)
            if spellings:
                known = set(spellings.values())
                block = block.rename({name: spellings.get(fold(name), name) for name in set(block.columns) - known})
            yield block.with_columns(as_type(block[name], dtype) for name, dtype in casts.items() if name in block)
        if file.format == "csv":
            self._marks.check(part.location.name, types)
        self._stored_as_text |= types.stored_as_text
        if part.totals:
            file.notes.append(rows_note(part.totals, "its numbers sum up other rows"))

    def _check_last_row(self, part: _FilePart) -> None:
        """Refuse what is not proved to be a total, but would do harm as an example."""
        last = part.start + part.n_rows - 1
        row = {name: values[last : last + 1] for name, values in self._columns.items()} if part.n_rows else {}
        filled = {name: cell for name, cell in row.items() if not _is_empty(cell)}
        target = match_column(self._target, row) if self._target else None
        if target and target not in filled:
            return
        for name, cell in filled.items():
            if isinstance(cell, Text):
                word = cell.values[cell.codes[0]]
                if is_grand_total(word):
                    raise self._error(last, name, word, "its numbers are not the sums of the rows above: remove it")
                is_alone = name == target and len(filled) == 1 and len(row) > 2
                if is_alone and to_text(self._columns[name]).counts()[cell.codes[0]] == 1:
                    raise self._error(last, name, word, "it would be a class of one empty row: remove it")

    def _settled(self, name: str, text: Values) -> Values:
        """Refuse now, by the file's own row numbers, the text that the schema would refuse once it is uploaded.

        A given order of day and month is not uploaded, so it is applied here to dates that are still text.
        """
        if not isinstance(text, Text) or text.declared or fold(name) in self._text:
            return text
        if name in self._stored_as_text and _looks_like_numbers(name, text):
            self._notes.append(f"column {name!r} is stored as text, so its numbers are categories")
            return replace(text, declared=True)
        try:
            if self._reading.date_order and not holds_numbers(name, text) and holds_dates(name, text):
                day_first = self._reading.date_order == "dmy"
                DateColumn(name, day_first).read(text)
                cells = pl.Series(name, [*text.values, None], pl.String).gather(text.codes)
                used = cells.drop_nulls().unique()
                return to_values(as_timestamps(cells, {cell: dates.read_date(cell, day_first) for cell in used}))
            spelled_column(name, text)
        except CellError as error:
            value = text.values[text.codes[error.row]]
            advice = f": correct it, or pass --missing {value!r:.60} or --categorical {name!r}"
            problem = error.problem + advice if isinstance(error, StrayValueError) else error.problem
            raise self._error(error.row, name, value, problem) from None
        return text

    def _error(self, position: int, column: str, value: str, problem: str) -> InputError:
        file = self._parts[bisect_right([part.start for part in self._parts], position) - 1].location.name
        return InputError(f"{file}: row {self._row_numbers[position]}, column {column!r}, {value!r:.60}: {problem}")


def _require_same_columns(names: list[str], first: dict[str, str]) -> None:
    own = {fold(name): name for name in names if not is_unnamed(name)}
    if not first:
        first |= own
    for key in first.keys() ^ own.keys():
        has, name = ("has", own[key]) if key in own else ("lacks", first[key])
        raise InputError(f"it {has} the column {name!r}, unlike the first file: all must have the same columns")


def _is_empty(values: Values) -> bool:
    if not isinstance(values, Text) and values.dtype == np.float64:
        return bool(np.isnan(values).all())
    text = to_text(values)
    return not any(text.values[code].strip() for code in np.unique(text.codes) if code >= 0)


def _looks_like_numbers(name: str, text: Text) -> bool:
    try:
        return holds_numbers(name, text)
    except StrayValueError:
        return True
