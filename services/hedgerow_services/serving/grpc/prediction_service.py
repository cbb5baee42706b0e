"""`hedgerow.v1.Prediction`: its methods, and messages as rows."""

from contextlib import suppress
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from google.protobuf.struct_pb2 import Struct, Value

from hedgerow.data.table import Table
from hedgerow.data.values.cells import CellError
from hedgerow.errors import InputError
from hedgerow_services.messages import to_message
from hedgerow_services.serving.grpc.prediction_replies import write_named, write_packed
from hedgerow_services.serving.grpc.router import GrpcRouter
from hedgerow_services.serving.runtime.errors import Failure
from hedgerow_services.serving.runtime.gate import Role
from hedgerow_services.serving.runtime.loaded_models import LoadedModels
from hedgerow_services.serving.runtime.outputs import RequestedOutputs
from hedgerow_services.serving.runtime.predictor import Predictor
from hedgerow_services.serving.runtime.served_model import RawRows, ServedModel
from hedgerow_services.v1 import prediction_pb2
from hedgerow_services.v1.prediction_pb2 import Error, PredictRequest, PredictResponse
from hedgerow_services.wire import SparseRows, read_array, read_rows

SERVICE = prediction_pb2.DESCRIPTOR.services_by_name["Prediction"]


def _request_with_unparsed_rows() -> Any:
    """`PredictRequest` with each named row left as bytes, which is the same on the wire.

    Parsing holds the GIL. Row by row, on a thread, it lets other calls through.
    """
    imports = [file.name for file in (prediction_pb2.DESCRIPTOR, *prediction_pb2.DESCRIPTOR.dependencies)]
    file = descriptor_pb2.FileDescriptorProto(name=__name__, package=__name__, syntax="proto3", dependency=imports)
    PredictRequest.DESCRIPTOR.CopyToProto(message := file.message_type.add())
    [rows] = [field for field in message.field if field.name == "rows"]
    rows.type = rows.TYPE_BYTES
    rows.ClearField("type_name")
    added = descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(added.message_types_by_name[message.name])


_parse_request = _request_with_unparsed_rows().FromString


class PredictionService:
    def __init__(self, models: LoadedModels, predictor: Predictor) -> None:
        self._models, self._predictor = models, predictor

    def add_to(self, router: GrpcRouter) -> None:
        methods = SERVICE.methods_by_name
        router.add_raw(methods["Predict"], Role.PREDICT, self.predict)
        router.add_conversation(methods["PredictStream"], Role.PREDICT, self.predict, _failure_reply)
        router.add(methods["GetSignature"], Role.PREDICT, self.signature)

    async def predict(self, payload: bytes, _: object) -> bytes:
        request = _parse_request(payload)
        model = self._models.ready(request.model, request.key) or await self._models.route(request.model, request.key)
        if request.uncounted:
            model = model.uncounted()
        extras = _read_extras(request.extras) if request.HasField("extras") else None
        if (n_named := len(request.rows)) > 1:
            self._predictor.check_size(model, n_named, extras)  # before the work of reading them
        read = _read_named if n_named else _read_packed
        write = write_named if n_named and not request.packed else write_packed
        try:
            return await self._predictor.reply(model, request, len(payload), read, write, extras, request.first_row > 0)
        except CellError as error:
            raise CellError(error.column, request.first_row + error.row, error.problem) from None

    async def signature(self, request: prediction_pb2.ModelRequest) -> prediction_pb2.Signature:
        model = await (
            self._models.route(request.model, request.key) if request.key else self._models.get(request.model)
        )
        return to_message(model.signature(), prediction_pb2.Signature)


def _failure_reply(payload: bytes, failure: Failure) -> bytes:
    response = PredictResponse(error=Error(code=failure.code, message=failure.message))
    with suppress(DecodeError):
        response.id = _parse_request(payload).id
    return response.SerializeToString()


def _read_extras(message: prediction_pb2.Extras) -> RequestedOutputs | None:
    extras = RequestedOutputs(**{field.name: value for field, value in message.ListFields()})
    return extras if extras.wanted() else None


def _read_named(request: Any, model: ServedModel) -> RawRows:
    if request.HasField("matrix") or request.HasField("table"):
        raise InputError("give exactly one of rows, matrix and table")
    if len(given := request.rows) == 1:
        return _cells(given[0])
    rows = [_cells(row) for row in given]
    model.check_named_rows(rows)
    return rows


def _cells(row: bytes) -> dict[str, Any]:
    fields = Struct.FromString(row).fields
    # Most cells are numbers other than zero, or text, and need no question about their kind.
    return {
        name: (cell := fields[name]).number_value
        or cell.string_value
        or (0.0 if cell.HasField("number_value") else _other_cell(cell))
        for name in fields
    }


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
