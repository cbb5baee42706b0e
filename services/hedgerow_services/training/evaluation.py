"""Scoring a stored version on an uploaded table, and giving it the scores, report and reference that it lacks."""

import json
from typing import Any

import numpy as np

from hedgerow.arrays import Integers
from hedgerow.data.dataset import Dataset
from hedgerow.data.table import Table
from hedgerow.data.values.cells import find_column
from hedgerow.estimator import Classifier
from hedgerow.evaluation.labelled import read_labelled
from hedgerow.evaluation.segments import segments_of
from hedgerow.evaluation.uncertainty import scores_with_intervals
from hedgerow.memory import usable_memory
from hedgerow.selection.held_out import HeldOut
from hedgerow.selection.metrics import Answers, baseline_scores
from hedgerow.selection.search import Candidate
from hedgerow.selection.training import Trained
from hedgerow_services.errors import InputError
from hedgerow_services.report.data import report_data
from hedgerow_services.store.monitoring_records import Evaluation, Score, Segment
from hedgerow_services.store.records import DatasetRecord
from hedgerow_services.store.store import Store
from hedgerow_services.training.references import reference_of
from hedgerow_services.training.stored_version import StoredVersion
from hedgerow_services.training.tables import read_table

_SCORED_ON = "the rows of its first evaluation"
_TRAINING_SHARE = 0.95  # of the rows, from which they are called the training data
_FEWEST_ROWS_TO_SUPPLEMENT = 30
_COPIES_IN_MEMORY = 3  # of the rows and their answers: as uploaded, as encoded, and while they are scored


def evaluate(store: Store, version: StoredVersion, dataset: str, target: str, by: str, source: str) -> Evaluation:
    """An empty `target` is the version's own, and an empty `by` asks for no segments."""
    record, model = version.record, version.model
    if not (target := target or record.target):
        raise InputError(f"{record.model}@{record.version} does not know its target: name the column with --target")
    _require_memory(uploaded := store.datasets.get(dataset), model.n_outputs)
    table, matrix = read_table(store.datasets, uploaded)
    target, by = find_column(target, table.columns), by and find_column(by, table.columns)
    inputs = table
    if not model.schema_.named and by not in ("", target) and len(table.columns) == model.schema_.width + 2:
        inputs = Table({name: values for name, values in table.columns.items() if name != by})
    labelled = read_labelled(model, inputs, matrix, target, version.roles)
    data, answers = labelled.data, Answers.of(model, labelled.data)
    positive = model.positive_position_ if isinstance(model, Classifier) else 1
    own = record.metric or answers.objective.metric or ""

    def segment(label: str, rows: Integers) -> Segment:
        rows = rows[answers.weights[rows] > 0]
        groups = None if data.groups is None else data.groups[rows]
        found = scores_with_intervals(answers.take(rows), positive, [own], groups) if len(rows) else {}
        scores = [Score(metric=metric, **estimate._asdict()) for metric, estimate in found.items()]
        return Segment(label=label[:200], rows=len(rows), scores=sorted(scores, key=lambda each: each.metric != own))

    overall = segment("", np.arange(len(data)))
    if not overall.scores:
        raise InputError("no metric is defined on these rows")
    segments = segments_of(by, table.columns[by][labelled.rows]) if by else {}
    overlap, notes = version.overlap(data), list(labelled.notes)
    share = 0.0 if overlap is None else overlap.fitted_share
    is_training_data, n_fitted = share >= _TRAINING_SHARE, round(share * len(data))
    if is_training_data:
        notes.append("these rows are the training data, so the scores show its memory and not how it does on new rows")
    elif n_fitted:
        notes.append(f"{n_fitted:,} of the {len(data):,} rows are in its training data, which flatters the scores")
    new_rows = np.flatnonzero(False if overlap is None else overlap.is_new)
    known = data.take(np.flatnonzero(labelled.has_known_class))
    evaluation = Evaluation(
        model=record.model,
        version=record.version,
        source=source[:200],
        target=target,
        rows=overall.rows,
        metric=overall.scores[0].metric,
        scores=overall.scores,
        baseline=baseline_scores(Answers.trivial(known, data, answers.objective), positive, [own]),
        by=by or None,
        segments=[segment(label, rows) for label, rows in segments.items()],
        training_rows=None if overlap is None else n_fitted,
        is_training_data=is_training_data,
        new_rows=segment("new rows", new_rows) if n_fitted and len(new_rows) else None,
    )
    if not record.has_reference:
        notes += _supplement(store, version, known, evaluation)
    return store.monitoring.add_evaluation(evaluation.model_copy(update={"notes": notes}))


def _require_memory(table: DatasetRecord, n_outputs: int) -> None:
    """This runs in a server. Past a container's limit the kernel would kill that, with every model that it serves."""
    n_bytes = max(table.size_bytes, 8 * table.rows * len(table.columns)) + 8 * table.rows * n_outputs
    if (share := usable_memory().available / (_COPIES_IN_MEMORY * n_bytes)) < 1:
        raise InputError(
            f"the server has the memory to evaluate about {int(share * table.rows):,} of these {table.rows:,} rows: "
            "give it a sample"
        )


def _supplement(store: Store, version: StoredVersion, data: Dataset, evaluation: Evaluation) -> list[str]:
    """Returns notes on what the version has gained."""
    record, model = version.record, version.model
    if len(data) < _FEWEST_ROWS_TO_SUPPLEMENT or not data.row_weights.any():
        return [f"it still has no reference for drift, which takes at least {_FEWEST_ROWS_TO_SUPPLEMENT} rows"]
    answers = Answers.of(model, data)
    held = HeldOut(
        _SCORED_ON, np.arange(len(data)), answers, Answers.trivial(data, data, answers.objective), (model, None)
    )
    trained = Trained(model, Candidate(record.algorithm, record.parameters), held)
    fields: dict[str, Any] = {"has_reference": True}
    items, gains, report = {}, ["a reference for drift"], store.models.report(record)
    if not record.job:
        views = report_data(trained, data)
        views.pop("error_curve", None)  # which would set these rows against themselves
        items["report"] = report = json.dumps(views).encode()
        scores = {each.metric: each.value for each in evaluation.scores}
        fields |= {"target": evaluation.target, "metric": evaluation.metric, "scores": scores}
        fields |= {"baseline": evaluation.baseline, "scored_on": _SCORED_ON, "scored_rows": evaluation.rows}
        gains = ["a target, scores, a report", *gains]
    items["reference"] = reference_of(trained, data, report, is_training_data=False)
    is_taken = store.models.supplement(record, fields, **items)
    return [f"from these rows, {record.model}@{record.version} has gained {' and '.join(gains)}"] * is_taken
