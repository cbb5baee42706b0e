"""`hedgerow.v1.Prediction`: messages to rows, and answers to messages."""

from contextlib import suppress
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from google.protobuf.struct_pb2 import Struct, Value

from hedgerow.data.cells import CellError
from hedgerow.data.table import Table
from hedgerow.errors import InputError
from hedgerow_services.messages import LABEL_FIELDS, Signature, labels_message, to_message
from hedgerow_services.serving.calls import Calls, Role
from hedgerow_services.serving.loaded_models import LoadedModels
from hedgerow_services.serving.predictor import Predictor
from hedgerow_services.serving.served_model import Answers, Extras, RawRows, ServedModel
from hedgerow_services.serving.statuses import Failure
from hedgerow_services.v1 import prediction_pb2
from hedgerow_services.v1.prediction_pb2 import Error, PredictRequest, PredictResponse
from hedgerow_services.wire import SparseRows, fill_array, read_array, read_rows

SERVICE = prediction_pb2.DESCRIPTOR.services_by_name["Prediction"]

_MOST_NAMED_CELLS = 10**7  # rows times names: rows that each bring new names make a table far larger than their message


class PredictionService:
    def __init__(self, models: LoadedModels, predictor: Predictor) -> None:
        self._models, self._predictor = models, predictor

    def add_to(self, calls: Calls) -> None:
        methods = SERVICE.methods_by_name
        calls.add_raw(methods["Predict"], Role.PREDICT, self.predict)
        calls.add_conversation(methods["PredictStream"], Role.PREDICT, self.predict, _failure_reply)
        calls.add(methods["GetSignature"], Role.PREDICT, self.signature)

    async def predict(self, payload: bytes) -> bytes:
        request = PredictRequest.FromString(payload)
        model = self._models.ready(request.model) or await self._models.get(request.model)
        extras = _read_extras(request.extras) if request.HasField("extras") else None
        if (n_named := len(request.rows)) > 1:
            self._predictor.check_size(model, n_named, extras)  # before the work of reading them
        read = _read_named if n_named else _read_packed
        write = _write_named if n_named and not request.packed else _write_packed
        try:
            return await self._predictor.reply(model, request, len(payload), read, write, extras)
        except CellError as error:
            raise CellError(error.column, request.first_row + error.row, error.problem) from None

    async def signature(self, request: prediction_pb2.ModelRequest) -> prediction_pb2.Signature:
        model = await self._models.get(request.model)
        stored = dict(model.record) | {"classes": model.classes or []}
        signature = Signature.model_validate(
            stored | {"has_probabilities": model.has_probabilities, "extras": model.abilities}
        )
        return to_message(signature, prediction_pb2.Signature)


def _failure_reply(payload: bytes, failure: Failure) -> bytes:
    response = PredictResponse(error=Error(code=failure.code.name, message=failure.message))
    with suppress(DecodeError):
        response.id = PredictRequest.FromString(payload).id
    return response.SerializeToString()


def _read_extras(message: prediction_pb2.Extras) -> Extras | None:
    interval = message.interval if message.HasField("interval") else None
    if not (message.decision_function or message.paths or message.contributions or interval is not None):
        return None
    return Extras(message.decision_function, interval, message.paths, message.contributions)


def _read_named(request: PredictRequest, model: ServedModel) -> RawRows:
    if request.HasField("matrix") or request.HasField("table"):
        raise InputError("give exactly one of rows, matrix and table")
    if len(given := request.rows) == 1:
        return _cells(given[0])
    rows = [_cells(row) for row in given]
    if len(rows) * (n_names := len(set().union(*rows))) > _MOST_NAMED_CELLS:
        raise InputError(f"the rows have {n_names:,} different column names among them: send only the model's columns")
    return rows


def _cells(row: Struct) -> dict[str, Any]:
    fields = row.fields
    # Most cells are numbers other than zero, or text, and need no question about their kind.
    return {name: (cell := fields[name]).number_value or cell.string_value or _other_cell(cell) for name in fields}


def _other_cell(cell: Value) -> Any:
    kind = cell.WhichOneof("kind")
    if kind in ("struct_value", "list_value"):
        return []  # which the schema refuses, unless it has no use for the column
    return None if kind in (None, "null_value") else getattr(cell, kind)


def _read_packed(request: PredictRequest, model: ServedModel) -> RawRows:
    has_matrix = request.HasField("matrix")
    if has_matrix == request.HasField("table"):
        raise InputError("give exactly one of rows, matrix and table")
    if has_matrix:
        return read_array(request.matrix, "the matrix", 2, "biuf")
    rows = read_rows(request.table)
    if isinstance(rows, SparseRows):
        return rows.to_csr()
    if not request.by_position:
        return rows
    if len(rows.columns) != model.schema.width:
        raise InputError(f"there are {len(rows.columns)} columns, but the model needs {model.schema.width}")
    return Table(
        {column.name: values for column, values in zip(model.schema.columns, rows.columns.values(), strict=True)}
    )


def _heading(model: ServedModel) -> bytes:
    """The fields that all of a version's responses share. Serialised messages, joined, are one merged message."""
    classes = None if model.classes is None else labels_message(model.classes)
    return PredictResponse(model=model.name, version=model.version, classes=classes).SerializeToString()


def _finish(response: PredictResponse, model: ServedModel, answers: Answers) -> bytes:
    for column, rows in answers.unseen.items():
        response.unseen.add(column=column, rows=rows.tolist())
    if answers.contributions is not None:
        response.columns.extend(column.name for column in model.schema.columns)
    return model.derived(_heading) + response.SerializeToString()


def _write_packed(request: PredictRequest, model: ServedModel, answers: Answers) -> bytes:
    response = PredictResponse(id=request.id)
    packed = response.packed
    fill_array(packed.predictions, answers.predictions)
    if answers.probabilities is not None:
        fill_array(packed.probabilities, answers.probabilities)
    if answers.has_extras:
        for name in ("decision_function", "intervals", "contribution_base", "contributions"):
            if (array := getattr(answers, name)) is not None:
                fill_array(getattr(packed, name), array)
        for tests in answers.paths or ():
            packed.paths.add(tests=tests)
    return _finish(response, model, answers)


def _write_named(request: PredictRequest, model: ServedModel, answers: Answers) -> bytes:
    response = PredictResponse(id=request.id)
    labels = model.classes
    field = "number" if labels is None else LABEL_FIELDS[type(labels[0])]
    probabilities = None if answers.probabilities is None else answers.probabilities.tolist()
    for row, prediction in enumerate(answers.predictions.tolist()):
        answer = response.answers.add(probabilities=probabilities and probabilities[row])
        setattr(answer, field, prediction if labels is None else labels[prediction])
        if answers.has_extras:
            _write_extras(answer, answers, row)
    return _finish(response, model, answers)


def _write_extras(answer: prediction_pb2.Answer, answers: Answers, row: int) -> None:
    if answers.decision_function is not None:
        answer.decision_function.extend(np.ravel(answers.decision_function[row]).tolist())
    if answers.intervals is not None:
        answer.interval.extend(answers.intervals[row].tolist())
    if answers.paths is not None:
        answer.path.extend(answers.paths[row])
    if answers.contributions is not None and answers.contribution_base is not None:
        for base, values in zip(answers.contribution_base.tolist(), answers.contributions[row].T, strict=True):
            answer.contributions.add(base=base, values=values.tolist())
