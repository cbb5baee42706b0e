"""Files in batches of bounded size for a model to answer: every row that is not blank, in order."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack

import polars as pl

from hedgerow.data.table import Table
from hedgerow.data.values.cells import find_column, fold
from hedgerow.errors import InputError
from hedgerow_services.files.blocks import REASON, ROW, BadRows, FileTable, data_columns
from hedgerow_services.files.opening import OpenFile, opened
from hedgerow_services.files.options import Reading
from hedgerow_services.files.sources.locations import locate
from hedgerow_services.files.sources.names import Paths
from hedgerow_services.files.typing.collecting import to_values
from hedgerow_services.files.typing.column_types import ColumnTypes, MarksAcrossFiles
from hedgerow_services.files.typing.timestamps import as_written
from hedgerow_services.wire import Rows


def read_batches(
    path: Paths,
    kinds: Mapping[str, str],
    width: int | None = None,
    reading: Reading | None = None,
    carry: Collection[str] = (),
    keep_bad_rows: bool = False,
) -> Iterator[FileTable]:
    """The rows, typed by a model's `kinds` of column and holding only those.

    `width` is the model's number of columns, for sparse files. Each batch brings the notes that are new. With
    `keep_bad_rows`, a row that cannot be read is no error, and `REASON` is carried too, with each row's place in
    words as `ROW`.
    """
    with ExitStack() as stack:
        locations = locate(path, stack)
        spellings: dict[str, str] = {}  # of the carried columns, in the first file
        marks = MarksAcrossFiles()
        for location in locations:
            prefix, n_noted = f"{location.name}: " * (len(locations) > 1), 0
            bad_rows = BadRows(keep_bad_rows)
            with opened(location, reading or Reading()) as file:
                for rows, raw in _batches(file, kinds, width or len(kinds), carry, bad_rows, marks):
                    names = dict.fromkeys(find_column(name, data_columns(raw)) for name in carry)
                    carried = [as_written(raw[name]).alias(spellings.setdefault(fold(name), name)) for name in names]
                    if keep_bad_rows:
                        carried += [
                            (f"{prefix}row " + raw[ROW].cast(pl.String)).alias(ROW),
                            (prefix + bad_rows.take(raw[ROW])).alias(REASON),
                        ]
                    yield FileTable(rows, [prefix + note for note in file.notes[n_noted:]], pl.DataFrame(carried))
                    n_noted = len(file.notes)


def _batches(
    file: OpenFile,
    kinds: Mapping[str, str],
    width: int,
    carry: Collection[str],
    bad_rows: BadRows,
    marks: MarksAcrossFiles,
) -> Iterator[tuple[Rows, pl.DataFrame]]:
    """Each batch, with its columns as they are written."""
    if file.content and file.format == "libsvm":
        from hedgerow_services.files.formats.libsvm import sparse_batches

        yield from sparse_batches(file.content, file.reading.first_index, width, bad_rows, file.notes)
        return
    wanted, types = set(map(fold, kinds)), ColumnTypes(file.reading, kinds, carry, bad_rows)
    for raw in file.blocks(types, file.location.partition):
        typed = types.apply(raw)
        columns = {name: to_values(typed[name]) for name in data_columns(typed) if fold(name) in wanted}
        if not columns:
            raise InputError(f"it has none of the model's columns, such as {next(iter(kinds), 'x0')!r}")
        yield Table(columns), raw
    if file.format == "csv":
        marks.check(file.location.name, types)
