"""A file's rows answered by one version, batch by batch, as the columns that `predict` writes."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol, Unpack, get_args

import numpy as np
import polars as pl

from hedgerow.arrays import Integers
from hedgerow.errors import InputError, unknown_name
from hedgerow_services.client.answer_frame import answer_frame
from hedgerow_services.client.notes import row_notes
from hedgerow_services.client.prediction import Extras, Prediction
from hedgerow_services.client.refusals import refused_rows
from hedgerow_services.files import Reading, read_batches
from hedgerow_services.files.blocks import REASON, ROW
from hedgerow_services.files.destination import destination
from hedgerow_services.files.options import OnError, OutputFormat
from hedgerow_services.files.output import format_of, write_frames
from hedgerow_services.files.sources.locations import includes_file
from hedgerow_services.files.sources.names import Paths, names_files, source_name
from hedgerow_services.messages import Signature
from hedgerow_services.wire import Rows, SparseRows

_MOST_NUMBERS_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class FilePrediction:
    """What `predict_file` wrote."""

    model: str
    version: int
    rows: int
    notes: list[str]
    errors: int = 0  # how many of the rows have a reason in place of an answer


class _Batch(NamedTuple):
    kept: pl.DataFrame  # the columns that are copied from the input
    answers: pl.DataFrame | None  # of the rows that have no reason, if any
    reasons: pl.Series | None  # for each row, if bad rows are kept

    def spread(self, template: pl.DataFrame) -> pl.DataFrame:
        """The answers, with an empty row for each row that has a reason."""
        answers = template if self.answers is None else self.answers
        if self.reasons is None:
            return answers
        positions = (self.reasons.is_null().cum_sum().cast(pl.Int64) - 1).set(self.reasons.is_not_null(), None)
        return answers.select(pl.all().gather(positions)) if answers.height else answers.clear(len(positions))


class Answering(Protocol):
    """The part of a client that answers rows."""

    def signature(self, model: str, *, key: str = "") -> Signature: ...

    def predict(self, model: str, rows: Rows, *, first_row: int = 0, **extras: Unpack[Extras]) -> Prediction: ...


class FilePredictor:
    """Answers a file's batches in order. It pins a version, so that a promotion meanwhile cannot mix answers."""

    def __init__(self, client: Answering, model: str, file: Paths, key: str = "") -> None:
        if not names_files(file):
            raise InputError("the file must be a path or a list of paths; `predict` takes rows that are in memory")
        self._file = file
        self._client, self.signature = client, client.signature(model, key=key)
        self.reference = f"{self.signature.model}@{self.signature.version}"
        self.kinds: dict[str, str] = {column.name: column.kind for column in self.signature.columns}
        self.n_rows = self._n_errors = 0
        self.file_notes: list[str] = []
        self._unseen: Counter[str] = Counter()
        self._suspect: Counter[tuple[str, str]] = Counter()

    @property
    def notes(self) -> list[str]:
        errors = [f"{self._n_errors:,} row(s) have no answer: the column 'error' says why"] * bool(self._n_errors)
        return self.file_notes + row_notes(self.reference, self.n_rows, self._unseen, self._suspect) + errors

    def answer(self, rows: Rows, **extras: Unpack[Extras]) -> Prediction:
        try:
            return self._counted(self._client.predict(self.reference, rows, first_row=self.n_rows, **extras))
        except InputError as error:
            raise self._cannot_answer(error) from None

    def _cannot_answer(self, error: InputError) -> InputError:
        return InputError(f"{self.reference} cannot answer {source_name(self._file)}: {error}")

    def _counted(self, answer: Prediction) -> Prediction:
        self.n_rows += len(answer.predictions)
        self._unseen.update({column: len(unseen) for column, unseen in answer.unseen.items()})
        self._suspect.update(answer.suspect or {})
        return answer

    def write(
        self,
        output: str | os.PathLike[str] | IO[bytes],
        output_format: OutputFormat | None,
        keep: Sequence[str],
        reading: Reading | None,
        on_error: OnError,
        with_version: bool,
        extras: Extras,
    ) -> FilePrediction:
        """See `Client.predict_file`."""
        if output_format not in (None, *get_args(OutputFormat)):
            raise InputError(unknown_name("output format", str(output_format), get_args(OutputFormat)))
        if on_error not in get_args(OnError):
            raise InputError(unknown_name("value of on_error", str(on_error), get_args(OnError)))
        with ExitStack() as stack:
            if isinstance(output, str | os.PathLike):
                self._require_other_file(Path(output))
                output_format = output_format or format_of(Path(output))
                output = stack.enter_context(destination(Path(output)))
            batches = self._answered_batches(reading, keep, on_error == "keep", extras)
            write_frames(self._frames(batches, with_version), output, output_format or "csv")
        n_rows = self.n_rows + self._n_errors
        return FilePrediction(self.signature.model, self.signature.version, n_rows, self.notes, self._n_errors)

    def _require_other_file(self, output: Path) -> None:
        if includes_file(self._file, output):
            raise InputError(f"{output}: the answers would replace the rows that they answer: name another output")

    def _frames(self, batches: Iterator[_Batch], with_version: bool) -> Iterator[pl.DataFrame]:
        """Batches without any answer wait for the first that has one, which shows the columns."""

        def frame(kept: pl.DataFrame, answers: pl.DataFrame, reasons: pl.Series | None) -> pl.DataFrame:
            if with_version:
                answers = answers.with_columns(version=pl.lit(self.signature.version, pl.Int64))
            if reasons is not None:
                answers = answers.with_columns(error=reasons)
            renamed = [each.alias(f"input_{each.name}") if each.name in answers else each for each in kept]
            return pl.DataFrame([*renamed, *answers])

        template, waiting = None, []
        for batch in batches:
            template = template if batch.answers is None else batch.answers.clear()
            waiting.append(batch)
            if template is not None:
                yield from (frame(each.kept, each.spread(template), each.reasons) for each in waiting)
                waiting.clear()
        template = pl.DataFrame(schema={"prediction": pl.String})
        yield from (frame(each.kept, each.spread(template), each.reasons) for each in waiting)
        self.require_rows()

    def _answered_batches(
        self, reading: Reading | None, keep: Collection[str], keep_bad_rows: bool, extras: Extras
    ) -> Iterator[_Batch]:
        width = self.signature.width
        if len(self.signature.quantiles) > 1:
            extras = {"quantiles": True, **extras}
        per_row = max(1, len(self.signature.classes)) * (width if extras.get("contributions") else 1)
        size = max(1, _MOST_NUMBERS_AT_ONCE // per_row)
        for rows, notes, carried in read_batches(self._file, self.kinds, width, reading, keep, keep_bad_rows):
            self.file_notes += notes
            for start in range(0, len(rows), size):
                part = rows.take(slice(start, start + size))
                kept = pl.DataFrame() if carried is None else carried.slice(start, size)
                if keep_bad_rows:
                    yield self._answer_good_rows(part, kept, extras)
                else:
                    yield _Batch(kept, answer_frame(self.answer(part, **extras)), None)

    def _answer_good_rows(self, rows: Rows, carried: pl.DataFrame, extras: Extras) -> _Batch:
        """The reader has found most bad rows. Each refusal by the server removes all the rows of its cause."""
        reasons, answers = carried[REASON], None
        while answers is None and len(good := reasons.is_null().arg_true().to_numpy().astype(np.intp)):
            asked = rows if len(good) == len(rows) else _taken(rows, good)
            try:
                answers = answer_frame(self._counted(self._client.predict(self.reference, asked, **extras)))
            except InputError as error:
                refused = refused_rows(error, asked, self.kinds)
                if not refused:
                    raise self._cannot_answer(error) from None
                positions = good[list(refused)]
                causes = zip(carried[ROW].gather(positions), refused.values(), strict=True)
                reasons = reasons.scatter(positions, [f"{place}, {cause}" for place, cause in causes])
        self._n_errors += reasons.count()
        return _Batch(carried.drop(ROW, REASON), answers, reasons)

    def require_rows(self) -> None:
        if not (self.n_rows or self._n_errors):
            raise InputError(f"{source_name(self._file)}: the file has no rows of data")


def _taken(rows: Rows, positions: Integers) -> Rows:
    if not isinstance(rows, SparseRows):
        return rows.take(positions)
    matrix: Any = rows.to_csr()
    return SparseRows.from_scipy(matrix[positions])
