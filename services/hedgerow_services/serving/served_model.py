"""A loaded version, and the one path by which every transport gets its answers."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from scipy import sparse

from hedgerow.arrays import Array, Floats, Integers, Matrix
from hedgerow.data.schema import Encoded
from hedgerow.data.table import Table
from hedgerow.errors import InputError
from hedgerow.estimator import Classifier, Estimator
from hedgerow_services.messages import plain_labels
from hedgerow_services.serving.metrics import ModelCounts
from hedgerow_services.store.records import Label, VersionRecord

RawRows: TypeAlias = dict[str, Any] | list[dict[str, Any]] | Table | Matrix
"""One row of cells by column name, several such rows, typed columns, or a dense or sparse matrix."""

Derived = TypeVar("Derived")

INLINE_SECONDS = 0.0005
"""Work expected to take longer than this leaves the event loop."""

_BLOCK_SECONDS = 0.1  # how often a long answer looks whether its caller still waits
_TIMED_ROWS = 32
_WARMING_ROWS = 256  # enough for the loops that take rows in blocks


class Extras(NamedTuple):
    """What a caller wants besides predictions and probabilities."""

    decision_function: bool = False
    interval: float | None = None
    paths: bool = False
    contributions: bool = False


_ABILITIES = {
    "decision_function": ("decision_function_encoded", "a decision function; SVMs and boosting do"),
    "interval": ("predict_interval_encoded", "prediction intervals; regression forests do"),
    "paths": ("decision_path_encoded", "decision paths; single trees do"),
    "contributions": ("explain_encoded", "contributions; CART trees, forests and boosting do"),
}


@dataclass(slots=True)
class Answers:
    """What a model says of some rows. The first dimension of each array but `contribution_base` is the row."""

    predictions: Array  # positions among the classes, or a regression's values
    probabilities: Floats | None
    unseen: dict[str, Integers]
    has_extras: bool = False
    decision_function: Floats | None = None
    intervals: Floats | None = None
    paths: list[list[str]] | None = None
    contribution_base: Floats | None = None
    contributions: Floats | None = None


def count_rows(rows: RawRows) -> int:
    if isinstance(rows, dict):
        return 1
    return len(rows) if isinstance(rows, np.ndarray | list | Table) else int(rows.shape[0])


class ServedModel:
    """One version in memory. It never changes, so whoever holds it gets every answer from that version."""

    def __init__(self, record: VersionRecord, estimator: Estimator, counts: ModelCounts) -> None:
        self.record, self.estimator = record, estimator
        self.name, self.version = record.model, record.version
        self.schema = estimator.schema_
        self.classes: list[Label] | None = None
        self.has_probabilities = False
        self._choose: Callable[[Floats], Integers] | None = None
        if isinstance(estimator, Classifier):
            self.classes, self.has_probabilities = plain_labels(estimator.classes_), estimator.has_probabilities
            self._choose = estimator.choose
        self.abilities = [name for name, (method, _) in _ABILITIES.items() if hasattr(estimator, method)]
        self.counts = counts
        self.inline_rows = 0  # the most rows that are answered within INLINE_SECONDS
        self.last_used = 0.0
        self.size = 0  # bytes
        self._derived: dict[object, Any] = {}

    def answer(self, rows: RawRows) -> Answers:
        """Answer a few rows at once."""
        encoded = self._encode(rows)
        return self._answers(encoded, self.estimator.predict_encoded(encoded.matrix))

    def answer_in_blocks(self, rows: RawRows, extras: Extras | None, abandoned: threading.Event) -> Answers:
        """Answer any number of rows, giving up between blocks once `abandoned` is set."""
        encoded = self._encode(rows)

        def by_block(method: str, *arguments: Any, first_rows: int = _TIMED_ROWS) -> list[Any]:
            compute = getattr(self.estimator, method)
            return _by_block(lambda block: compute(block, *arguments), encoded.matrix, first_rows, abandoned)

        outputs = by_block("predict_encoded", first_rows=int(self.inline_rows * _BLOCK_SECONDS / INLINE_SECONDS) + 1)
        answers = self._answers(encoded, _joined(outputs))
        if extras is None:
            return answers
        answers.has_extras = True
        if extras.decision_function:
            answers.decision_function = _joined(by_block("decision_function_encoded"))
        if extras.interval is not None:
            answers.intervals = _joined(by_block("predict_interval_encoded", extras.interval))
        if extras.paths:
            answers.paths = [path for paths in by_block("decision_path_encoded") for path in paths]
        if extras.contributions:
            parts = by_block("explain_encoded", first_rows=2)
            answers.contribution_base, answers.contributions = parts[0].base, _joined([part.values for part in parts])
        return answers

    def check_extras(self, extras: Extras) -> None:
        for name, wanted in extras._asdict().items():
            if wanted is not None and wanted is not False and name not in self.abilities:
                raise InputError(f"{self.name}@{self.version} does not give {_ABILITIES[name][1]}")
        if extras.interval is not None and not 0 < extras.interval < 1:
            raise InputError("interval: the coverage must be between 0 and 1, such as 0.9")

    def reply_bytes_per_row(self, extras: Extras | None) -> int:
        n_outputs = 1 if self.classes is None else len(self.classes)
        numbers = 1 + n_outputs
        if extras is not None:
            numbers += 2 + n_outputs * (extras.decision_function + extras.contributions * self.schema.width)
        return 8 * numbers

    def derived(self, make: Callable[["ServedModel"], Derived]) -> Derived:
        """`make(self)`, computed once: the parts of a transport's reply that depend on the model alone."""
        if make not in self._derived:
            self._derived[make] = make(self)
        found: Derived = self._derived[make]
        return found

    def warm(self, matrix: Matrix) -> None:
        """Use every ability on some encoded rows, so that no request waits for the compiler, and time the model."""
        is_dense = isinstance(matrix, np.ndarray)
        few, many = (matrix[np.arange(count) % matrix.shape[0]] for count in (_TIMED_ROWS, _WARMING_ROWS))
        forms = [matrix[:1]]
        if self.schema.all_numbers:
            forms.append(sparse.csr_array(np.nan_to_num(matrix[:1])) if is_dense else matrix[:1].toarray())
        self.estimator.predict_encoded(many)
        for row in forms:
            self.estimator.predict_encoded(row)
            for name in self.abilities:
                getattr(self.estimator, _ABILITIES[name][0])(row, *([0.9] if name == "interval" else []))
        fits_one = self._seconds(matrix[:1]) < INLINE_SECONDS
        self.inline_rows = max(int(_TIMED_ROWS * INLINE_SECONDS / self._seconds(few)), int(fits_one))

    def _seconds(self, matrix: Matrix) -> float:
        """The processor time of a prediction, which unlike the time on the clock does not depend on other load."""
        times = []
        for _ in range(3):
            start = time.thread_time()
            self.estimator.predict_encoded(matrix)
            times.append(time.thread_time() - start)
        return max(min(times), 1e-6)

    def _encode(self, rows: RawRows) -> Encoded:
        if not self.schema.described and not isinstance(rows, np.ndarray):
            self._require_every_column(rows)
        if type(rows) is not dict:
            encoded = self.schema.inspect(rows)
            matrix = encoded.matrix
            if type(matrix) is not np.ndarray or (matrix.flags.carray and matrix.dtype == np.float64):
                return encoded
            # Compiled code is specialised by type, order and writability, and was warmed for this form alone.
            return encoded._replace(matrix=np.array(matrix, np.float64, order="C"))
        return self.schema.inspect_row(rows)

    def _require_every_column(self, rows: RawRows) -> None:
        """A schema of unnamed numbers can be millions wide: too wide to match a few names against."""
        if isinstance(rows, dict | list | Table):
            given = set().union(*rows) if isinstance(rows, list) else rows if isinstance(rows, dict) else rows.columns
            if len(given) < (width := self.schema.width):
                raise InputError(f"there are {len(given)} columns, but the model needs {width}: x0 to x{width - 1}")

    def _answers(self, encoded: Encoded, outputs: Floats) -> Answers:
        self.counts.add(len(outputs), self.schema.width, encoded)
        if self._choose is None:
            return Answers(outputs, None, encoded.unseen)
        return Answers(self._choose(outputs), outputs if self.has_probabilities else None, encoded.unseen)


def _by_block(compute: Callable[[Matrix], Any], matrix: Matrix, size: int, abandoned: threading.Event) -> list[Any]:
    """The results for consecutive blocks of rows, each sized by the speed of the last to take `_BLOCK_SECONDS`."""
    results, start = [], 0
    while start < matrix.shape[0]:
        if abandoned.is_set():
            raise CancelledError
        began = time.perf_counter()
        results.append(compute(matrix[start : start + size]))
        start += size
        size = max(1, int(size * _BLOCK_SECONDS / (time.perf_counter() - began)))
    return results


def _joined(blocks: list[Floats]) -> Floats:
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
