"""The Open Inference Protocol (KServe v2) over gRPC."""

from importlib import resources
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from hedgerow.arrays import Array
from hedgerow.errors import HedgerowError, InputError
from hedgerow_services.serving.grpc.router import GrpcRouter
from hedgerow_services.serving.runtime.gate import Role
from hedgerow_services.serving.runtime.outputs import ModelOutputs
from hedgerow_services.serving.runtime.runtime import Runtime
from hedgerow_services.serving.runtime.served_model import RawRows, ServedModel
from hedgerow_services.serving.runtime.tensors import (
    OutputTensors,
    model_metadata,
    model_reference,
    read_tensor,
    response_parameters,
    rows_of_columns,
    rows_of_tensor,
    server_metadata,
    text_cells,
)
from hedgerow_services.wire import field_prefix

POOL = descriptor_pool.DescriptorPool()
"""Private, because the protocol's clients put the same names in the default pool."""

_DESCRIPTORS = resources.files("hedgerow_services.v1").joinpath("open_inference.binpb").read_bytes()
POOL.Add(descriptor_pb2.FileDescriptorSet.FromString(_DESCRIPTORS).file[0])
SERVICE = POOL.FindServiceByName("inference.GRPCInferenceService")

_InferRequest: Any = message_factory.GetMessageClass(POOL.FindMessageTypeByName("inference.ModelInferRequest"))
_InferResponse: Any = message_factory.GetMessageClass(POOL.FindMessageTypeByName("inference.ModelInferResponse"))

_RAW_OUTPUT = _InferResponse.RAW_OUTPUT_CONTENTS_FIELD_NUMBER
_MOST_HEADERS = 16

_CONTENTS_FIELDS = {  # of InferTensorContents, by datatype
    **dict.fromkeys(["INT8", "INT16", "INT32"], "int_contents"),
    **dict.fromkeys(["UINT8", "UINT16", "UINT32"], "uint_contents"),
    **{datatype: f"{datatype.lower()}_contents" for datatype in ("BOOL", "INT64", "UINT64", "FP32", "FP64", "BYTES")},
}


class OpenInferenceService:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._models, self._predictor = runtime, runtime.models, runtime.predictor

    def add_to(self, router: GrpcRouter) -> None:
        methods = SERVICE.methods_by_name
        router.add(methods["ServerLive"], Role.ANYONE, self.server_live)
        router.add(methods["ServerReady"], Role.ANYONE, self.server_ready)
        router.add(methods["ServerMetadata"], Role.PREDICT, self.server_metadata)
        router.add(methods["ModelReady"], Role.PREDICT, self.model_ready)
        router.add(methods["ModelMetadata"], Role.PREDICT, self.model_metadata)
        router.add_raw(methods["ModelInfer"], Role.PREDICT, self.infer)

    async def server_live(self, request: Any) -> dict[str, Any]:
        return {"live": True}

    async def server_ready(self, request: Any) -> dict[str, Any]:
        return {"ready": self._runtime.health.is_ready}

    async def server_metadata(self, request: Any) -> dict[str, Any]:
        return server_metadata()

    async def model_ready(self, request: Any) -> dict[str, Any]:
        try:
            await self._models.get(model_reference(request.name, request.version))
        except HedgerowError:
            return {"ready": False}
        return {"ready": True}

    async def model_metadata(self, request: Any) -> dict[str, Any]:
        return model_metadata(await self._models.get(model_reference(request.name, request.version)))

    async def infer(self, payload: bytes, _: object) -> bytes:
        request = _InferRequest.FromString(payload)
        reference = model_reference(request.model_name, request.model_version)
        key = request.parameters["key"].string_param if "key" in request.parameters else ""
        model = self._models.ready(reference, key) or await self._models.route(reference, key)
        return await self._predictor.reply(model, request, len(payload), _read_inputs, _write_outputs)


def _read_inputs(request: Any, model: ServedModel) -> RawRows:
    inputs, raw = request.inputs, request.raw_input_contents[:]
    if raw and len(raw) != len(inputs):
        raise InputError(f"there are {len(inputs)} inputs but {len(raw)} raw contents")
    if len(inputs) == 1:
        only = inputs[0]
        return rows_of_tensor(only.name, _read_tensor(only, raw[0] if raw else None), model)
    return rows_of_columns(
        [(each.name, _read_tensor(each, raw[at] if raw else None)) for at, each in enumerate(inputs)]
    )


def _read_tensor(message: Any, raw: bytes | None) -> Array:
    try:
        datatype, shape = message.datatype, message.shape[:]
        if raw is None:
            if datatype == "FP16":
                raise InputError("FP16 can be sent only as raw contents")
            field = _CONTENTS_FIELDS.get(datatype)
            tensor = read_tensor(datatype, shape, getattr(message.contents, field) if field else ())
        elif message.HasField("contents") and message.contents.ByteSize():
            raise InputError("it has both contents and raw contents")
        else:
            tensor = read_tensor(datatype, shape, raw)
        return text_cells(tensor, _content_type(message)) if datatype == "BYTES" else tensor
    except InputError as error:
        raise InputError(f"input {message.name!r}: {error}") from None


def _content_type(message: Any) -> str:
    parameters = message.parameters
    return str(parameters["content_type"].string_param) if "content_type" in parameters else ""


def _parameters(texts: dict[str, str]) -> dict[str, dict[str, str]]:
    return {name: {"string_param": text} for name, text in texts.items()}


class _Responses:
    """What a version's responses have in common."""

    def __init__(self, model: ServedModel) -> None:
        self.outputs = model.derived(OutputTensors)
        self._headers: dict[tuple[str, ...], bytes] = {}  # by choice of outputs: a one-row response, without contents

    def header(self, model: ServedModel, names: tuple[str, ...], n_rows: int) -> bytes:
        if n_rows == 1 and names in self._headers:
            return self._headers[names]
        described = self.outputs.described(names, n_rows)
        outputs = [output | {"parameters": _parameters(output["parameters"])} for output in described]
        response = _InferResponse(model_name=model.name, model_version=str(model.version), outputs=outputs)
        serialised: bytes = response.SerializeToString()
        if n_rows == 1 and len(self._headers) < _MOST_HEADERS:
            self._headers[names] = serialised
        return serialised


def _write_outputs(request: Any, model: ServedModel, answers: ModelOutputs) -> bytes:
    responses = model.derived(_Responses)
    outputs = responses.outputs
    if asked := request.outputs:
        names = tuple([output.name for output in asked])
    else:
        names = outputs.unasked(_content_type(request)) if request.parameters else outputs.listed
    pieces = [responses.header(model, names, len(answers.predictions))]
    for name in names:
        content = outputs.raw(name, answers)
        pieces += field_prefix(_RAW_OUTPUT, len(content)), content
    if request.id or answers.unseen:
        parameters = _parameters(response_parameters(answers))
        pieces.append(_InferResponse(id=request.id, parameters=parameters).SerializeToString())
    return b"".join(pieces)
