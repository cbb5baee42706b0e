"""The OpenAPI documents, made from the routes and from the types that they read and write."""

import asyncio
import inspect
import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any, get_type_hints

import msgspec
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from hedgerow.arrays import Floats
from hedgerow_services.serving.http.call import Call
from hedgerow_services.serving.http.failures import Error
from hedgerow_services.serving.http.json_text import encode
from hedgerow_services.serving.http.predictions import PredictRequest
from hedgerow_services.serving.http.router import HttpRouter, PathValues, Route
from hedgerow_services.serving.http.row_schema import row_schema
from hedgerow_services.serving.runtime.gate import Role
from hedgerow_services.serving.runtime.outputs import ExtraAnswers
from hedgerow_services.serving.runtime.runtime import Runtime
from hedgerow_services.serving.runtime.served_model import ServedModel
from hedgerow_services.serving.runtime.tensors import server_metadata

_REFERENCE = "#/components/schemas/{}"
_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_PATH_PARAMETERS = {
    "model": "A model's name. Where one version is meant, also NAME@VERSION or NAME@ALIAS; a bare name is NAME@live.",
    "version": "A version's number, or an alias.",
    "job": "A job's id.",
}
_ABOUT = "Any request may have the header Hedgerow-Timeout: the seconds after which it is given up, with status 504."
_NUMBERS = list[float | list[float | list[float]]]  # an array of up to three dimensions
_LABEL_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}


class DescriptionRoutes:
    def __init__(self, runtime: Runtime, router: HttpRouter) -> None:
        self._models, self._router = runtime.models, router

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/v1/models/{model}/schema", "GetRowSchema", Role.PREDICT, self.schema),
            Route("GET", "/v1/models/{model}/openapi.json", "GetModelOpenApi", Role.PREDICT, self.model_document),
            Route("GET", "/openapi.json", "GetOpenApi", Role.ANYONE, self.document),
        ]

    async def schema(self, path: PathValues, call: Call) -> None:
        """The JSON Schema of one row of a version."""
        model = await self._models.get(path["model"])
        await call.reply(await asyncio.to_thread(lambda: encode({"$schema": _DIALECT} | row_schema(model))))

    async def model_document(self, path: PathValues, call: Call) -> None:
        """An OpenAPI document of one model's predict route, with the types of its rows and labels."""
        model = await self._models.get(path["model"])
        await call.reply(await asyncio.to_thread(_model_document, self._router.routes, model, path["model"]))

    async def document(self, path: PathValues, call: Call) -> None:
        """This document."""
        await call.reply(await asyncio.to_thread(lambda: self._document))

    @cached_property
    def _document(self) -> bytes:
        return encode(_document(self._router.routes, "Hedgerow"))


def _model_document(routes: list[Route], model: ServedModel, reference: str) -> bytes:
    [route] = [route for route in routes if route.request is PredictRequest]
    document = _document([route._replace(path=route.path.format(model=reference))], f"Hedgerow: {reference}")
    schemas = document["components"]["schemas"]
    schemas["Row"] = row_schema(model)
    schemas["PredictRequest"]["properties"]["rows"]["items"] = {"$ref": _REFERENCE.format("Row")}
    offered = schemas["Extras"]["properties"]
    schemas["Extras"]["properties"] = {name: offered[name] for name in model.abilities}
    # Not an enum, which would break a generated client when a later version has another class.
    kind = _LABEL_TYPES[type(model.classes[0])] if model.classes else "number"
    schemas["PredictResponse"]["properties"]["predictions"]["items"] = {"type": kind}
    return encode(document)


def _document(routes: list[Route], title: str) -> dict[str, Any]:
    kinds = [Error, *(kind for route in routes for kind in (route.request, route.response) if kind)]
    schema_of, components = _schemas(dict.fromkeys(kinds))
    components["PredictResponse"]["properties"] |= {
        name: msgspec.json.schema(_NUMBERS if kind == Floats | None else kind)
        for name, kind in get_type_hints(ExtraAnswers).items()
    }
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schema_of)
    return {
        "openapi": "3.1.0",
        "info": {"title": title, "description": _ABOUT, "version": server_metadata()["version"]},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _schemas(kinds: Iterable[Any]) -> tuple[dict[Any, Any], dict[str, Any]]:
    """The schema of each type, be it a record or a msgspec type, and the named schemas to which those refer."""
    records = [kind for kind in kinds if inspect.isclass(kind) and issubclass(kind, BaseModel)]
    others = [kind for kind in kinds if kind not in records]
    plain, components = msgspec.json.schema_components(others, ref_template=_REFERENCE.format("{name}"))
    stored, named = models_json_schema(
        [(record, "serialization") for record in records], ref_template=_REFERENCE.format("{model}")
    )
    schema_of = dict(zip(others, plain, strict=True)) | {record: schema for (record, _), schema in stored.items()}
    return schema_of, components | named.get("$defs", {})


def _operation(route: Route, schema_of: dict[Any, Any]) -> dict[str, Any]:
    def content(kind: Any, media_type: str = "application/json") -> dict[str, Any]:
        return {"content": {media_type: {"schema": schema_of[kind]}}}

    in_path = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string", "minLength": 1}}
        | {"description": _PATH_PARAMETERS.get(name, name)}
        for name in re.findall(r"{(\w+)}", route.path)
    ]
    operation = {
        "operationId": route.name + "OfVersion" * ("{version}" in route.path),
        "summary": inspect.getdoc(route.handler) or route.name,
        "tags": ["Open Inference Protocol" if route.path.startswith("/v2") else "Hedgerow"],
        "parameters": [*in_path, *route.query],
        "security": [] if route.role is Role.ANYONE else [{"token": []}, {}],  # a server may have no token
        "responses": {
            "200": {"description": "Success", **content(route.response, route.media_type)},
            "default": {"description": "Failure", **content(Error)},
        },
    }
    return operation | ({"requestBody": {"required": True, **content(route.request)}} if route.request else {})
