"""A split of a table's rows as a small value, so that any worker can make the same one from the same table."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from hedgerow.data.dataset import Dataset
from hedgerow.data.latest_folds import FOLDS_BY_TIME, LATEST_FOLDS
from hedgerow.data.leakage.validation import validation_halves
from hedgerow.storage.tags import stored_record

HELD_OUT_SHARE = 0.2

_DEFAULT_FOLDS = 5
_MOST_ROWS_TO_CROSS_VALIDATE = 5000
_FEWEST_EVENTS_TO_HOLD_OUT, _MOST_ROWS_FOR_RARE_EVENTS = 1000, 50_000


@stored_record("Split")
@dataclass(frozen=True)
class Split:
    """One fold of `n_folds`, where a single fold means holding out a fifth of the rows.

    Validation rows are dealt into halves: one is held out, and the model may consult the other, to stop early for
    instance. No model is scored on rows that it could consult.
    """

    seed: int
    n_folds: int = 1
    fold: int = 0
    inner: bool = False  # split only the rows that `Split(seed)` fits, and so never touch those that it holds out
    max_rows: int | None = None  # fit on a sample
    n_latest: int = 0  # use only so many folds, the last ones; 0 for all

    def apply(self, data: Dataset) -> tuple[Dataset, Dataset]:
        """The (fitted, held-out) rows."""
        fitted, held = self.row_numbers(data)
        return with_inputs(fitted, data), held_out_source(data).take(held.X)

    def held_rows(self, data: Dataset) -> Dataset:
        return held_out_source(data).take(self.row_numbers(data)[1].X)

    def row_numbers(self, data: Dataset) -> tuple[Dataset, Dataset]:
        """`apply` without copying any inputs: in place of X stand the row numbers."""
        fitted, held = next(islice(self._all_folds(data), self.fold, None))
        if self.max_rows is not None and self.max_rows < len(fitted):
            sample = np.random.default_rng(self.seed).choice(len(fitted), self.max_rows, replace=False)
            fitted = fitted.take(np.sort(sample))
        return fitted, held

    def each_fold(self, data: Dataset) -> list["Split"]:
        """This split for every fold, of which there are fewer than `n_folds` if groups or times are few."""
        return [replace(self, fold=fold) for fold in range(len(self._all_folds(data)))]

    def _all_folds(self, data: Dataset) -> list[tuple[Dataset, Dataset]]:
        rows = Split(self.seed).row_numbers(data)[0] if self.inner else numbered(data)
        if rows.validation is not None:
            return validation_halves(rows, self.seed)[: self.n_folds]
        if self.n_folds == 1:
            return [rows.hold_out(HELD_OUT_SHARE, self.seed)]
        return list(rows.folds(self.n_folds, self.seed))[-self.n_latest :]


def default_folds(n_rows: int) -> int:
    """Cross-validation where rows are scarce, and one held-out part where they are not."""
    return _DEFAULT_FOLDS if n_rows <= _MOST_ROWS_TO_CROSS_VALIDATE else 1


def latest_splits(data: Dataset, seed: int) -> list[Split]:
    """For rows with a time: the later half in a few periods, each held out from a fit on all that came before it."""
    return Split(seed, FOLDS_BY_TIME, n_latest=LATEST_FOLDS).each_fold(data)


def scoring_splits(data: Dataset, seed: int) -> list[Split]:
    """`default_folds` for a recorded score, except where one held-out part tells too little however many its rows.

    A score rests on the rarer of two classes, of which a fifth may be too few. And a regression's errors after one
    date share a shift, so its intervals need several.
    """
    has_rare_event = data.n_classes == 2 and np.bincount(data.y, minlength=2).min() < _FEWEST_EVENTS_TO_HOLD_OUT
    n_rows = len(data)
    n_folds = _DEFAULT_FOLDS if has_rare_event and n_rows <= _MOST_ROWS_FOR_RARE_EVENTS else default_folds(n_rows)
    if n_folds == 1 and data.time is not None and data.classes is None:
        return latest_splits(data, seed)
    return Split(seed, n_folds).each_fold(data)


def numbered(data: Dataset) -> Dataset:
    """The data with its row numbers in place of X. Its copies are found first, while there are inputs to compare."""
    data = data.with_copies()
    validation = data.validation and numbered(data.validation)
    return replace(data, X=np.arange(len(data)), validation=validation, derived={})


def with_inputs(numbers: Dataset, data: Dataset) -> Dataset:
    """The rows of `data` that some `numbered` rows stand for, under their rule for further splits."""
    validation = numbers.validation and data.validation and data.validation.with_copies().take(numbers.validation.X)
    source = data if len(numbers) == len(data) else data.take(numbers.X)
    return replace(
        source,
        validation=validation,
        time=numbers.time,
        groups=numbers.groups,
        copies=numbers.copies,
        copies_sought=True,
    )


def held_out_source(data: Dataset) -> Dataset:
    """The rows from which every held-out part is drawn."""
    return data.validation or data


def describe_split(data: Dataset, n_folds: int) -> str:
    if data.validation is not None:
        return "validation rows"
    rules = [name for name, values in (("time", data.time), ("group", data.groups)) if values is not None]
    rule = f" by {' and '.join(rules)}" if rules else ""
    return (f"{n_folds}-fold cross-validation" if n_folds > 1 else "held-out rows") + rule
