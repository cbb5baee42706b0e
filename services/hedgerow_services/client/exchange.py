"""A prediction as an exchange of messages, apart from how they travel. Both clients drive this one exchange."""

import math
import os
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from hedgerow.arrays import Array
from hedgerow.data.table import Table
from hedgerow.errors import InputError, unknown_name
from hedgerow_services.client.channel import LimitError
from hedgerow_services.client.inputs import part_bytes, prediction_rows
from hedgerow_services.client.prediction import Extras, Prediction, read_prediction
from hedgerow_services.files.options import Reading
from hedgerow_services.files.sources.names import names_files
from hedgerow_services.v1.prediction_pb2 import ModelRequest, PredictRequest, Signature
from hedgerow_services.wire import Rows, SparseRows, array_prefix, field_prefix, narrowed, row_groups, sendable

PART_ROWS = 2**14
"""The most rows that one request carries: see `PART_BYTES`."""

_EXPLAINED_PART_ROWS = 2**12  # contributions and paths take far more time and bytes for each row

Calls: TypeAlias = tuple[str, Iterable[Any]]
Exchange: TypeAlias = Generator[Calls, list[Any], Prediction]
"""Yields a method's name with requests to it, and is sent their responses in order, or thrown the first error."""


def exchange(
    model: str, source: Any, extras: Extras, first_row: int, reading: Reading | None, key: str = ""
) -> Exchange:
    """Split the rows into parts, and join the answers. Every part is answered by the same version."""
    if (request := _plain_row_request(empty_request(model, extras, first_row, key), source)) is not None:
        return read_prediction((yield "Predict", [request]))
    key = key or batch_key()
    if names_files(source):
        [signature] = yield "GetSignature", [ModelRequest(model=model, key=key)]
        model, source = f"{signature.model}@{signature.version}", _FileRows(source, signature, reading)
    else:
        try:
            source = [prediction_rows(source)]
        except InputError:  # perhaps in a column that the model has no use for
            [signature] = yield "GetSignature", [ModelRequest(model=model, key=key)]
            source = [prediction_rows(source, signature, first_row)]
    part_rows = _EXPLAINED_PART_ROWS if extras.get("contributions") or extras.get("paths") else PART_ROWS
    while True:
        try:
            responses = yield "Predict", _parts(source, empty_request(model, extras, first_row, key), part_rows)
        except LimitError as error:
            if error.max_rows is None or error.max_rows >= part_rows:
                raise
            part_rows = error.max_rows
            continue
        if len({response.version for response in responses}) == 1:
            prediction = read_prediction(responses)
            return replace(prediction, file_notes=source.notes) if isinstance(source, _FileRows) else prediction
        model = f"{responses[-1].model}@{responses[-1].version}"  # an alias moved meanwhile


def batch_key() -> str:
    """A key for a batch that has none, so that a canary takes all its parts or none."""
    return os.urandom(8).hex()


def single_request(model: str, source: Any, extras: Extras, signature: Any = None, key: str = "") -> bytes:
    """All the rows in one request, as a stream sends them."""
    if (request := _plain_row_request(empty_request(model, extras, 0, key), source)) is not None:
        return request
    [request] = _parts([prediction_rows(source, signature)], empty_request(model, extras, 0, key), 2**31, 2**40)
    return request


def empty_request(model: str, extras: Extras, first_row: int, key: str = "") -> PredictRequest:
    for name in extras:
        if name not in Extras.__optional_keys__:
            raise InputError(unknown_name("option", name, Extras.__optional_keys__))
    if type(key) is not str:
        raise InputError("the key must be text")
    return PredictRequest(model=model, extras=dict(extras) if extras else None, first_row=first_row, key=key)


def _plain_row_request(request: PredictRequest, row: Any) -> bytes | None:
    """The request for a dictionary of cells that JSON holds exactly, which needs no columns made; else None."""
    if type(row) is not dict or not row:
        return None
    request.packed = True
    fields = request.rows.add().fields
    try:
        for name, cell in row.items():
            if isinstance(cell, float) or (type(cell) is int and abs(cell) <= 2**53):
                fields[name].number_value = cell
            elif type(cell) is str:
                fields[name].string_value = cell
            elif type(cell) is bool:
                fields[name].bool_value = cell
            elif cell is None:
                fields[name].SetInParent()
            else:
                return None
    except (TypeError, UnicodeEncodeError):  # a name that is not text, or text that is not Unicode
        return None
    return request.SerializeToString()


class _FileRows:
    """A file's rows in batches, with the types that the model expects. Each iteration reads the file anew."""

    def __init__(self, path: Any, signature: Signature, reading: Reading | None) -> None:
        self._path, self._signature, self._reading = path, signature, reading
        self.notes: list[str] = []

    def __iter__(self) -> Iterator[tuple[Rows, bool]]:
        from hedgerow_services.files import read_batches

        kinds: Any = {column.name: column.kind for column in self._signature.columns}
        self.notes = []
        for rows, notes, _ in read_batches(self._path, kinds, self._signature.width, self._reading):
            self.notes += notes
            yield rows, True


def _parts(
    batches: Iterable[tuple[Rows | Array, bool]], request: PredictRequest, max_rows: int, max_bytes: int | None = None
) -> Iterator[bytes]:
    """`request` with each part of the rows in turn."""
    first_row, request.compact = request.first_row, True
    for rows, named in batches:
        request.by_position = isinstance(rows, Table) and not named
        for n_rows, *pieces in _row_fields(rows, max_rows, max_bytes or part_bytes(rows)):
            yield b"".join([request.SerializeToString(), *pieces])
            request.first_row += n_rows
    if request.first_row == first_row:
        raise InputError("there are no rows to predict")


def _row_fields(rows: Rows | Array, max_rows: int, max_bytes: int) -> Iterator[tuple[int, bytes, Any]]:
    """For each part: its number of rows, and the prefix and the content of the field that holds it."""
    if isinstance(rows, np.ndarray):
        n_parts = math.ceil(len(rows) / max(1, min(max_rows, max_bytes // max(rows[:1].nbytes, 1))))
        for index in range(n_parts):
            part = rows[index * len(rows) // n_parts : (index + 1) * len(rows) // n_parts]
            part = np.ascontiguousarray(sendable(narrowed(part)))
            yield len(part), array_prefix(PredictRequest.MATRIX_FIELD_NUMBER, part.dtype, part.shape), part
        return
    if isinstance(rows, SparseRows):
        rows = SparseRows(rows.arrays, rows.width)
    for n_rows, group in row_groups(rows, max_bytes, max_rows, narrow=True):
        yield n_rows, field_prefix(PredictRequest.TABLE_FIELD_NUMBER, len(group)), group
