"""The Open Inference Protocol (KServe v2) in its REST form, with the binary tensor extension."""

from dataclasses import dataclass
from itertools import chain
from types import NoneType
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct

from hedgerow.arrays import Array
from hedgerow.data.values.cells import CellError
from hedgerow.errors import InputError
from hedgerow_services.serving.http.call import Call
from hedgerow_services.serving.http.json_text import array_pieces, as_json, decode, encode
from hedgerow_services.serving.http.router import PathValues, Route
from hedgerow_services.serving.runtime import tensors
from hedgerow_services.serving.runtime.gate import Role
from hedgerow_services.serving.runtime.outputs import ModelOutputs
from hedgerow_services.serving.runtime.predictor import INLINE_BYTES
from hedgerow_services.serving.runtime.runtime import Runtime
from hedgerow_services.serving.runtime.served_model import RawRows, ServedModel

_JSON_LENGTH = b"inference-header-content-length"  # of the JSON that precedes a body's binary tensors
_ELEMENTS: dict[str, tuple[set[type], str]] = {  # by the kind of a tensor's dtype. Null is a missing value in each
    "f": ({float, int, NoneType}, "a number"),
    "i": ({int, NoneType}, "a whole number"),
    "u": ({int, NoneType}, "a whole number"),
    "b": ({bool, NoneType}, "true or false"),
    "O": ({str, NoneType}, "a string"),
}


class Parameters(Struct, frozen=True, gc=False):
    """The parameters that have a meaning here. Any other is ignored."""

    content_type: str | None = None
    binary_data_size: Annotated[int, Meta(ge=0)] | None = None
    binary_data: bool | None = None
    binary_data_output: bool | None = None
    key: str = ""  # of a request: keeps its caller on one version while there is a canary


_NO_PARAMETERS = Parameters()


class InputTensor(Struct, gc=False):
    """`data` is flat, or has an array for each row. A binary tensor has `binary_data_size` instead."""

    name: str
    datatype: str
    shape: list[int]
    data: msgspec.Raw = msgspec.field(default_factory=msgspec.Raw)
    parameters: Parameters | None = None


class RequestedOutput(Struct, gc=False):
    name: str
    parameters: Parameters | None = None


class InferRequest(Struct, gc=False):
    """One tensor of shape [rows, columns], or one tensor for each column."""

    inputs: list[InputTensor]
    outputs: list[RequestedOutput] | None = None
    id: str | None = None
    parameters: Parameters | None = None


class OutputTensor(Struct):
    name: str
    datatype: str
    shape: list[int]
    parameters: dict[str, str | int]
    data: list[str | bool | float] | None = None


class InferResponse(Struct, omit_defaults=True, gc=False):
    model_name: str
    model_version: str
    outputs: list[OutputTensor]
    id: str | None = None
    parameters: dict[str, str] | None = None


_REQUEST = msgspec.json.Decoder(InferRequest)


@dataclass(slots=True)
class _Exchange:
    request: InferRequest
    binary: bytes  # the inputs that follow the JSON
    json_length: int | None = None  # of the reply, if binary outputs follow


class OpenInferenceRoutes:
    def __init__(self, runtime: Runtime, max_body_bytes: int) -> None:
        self._runtime, self._models, self._predictor = runtime, runtime.models, runtime.predictor
        self._max_body_bytes = max_body_bytes

    def routes(self) -> list[Route]:
        routes = []
        for path in ("/v2/models/{model}", "/v2/models/{model}/versions/{version}"):
            routes += [
                Route("POST", f"{path}/infer", "ModelInfer", Role.PREDICT, self.infer, InferResponse, InferRequest),
                Route("GET", f"{path}/ready", "ModelReady", Role.PREDICT, self.model_ready),
                Route("GET", path, "ModelMetadata", Role.PREDICT, self.model_metadata),
            ]
        return [
            *routes,
            Route("GET", "/v2/health/live", "ServerLive", Role.ANYONE, self.server_live),
            Route("GET", "/v2/health/ready", "ServerReady", Role.ANYONE, self.server_ready),
            Route("GET", "/v2", "ServerMetadata", Role.PREDICT, self.server_metadata),
        ]

    async def server_live(self, path: PathValues, call: Call) -> None:
        """Whether the process answers at all."""
        await call.reply(encode({"live": True}))

    async def server_ready(self, path: PathValues, call: Call) -> None:
        """200 once the live versions are loaded, and 503 before that."""
        is_ready = self._runtime.health.is_ready  # the protocol's text calls it `live`, and KServe's client `ready`
        await call.reply(encode({"ready": is_ready, "live": is_ready}), 200 if is_ready else 503)

    async def server_metadata(self, path: PathValues, call: Call) -> None:
        """The server's name, version and extensions."""
        await call.reply(encode(tensors.server_metadata() | {"extensions": ["binary_tensor_data"]}))

    async def model_ready(self, path: PathValues, call: Call) -> None:
        """200 if the version can answer, and otherwise the error that a prediction would get."""
        await call.reply(encode({"name": (await self._models.get(_reference(path))).name, "ready": True}))

    async def model_metadata(self, path: PathValues, call: Call) -> None:
        """A version's inputs and outputs."""
        await call.reply(encode(tensors.model_metadata(await self._models.get(_reference(path)))))

    async def infer(self, path: PathValues, call: Call) -> None:
        """Predict from tensors."""
        text = body = await call.body()
        if (length := call.headers.get(_JSON_LENGTH)) is not None:
            if not (length.isdigit() and len(length) < 20 and int(length) <= len(body)):
                raise InputError("Inference-Header-Content-Length must be the length of the JSON that starts the body")
            text = body[: int(length)]
        is_small = len(text) <= INLINE_BYTES
        request = decode(text, _REQUEST) if is_small else await call.bodies.threads.run(decode, text, _REQUEST)
        exchange, reference = _Exchange(request, body[len(text) :]), _reference(path)
        key = (exchange.request.parameters or _NO_PARAMETERS).key
        model = self._models.ready(reference, key) or await self._models.route(reference, key)
        reply = await self._predictor.reply(model, exchange, len(body), self._read_inputs, _write_outputs)
        if exchange.json_length is None:
            await call.reply(reply)
        else:
            await call.reply(reply, 200, b"application/octet-stream", (_JSON_LENGTH, b"%d" % exchange.json_length))

    def _read_inputs(self, exchange: _Exchange, model: ServedModel) -> RawRows:
        inputs, end = [], 0
        for given in exchange.request.inputs:
            parameters = given.parameters or _NO_PARAMETERS
            try:
                if parameters.binary_data_size is None:
                    tensor = self._json_tensor(given, model)
                else:
                    start, end = end, end + parameters.binary_data_size
                    tensor = tensors.read_tensor(given.datatype, given.shape, exchange.binary[start:end])
                if given.datatype == "BYTES":
                    tensor = tensors.text_cells(tensor, parameters.content_type or "")
            except CellError:
                raise
            except InputError as error:
                raise InputError(f"input {given.name!r}: {error}") from None
            inputs.append((given.name, tensor))
        if end != len(exchange.binary):
            raise InputError(f"{len(exchange.binary)} bytes follow the JSON, but binary_data_size adds up to {end}")
        return tensors.rows_of_tensor(*inputs[0], model) if len(inputs) == 1 else tensors.rows_of_columns(inputs)

    def _json_tensor(self, given: InputTensor, model: ServedModel) -> Array:
        datatype, shape = given.datatype, given.shape
        dtype = tensors.checked_dtype(datatype, shape)
        allowed, expected = _ELEMENTS[dtype.kind]
        blocks, count = [], 0
        for elements in array_pieces(given.data, "data", self._max_body_bytes)[1]:
            kinds = set(map(type, elements))
            if kinds == {list} and len(shape) == 2:
                if set(map(len, elements)) != {shape[1]}:
                    raise InputError(f"each row of data must have {shape[1]} elements")
                elements = list(chain.from_iterable(elements))
                kinds = set(map(type, elements))
            if not kinds <= allowed:
                position = count + next(at for at, element in enumerate(elements) if type(element) not in allowed)
                raise _element_error(given, model, position, f"an element of a {datatype} tensor must be {expected}")
            blocks.append(_block(elements, datatype, dtype, NoneType in kinds))
            count += len(elements)
        tensors.check_count(count, datatype, shape)
        return (blocks[0] if len(blocks) == 1 else np.concatenate(blocks)).reshape(shape)


def _reference(path: PathValues) -> str:
    return path["model"] if path.lastindex == 1 else tensors.model_reference(path["model"], path["version"])


def _block(elements: list[Any], datatype: str, dtype: np.dtype[Any], has_null: bool) -> Array:
    try:
        with np.errstate(over="ignore"):  # the schema refuses the infinity, and names its place
            return np.array(elements, object if has_null and dtype.kind != "f" else dtype)
    except OverflowError:
        raise InputError(f"it has an element that is not within the range of {datatype}") from None


def _element_error(given: InputTensor, model: ServedModel, position: int, problem: str) -> CellError:
    width = given.shape[1] if len(given.shape) == 2 else 1
    row, column = divmod(position, width)
    return CellError(model.schema.columns[column].name if width == model.schema.width else given.name, row, problem)


def _write_outputs(exchange: _Exchange, model: ServedModel, answers: ModelOutputs) -> bytes:
    request, outputs = exchange.request, model.derived(tensors.OutputTensors)
    parameters, asked = request.parameters or _NO_PARAMETERS, request.outputs or ()
    names = [output.name for output in asked] or outputs.unasked(parameters.content_type or "")
    choices = {output.name: output.parameters.binary_data for output in asked if output.parameters}
    described: list[Any] = outputs.described(names, len(answers.predictions))
    binary = []
    for name, output in zip(names, described, strict=True):
        if parameters.binary_data_output if choices.get(name) is None else choices[name]:
            binary.append(raw := outputs.raw(name, answers))
            output["parameters"]["binary_data_size"] = len(raw)
        else:
            output["data"] = as_json(outputs.elements(name, answers))
    flags = tensors.response_parameters(answers) if answers.unseen else None
    text = encode(InferResponse(model.name, str(model.version), described, request.id, flags))
    if not binary:
        return text
    exchange.json_length = len(text)
    return b"".join([text, *binary])
