"""What a prediction can ask for, its result, and reading that from the server's responses."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, TypedDict

import numpy as np

from hedgerow.arrays import Array, Floats, Integers
from hedgerow_services.client.notes import row_notes
from hedgerow_services.labels import read_labels
from hedgerow_services.v1.prediction_pb2 import PackedAnswers, PredictResponse
from hedgerow_services.v1.rows_pb2 import Array as ArrayMessage
from hedgerow_services.wire import read_array

_DECODED_CELLS = 2**14


class Extras(TypedDict, total=False):
    """What to return besides predictions and probabilities."""

    decision_function: bool
    interval: float | None  # the coverage, such as 0.9
    paths: bool
    contributions: bool
    quantiles: bool


@dataclass(frozen=True)
class Prediction:
    """One version's answers, in the order of the rows. What was not asked for, or does not apply, is None."""

    model: str
    version: int
    predictions: Array  # labels in the type that they had in training, or values
    classes: Array | None = None
    probabilities: Floats | None = None  # (rows, classes)
    unseen: dict[str, Integers] = field(default_factory=dict)  # by column, the rows with a category new to the model
    decision_function: Floats | None = None
    intervals: Floats | None = None  # (rows, 2)
    paths: list[list[str]] | None = None
    contribution_base: Floats | None = None  # (outputs,)
    contributions: Floats | None = None  # (rows, columns, outputs)
    columns: list[str] | None = None  # of the contributions
    positive_class: Any = None  # of two classes, the one toward which a single score and its contributions point
    # By column and problem, the rows of the parts in which it looked "empty", "too small" or "too large".
    suspect: Mapping[tuple[str, str], int] | None = None
    file_notes: Sequence[str] = ()  # what the reader skipped or assumed
    explained_score: str | None = None  # what the contributions add up to, such as "value" or "log_odds"
    contributions_sampled: bool | None = None  # whether their division among the columns is an estimate
    quantiles: Floats | None = None  # (rows, levels)
    quantile_levels: list[float] | None = None
    scores_pairwise: bool = False  # whether the scores and contributions are of each pair of classes, as for "ovo"

    @property
    def notes(self) -> list[str]:
        """What the caller should know of these rows, in the words that `hedgerow predict` prints."""
        unseen = {column: len(rows) for column, rows in self.unseen.items()}
        found = row_notes(f"{self.model}@{self.version}", len(self.predictions), unseen, self.suspect or {})
        return [*self.file_notes, *found]


def read_prediction(responses: list[PredictResponse]) -> Prediction:
    first = responses[0]
    present = {field.name for field, _ in first.packed.ListFields()}

    def joined(name: str) -> Any:
        return _joined([response.packed for response in responses], name) if name in present else None

    classes = read_labels(first.classes) if first.HasField("classes") else None
    predictions, contributions = joined("predictions"), joined("contributions")
    explained = contributions is not None
    return Prediction(
        first.model,
        first.version,
        predictions if classes is None else classes[predictions],
        classes,
        joined("probabilities"),
        _unseen(responses) if any(response.unseen for response in responses) else {},
        joined("decision_function"),
        joined("intervals"),
        [path.tests[:] for part in responses for path in part.packed.paths] if "paths" in present else None,
        read_array(first.packed.contribution_base, "the base").copy() if explained else None,
        contributions,
        first.columns[:] if explained else None,
        first.positive_class.ListFields()[0][1] if first.HasField("positive_class") else None,
        suspect=_suspect(responses) if any(response.suspect for response in responses) else None,
        explained_score=first.explained_score if explained else None,
        contributions_sampled=first.contributions_sampled if explained else None,
        quantiles=joined("quantiles"),
        quantile_levels=first.quantile_levels[:] if "quantiles" in present else None,
        scores_pairwise=first.scores_pairwise,
    )


def _joined(parts: list[PackedAnswers], name: str) -> Array:
    """One field of every part. Reading it copies it, so each is read in turn, and reuses the memory of the last."""
    arrays: list[ArrayMessage] = [getattr(part, name) for part in parts]
    is_probabilities = name == "probabilities"
    if len(parts) == 1 and not (is_probabilities and parts[0].HasField("distinct_probabilities")):
        return read_array(arrays[0], "the reply").copy()
    ends = list(accumulate(array.shape[0] for array in arrays))
    whole = np.empty((ends[-1], *arrays[0].shape[1:]), np.float64 if is_probabilities else arrays[0].dtype)
    for part, array, end in zip(parts, arrays, ends, strict=True):
        cells, out = read_array(array, "the reply"), whole[end - array.shape[0] : end]
        if is_probabilities and part.HasField("distinct_probabilities"):
            _look_up(read_array(part.distinct_probabilities, "the reply"), cells.ravel(), out.ravel())
        else:
            out[:] = cells
    return whole


def _look_up(values: Array, positions: Array, out: Array) -> None:
    """`out[:] = values[positions]`, in blocks that stay in the cache: NumPy first widens positions to eight bytes."""
    for start in range(0, len(out), _DECODED_CELLS):
        block = slice(start, start + _DECODED_CELLS)
        values.take(positions[block], out=out[block], mode="wrap")  # unbuffered in this mode


def _unseen(responses: list[PredictResponse]) -> dict[str, Integers]:
    by_column: dict[str, list[Integers]] = {}
    start = 0
    for response in responses:
        for unseen in response.unseen:
            by_column.setdefault(unseen.column, []).append(np.array(unseen.rows[:], np.intp) + start)
        start += response.packed.predictions.shape[0]
    return {column: np.concatenate(parts) for column, parts in by_column.items()}


def _suspect(responses: list[PredictResponse]) -> dict[tuple[str, str], int]:
    n_rows: Counter[tuple[str, str]] = Counter()
    for response in responses:
        for each in response.suspect:
            n_rows[each.column, each.problem] += response.packed.predictions.shape[0]
    return dict(n_rows)
