"""A loaded version, and the one path by which every transport gets its answers."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from copy import copy
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np

from hedgerow.arrays import Floats, Integers, Matrix
from hedgerow.compiled.jit import entry_point
from hedgerow.data.inputs.matrices import position_name
from hedgerow.data.inputs.ranges import count_unusual, has_infinity
from hedgerow.data.table import Table
from hedgerow.errors import InputError
from hedgerow.estimator import Classifier, Estimator
from hedgerow.monitoring.counting import RowCounter
from hedgerow.monitoring.reference import Reference
from hedgerow.monitoring.sampling import RowSample
from hedgerow.monitoring.suspect_columns import ColumnCheck
from hedgerow.selection.decision import inner_model
from hedgerow.selection.objective import quantile_levels
from hedgerow_services.labels import plain_labels
from hedgerow_services.messages import Signature
from hedgerow_services.serving.runtime.errors import TooManyRowsError
from hedgerow_services.serving.runtime.metrics import VersionCounts
from hedgerow_services.serving.runtime.outputs import ExtraAnswers, ModelOutputs, RequestedOutputs
from hedgerow_services.store.records import Label, VersionRecord

RawRows: TypeAlias = dict[str, Any] | list[dict[str, Any]] | Table | Matrix
"""One row of cells by column name, several such rows, typed columns, or a dense or sparse matrix."""

Derived = TypeVar("Derived")

INLINE_SECONDS = 0.0005
"""Work expected to take longer than this leaves the event loop."""

_BLOCK_SECONDS = 0.1  # how often a long answer looks whether its caller still waits
_FLOAT64 = np.dtype("<f8")
_MOST_NAMED_CELLS = 10**7  # rows times names: rows that each bring new names make a table far larger than their message
_FIRST_BLOCK_ROWS = 32

ABILITIES = {
    "decision_function": ("decision_function_encoded", "a decision function; SVMs and boosting do"),
    "interval": (
        "predict_interval_encoded",
        "prediction intervals; a regression that a job trains does, as does an IntervalRegressor",
    ),
    "paths": ("decision_path_encoded", "decision paths; single trees do"),
    "contributions": ("explain_encoded", "contributions"),
    "quantiles": ("predict_quantiles_encoded", "quantiles; boosting with the quantile loss does"),
}
"""For each extra, the estimator's method that gives it, and its name in a refusal."""


def count_rows(rows: RawRows) -> int:
    if isinstance(rows, dict):
        return 1
    return len(rows) if isinstance(rows, (np.ndarray, list, Table)) else int(rows.shape[0])


class ServedModel:
    """One version in memory. Its answers never change, so whoever holds it gets every answer from that version."""

    def __init__(self, record: VersionRecord, estimator: Estimator, counts: VersionCounts) -> None:
        self.record, self.estimator = record, estimator
        self.name, self.version = record.model, record.version
        self.schema = schema = estimator.schema_
        self._column_check = ColumnCheck(schema)
        self._count_unusual = entry_point(count_unusual, np.zeros((1, 1)), np.zeros((2, 1)))
        self.sample: RowSample | None = None  # of its recent rows, if it has a reference
        self.shadows: tuple[ServedModel, ...] = ()  # that answer its calls again in the background
        self.classes: list[Label] | None = None
        self.positive_class: Label | None = None
        self.has_probabilities = False
        self._choose: Callable[[Floats], Integers] | None = None
        if isinstance(estimator, Classifier):
            self.classes, self.has_probabilities = plain_labels(estimator.classes_), estimator.has_probabilities
            self._choose = estimator.choose
            if len(self.classes) == 2:
                self.positive_class = self.classes[estimator.positive_position_]
        shape = getattr(inner_model(estimator), "decision_function_shape", None)
        self._scores_pairwise = shape == "ovo" and len(self.classes or ()) > 2
        self.abilities = [name for name, (method, _) in ABILITIES.items() if hasattr(estimator, method)]
        self.quantile_levels = quantile_levels(estimator)
        self.counts = counts
        self.inline_rows = 0  # the most rows that are answered within INLINE_SECONDS
        self.last_used = 0.0
        self.size = 0  # bytes
        self.extra_bytes: dict[str, int] = {}  # for one row
        self._derived: dict[object, Any] = {}

    def set_reference(self, record: VersionRecord, reference: Reference | None) -> None:
        """Judge and sample its rows by a reference. That changes no answer."""
        sample = None
        if reference is not None:
            self._column_check = ColumnCheck(self.schema, reference)
            sample = RowSample(RowCounter(reference.histograms, self.estimator), len(self.schema.features))
        self.record, self.sample = record, sample

    def uncounted(self) -> Self:
        """A copy whose calls are no traffic: they reach no metric, no sample for drift and no shadow."""
        model = copy(self)
        model.counts, model.sample, model.shadows = VersionCounts(), None, ()
        return model

    def answer(self, rows: RawRows, n_rows: int, continues: bool = False) -> ModelOutputs:
        """Answer a few rows at once. They may continue a batch that began in another call."""
        matrix, unseen = self._encode(rows, n_rows, self.counts)
        answers = self._answers(outputs := self.estimator.predict_few_encoded(matrix), unseen)
        if (sample := self.sample) is not None:
            sample.add(matrix, unseen, outputs, continues)
        if n_rows > 1:
            answers.suspect = self._column_check.suspects(matrix, unseen)
        return answers

    def answer_as_shadow(self, rows: RawRows) -> ModelOutputs:
        """Answer rows that count as no traffic of this version."""
        matrix, unseen = self._encode(rows, count_rows(rows), VersionCounts())
        return self._answers(self.estimator.predict_encoded(matrix), unseen)

    def answer_in_blocks(
        self,
        rows: RawRows,
        extras: RequestedOutputs | None,
        max_path_bytes: int,
        abandoned: threading.Event,
        continues: bool = False,
    ) -> ModelOutputs:
        """Answer any number of rows, giving up between blocks once `abandoned` is set."""
        matrix, unseen = self._encode(rows, n_rows := count_rows(rows), self.counts)

        def by_block(method: str, *arguments: Any, first_rows: int = _FIRST_BLOCK_ROWS) -> Iterator[Any]:
            compute = getattr(self.estimator, method)
            return _by_block(lambda block: compute(block, *arguments), matrix, first_rows, abandoned)

        outputs = by_block("predict_encoded", first_rows=int(self.inline_rows * _BLOCK_SECONDS / INLINE_SECONDS) + 1)
        answers = self._answers(joined := _joined(outputs), unseen)
        if (sample := self.sample) is not None:
            sample.add(matrix, unseen, joined, continues)
        answers.suspect = self._column_check.suspects(matrix, unseen)
        if extras is None:
            return answers
        answers.extras = found = ExtraAnswers()
        if extras.decision_function:
            found.decision_function = _joined(by_block("oriented_scores"))
        if extras.interval is not None:
            found.intervals = _joined(by_block("predict_interval_encoded", extras.interval))
        if extras.paths:
            found.paths = _limited_paths(by_block("decision_path_encoded"), n_rows, max_path_bytes)
        if extras.contributions:
            parts = list(by_block("oriented_contributions", first_rows=1))
            found.contribution_base, found.contributions = parts[0].base, _joined(part.values for part in parts)
            found.explained_score, found.contributions_sampled = parts[0].score, not parts[0].exact
            found.columns = [column.name for column in self.schema.columns]
        if extras.contributions or extras.decision_function:
            found.positive_class, found.scores_pairwise = self.positive_class, self._scores_pairwise or None
        if extras.quantiles:
            found.quantiles = _joined(by_block("predict_quantiles_encoded"))
            found.quantile_levels = list(self.quantile_levels)
        return answers

    def signature(self) -> Signature:
        stored = dict(self.record) | {"classes": self.classes or [], "positive_class": self.positive_class}
        return Signature.model_validate(
            stored
            | {"has_probabilities": self.has_probabilities, "extras": self.abilities, "quantiles": self.quantile_levels}
        )

    def check_named_rows(self, rows: list[dict[str, Any]]) -> None:
        """For a batch of rows that came as JSON objects."""
        names = set().union(*rows)
        if len(rows) * len(names) > _MOST_NAMED_CELLS:
            raise InputError(f"the rows have {len(names):,} column names among them: send only the model's columns")
        if not (self.schema.named or position_name(0) in names):  # a JSON object has no order to go by
            raise InputError(f"the model's columns have no names: call them x0 to x{self.schema.width - 1}")

    def check_extras(self, extras: RequestedOutputs) -> None:
        for name in extras.wanted():
            if name not in self.abilities:
                raise InputError(f"{self.name}@{self.version} does not give {ABILITIES[name][1]}")
        if extras.interval is not None and not 0 < extras.interval < 1:
            raise InputError("interval: the coverage must be between 0 and 1, such as 0.9")

    def reply_bytes_per_row(self, extras: RequestedOutputs | None) -> int:
        plain = _FLOAT64.itemsize * (1 + self.has_probabilities * len(self.classes or ()))
        return plain + sum(self.extra_bytes.get(name, 0) for name in (extras.wanted() if extras else ()))

    def derived(self, make: Callable[["ServedModel"], Derived]) -> Derived:
        """`make(self)`, computed once: the parts of a transport's reply that depend on the model alone."""
        if make not in self._derived:
            self._derived[make] = make(self)
        found: Derived = self._derived[make]
        return found

    def _encode(self, rows: RawRows, n_rows: int, counts: VersionCounts) -> tuple[Matrix, dict[str, Integers]]:
        """The rows as features, and their unseen categories.

        Dense features are always writable float64 in C order. Compiled code is specialised by all three, and was
        warmed for this form alone.
        """
        schema = self.schema
        is_numbers = type(rows) is np.ndarray and rows.shape[1] == schema.width and not rows.dtype.hasobject
        if is_numbers and schema.all_numbers:
            rows = np.array(rows, _FLOAT64, order="C")
            missing, out_of_range = self._count_unusual(rows, schema.bounds)
            if not (out_of_range and has_infinity(rows)):  # which the schema refuses, naming the cell
                counts.add_rows(n_rows, schema.width, missing, out_of_range, 0)
                return rows, {}
        if not schema.described:
            self._require_every_column(rows)
        matrix, unseen, missing, out_of_range = schema.inspect_row(rows) if type(rows) is dict else schema.inspect(rows)
        counts.add_rows(n_rows, schema.width, missing, out_of_range, sum(map(len, unseen.values())) if unseen else 0)
        return matrix, unseen

    def _require_every_column(self, rows: RawRows) -> None:
        """A schema of unnamed numbers can be millions wide: too wide to match a few names against."""
        if isinstance(rows, dict | list | Table):
            given = set().union(*rows) if isinstance(rows, list) else rows if isinstance(rows, dict) else rows.columns
            if len(given) < (width := self.schema.width):
                raise InputError(f"there are {len(given)} columns, but the model needs {width}: x0 to x{width - 1}")

    def _answers(self, outputs: Floats, unseen: dict[str, Integers]) -> ModelOutputs:
        outputs = np.ascontiguousarray(outputs, _FLOAT64)
        if self._choose is None:
            return ModelOutputs(outputs, None, unseen)
        return ModelOutputs(self._choose(outputs), outputs if self.has_probabilities else None, unseen)


def _by_block(compute: Callable[[Matrix], Any], matrix: Matrix, size: int, abandoned: threading.Event) -> Iterator[Any]:
    """The results for consecutive blocks of rows, each sized by the speed of the last to take `_BLOCK_SECONDS`."""
    start = 0
    while start < matrix.shape[0]:
        if abandoned.is_set():
            raise CancelledError
        began = time.perf_counter()
        yield compute(matrix[start : start + size])
        start += size
        size = max(1, int(size * _BLOCK_SECONDS / (time.perf_counter() - began)))


def _joined(blocks: Iterable[Floats]) -> Floats:
    first, *rest = blocks
    return np.concatenate([first, *rest]) if rest else first


def _limited_paths(blocks: Iterable[list[list[str]]], n_rows: int, max_bytes: int) -> list[list[str]]:
    """A path is as long as its tree is deep, so the size of a reply shows only as it grows."""
    paths: list[list[str]] = []
    for block in blocks:
        for path in block:
            max_bytes -= sum(map(len, path))
            if max_bytes < 0 and paths:
                raise TooManyRowsError(n_rows, max(1, len(paths) // 2))
            paths.append(path)
    return paths
