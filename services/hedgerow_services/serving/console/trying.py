"""The page on which a model answers a row that is typed in, or a file."""

import asyncio
import json
import math
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath
from typing import Any, NamedTuple, get_args

import numpy as np
from starlette.responses import FileResponse, PlainTextResponse, Response

from hedgerow.data.inputs.matrices import position_name
from hedgerow.errors import unknown_name
from hedgerow_services.errors import InputError, NotFoundError
from hedgerow_services.files.options import OutputFormat
from hedgerow_services.serving.console.calls import example_calls
from hedgerow_services.serving.console.forms import listed, reading_options
from hedgerow_services.serving.console.task_processes import TaskProcesses
from hedgerow_services.serving.console.uploads import UploadedFile, Uploads
from hedgerow_services.serving.console.visit import Page, Visit, address, redirect
from hedgerow_services.serving.runtime.gate import Role
from hedgerow_services.serving.runtime.outputs import ModelOutputs, RequestedOutputs
from hedgerow_services.serving.runtime.runtime import Runtime
from hedgerow_services.serving.runtime.served_model import ServedModel
from hedgerow_services.serving.settings import Endpoint
from hedgerow_services.store.names import LIVE, parse_reference
from hedgerow_services.store.records import ColumnRecord

CELL = "cell."
"""Before a column's name, the field of its value."""

_MOST_FIELDS = 200  # a wider model takes its row as JSON
_MOST_FIELDS_IN_AN_ADDRESS = 60
_MOST_EXPLAINED_COLUMNS = 5000
_MOST_REASONS = 10
_MOST_CLASSES = 8
_COVERAGE = 0.9


class Reasons(NamedTuple):
    """The parts of one score, largest first. With `base` they add up to `total`."""

    score: str
    toward: Any  # the class, if there is one
    base: float
    parts: list[tuple[str | None, float]]  # by column; None stands for all the rest
    total: float
    is_sampled: bool


class TryPages:
    def __init__(self, runtime: Runtime, uploads: Uploads, tasks: TaskProcesses, endpoint: Endpoint) -> None:
        self._runtime, self._uploads, self._tasks, self._endpoint = runtime, uploads, tasks, endpoint

    def pages(self) -> list[Page]:
        return [
            Page("GET", "/try", Role.PREDICT, self.choose),
            Page("GET", "/models/{model}/try", Role.PREDICT, self.form),
            Page("POST", "/models/{model}/try", Role.PREDICT, self.form),
            Page("POST", "/models/{model}/answers", Role.PREDICT, self.answer_file, takes_file=True),
            Page("GET", "/models/{model}/answers/{upload}", Role.PREDICT, self.answers),
            Page("GET", "/models/{model}/answers/{upload}/file", Role.PREDICT, self.download),
        ]

    async def choose(self, visit: Visit) -> Response:
        """A token that may only predict may not list the models, so its holder names one."""
        if not (text := visit.values.get("model", "").strip()):
            return await visit.page("choose.html")
        try:
            await self._runtime.models.get(text)
        except (InputError, NotFoundError) as error:
            return await visit.page("choose.html", error)
        name, version = parse_reference(text)
        return redirect(f"/models/{name}/try", version=None if version == LIVE else version)

    async def form(self, visit: Visit) -> Response:
        model = await self._runtime.models.get(visit.reference())
        fields = _fields(model)
        row: dict[str, Any] = dict.fromkeys(column.name for column in fields)
        answer, extras, error = None, _extras(model), None
        if "row" in visit.values or any(name.startswith(CELL) for name in visit.values):
            try:
                row = _row(fields, visit.values)
                answers, extras = await self._answers(model, row, extras)
                answer = _described(model, answers)
            except InputError as refused:
                error = refused
        reference = visit.reference().removesuffix(f"@{LIVE}")
        is_short = 0 < len(fields) <= _MOST_FIELDS_IN_AN_ADDRESS and all(column.kind != "text" for column in fields)
        return await visit.page(
            "try.html",
            error,
            record=model.record,
            abilities=model.abilities,
            fields=fields,
            ranges=_ranges(model) if fields else {},
            method="get" if is_short else "post",
            row=row,
            answer=answer,
            calls=example_calls(visit.request, self._endpoint, reference, row, extras),
        )

    async def answer_file(self, visit: Visit) -> Response:
        """Answers with the address of the result."""
        form, model = visit.values, await self._runtime.models.get(visit.reference())
        extras: dict[str, Any] = {"contributions": bool(form.get("contributions"))}
        extras["interval"] = _COVERAGE if form.get("interval") else None
        if (kind := form.get("output", "csv")) not in get_args(OutputFormat):
            raise InputError(unknown_name("output format", kind, get_args(OutputFormat)))
        options: dict[str, Any] = {"kind": kind, "keep": listed(form.get("keep", "")), "reading": reading_options(form)}
        options["skips_bad_rows"] = bool(form.get("skip"))
        self._tasks.start_early()
        upload = await self._uploads.receive(visit)
        try:
            await self._tasks.run(
                "answer_file", file=upload.file, name=model.name, version=model.version, extras=extras, **options
            )
        except BaseException:
            await asyncio.shield(self._uploads.discard(upload))
            raise
        return PlainTextResponse(address(f"/models/{model.name}/answers/{upload.key}"))

    async def answers(self, visit: Visit) -> Response:
        upload, result = await self._result(visit)
        return await visit.page("answers.html", upload=upload, result=result)

    async def download(self, visit: Visit) -> Response:
        upload, result = await self._result(visit)
        stem = "".join(filter(str.isprintable, PurePosixPath(upload.name).name.partition(".")[0]))
        name = f"{stem}-answers.{result['kind']}"
        return FileResponse(upload.folder / "answers", media_type="application/octet-stream", filename=name)

    async def _result(self, visit: Visit) -> tuple[UploadedFile, dict[str, Any]]:
        upload = await self._uploads.find(visit.request.path_params["upload"])
        try:
            return upload, json.loads(await asyncio.to_thread((upload.folder / "result").read_bytes))
        except FileNotFoundError:
            raise NotFoundError("that file has no answers: upload it again") from None

    async def _answers(
        self, model: ServedModel, row: dict[str, Any], extras: dict[str, Any]
    ) -> tuple[ModelOutputs, dict[str, Any]]:
        """With the extras that it gave: a model may turn out to lack one, as a forest of one tree does intervals."""
        model = model.uncounted()  # a row that is made up must not look like drift
        ask = partial(self._runtime.predictor.reply, model, row, 0, lambda row, _: row, lambda _, __, answers: answers)
        with suppress(InputError):
            return await ask(RequestedOutputs(**extras)), extras
        return await ask(RequestedOutputs()), {}


def _fields(model: ServedModel) -> list[ColumnRecord]:
    if (width := model.record.width) > _MOST_FIELDS:
        return []
    return model.record.columns or [ColumnRecord(name=position_name(at), kind="number") for at in range(width)]


def _ranges(model: ServedModel) -> dict[str, list[float]]:
    """The least and greatest in training of each number column."""
    schema = model.schema
    if schema.ranges is None:
        return {}
    ends = zip(schema.columns, (schema.ranges[:, features.start] for features in schema.feature_slices), strict=True)
    return {column.name: pair.tolist() for column, pair in ends if column.kind == "number" and np.isfinite(pair).all()}


def _extras(model: ServedModel) -> dict[str, Any]:
    wanted = {"interval": _COVERAGE, "quantiles": True, "paths": True}
    wanted |= {"contributions": True} if model.record.width <= _MOST_EXPLAINED_COLUMNS else {}
    return {name: value for name, value in wanted.items() if name in model.abilities}


def _row(fields: list[ColumnRecord], form: dict[str, str]) -> dict[str, Any]:
    if fields:
        return {column.name: _cell(column, form.get(CELL + column.name, "")) for column in fields}
    try:
        row = json.loads(form.get("row", ""))
    except (ValueError, RecursionError):
        row = None
    if not isinstance(row, dict):
        raise InputError('the row must be a JSON object from column name to value, such as {"x0": 1.5}')
    return row


def _cell(column: ColumnRecord, text: str) -> Any:
    """Plain numbers and truth values get their JSON types. The model's schema reads all else, or says why not."""
    if column.kind in ("number", "boolean"):
        with suppress(ValueError, RecursionError, OverflowError):
            if isinstance(value := json.loads(text), int | float) and math.isfinite(value):
                return value
    return text or None


def _described(model: ServedModel, answers: ModelOutputs) -> dict[str, Any]:
    prediction, extras, classes = answers.predictions.item(), answers.extras, model.classes or []
    shares = [] if answers.probabilities is None else list(zip(classes, answers.probabilities[0].tolist(), strict=True))
    quantiles = [] if extras is None or extras.quantiles is None else extras.quantiles[0].tolist()
    return {
        "prediction": classes[prediction] if classes else prediction,
        "probabilities": sorted(shares, key=lambda share: -share[1])[:_MOST_CLASSES],
        "interval": None if extras is None or extras.intervals is None else extras.intervals[0].tolist(),
        "coverage": _COVERAGE,
        "quantiles": list(zip(model.quantile_levels, quantiles, strict=False)),
        "path": extras.paths[0] if extras and extras.paths else [],
        "unseen": list(answers.unseen),
        "reasons": _reasons(model, answers),
    }


def _reasons(model: ServedModel, answers: ModelOutputs) -> Reasons | None:
    """Of the one score, or else of the answered class's. None if the scores are those of pairs of classes."""
    extras, classes = answers.extras, model.classes or []
    if extras is None or extras.contributions is None or extras.contribution_base is None or extras.scores_pairwise:
        return None
    position, toward = 0, model.positive_class
    if len(extras.contribution_base) > 1:
        toward = classes[position := answers.predictions.item()]
    base, values = float(extras.contribution_base[position]), extras.contributions[0, :, position]
    order = np.argsort(-np.abs(values), kind="stable")
    n_named = _MOST_REASONS + (len(order) == _MOST_REASONS + 1)
    parts: list[tuple[str | None, float]] = [
        (model.schema.columns[at].name, values[at]) for at in order[:n_named].tolist()
    ]
    if len(order) > n_named:
        parts.append((None, values[order[n_named:]].sum()))
    return Reasons(
        extras.explained_score or "", toward, base, parts, base + values.sum(), bool(extras.contributions_sampled)
    )
