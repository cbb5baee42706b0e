"""The part of the Open Inference Protocol (KServe v2) that its gRPC and REST forms share: tensors and metadata."""

import json
import math
import struct
from collections.abc import Sequence
from functools import cache
from importlib import metadata
from typing import Any

import numpy as np

from hedgerow.arrays import Array
from hedgerow.data.inputs.tables import as_values
from hedgerow.data.table import Table, require_distinct
from hedgerow.data.values.cells import match_column
from hedgerow.errors import InputError, unknown_name
from hedgerow.threads import row_blocks
from hedgerow_services.serving.runtime.outputs import ModelOutputs
from hedgerow_services.serving.runtime.served_model import RawRows, ServedModel
from hedgerow_services.wire import from_buffer

_DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype(bool),
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
    "BYTES": np.dtype(object),
}
_LABEL_DATATYPES = {str: "BYTES", int: "INT64", float: "FP64", bool: "BOOL"}
_LENGTH = struct.Struct("<I")  # precedes each element of a raw BYTES tensor
_ELEMENTS_AT_ONCE = 4096  # of typed contents; converting them holds the GIL


def checked_dtype(datatype: str, shape: list[int]) -> np.dtype[Any]:
    """The type of the elements of an input that is declared so."""
    if (dtype := _DTYPES.get(datatype)) is None:
        raise InputError(f"the datatype must be one of {', '.join(_DTYPES)}")
    if not (1 <= len(shape) <= 2 and shape[0] > 0 and shape[-1] > 0):
        raise InputError("the shape must have one or two dimensions, each of at least 1")
    return dtype


def check_count(n_elements: int, datatype: str, shape: list[int]) -> None:
    if n_elements != math.prod(shape):
        raise InputError(f"it has {n_elements} {datatype} elements, which does not fit the shape {shape}")


def read_tensor(datatype: str, shape: list[int], contents: bytes | Sequence[Any]) -> Array:
    """An input tensor from its raw bytes, or from its elements in row-major order."""
    dtype = checked_dtype(datatype, shape)
    if type(contents) is not bytes:
        return _from_elements(contents, datatype, shape)
    if datatype == "BYTES":
        return _from_elements(_split_elements(contents), datatype, shape)
    return from_buffer(contents, dtype, shape, "it")


def text_cells(tensor: Array, content_type: str) -> Array:
    """The cells of a BYTES input. MLServer's pandas codec writes each as JSON unless all are text."""
    if content_type != "pd_json":
        return tensor
    try:
        return np.fromiter(map(json.loads, tensor.flat), object, tensor.size).reshape(tensor.shape)
    except (TypeError, ValueError, RecursionError):
        raise InputError("its content type is pd_json, but it has an element that is not JSON") from None


def model_reference(name: str, version: str) -> str:
    return f"{name}@{version}" if version else name


def rows_of_tensor(name: str, tensor: Array, model: ServedModel) -> RawRows:
    """The rows of a request that has one input."""
    if tensor.ndim == 2 and tensor.shape[1] == model.schema.width:
        return tensor
    if model.schema.width == 1:
        return tensor.reshape(len(tensor), math.prod(tensor.shape[1:]))
    if not match_column(name, [column.name for column in model.schema.described]):
        raise InputError(f"a single input must have the shape [N, {model.schema.width}], not {list(tensor.shape)}")
    return rows_of_columns([(name, tensor)])


def rows_of_columns(inputs: list[tuple[str, Array]]) -> Table:
    """The rows of a request that has an input for each column."""
    require_distinct(name for name, _ in inputs)
    for name, tensor in inputs:
        if tensor.shape[1:] not in ((), (1,)):
            raise InputError(f"input {name!r} is one column, so its shape must be [N] or [N, 1]")
    return Table({name: as_values(tensor.reshape(-1), name) for name, tensor in inputs})


class OutputTensors:
    """The outputs of a version. Besides those that it lists, each class's probability is an output of one column."""

    def __init__(self, model: ServedModel) -> None:
        classes = model.classes
        datatype = "FP64" if classes is None else _LABEL_DATATYPES[type(classes[0])]
        self.tensors = {"predict": (datatype, 1)}  # each listed output's datatype and number of columns
        self._class_positions: dict[str, int] = {}
        self._labels = None if classes is None else np.array(classes, _DTYPES[datatype])
        self._raw_labels: list[bytes] | None = None
        if classes and model.has_probabilities:
            self.tensors["predict_proba"] = ("FP64", len(classes))
            self._class_positions = {f"predict_proba_{label}": position for position, label in enumerate(classes)}
        if classes and datatype == "BYTES":
            self._raw_labels = [_LENGTH.pack(len(text)) + text for text in (str(label).encode() for label in classes)]
        elif self._labels is not None:
            self._raw_labels = [label.tobytes() for label in self._labels]
        self.listed = tuple(self.tensors)

    def unasked(self, content_type: str) -> tuple[str, ...]:
        """The outputs of a request that names none. MLServer's pandas codec takes each output for one column."""
        return ("predict", *self._class_positions) if content_type == "pd" else self.listed

    def described(self, names: Sequence[str], n_rows: int) -> list[dict[str, Any]]:
        """The name, datatype and shape of each output, and for text the parameter by which MLServer decodes it."""
        outputs: dict[str, dict[str, Any]] = {}
        for name in names:
            if name not in self.tensors and name not in self._class_positions:
                raise InputError(unknown_name("output", name, self.tensors))
            if name in outputs:
                raise InputError(f"output {name!r} is asked for twice")
            datatype, width = self.tensors.get(name, ("FP64", 1))
            parameters = {"content_type": "str"} if datatype == "BYTES" else {}
            outputs[name] = {"name": name, "datatype": datatype, "shape": [n_rows, width], "parameters": parameters}
        return list(outputs.values())

    def elements(self, name: str, answers: ModelOutputs) -> Array:
        """An output, flat in row-major order."""
        if name == "predict":
            return answers.predictions if self._labels is None else self._labels[answers.predictions]
        assert answers.probabilities is not None
        if name == "predict_proba":
            return answers.probabilities.ravel()
        return answers.probabilities[:, self._class_positions[name]]

    def raw(self, name: str, answers: ModelOutputs) -> bytes:
        if name == "predict" and self._raw_labels:
            return b"".join(map(self._raw_labels.__getitem__, answers.predictions.tolist()))
        return self.elements(name, answers).tobytes()


def response_parameters(answers: ModelOutputs) -> dict[str, str]:
    unseen = {column: rows.tolist() for column, rows in answers.unseen.items()}
    return {"unseen": json.dumps(unseen)} if unseen else {}


@cache
def server_metadata() -> dict[str, Any]:
    installed = next(iter(metadata.distributions(name="hedgerow")), None)  # None in a bare checkout
    return {"name": "hedgerow", "version": installed.version if installed else "unknown"}


def model_metadata(model: ServedModel) -> dict[str, Any]:
    inputs = [
        {"name": column.name, "datatype": "FP64" if column.kind == "number" else "BYTES", "shape": [-1, 1]}
        for column in model.schema.described
        if model.schema.named
    ]
    return {
        "name": model.name,
        "versions": [str(model.version)],
        "platform": "hedgerow",
        "inputs": inputs or [{"name": "input", "datatype": "FP64", "shape": [-1, model.schema.width]}],
        "outputs": [
            {"name": name, "datatype": datatype, "shape": [-1, width]}
            for name, (datatype, width) in model.derived(OutputTensors).tensors.items()
        ],
    }


def _from_elements(elements: Sequence[Any], datatype: str, shape: list[int]) -> Array:
    check_count(len(elements), datatype, shape)
    array = np.empty(len(elements), _DTYPES[datatype])
    try:
        for block in row_blocks(len(elements), _ELEMENTS_AT_ONCE):
            array[block] = [text.decode() for text in elements[block]] if datatype == "BYTES" else elements[block]
    except (UnicodeDecodeError, OverflowError):
        expected = "UTF-8 text" if datatype == "BYTES" else f"within the range of {datatype}"
        raise InputError(f"it has an element that is not {expected}") from None
    return array.reshape(shape)


def _split_elements(raw: bytes) -> list[bytes]:
    elements, end = [], 0
    while end + _LENGTH.size <= len(raw):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(raw, end)[0]
        elements.append(raw[start:end])
    if end != len(raw):
        raise InputError("each raw BYTES element must follow its length as a little-endian uint32")
    return elements
