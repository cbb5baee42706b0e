"""A prediction as an exchange of messages, apart from how they travel. Both clients run this one exchange."""

import math
import os
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow.arrays import Array
from hedgerow.data.table import Table
from hedgerow.errors import InputError, unknown_name
from hedgerow_services.client.base_connection import BaseConnection
from hedgerow_services.client.channel import LimitError
from hedgerow_services.client.inputs import part_bytes, prediction_rows
from hedgerow_services.client.prediction import Extras, Prediction, read_prediction
from hedgerow_services.client.timing import Deadline
from hedgerow_services.files.options import Reading
from hedgerow_services.files.sources.names import Paths, names_files
from hedgerow_services.v1.prediction_pb2 import ModelRequest, PredictRequest, PredictResponse
from hedgerow_services.wire import Rows, SparseRows, array_prefix, field_prefix, narrowed, row_groups, sendable

PART_ROWS = 2**14
"""The most rows that one request carries: see `PART_BYTES`."""

_EXPLAINED_PART_ROWS = 2**12  # contributions and paths take far more time and bytes for each row
_NO_ROWS = "there are no rows to predict"


async def exchange(
    connection: BaseConnection, request: PredictRequest, source: Any, timeout: float | None, reading: Reading | None
) -> Prediction:
    """Split the rows into parts, and join the answers. Every part is answered by the same version.

    `request` is an `empty_request`, which this changes.
    """
    deadline = Deadline(timeout, connection.timeout)
    if (whole := _plain_row_request(request, source)) is not None:
        return read_prediction(await connection.call_each("Predict", [whole], deadline))
    request.key = request.key or batch_key()
    sender = _PartSender(connection, deadline, request)
    if names_files(source):
        return await _predict_file(sender, source, reading)
    try:
        rows, named = prediction_rows(source)
    except InputError:  # perhaps in a column that the model has no use for
        rows, named = prediction_rows(source, await sender.signature(), request.first_row)
    return read_prediction(await sender.responses(rows, named))


class _PartSender:
    """Sends consecutive rows in parts, which become smaller if the server asks for that."""

    def __init__(self, connection: BaseConnection, deadline: Deadline, request: PredictRequest) -> None:
        self._connection, self._deadline, self._request = connection, deadline, request
        self._part_rows = _EXPLAINED_PART_ROWS if request.extras.contributions or request.extras.paths else PART_ROWS

    async def signature(self) -> Any:
        request = ModelRequest(model=self._request.model, key=self._request.key)
        [signature] = await self._connection.call_each("GetSignature", [request], self._deadline)
        return signature

    def pin(self, model: str, version: int) -> None:
        self._request.model = f"{model}@{version}"

    async def responses(self, rows: Rows | Array, named: bool) -> list[PredictResponse]:
        """All from one version."""
        while True:
            parts = _parts(copy(self._request), rows, named, self._part_rows)
            try:
                responses = await self._connection.call_each("Predict", parts, self._deadline)
            except LimitError as error:
                if error.max_rows is None or error.max_rows >= self._part_rows:
                    raise
                self._part_rows = error.max_rows
                continue
            if len({response.version for response in responses}) == 1:
                self._request.first_row += len(rows)
                return responses
            self.pin(responses[-1].model, responses[-1].version)  # an alias moved meanwhile


async def _predict_file(sender: _PartSender, file: Paths, reading: Reading | None) -> Prediction:
    """The file is read once, since a pipe cannot be read again."""
    from hedgerow_services.files import read_batches

    signature = await sender.signature()
    sender.pin(signature.model, signature.version)
    kinds = {column.name: column.kind for column in signature.columns}
    responses, notes = [], []
    for rows, new_notes, _ in read_batches(file, kinds, signature.width, reading):
        notes += new_notes
        if len(rows):
            responses += await sender.responses(rows, True)
    if not responses:
        raise InputError(_NO_ROWS)
    return replace(read_prediction(responses), file_notes=notes)


def batch_key() -> str:
    """A key for a batch that has none, so that a canary takes all its parts or none."""
    return os.urandom(8).hex()


def single_request(model: str, source: Any, extras: Extras, signature: Any = None, key: str = "") -> bytes:
    """All the rows in one request, as a stream sends them."""
    request = empty_request(model, extras, 0, key)
    if (whole := _plain_row_request(request, source)) is None:
        [whole] = _parts(request, *prediction_rows(source, signature), 2**31, 2**40)
    return whole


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
                raise TypeError
    except (TypeError, UnicodeEncodeError):  # also for a name that is not text, or text that is not Unicode
        request.ClearField("rows")
        return None
    request.packed = True
    return request.SerializeToString()


def _parts(
    request: PredictRequest, rows: Rows | Array, named: bool, max_rows: int, max_bytes: int | None = None
) -> Iterator[bytes]:
    """`request` with each part of the rows in turn."""
    if not len(rows):
        raise InputError(_NO_ROWS)
    request.compact, request.by_position = True, isinstance(rows, Table) and not named
    for n_rows, *pieces in _row_fields(rows, max_rows, max_bytes or part_bytes(rows)):
        yield b"".join([request.SerializeToString(), *pieces])
        request.first_row += n_rows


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
