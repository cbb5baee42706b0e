"""The predict route: named rows as JSON, and their answers.

Its extras are the fields of `RequestedOutputs` and `ExtraAnswers`, so one that is added there needs nothing here.
"""

from typing import Annotated, Any, get_type_hints

import msgspec
import numpy as np
from msgspec import Meta

from hedgerow.errors import InputError
from hedgerow_services.serving.http.call import Call
from hedgerow_services.serving.http.json_text import array_pieces, as_json, decode, encode
from hedgerow_services.serving.http.router import PathValues, Route
from hedgerow_services.serving.runtime.gate import Role
from hedgerow_services.serving.runtime.outputs import ExtraAnswers, ModelOutputs, RequestedOutputs
from hedgerow_services.serving.runtime.predictor import INLINE_BYTES
from hedgerow_services.serving.runtime.runtime import Runtime
from hedgerow_services.serving.runtime.served_model import RawRows, ServedModel

_AskedExtras: Any = msgspec.defstruct(
    "Extras",
    [(name, kind, RequestedOutputs._field_defaults[name]) for name, kind in get_type_hints(RequestedOutputs).items()],
    namespace={"__doc__": "What to return besides predictions and probabilities. A signature lists those on offer."},
    forbid_unknown_fields=True,
)


class PredictRequest(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """Rows to predict."""

    rows: Annotated[list[dict[str, Any]], Meta(min_length=1, description="Objects from column name to cell.")]
    id: Annotated[str, Meta(description="Echoed in the response.")] = ""
    extras: _AskedExtras | None = None
    key: Annotated[str, Meta(description="While there is a canary, calls with one key all get one version.")] = ""


class _UnreadRequest(PredictRequest):
    rows: msgspec.Raw  # type: ignore[assignment]


class PredictResponse(msgspec.Struct, omit_defaults=True, gc=False):
    """The answers, in the order of the rows."""

    model: str
    version: Annotated[int, Meta(description="The version that answered every row.")]
    predictions: Annotated[list[str | bool | float], Meta(description="Labels, or a regression's values.")]
    classes: Annotated[list[str | bool | float] | None, Meta(description="The order of the probabilities.")] = None
    probabilities: list[list[float]] | None = None
    id: str = ""
    unseen: Annotated[
        dict[str, list[int]] | None,
        Meta(description="By column, the rows, counted from 0, whose category was new and was answered as missing."),
    ] = None
    suspect: Annotated[
        dict[str, str] | None, Meta(description="The columns that look emptied or rescaled since training.")
    ] = None


_read_whole = msgspec.json.Decoder(PredictRequest).decode
_UNREAD = msgspec.json.Decoder(_UnreadRequest)


class PredictionRoutes:
    def __init__(self, runtime: Runtime, max_body_bytes: int) -> None:
        self._models, self._predictor, self._max_body_bytes = runtime.models, runtime.predictor, max_body_bytes

    def routes(self) -> list[Route]:
        path = "/v1/models/{model}/predict"
        return [Route("POST", path, "Predict", Role.PREDICT, self.predict, PredictResponse, PredictRequest)]

    async def predict(self, path: PathValues, call: Call) -> None:
        """Predict named rows."""
        body = await call.body()
        if len(body) > INLINE_BYTES:
            request: PredictRequest = await call.bodies.threads.run(decode, body, _UNREAD)
        else:
            try:
                request = _read_whole(body)
            except (ValueError, RecursionError):  # reading the rows apart finds what is wrong, and where
                request = decode(body, _UNREAD)
        model = self._models.ready(path["model"], request.key) or await self._models.route(path["model"], request.key)
        extras = request.extras and _extras(request.extras)
        await call.reply(await self._predictor.reply(model, request, len(body), self._read, _write, extras))

    def _read(self, request: PredictRequest, model: ServedModel) -> RawRows:
        rows = request.rows if type(request) is PredictRequest else self._read_in_pieces(request, model)
        if len(rows) == 1:
            return rows[0]
        model.check_named_rows(rows)
        return rows

    def _read_in_pieces(self, request: Any, model: ServedModel) -> list[dict[str, Any]]:
        n_rows, pieces = array_pieces(request.rows, "rows", self._max_body_bytes)
        self._predictor.check_size(model, n_rows, request.extras and _extras(request.extras))
        rows = [row for piece in pieces for row in piece]
        self._predictor.check_size(model, len(rows), None)
        for number, row in enumerate(rows, 1):
            if type(row) is not dict:
                raise InputError(f"row {number} must be an object from column name to cell")
        return rows


def _extras(asked: Any) -> RequestedOutputs | None:
    extras = RequestedOutputs(*msgspec.structs.astuple(asked))
    return extras if extras.wanted() else None


def _write(request: PredictRequest, model: ServedModel, answers: ModelOutputs) -> bytes:
    classes, probabilities = model.classes, answers.probabilities
    if len(answers.predictions) == 1:
        predictions = [classes[answers.predictions.item()]] if classes else answers.predictions.tolist()
        shares = None if probabilities is None else probabilities.tolist()
    else:
        predictions = as_json(np.array(classes, object)[answers.predictions] if classes else answers.predictions)
        shares = None if probabilities is None else as_json(probabilities)
    response = PredictResponse(model.name, model.version, predictions, classes, shares, request.id)
    if answers.unseen:
        response.unseen = {column: as_json(rows) for column, rows in answers.unseen.items()}
    response.suspect = answers.suspect or None
    if answers.extras is None:
        return encode(response)
    return b"%s,%s" % (encode(response)[:-1], encode(_extra_fields(answers.extras))[1:])


def _extra_fields(extras: ExtraAnswers) -> dict[str, Any]:
    given = extras.given().items()
    return {name: as_json(value) if isinstance(value, np.ndarray | list) else value for name, value in given}
