"""What a version holds beside its model: the report's data, the reference for drift, and the digest of its rows."""

import json
import logging
from contextlib import suppress
from dataclasses import replace
from typing import Any

from hedgerow.data.dataset import Dataset
from hedgerow.evaluation.fitted_rows import digest_rows
from hedgerow.selection.held_out import HeldOut
from hedgerow.selection.training import Trained
from hedgerow_services.report.data import fold_model_views, report_data
from hedgerow_services.store.records import JobRecord
from hedgerow_services.training.references import reference_of

_log = logging.getLogger(__name__)


class Attachments:
    """Those of a job's version. None is worth the loss of the model, so one that fails is left out with a note."""

    def __init__(self, data: Dataset, job: JobRecord) -> None:
        self._data, self._job = data, job
        self._fold_views: dict[str, Any] = {}
        self._row_digest = b""

    def begin(self, positive: int, held: HeldOut) -> HeldOut:
        """Do what needs no final model, while helpers fit that. The result no longer holds the fold's model."""
        with suppress(Exception):  # `finish` then tries again, and says what failed
            self._fold_views = fold_model_views(held, self._data, positive)
            self._row_digest = digest_rows(self._data)
        return replace(held, fold_model=None) if self._fold_views else held

    def finish(self, trained: Trained, notes: list[str]) -> dict[str, bytes]:
        """As arguments of `new_version`."""
        data, made = self._data, {"report": b"null"}
        try:
            made["report"] = json.dumps(report_data(trained, data, self._fold_views)).encode()
        except Exception as error:
            notes.append(self._failure("report", error))
        try:
            reference = reference_of(trained, data, made["report"], is_training_data=True, time=self._job.spec.time)
            made |= {"reference": reference, "row_digest": self._row_digest or digest_rows(data)}
        except Exception as error:
            notes.append(self._failure("reference for drift", error))
        return made

    def _failure(self, what: str, error: Exception) -> str:
        _log.error("job %s: its %s failed", self._job.job, what, exc_info=error)
        return f"this version has no {what}: making it raised {type(error).__name__}"
