"""Answers as the bytes of a `PredictResponse`. No message field is written twice, for some parsers do not merge."""

from functools import lru_cache
from typing import Any

import numpy as np

from hedgerow.arrays import Floats
from hedgerow_services.labels import labels_message
from hedgerow_services.messages import LABEL_FIELDS
from hedgerow_services.serving.runtime.outputs import ExtraAnswers, ModelOutputs
from hedgerow_services.serving.runtime.served_model import ServedModel
from hedgerow_services.v1.prediction_pb2 import Answer, PackedAnswers, PredictRequest, PredictResponse
from hedgerow_services.wire import array_prefix, field_prefix, fill_array

_ANSWERS, _PROBABILITIES = PredictResponse.ANSWERS_FIELD_NUMBER, Answer.PROBABILITIES_FIELD_NUMBER
_DISTINCT_PROBABILITIES = PackedAnswers.DISTINCT_PROBABILITIES_FIELD_NUMBER
_FLOAT64 = np.dtype("<f8")


def write_packed(request: PredictRequest, model: ServedModel, answers: ModelOutputs) -> bytes:
    predictions, probabilities = answers.predictions, answers.probabilities
    rest = b"" if answers.extras is None else _packed_extras(answers.extras)
    if request.compact and model.classes:
        predictions = predictions.astype(np.min_scalar_type(len(model.classes) - 1))
    if probabilities is None:
        first, _ = _packed_prefixes(predictions.dtype, None, predictions.shape, len(rest))
        pieces: tuple[Any, ...] = (first, predictions, rest)
    else:
        if request.compact and (palette := answers.palette()) is not None:
            distinct, probabilities = palette
            rest += array_prefix(_DISTINCT_PROBABILITIES, _FLOAT64, distinct.shape) + distinct.tobytes()
        first, second = _packed_prefixes(predictions.dtype, probabilities.dtype, probabilities.shape, len(rest))
        pieces = (first, predictions, second, probabilities, rest)
    return b"".join((_header(request, model, answers), *pieces))


def write_named(request: PredictRequest, model: ServedModel, answers: ModelOutputs) -> bytes:
    pieces, labels = [_header(request, model, answers)], model.derived(_label_prefixes)
    numbers = {} if answers.extras is None else _numbers_by_field(answers.extras)
    for row, prediction in enumerate(answers.predictions.tolist()):
        answer = labels[prediction] if labels else Answer(number=prediction).SerializeToString()
        if answers.probabilities is not None:
            answer += answers.probabilities[row].tobytes()
        if answers.extras is not None:
            answer += _row_extras(answers.extras, numbers, row)
        pieces += field_prefix(_ANSWERS, len(answer)), answer
    return b"".join(pieces)


def _header(request: PredictRequest, model: ServedModel, answers: ModelOutputs) -> bytes:
    """Every field but the answers."""
    shared = model.derived(_shared_fields)
    if not (request.id or answers.unseen or answers.extras or answers.suspect):
        return shared
    extras = answers.extras.given() if answers.extras else {}
    whole = {name: value for name, value in extras.items() if name in PredictResponse.DESCRIPTOR.fields_by_name}
    if (label := whole.get("positive_class")) is not None:
        whole["positive_class"] = {LABEL_FIELDS[type(label)]: label}
    response = PredictResponse(id=request.id, **whole)
    for column, rows in answers.unseen.items():
        response.unseen.add(column=column, rows=rows.tolist())
    for column, problem in (answers.suspect or {}).items():
        response.suspect.add(column=column, problem=problem)
    return shared + response.SerializeToString()


def _shared_fields(model: ServedModel) -> bytes:
    classes = None if model.classes is None else labels_message(model.classes)
    return PredictResponse(model=model.name, version=model.version, classes=classes).SerializeToString()


@lru_cache(1024)
def _packed_prefixes(
    prediction_type: np.dtype[Any], probability_type: np.dtype[Any] | None, shape: tuple[int, ...], other_bytes: int
) -> tuple[bytes, bytes]:
    """What precedes the predictions, and what precedes the probabilities if there are any."""
    first, second = array_prefix(PackedAnswers.PREDICTIONS_FIELD_NUMBER, prediction_type, shape[:1]), b""
    size = len(first) + shape[0] * prediction_type.itemsize + other_bytes
    if probability_type is not None:
        second = array_prefix(PackedAnswers.PROBABILITIES_FIELD_NUMBER, probability_type, shape)
        size += len(second) + shape[0] * shape[1] * probability_type.itemsize
    return field_prefix(PredictResponse.PACKED_FIELD_NUMBER, size) + first, second


def _packed_extras(extras: ExtraAnswers) -> bytes:
    packed = PackedAnswers(paths=[{"tests": tests} for tests in extras.paths or ()])
    for name, array in extras.given().items():
        if isinstance(array, np.ndarray):
            fill_array(getattr(packed, name), array)
    return packed.SerializeToString()


def _label_prefixes(model: ServedModel) -> list[bytes]:
    """For each class, an `Answer` with that label, up to where the numbers of its probabilities begin."""
    labels = model.classes or []
    rest = field_prefix(_PROBABILITIES, len(labels) * _FLOAT64.itemsize) if model.has_probabilities else b""
    fields: list[dict[str, Any]] = [{LABEL_FIELDS[type(label)]: label} for label in labels]
    return [Answer(**label).SerializeToString() + rest for label in fields]


def _numbers_by_field(extras: ExtraAnswers) -> dict[str, Floats]:
    """The extras that an `Answer` has as a plain list of numbers, under their own names or the singular."""
    fields = Answer.DESCRIPTOR.fields_by_name
    return {
        field.name: array.reshape(len(array), -1)
        for name, array in extras.given().items()
        if (field := fields.get(name) or fields.get(name.removesuffix("s"))) and field.type == field.TYPE_DOUBLE
    }


def _row_extras(extras: ExtraAnswers, numbers: dict[str, Floats], row: int) -> bytes:
    answer = Answer(**{name: array[row].tolist() for name, array in numbers.items()})
    if extras.paths is not None:
        answer.path.extend(extras.paths[row])
    if extras.contributions is not None and extras.contribution_base is not None:
        for base, values in zip(extras.contribution_base.tolist(), extras.contributions[row].T, strict=True):
            answer.contributions.add(base=base, values=values.tolist())
    return answer.SerializeToString()
