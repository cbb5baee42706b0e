"""An uploaded table: what a job would make of it, and storing it for one."""

import json
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from hedgerow.data.columns.inference import infer_input
from hedgerow.data.leakage.leaks import leaking_columns
from hedgerow.data.preparation import Prepared, Roles, prepare
from hedgerow.data.table import Table, Text, Values, to_text
from hedgerow.data.values.cells import fold, match_column
from hedgerow.errors import InputError
from hedgerow_services.client.evaluation_data import evaluation_rows
from hedgerow_services.client.inputs import part_bytes
from hedgerow_services.client.row_source import named_columns
from hedgerow_services.client.training_data import columns_read_as_written, read_training_data, weight_column
from hedgerow_services.console_tasks.stores import shared_store
from hedgerow_services.files import FileTable, Reading, read_table
from hedgerow_services.store.records import JobSpec
from hedgerow_services.training.recipes import roles_of
from hedgerow_services.wire import Rows, SparseRows, row_groups

_FIRST_ROWS = 5
_MOST_COLUMNS = 200  # that are described, besides those that are left out or leak
_MOST_CLASSES = 6
_LONGEST_CELL = 60
_ROWS_FOR_KINDS = 50_000  # of a column that the job would not read
_TARGET_NAMES = ("target", "label", "class", "y")


def store_table(file: dict[str, str], reading: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """Store the rows as `Client.train` would. Returns the job's options that then change."""
    _read.cache_clear()
    spec = JobSpec(**options)
    data = read_training_data(spec, file["path"], spec.target, None, Reading(**reading), None)
    return {"dataset": _stored([data.rows]), **data.column_options}


def store_labelled(
    file: dict[str, str], reading: dict[str, Any], name: str, version: int, target: str, by: str | None
) -> str:
    """Store the rows as `Client.evaluate` would, and return their data set."""
    record = shared_store().models.version(name, version)
    return _stored(evaluation_rows(record, file["path"], target, by, Reading(**reading), []))


def _stored(batches: Iterable[Rows]) -> str:
    upload = shared_store().datasets.upload()
    try:
        for rows in filter(len, batches):
            for _, group in row_groups(rows, part_bytes(rows)):
                upload.add(group)
        return upload.finish().dataset
    finally:
        upload.discard()


def preview(
    file: dict[str, str], reading: dict[str, Any], options: dict[str, Any], target: str | None
) -> dict[str, Any]:
    """The first rows, and what becomes of each column. Given no target, one with a usual name for it is taken.

    A file that cannot be read raises its error. What a job would refuse of one that can is its `problem`.
    """
    spec = JobSpec.checked(model="", dataset="", target=target or "", **options)
    rows, notes, *_ = _read(file["path"], json.dumps(reading), tuple(columns_read_as_written(spec)), target)
    table = named_columns(rows)
    names = list(table.columns)
    usual = (name for name in names if fold(name) in _TARGET_NAMES)
    target = next(usual, None) if target is None else match_column(target, names)
    prepared, problem = None, ""
    if target is not None:
        try:
            roles = roles_of(spec := spec.model_copy(update={"weight": weight_column(spec, names)}))
            if isinstance(rows, SparseRows):
                prepared = prepare(rows.to_csr(), table.columns[target], Roles(roles.task))
            else:
                prepared = prepare(table, target, roles)
        except InputError as error:
            problem = str(error)
    columns = _columns(table, target, spec, prepared)
    shown = [table.columns[column["name"]][:_FIRST_ROWS] for column in columns]
    return {
        "rows": len(rows),
        "names": names,
        "sparse_width": rows.width if isinstance(rows, SparseRows) else None,
        "columns": columns,
        "first_rows": list(zip(*map(_cells, shown), strict=True)),
        "target": target,
        "outcome": prepared and _outcome(prepared),
        "notes": notes + (prepared.notes if prepared else []),
        "problem": problem,
    }


@lru_cache(1)
def _read(path: str, reading: str, as_written: tuple[str, ...], target: str | None) -> FileTable:
    """Kept, since each change of the form asks again."""
    return read_table(path, Reading(**json.loads(reading)), as_written, target)


def _columns(table: Table, target: str | None, spec: JobSpec, prepared: Prepared | None) -> list[dict[str, Any]]:
    """`role` is "target", "input", "leak", "left out" or another role, and is empty before there is a target."""
    roles: dict[str | None, str] = {getattr(spec, role): role for role in ("weight", "group", "exposure")}
    inputs = prepared.data.schema.described if prepared else ()
    kinds = {column.name: column.kind for column in inputs}
    roles |= dict.fromkeys(kinds, "input") | {target: "target"}
    if prepared and inputs:
        roles |= {inputs[position].name: "leak" for position in leaking_columns(prepared.data)}
    described: list[dict[str, Any]] = []
    for position, (name, values) in enumerate(table.columns.items()):
        role = roles.get(name, "left out" if prepared else "")
        if position < _MOST_COLUMNS or (role not in ("input", "") and len(described) < 2 * _MOST_COLUMNS):
            kind = kinds.get(name) or _kind(name, values, name in spec.categorical)
            described.append({"name": name, "kind": kind, "role": role, "missing": _missing_share(values)})
    return described


def _kind(name: str, values: Values, categorical: bool) -> str:
    try:
        return infer_input(name, values[:_ROWS_FOR_KINDS], merge=True, categorical=categorical)[0].kind
    except InputError:
        return "mixed"


def _missing_share(values: Values) -> float:
    return float(np.mean(values.codes < 0 if isinstance(values, Text) else values != values))


def _cells(values: Values) -> list[str | None]:
    text = to_text(values)
    return [None if code < 0 else text.values[code][:_LONGEST_CELL] for code in text.codes.tolist()]


def _outcome(prepared: Prepared) -> dict[str, Any]:
    data = prepared.data
    if data.classes is None:
        return {"task": prepared.task, "range": np.quantile(data.y, [0, 0.5, 1]).tolist()}
    shares, labels = np.bincount(data.y) / len(data), data.classes.tolist()
    commonest = np.argsort(-shares, kind="stable")[:_MOST_CLASSES].tolist()
    return {"task": prepared.task, "n_classes": len(labels), "classes": [(labels[at], shares[at]) for at in commonest]}
