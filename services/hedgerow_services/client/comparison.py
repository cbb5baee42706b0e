"""Two versions' answers to the same rows."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self, Unpack

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.data.columns.number import NumberColumn
from hedgerow.data.inputs.tables import as_values
from hedgerow.data.preparation import checked_weights
from hedgerow.data.table import Values
from hedgerow.data.targets.exposure import require_exposure, require_sign
from hedgerow.data.values.cells import CellError, find_column, match_column
from hedgerow.errors import InputError
from hedgerow.evaluation.labelled import class_positions
from hedgerow.selection.metrics import Answers, all_scores
from hedgerow.selection.objective import Objective, unlike_metrics
from hedgerow.selection.positive_class import default_position, find_label
from hedgerow_services.client.connection import Connection, run_blocking
from hedgerow_services.client.exchange import empty_request, exchange
from hedgerow_services.client.file_prediction import FilePredictor
from hedgerow_services.client.models import ModelCalls
from hedgerow_services.client.prediction import Extras, Prediction
from hedgerow_services.client.row_source import named_columns
from hedgerow_services.files import Reading, read_batches
from hedgerow_services.files.sources.names import Paths
from hedgerow_services.store.records import VersionRecord
from hedgerow_services.wire import Rows

_EXAMPLES = 10
_OF_THE_POSITIVE_CLASS = ("f1", "precision", "recall", "average_precision")


class _ScoringColumns(NamedTuple):
    """The columns by which both versions are scored. Where they differ, the second version's."""

    target: str
    exposure: str | None
    weight: str | None

    @classmethod
    def of(cls, first: VersionRecord, second: VersionRecord) -> Self:
        weight = (second.options or {}).get("weight") or (first.options or {}).get("weight")
        return cls(second.target or first.target, second.exposure or first.exposure, weight)


class _UncountedPredictions:
    """A file that is tried on two versions is no traffic, and would pass for drift or hide it."""

    def __init__(self, client: ModelCalls, connection: Connection) -> None:
        self.signature, self._connection = client.signature, connection

    def predict(self, model: str, rows: Rows, *, first_row: int = 0, **extras: Unpack[Extras]) -> Prediction:
        request = empty_request(model, extras, first_row)
        request.uncounted = True
        return run_blocking(exchange(self._connection, request, rows, None, None))


def compare_versions(
    client: ModelCalls, connection: Connection, references: tuple[str, str], file: Paths, reading: Reading | None
) -> dict[str, Any]:
    """The changed answers, with each version's scores where the file has the target."""
    predictors = [FilePredictor(_UncountedPredictions(client, connection), each, file) for each in references]
    records = [client.describe(each.reference) for each in predictors]
    if records[0].task != records[1].task:
        raise InputError(f"{references[0]} does {records[0].task} and {references[1]} does {records[1].task}")
    scoring, width = _ScoringColumns.of(*records), max(record.width for record in records)
    predictions: list[list[Array]] = [[], []]
    scored: list[list[Answers]] = [[], []]
    lacking: list[str] = []  # exposures
    for rows, notes, _ in read_batches(file, _kinds(records, scoring), width, reading):
        predictors[0].file_notes += notes
        columns = named_columns(rows).columns
        target = match_column(scoring.target, columns)
        lacking = [name for each in records if target and (name := each.exposure) and not match_column(name, columns)]
        for side, predictor in enumerate(predictors if len(rows) else []):
            answer = predictor.answer(rows, quantiles=bool(predictor.signature.quantiles))
            predictions[side].append(answer.predictions)
            if target and not lacking:
                try:
                    scored[side].append(_beside_target(answer, records[side], columns, scoring._replace(target=target)))
                except CellError as error:
                    raise CellError(error.column, predictor.n_rows - len(rows) + error.row, error.problem) from None
    predictors[0].require_rows()
    positive_class, scores = _score_alike(scored, records)
    warnings = [f"{each.model}@{each.version}: {each.baseline_warning}" for each in records if each.baseline_warning]
    warnings += [f"there are no scores, since the file lacks the exposure {name!r}" for name in lacking[:1]]
    if records[0].exposure != records[1].exposure:
        warnings.append(f"the versions predict in different units; both are scored per unit of {scoring.exposure!r}")
    return {
        "model": records[0].model,
        "versions": [record.version for record in records],
        "rows": predictors[0].n_rows,
        **_differences(np.concatenate(predictions[0]), np.concatenate(predictions[1]), records),
        "positive_class": positive_class,
        "scores": scores,
        "beats_baseline": [record.beats_baseline for record in records],
        "notes": predictors[0].notes + predictors[1].notes + _positive_class_notes(records) + warnings,
    }


def _kinds(records: list[VersionRecord], scoring: _ScoringColumns) -> dict[str, str]:
    """How to read each column. One on whose kind the versions disagree is left as it is written."""
    first, second = ({column.name: column.kind for column in record.columns} for record in records)
    numbers = [*(record.exposure for record in records), scoring.weight]
    kinds = dict.fromkeys(filter(None, numbers), "number") | first | second
    if scoring.target:
        kinds[scoring.target] = "category" if records[0].classes else "number"
    return kinds | {name: "category" for name, kind in first.items() if kinds[name] != kind}


def _differences(before: Array, after: Array, records: list[VersionRecord]) -> dict[str, Any]:
    first, second = (record.classes for record in records)
    if first:  # 1, 1.0 and True are one class, as they are in the scores
        same = {label: second[at] for label in first if (at := find_label(label, second)) is not None}
        changed = np.flatnonzero(np.fromiter(map(same.get, before.tolist()), object) != after)
        moves = Counter(zip(before[changed].tolist(), after[changed].tolist(), strict=True)).most_common()
        found: dict[str, Any] = {"changes": [{"from": old, "to": new, "rows": count} for (old, new), count in moves]}
    else:
        gaps, changed = np.abs(after - before), np.flatnonzero(before != after)
        changed = changed[np.argsort(-gaps[changed], kind="stable")]
        found = {"mean_difference": float(gaps.mean()), "most_difference": float(gaps.max())}
    shown = changed[:_EXAMPLES]
    examples = zip(shown.tolist(), before[shown].tolist(), after[shown].tolist(), strict=True)
    found["examples"] = [{"row": row + 1, "from": old, "to": new} for row, old, new in examples]
    return {"changed": len(changed), **found}


def _beside_target(
    answer: Prediction, record: VersionRecord, columns: Mapping[str, Values], scoring: _ScoringColumns
) -> Answers:
    """The answers for the rows that have a target and a weight."""
    if record.classes:
        answers, has_target = _beside_labels(answer, scoring.target, columns[scoring.target])
    else:
        answers, has_target = _beside_numbers(answer, record, columns, scoring.target, scoring.exposure)
    if name := scoring.weight and match_column(scoring.weight, columns):
        answers = replace(answers, weights=answers.weights * checked_weights(name, columns[name], has_target))
    return answers.take(np.flatnonzero(answers.weights))


def _beside_numbers(
    answer: Prediction,
    record: VersionRecord,
    columns: Mapping[str, Values],
    target: str,
    exposure: str | None,
) -> tuple[Answers, Array]:
    """As `_beside_labels`, and as rates per unit of `exposure` if there is one."""
    y = NumberColumn(target).read(columns[target])

    def exposures(name: str | None) -> Floats:
        if name is None:
            return np.ones(len(y))
        values = NumberColumn(name := find_column(name, columns)).read(columns[name])
        require_sign(target, y, "not negative")
        require_exposure(name, values, y)
        return values

    rows = np.flatnonzero(~np.isnan(y))
    weights = exposures(exposure)[rows]
    to_rates = exposures(record.exposure)[rows] / weights
    quantiles = None if answer.quantiles is None else answer.quantiles[rows] * to_rates[:, None]
    rates, objective = answer.predictions[rows] * to_rates, Objective.of(record.parameters)
    return Answers(y[rows] / weights, weights, rates, objective=objective, quantiles=quantiles), ~np.isnan(y)


def _beside_labels(answer: Prediction, name: str, values: Values) -> tuple[Answers, Array]:
    """The answers for the rows that have a target, and whether each row has one. A new class is a wrong answer."""
    assert answer.classes is not None
    y = class_positions(name, values, answer.classes)
    chosen = class_positions(name, as_values(answer.predictions), answer.classes).astype(np.intp)
    n_classes = len(answer.classes)
    outputs = np.eye(n_classes)[chosen] if answer.probabilities is None else answer.probabilities
    positions = np.where(y >= 0, y, n_classes).astype(np.intp)
    answers = Answers(positions, np.ones(len(y)), outputs, chosen, answer.probabilities is not None)
    return answers.take(np.flatnonzero(~np.isnan(y))), ~np.isnan(y)


def _score_alike(scored: list[list[Answers]], records: list[VersionRecord]) -> tuple[Any, dict[str, list[float]]]:
    """The one positive class of both versions' scores, if any, and each metric that means the same for both."""
    if not any(len(part.y) for part in scored[0]):
        return None, {}
    pair = [Answers.joined(parts) for parts in scored]
    are_binary = [answers.has_two_classes for answers in pair]
    positions = _positive_positions(records, pair[0]) if all(are_binary) else None
    own = [
        name
        for record, each in zip(records, pair, strict=True)
        for name in (record.metric, each.objective.metric)
        if name
    ]
    first, second = (all_scores(each, at, own) for each, at in zip(pair, positions or (1, 1), strict=True))
    unlike = [*_OF_THE_POSITIVE_CLASS] if positions is None and any(are_binary) else []
    unlike += unlike_metrics([each.objective for each in pair])
    scores = {name: [first[name], second[name]] for name in first if name in second and name not in unlike}
    return positions and records[0].classes[positions[0]], scores


def _positive_positions(records: list[VersionRecord], first_answers: Answers) -> tuple[int, int] | None:
    """Where one class stands among each version's two: the positive class of both, or else the file's default one."""
    first, second = records
    position = find_label(first.positive_class, first.classes) if _agree(first, second) else None
    if position is None:
        position = default_position(first.classes, first_answers.y[first_answers.y < 2])
    other = find_label(first.classes[position], second.classes)
    return None if other is None else (position, other)


def _agree(first: VersionRecord, second: VersionRecord) -> bool:
    return find_label(first.positive_class, [second.positive_class]) is not None


def _positive_class_notes(records: list[VersionRecord]) -> list[str]:
    if _agree(*records) or any(record.positive_class is None for record in records):
        return []
    sides = (f"{record.positive_class!r} in {record.model}@{record.version}" for record in records)
    return [f"the positive class is {' and '.join(sides)}"]
