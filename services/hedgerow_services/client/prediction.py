"""A prediction as an exchange of messages, apart from how they travel. Both clients drive this one exchange."""

import math
import os
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any, TypeAlias, TypedDict

import numpy as np

from hedgerow.arrays import Array, Floats, Integers
from hedgerow.data.table import Table
from hedgerow.errors import InputError, unknown_name
from hedgerow_services.client.channel import PART_BYTES, LimitError
from hedgerow_services.client.inputs import prediction_rows
from hedgerow_services.client.notes import row_notes
from hedgerow_services.files.options import Reading
from hedgerow_services.files.sources.names import names_files
from hedgerow_services.labels import read_labels
from hedgerow_services.v1.prediction_pb2 import ModelRequest, PackedAnswers, PredictRequest, PredictResponse, Signature
from hedgerow_services.v1.rows_pb2 import Array as ArrayMessage
from hedgerow_services.wire import (
    Rows,
    SparseRows,
    array_prefix,
    field_prefix,
    narrowed,
    read_array,
    row_groups,
    sendable,
)

PART_ROWS = 2**14
"""The most rows that one request carries: see `PART_BYTES`."""

_EXPLAINED_PART_ROWS = 2**12  # contributions and paths take far more time and bytes for each row
_DECODED_CELLS = 2**14
_BYTES_PER_COLUMN = 2**13
_LARGEST_PART = 7 * 2**20  # within the least limit that a server can have

Calls: TypeAlias = tuple[str, Iterable[Any]]
Exchange: TypeAlias = Generator[Calls, list[Any], "Prediction"]
"""Yields a method's name with requests to it, and is sent their responses in order, or thrown the first error."""


class Extras(TypedDict, total=False):
    """What to return besides predictions and probabilities."""

    decision_function: bool
    interval: float | None  # the coverage, such as 0.9
    paths: bool
    contributions: bool
    quantiles: bool


@dataclass(frozen=True)
class Prediction:
    """One version's answers, in the order of the rows. What was not asked for, or does not apply, is None."""

    model: str
    version: int
    predictions: Array  # labels in the type that they had in training, or values
    classes: Array | None = None
    probabilities: Floats | None = None  # (rows, classes)
    unseen: dict[str, Integers] = field(default_factory=dict)  # by column, the rows with a category new to the model
    decision_function: Floats | None = None
    intervals: Floats | None = None  # (rows, 2)
    paths: list[list[str]] | None = None
    contribution_base: Floats | None = None  # (outputs,)
    contributions: Floats | None = None  # (rows, columns, outputs)
    columns: list[str] | None = None  # of the contributions
    positive_class: Any = None  # of two classes, the one toward which a single score and its contributions point
    # By column and problem, the rows of the parts in which it looked "empty", "too small" or "too large".
    suspect: Mapping[tuple[str, str], int] | None = None
    file_notes: Sequence[str] = ()  # what the reader skipped or assumed
    explained_score: str | None = None  # what the contributions add up to, such as "value" or "log_odds"
    contributions_sampled: bool | None = None  # whether their division among the columns is an estimate
    quantiles: Floats | None = None  # (rows, levels)
    quantile_levels: list[float] | None = None

    @property
    def notes(self) -> list[str]:
        """What the caller should know of these rows, in the words that `hedgerow predict` prints."""
        unseen = {column: len(rows) for column, rows in self.unseen.items()}
        found = row_notes(f"{self.model}@{self.version}", len(self.predictions), unseen, self.suspect or {})
        return [*self.file_notes, *found]


def part_bytes(rows: Rows | Array) -> int:
    """Each column of each part has a fixed cost, so a wide table goes in larger parts."""
    n_columns = len(rows.columns) if isinstance(rows, Table) else 0
    return min(max(PART_BYTES, n_columns * _BYTES_PER_COLUMN), _LARGEST_PART)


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


def read_prediction(responses: list[PredictResponse]) -> Prediction:
    first = responses[0]
    present = {field.name for field, _ in first.packed.ListFields()}

    def joined(name: str) -> Any:
        return _joined([response.packed for response in responses], name) if name in present else None

    classes = read_labels(first.classes) if first.HasField("classes") else None
    predictions, contributions = joined("predictions"), joined("contributions")
    explained = contributions is not None
    return Prediction(
        first.model,
        first.version,
        predictions if classes is None else classes[predictions],
        classes,
        joined("probabilities"),
        _unseen(responses) if any(response.unseen for response in responses) else {},
        joined("decision_function"),
        joined("intervals"),
        [path.tests[:] for part in responses for path in part.packed.paths] if "paths" in present else None,
        read_array(first.packed.contribution_base, "the base").copy() if explained else None,
        contributions,
        first.columns[:] if explained else None,
        first.positive_class.ListFields()[0][1] if first.HasField("positive_class") else None,
        suspect=_suspect(responses) if any(response.suspect for response in responses) else None,
        explained_score=first.explained_score if explained else None,
        contributions_sampled=first.contributions_sampled if explained else None,
        quantiles=joined("quantiles"),
        quantile_levels=first.quantile_levels[:] if "quantiles" in present else None,
    )


def _joined(parts: list[PackedAnswers], name: str) -> Array:
    """One field of every part. Reading it copies it, so each is read in turn, and reuses the memory of the last."""
    arrays: list[ArrayMessage] = [getattr(part, name) for part in parts]
    is_probabilities = name == "probabilities"
    if len(parts) == 1 and not (is_probabilities and parts[0].HasField("distinct_probabilities")):
        return read_array(arrays[0], "the reply").copy()
    ends = list(accumulate(array.shape[0] for array in arrays))
    whole = np.empty((ends[-1], *arrays[0].shape[1:]), np.float64 if is_probabilities else arrays[0].dtype)
    for part, array, end in zip(parts, arrays, ends, strict=True):
        cells, out = read_array(array, "the reply"), whole[end - array.shape[0] : end]
        if is_probabilities and part.HasField("distinct_probabilities"):
            _look_up(read_array(part.distinct_probabilities, "the reply"), cells.ravel(), out.ravel())
        else:
            out[:] = cells
    return whole


def _look_up(values: Array, positions: Array, out: Array) -> None:
    """`out[:] = values[positions]`, in blocks that stay in the cache: NumPy first widens positions to eight bytes."""
    for start in range(0, len(out), _DECODED_CELLS):
        block = slice(start, start + _DECODED_CELLS)
        values.take(positions[block], out=out[block], mode="wrap")  # unbuffered in this mode


def _unseen(responses: list[PredictResponse]) -> dict[str, Integers]:
    by_column: dict[str, list[Integers]] = {}
    start = 0
    for response in responses:
        for unseen in response.unseen:
            by_column.setdefault(unseen.column, []).append(np.array(unseen.rows[:], np.intp) + start)
        start += response.packed.predictions.shape[0]
    return {column: np.concatenate(parts) for column, parts in by_column.items()}


def _suspect(responses: list[PredictResponse]) -> dict[tuple[str, str], int]:
    n_rows: Counter[tuple[str, str]] = Counter()
    for response in responses:
        for each in response.suspect:
            n_rows[each.column, each.problem] += response.packed.predictions.shape[0]
    return dict(n_rows)
