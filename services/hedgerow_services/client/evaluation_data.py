"""What an evaluation uploads: only the version's columns, its target and the column to divide the scores by."""

import os
from collections.abc import Iterator
from typing import Any

from hedgerow.data.table import Table
from hedgerow.data.values.cells import find_column, fold
from hedgerow_services.client.row_source import VALUES_TARGET, RowSource, named_columns, with_target
from hedgerow_services.files.options import Reading
from hedgerow_services.files.sources.names import listed, names_files
from hedgerow_services.store.records import VersionRecord
from hedgerow_services.wire import Rows


def only_other_column(record: VersionRecord, rows: Any, reading: Reading | None) -> str:
    """The one column of the rows that is not an input, or "". A stream is not looked at, since that would use it up."""
    # `Path.is_file` would raise for a long address, and quote its signature or password.
    if names_files(rows) and not all(map(os.path.isfile, listed(rows))):
        return ""
    inputs = {fold(column.name) for column in record.columns}
    others = [name for name in RowSource(rows, reading, []).names if fold(name) not in inputs]
    return others[0] if len(others) == 1 else ""


def evaluation_rows(
    record: VersionRecord, rows: Any, target: Any, by: str | None, reading: Reading | None, notes: list[str]
) -> Iterator[Rows]:
    """The rows in batches. `target` is a column's name, or the values. The reader's notes are added to `notes`."""
    by_name = isinstance(target, str)
    has_names = any(column.name != f"x{position}" for position, column in enumerate(record.columns))
    options = record.options or {}
    roles = {options.get("weight"): "number", record.exposure: "number", options.get("group"): "category"}
    kinds = {by: "category"} | roles | {column.name: column.kind for column in record.columns}
    if by_name:
        kinds[target] = "category" if record.classes else "number"
    spellings = {fold(name): name for name in kinds if name}
    if names_files(rows) and has_names and by_name:  # typed as a prediction would type it
        from hedgerow_services.files import read_batches

        for batch, read_notes, _ in read_batches(
            rows, {name: kinds[name] for name in spellings.values()}, None, reading
        ):
            notes += read_notes
            yield batch
        return
    source = RowSource(rows, reading, [target] if by_name and record.classes else [], target if by_name else None)
    notes += source.notes
    if by_name:
        find_column(target, source.names)
    else:
        source.require_free_target_name()
    if has_names and source.is_array and len(source.names) == record.width:
        by_position = named_columns(source.take(source.names)).columns.values()  # as a prediction would match them
        taken: Rows = Table({column.name: each for column, each in zip(record.columns, by_position, strict=True)})
    else:
        taken = source.take([name for name in source.names if fold(name) in spellings or not has_names])
    yield taken if by_name else with_target(taken, VALUES_TARGET, target)
