"""An uploaded file's answers, in the columns that `hedgerow predict` writes."""

import json
import sys
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl

from hedgerow.data.values.cells import CellError
from hedgerow.model_file import loads
from hedgerow_services.client.file_prediction import FilePredictor
from hedgerow_services.client.prediction import Extras, Prediction
from hedgerow_services.console_tasks.stores import shared_store
from hedgerow_services.errors import StoreFullError
from hedgerow_services.files import Reading
from hedgerow_services.files.options import OutputFormat
from hedgerow_services.messages import Signature
from hedgerow_services.serving.runtime.loading import load_reference
from hedgerow_services.serving.runtime.metrics import VersionCounts
from hedgerow_services.serving.runtime.outputs import RequestedOutputs
from hedgerow_services.serving.runtime.served_model import ServedModel
from hedgerow_services.wire import Rows, SparseRows

_FIRST_ROWS, _FIRST_COLUMNS = 8, 12
_SCANNERS: dict[str, Callable[[Path], pl.LazyFrame]] = {
    "csv": partial(pl.scan_csv, infer_schema=False),
    "jsonl": pl.scan_ndjson,
    "parquet": pl.scan_parquet,
}


class _LoadedVersion:
    """Answers as a client would, by the server's own path, but with this process's time."""

    def __init__(self, name: str, version: int) -> None:
        models = shared_store().models
        record = models.version(name, version)
        self._model = ServedModel(record, loads(models.content(record)), VersionCounts())
        load_reference(models, self._model, record)  # for the notes on columns that look emptied or rescaled

    def signature(self, model: str, *, key: str = "") -> Signature:
        return self._model.signature()

    def predict(self, model: str, rows: Rows, *, first_row: int = 0, **extras: Unpack[Extras]) -> Prediction:
        served, wanted = self._model, RequestedOutputs(**extras)
        served.check_extras(wanted)
        given = rows.to_csr() if isinstance(rows, SparseRows) else rows
        try:
            answers = served.answer_in_blocks(given, wanted, sys.maxsize, threading.Event())
        except CellError as error:
            raise CellError(error.column, first_row + error.row, error.problem) from None
        assert answers.extras is not None
        classes = None if served.classes is None else np.array(served.classes, object)
        return Prediction(
            served.name,
            served.version,
            answers.predictions if classes is None else classes[answers.predictions],
            classes,
            answers.probabilities,
            answers.unseen,
            suspect=dict.fromkeys((answers.suspect or {}).items(), len(rows)),
            **answers.extras.given(),
        )


def answer_file(
    file: dict[str, str],
    name: str,
    version: int,
    kind: OutputFormat,
    keep: list[str],
    reading: dict[str, Any],
    skips_bad_rows: bool,
    extras: Extras,
) -> None:
    """Replace the file by `answers`, and by a `result` that describes them."""
    source = Path(file["path"])
    output = source.with_name("answers")
    predictor = FilePredictor(_LoadedVersion(name, version), name, source)
    try:
        with output.open("wb") as answers:
            written = predictor.write(
                answers, kind, keep, Reading(**reading), "keep" if skips_bad_rows else "stop", False, extras
            )
    except OSError as error:
        raise StoreFullError(f"the server could not keep the answers: {error.strerror}") from None
    source.unlink()
    first = _first_rows(output, kind)
    result = vars(written) | {"kind": kind, "bytes": output.stat().st_size, "names": first.columns}
    source.with_name("result").write_text(json.dumps(result | {"first_rows": first.rows()}, default=str))


def _first_rows(path: Path, kind: OutputFormat) -> pl.DataFrame:
    """As they are written. One JSON document cannot be read in part."""
    if kind == "json":
        return pl.DataFrame()
    return _SCANNERS[kind](path).head(_FIRST_ROWS).collect()[:, :_FIRST_COLUMNS]
