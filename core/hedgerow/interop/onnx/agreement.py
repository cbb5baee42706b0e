"""The check of an exported graph against its model, in ONNX Runtime."""

import os
from typing import Any

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.data.columns.base import Column
from hedgerow.data.schema import Schema
from hedgerow.data.table import Table, Text, Values
from hedgerow.data.values.dates import SECONDS_PER_DAY
from hedgerow.errors import InputError
from hedgerow.estimator import Classifier, Estimator
from hedgerow.interop.onnx.columns import MATRIX_INPUT, category_numbers, takes_text
from hedgerow.interop.onnx.graph import cannot_export

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # from its import on, it would else report to its makers

import onnxruntime

_MOST_ROWS, _MOST_CELLS = 32, 2**22
_SHARE_OF_GAPS = 0.1
_TOLERANCE = 1e-3  # as a share of the largest output: kernel models may compute in float32, and the graph does not
_SECONDS_PER_UNIT = {"date": SECONDS_PER_DAY, "time": 3600}  # of the first feature


def require_agreement(model: Estimator, exported: Any) -> None:
    """Raise `InputError` unless both answer alike on probe rows.

    Like a stored version's, they are drawn from the schema alone. They are raw, so the encoding is checked too.
    """
    try:
        rows, inputs = _probe_rows(model.schema_, _SHARE_OF_GAPS)
        expected = model.predict_encoded(model.encode(rows))
    except InputError:  # a precomputed kernel takes no missing values
        rows, inputs = _probe_rows(model.schema_, 0.0)
        expected = model.predict_encoded(model.encode(rows))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    runtime = f"ONNX Runtime {onnxruntime.__version__}"
    try:
        content = exported.SerializeToString()
        found = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"]).run(None, inputs)
    except Exception as error:  # its errors have no narrower base
        problem = f"{runtime} cannot run it. If that is old, run pip install 'hedgerow[onnx]'. It says: {error}"
        raise cannot_export(f"this {type(model).__name__}", problem) from error
    allowed = _TOLERANCE * np.abs(expected).max()
    if isinstance(model, Classifier) and not model.has_probabilities:  # the label must have the best score, or tie
        own_scores = np.where(found[0][:, None] == model.classes_, expected, -np.inf).max(axis=1)
        agrees = (own_scores >= expected.max(axis=1) - allowed).all()
    else:
        agrees = (np.abs(found[-1] - expected) <= allowed).all()
        if isinstance(model, Classifier):
            agrees &= (found[0] == model.classes_[model.choose(found[-1])]).all()
    if not agrees:
        problem = f"{runtime} gives other answers than the model. Use Hedgerow's own file"
        raise cannot_export(f"this {type(model).__name__}", problem)


def _probe_rows(schema: Schema, share_of_gaps: float) -> tuple[Any, dict[str, Array]]:
    """The same rows for the model and for the graph. Half have whole numbers, which may be codes."""
    rng, n_rows = np.random.default_rng(0), int(np.clip(_MOST_CELLS // schema.width, 2, _MOST_ROWS))
    first_features = schema.first_features
    low, high = (-3.0, 3.0) if schema.ranges is None else np.nan_to_num(schema.ranges[:, first_features])
    shares = rng.random((n_rows, schema.width))
    numbers = (1 - shares) * low + shares * high
    numbers[::2] = numbers[::2].round()
    numbers[rng.random(numbers.shape) < share_of_gaps] = np.nan
    if not schema.described:
        return numbers, {MATRIX_INPUT: numbers}
    columns, inputs = {}, {}
    for column, own, share, is_text in zip(schema.described, numbers.T, shares.T, takes_text(schema), strict=True):
        columns[column.name], cells = _probe_column(column, own, share, is_text)
        inputs[column.name] = np.ascontiguousarray(cells)[:, None]
    return Table(columns), inputs if schema.named else {MATRIX_INPUT: np.hstack(list(inputs.values()))}


def _probe_column(column: Column, numbers: Floats, shares: Floats, is_text: bool) -> tuple[Values, Array]:
    values: Values = numbers
    if categories := column.categories:
        codes = np.where(np.isnan(numbers) & ("" not in categories), -1, shares * len(categories)).astype(np.int32)
        spelled = np.array([*categories, ""], object) if is_text else np.append(category_numbers(column), np.nan)  # type: ignore[arg-type]
        return Text(codes, categories), spelled[codes]
    if column.kind in _SECONDS_PER_UNIT:
        numbers = (numbers * _SECONDS_PER_UNIT[column.kind]).round()
        values = numbers.astype("datetime64[s]" if column.kind == "date" else "timedelta64[s]")
    return values, numbers.astype(str).astype(object) if is_text else numbers
